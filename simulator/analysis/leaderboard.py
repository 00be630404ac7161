"""Rates the agents of a round robin over several games, from duels in which both have played both seats."""

import itertools
import math
from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from simulator.analysis import wording
from simulator.analysis.frame import Frame
from simulator.analysis.intervals import Floats, Ints, unseen_share
from simulator.analysis.missing import Missing
from simulator.analysis.standings import entrant_name, other_settings
from simulator.analysis.units import DISTINCT_GAME, units_of

RESAMPLES = 400
_ELO_PER_LOG_ODDS = 400 / math.log(10)
# Each pair starts with this much of a drawn duel, so that an agent that never loses has a finite rating.
_PRIOR_DRAWS = 1.0
_TOLERANCE = 1e-9


@dataclass(frozen=True)
class Leaderboard:
    """The result of `Results.leaderboard`.

    Attributes:
        standings: A row for each agent, best first: `agent`, `rating` with its 95% interval from `low` to `high`,
            the shares `won` and `drawn`, `margin`, `score`, and the `tokens` and `cost` of one episode. `least`
            and `most` are its rating had it lost, or won, every duel from which something is missing.
        pairs: A row for each `game`, `agent` and `opponent`: `duels`, `won`, `drawn` and `margin`.
        games: The games that count.
        seeds: The number of independent units that are resampled.
        left_out: The episodes that are in no duel, since they or their other half did not finish.
        is_competitive: Whether in every game one seat's gain was the other's loss.
        unit: What those units are, such as "seed" or "distinct game".
        missing: The episodes that are `failed`, `retried`, `unfinished`, `repeated`, `cut` or have a `fallback`.
    """

    standings: pa.Table
    pairs: pa.Table
    games: tuple[str, ...]
    seeds: int
    left_out: int
    is_competitive: bool
    unit: str
    missing: Missing


class _Duels(NamedTuple):
    """One row for each agent in each duel. A duel is two episodes of one seed, with the seats swapped."""

    game: Ints
    agent: Ints
    opponent: Ints
    # The episode with the agent in seat 0, and that with it in seat 1.
    episodes: Ints
    # What it got beyond the opponent, and its payoff from 0 to 1. Both are free of the game's scale.
    # They are NaN where an episode failed.
    margin: Floats
    score: Floats
    tokens: Floats
    cost: Floats


def leaderboard(frame: Frame) -> Leaderboard | None:
    """Return the ratings, or None unless every agent has met every other in both seats."""
    lineups: dict[str, dict[tuple[str, str], list[int]]] = defaultdict(lambda: defaultdict(list))
    for arm in frame.episodes_of:
        if len(frame.arms[arm].players) != 2:
            return None
        first, second = (entrant_name(frame, arm, seat) for seat in (0, 1))
        if first != second:
            lineups[_game_name(frame, arm)][first, second].append(arm)
    agents = sorted({agent for game in lineups.values() for pair in game for agent in pair})
    if len(agents) < 2 or not any(len(game) == len(agents) * (len(agents) - 1) for game in lineups.values()):
        return None
    found = {name: _duels_in(frame, game, agents) for name, game in lineups.items()}
    # A game that some pair has not finished would favour whoever missed its hardest opponents.
    counted = {name: game for name, game in found.items() if game is not None}
    if not counted:
        return None
    numbered = [own._replace(game=own.game + number) for number, (own, _) in enumerate(counted.values())]
    duels = _Duels(*map(np.concatenate, zip(*numbered, strict=True)))
    games, is_competitive = tuple(counted), all(is_zero_sum for _, is_zero_sum in counted.values())
    everything = np.concatenate(
        [frame.episodes_of[arm] for game in lineups.values() for arm in itertools.chain(*game.values())]
    )
    units, unit = units_of(frame, duels.episodes)
    repeated = frame.copies.count(duels.episodes.ravel()) if unit == DISTINCT_GAME else 0
    missing = frame.missing.count(everything, ())._replace(repeated=repeated)
    finished = _Duels(*(column[~np.isnan(duels.margin)] for column in duels))
    tables = (_standings(frame, duels, finished, units, agents), _pairs(finished, agents, games))
    seeds, left_out = len(np.unique(units[~np.isnan(duels.margin)])), len(everything) - len(finished.game)
    return Leaderboard(*tables, games, seeds, left_out, is_competitive, unit, missing)


