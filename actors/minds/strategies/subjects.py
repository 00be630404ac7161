"""Finds each subject's own tendencies within a fitted population, for clones to start from."""

import numpy as np

from actors.minds.rule_language.learner import Floats
from actors.minds.strategies.passes import Pass, blocks_of, sums_by, working_memory
from actors.minds.strategies.population import FittedPopulation, FittedSubject
from actors.minds.strategies.recording import UNKNOWN, Integers, Prescriptions, Recording

# These bound a stored population's size. Where there are very many games, each keeps fewer subjects.
_MOST_IN_A_GAME = 250
_MOST_IN_ALL = 3000
_DRAWS = 16


def fitted_subjects(
    population: FittedPopulation, recording: Recording, prescriptions: Prescriptions
) -> list[FittedSubject]:
    """Return subjects for each game. One who played several games is a fitted subject in each.

    `prescriptions` are those of the population's strategies.
    """
    pairs, pair_of = np.unique(recording.subject * len(recording.games) + recording.game, return_inverse=True)
    games = pairs % len(recording.games)
    chosen = _spread_evenly(recording, games, pair_of)
    # The moves of the others are added up in one more row, which is dropped.
    row_of = np.full(len(pairs), len(chosen))
    row_of[chosen] = np.arange(len(chosen))
    needed = np.isin(recording.subject, pairs[chosen] // len(recording.games))
    followed = np.zeros((len(chosen) + 1, 2, population.prior.shape[2]))
    for block in blocks_of(recording, prescriptions, np.flatnonzero(needed)):
        by_move = Pass(population, block, working_memory([block])).followed()
        followed += sums_by(by_move, (row_of[pair_of[block.rows]], block.situations.is_opening), followed.shape[:2])
    rng = np.random.default_rng(0)
    return [
        FittedSubject(game, _draws(opening, rng), _draws(opening + later, rng))
        for game, (later, opening) in zip(games[chosen].tolist(), followed[:-1], strict=True)
    ]


def _spread_evenly(recording: Recording, games: Integers, pair_of: Integers) -> Integers:
    """Choose among each game's subjects, at even steps from those who used the first move most to those who did least.

    That keeps the mix of a large log, and a subject's place then says nothing of its place in the log.
    """
    moves = np.bincount(pair_of, recording.action != UNKNOWN)
    share = np.bincount(pair_of, recording.action == 0) / moves.clip(1)
    opened = np.bincount(pair_of, (recording.action == 0) & (recording.round == 0))
    opening_share = opened / np.bincount(pair_of, recording.round == 0)
    order = np.lexsort((np.random.default_rng(0).random(len(games)), -share, -opening_share, games))
    order = order[moves[order] > 0]
    most = max(min(_MOST_IN_A_GAME, _MOST_IN_ALL // len(recording.games)), 1)
    chosen = []
    for members in np.split(order, np.flatnonzero(np.diff(games[order])) + 1):
        count = min(len(members), most)
        chosen.append(members[((np.arange(count) + 0.5) * len(members) / count).astype(int)])
    return np.concatenate(chosen)


def _draws(weights: Floats, rng: np.random.Generator) -> tuple[int, ...]:
    """Stand for weights by a few columns, drawn at even steps. Keeping the largest would lose the rare strategies."""
    bounds = np.cumsum(weights)
    return tuple(np.searchsorted(bounds, (np.arange(_DRAWS) + rng.random()) / _DRAWS * bounds[-1]).tolist())
