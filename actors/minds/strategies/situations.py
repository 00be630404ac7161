"""Numbers the situation that a move is made in, and says how alike two games are.

How readily people change their strategy, and how they depart from it, depend on what has just happened.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from actors.minds.rule_language.game_terms import their_gains
from actors.minds.rule_language.learner import Floats
from actors.minds.rule_language.patterns import is_competitive
from actors.minds.rule_language.terms import RuleGame
from actors.minds.strategies.recording import UNKNOWN, Integers, Recording

# Further moves are not told apart from this one, which keeps the tables small.
_LAST_MOVE_TOLD_APART = 3
# The rounds at which a new stage of a match begins. People explore most at first.
_STAGE_STARTS = np.array([*range(1, 11), 15, 25, 45, 80, 150])
STAGES = len(_STAGE_STARTS) + 1
_EARNINGS_DECAY = 0.85


class Situations(NamedTuple):
    """The situation of each of some moves."""

    # The last round's two moves. At a match's start, those that opened the subject's last match stand for them.
    last: Integers
    # The same, with the round before.
    last_two: Integers
    # The move that the subject's moves are counted from: its last in a cyclic game, and otherwise the first.
    base: Integers
    # Each early round is a stage of its own, and later stages are longer.
    stage: Integers

    @property
    def is_opening(self) -> Integers:
        return np.where(self.stage == 0, 1, 0)


def situation_count(game: RuleGame) -> tuple[int, int]:
    """Return how many values `last` and `last_two` have."""
    pairs = _radix(game) ** 2
    return 2 * pairs, 2 * pairs**2


def _radix(game: RuleGame) -> int:
    return min(max(len(game.mine), len(game.theirs)), _LAST_MOVE_TOLD_APART + 1) + 1


def is_cyclic(game: RuleGame) -> bool:
    """Return whether stepping both moves on changes nothing, as in rock-paper-scissors."""
    payoffs = np.array(game.payoffs)
    is_square = len(game.mine) == len(game.theirs) > 2
    return is_square and bool(game.payoffs) and np.array_equal(payoffs, np.roll(payoffs, 1, axis=(0, 1)))


def stage_of(rounds: Integers | int) -> Integers:
    return np.asarray(_STAGE_STARTS.searchsorted(rounds, side="right"))


def situations_of(recording: Recording) -> Situations:
    moves = np.stack([recording.other_action, recording.played])
    last = np.where(recording.round > 0, np.roll(moves, 1, axis=1), UNKNOWN)
    before = np.where(recording.round > 1, np.roll(moves, 2, axis=1), UNKNOWN)
    openings = np.flatnonzero(recording.round == 0)
    follows = recording.subject[openings[1:]] == recording.subject[openings[:-1]]
    last[:, openings[1:][follows]] = moves[:, openings[:-1][follows]]
    return situations_after(recording.games[0], last, before, stage_of(recording.round))


def situations_after(game: RuleGame, last: Integers, before: Integers, stage: Integers) -> Situations:
    """`last` and `before` each hold a row of the opponents' moves, and one of the subjects'."""
    radix, base = _radix(game), np.maximum(last[1], 0) * is_cyclic(game)

    def pair(moves: Integers) -> Integers:
        steps = (moves - base) % max(len(game.mine), len(game.theirs))
        mine, theirs = np.where(moves == UNKNOWN, radix - 1, np.minimum(steps, _LAST_MOVE_TOLD_APART))
        numbered: Integers = mine * radix + theirs
        return numbered

    latest = pair(last) + (stage == 0) * radix**2
    return Situations(latest, latest * radix**2 + pair(before), base, stage)


def gains_of(games: Sequence[RuleGame]) -> Floats | None:
    """Return what the subject gains, from -1 to 1, by game, the opponent's move (or `UNKNOWN`) and its own.

    It is None unless the players try to outguess each other, since elsewhere a move is judged by the answer to it.
    """
    if not all(map(is_competitive, games)):
        return None
    gains = np.array([[*their_gains(game), [0] * len(game.theirs)] for game in games], np.float32)
    scaled: Floats = gains / np.abs(gains).max(axis=(1, 2), keepdims=True).clip(1e-9)
    return scaled


def earnings_after(earnings: Floats, gained: Floats) -> Floats:
    """Return what strategies would lately have earned, given what they would have gained in one more round."""
    return _EARNINGS_DECAY * earnings + (1 - _EARNINGS_DECAY) * gained


def game_features(games: Sequence[RuleGame]) -> Floats:
    """Return a point for each game, such that games a distance of 1 apart are still much alike."""
    return np.array([[*_standard_payoffs(game), *_length_and_noise(game)] for game in games])


def game_distances(game: RuleGame, others: Sequence[RuleGame]) -> Floats:
    points = game_features([game, *others])
    distances: Floats = np.linalg.norm(points[1:] - points[0], axis=1)
    return distances


def _standard_payoffs(game: RuleGame) -> Floats:
    """Return the payoffs without their scale. The opponent's count half, since they sway a player less."""
    payoffs = np.array(game.payoffs, float).reshape(-1, 2) if game.payoffs else np.zeros((1, 2))
    spread = payoffs.std(axis=0)
    standard: Floats = (payoffs - payoffs.mean(axis=0)) / np.where(spread, spread, 1) * [0.5, 1]
    return np.resize(standard, 2 * len(game.mine) * len(game.theirs))


def _length_and_noise(game: RuleGame) -> tuple[float, float, float]:
    return math.log(game.expected_rounds), float(game.rounds is not None), 8 * game.noise