def _game_name(frame: Frame, arm: int) -> str:
    settings = [text for text in other_settings(frame, arm) if not text.startswith("scenario=")]
    return ", ".join(
        [wording.short_name(frame.axes.coordinates[arm].get("scenario", frame.arms[arm].scenario)), *settings]
    )


def _duels_in(frame: Frame, game: dict[tuple[str, str], list[int]], agents: list[str]) -> tuple[_Duels, bool] | None:
    """Return one game's duels and whether it is constant-sum, or None if some pair has no duel."""
    payoffs = np.stack([frame.values(f"payoff.seat{seat}") for seat in (0, 1)], axis=1)
    ended = {}
    for pair in itertools.permutations(agents, 2):
        episodes = np.concatenate([np.zeros(0, int), *(frame.episodes_of[arm] for arm in game.get(pair, ()))])
        ended[pair] = episodes[frame.in_turn[episodes]]
    halves = {}
    for pair, own in ended.items():
        other = ended[pair[1], pair[0]]
        _, at, other_at = np.intersect1d(frame.pairing_key[own], frame.pairing_key[other], return_indices=True)
        if not (frame.ok[own[at]] & frame.ok[other[other_at]]).any():
            return None
        halves[pair] = own[at], other[other_at]
    paid = payoffs[np.concatenate([first[frame.ok[first] & frame.ok[second]] for first, second in halves.values()])]
    span = np.where(np.ptp(paid, axis=0) > 0, np.ptp(paid, axis=0), 1)
    # One spread for both seats, or a duel in which both episodes were tied could have a margin.
    spread = np.sqrt(paid.var(axis=0).mean()) if np.ptp(paid, axis=0).any() else 1
    standard, scaled = payoffs / spread, (payoffs - paid.min(axis=0)) / span
    parts = []
    for (agent, opponent), (first, second) in halves.items():
        # Each seat's payoff is compared with the same seat's when the opponent sat there.
        margin = (standard[first, 0] - standard[second, 0] + standard[second, 1] - standard[first, 1]) / 2
        spent = ((frame.spent(name, 0)[first] + frame.spent(name, 1)[second]) / 2 for name in ("tokens", "cost"))
        numbers = (np.full(len(first), number) for number in (0, agents.index(agent), agents.index(opponent)))
        score = (scaled[first, 0] + scaled[second, 1]) / 2
        parts.append((*numbers, np.column_stack([first, second]), margin, score, *spent))
    is_constant_sum = bool(np.ptp(paid.sum(axis=1)) <= _TOLERANCE * span.max())
    return _Duels(*map(np.concatenate, zip(*parts, strict=True))), is_constant_sum


def _standings(frame: Frame, duels: _Duels, finished: _Duels, units: Ints, agents: list[str]) -> pa.Table:
    size = len(agents)
    cell, points = _cells(finished, size), _points(finished)
    ratings = _ratings(cell, points, np.ones(len(cell)), size)
    least, most = _bounds(frame, duels, ratings, 0)
    drawn, unit_of = np.unique(units[~np.isnan(duels.margin)], return_inverse=True)
    low = high = [None] * size
    if (count := len(drawn)) > 1:
        # One unit fewer than there are, which makes up for the bootstrap's too small variance.
        draws = np.random.default_rng(0).multinomial(count - 1, np.full(count, 1 / count), RESAMPLES)
        resampled = [_ratings(cell, points, draw[unit_of] * count / (count - 1), size) for draw in draws]
        lows, highs = np.quantile(resampled, [0.025, 0.975], axis=0)
        # Resampling cannot show a result that no unit had, such as a defeat of an agent that always won.
        unseen_low, unseen_high = _bounds(frame, duels, ratings, unseen_share(count))
        low = np.minimum(lows - np.maximum(ratings - least, 0), unseen_low).tolist()
        high = np.maximum(highs + np.maximum(most - ratings, 0), unseen_high).tolist()
    # Every game and opponent weighs the same, however many of its duels finished.
    weights = 1 / np.bincount(cell)[cell]

    def mean(values: Floats) -> pa.Array:
        means = np.bincount(finished.agent, values * weights) / np.bincount(finished.agent, weights)
        return pa.array(means, from_pandas=True)

    columns = {
        "agent": agents,
        "rating": ratings,
        "low": pa.array(low, pa.float64()),
        "high": pa.array(high, pa.float64()),
    }
    columns |= {"won": mean(points == 1), "drawn": mean(points == 0.5)}
    columns |= {name: mean(getattr(finished, name)) for name in ("margin", "score", "tokens", "cost")}
    return pa.table(columns | {"least": least, "most": most}).sort_by([("rating", "descending")])


def _bounds(frame: Frame, duels: _Duels, ratings: Floats, unseen: float) -> tuple[Floats, Floats]:
    """Return each agent's rating had it lost, and had it won, its doubtful duels and a share `unseen` of the others."""
    size = len(ratings)
    cell, points = _cells(duels, size), _points(duels)
    unknown = np.where(frame.missing.doubtful[duels.episodes].any(axis=1), 1.0, unseen)
    # Each pair of a stopped run has one more duel, at which it broke off.
    stopped = np.flatnonzero(frame.broke_off[frame.arm[duels.episodes]].any(axis=1))
    rows = np.append(np.arange(len(cell)), stopped[np.unique(cell[stopped], return_index=True)[1]])
    unknown = np.append(unknown, np.ones(len(rows) - len(cell)))
    if not unknown.any():
        return ratings, ratings
    cell, points, agent, opponent = cell[rows], points[rows], duels.agent[rows], duels.opponent[rows]

    def rating(own: int, result: float) -> float:
        is_own = (agent == own) | (opponent == own)
        supposed = np.where(agent == own, result, 1 - result)
        filled = np.where(is_own, (1 - unknown) * points + unknown * supposed, points)
        return float(_ratings(cell, filled, (is_own | (unknown < 1)).astype(float), size)[own])

    return np.array([rating(own, 0) for own in range(size)]), np.array([rating(own, 1) for own in range(size)])


def _cells(duels: _Duels, size: int) -> Ints:
    return (duels.game * size + duels.agent) * size + duels.opponent


def _points(duels: _Duels) -> Floats:
    return (duels.margin > _TOLERANCE) + (abs(duels.margin) <= _TOLERANCE) / 2


def _ratings(cell: Ints, points: Floats, weights: Floats, size: int) -> Floats:
    """Fit Bradley-Terry ratings on Elo's scale, with a mean of 0. A draw is half a win."""
    import choix  # Slow to import, and rarely needed.

    won, played = (
        np.bincount(cell, each, cell.max() + 2).reshape(-1, size, size) for each in (points * weights, weights)
    )
    shares = np.divide(won, played, out=np.zeros_like(won), where=played > 0)
    wins = shares.sum(axis=0) / np.maximum((played > 0).sum(axis=0), 1) * played.sum(axis=0)
    strengths = choix.ilsr_pairwise_dense(wins + _PRIOR_DRAWS / 2 * (1 - np.eye(size)), max_iter=1000)
    found: Floats = np.round(strengths * _ELO_PER_LOG_ODDS, 4) + 0.0
    return found


def _pairs(duels: _Duels, agents: list[str], games: tuple[str, ...]) -> pa.Table:
    table = pa.table(
        {
            "game": np.array(games)[duels.game],
            "agent": np.array(agents)[duels.agent],
            "opponent": np.array(agents)[duels.opponent],
            "won": duels.margin > _TOLERANCE,
            "drawn": abs(duels.margin) <= _TOLERANCE,
            "margin": duels.margin,
        }
    )
    means = [("margin", "count"), *((name, "mean") for name in ("won", "drawn", "margin"))]
    grouped = table.group_by(["game", "agent", "opponent"], use_threads=False).aggregate(means)
    return grouped.rename_columns(["game", "agent", "opponent", "duels", "won", "drawn", "margin"])
