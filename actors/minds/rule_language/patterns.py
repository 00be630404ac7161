"""Forecasts and answers an opponent who follows no simple rule, where each tries to outguess the other.

Each pattern is a term of the rule language. One about "mine" is a second guess: they forecast my move, and
answer it.
"""

import random
from functools import cache

import numpy as np
from numpy.typing import NDArray

from actors.minds.rule_language.history_terms import Match, Usual
from actors.minds.rule_language.learner import Floats, Learner
from actors.minds.rule_language.rule import Clause, Mixture, Rule
from actors.minds.rule_language.terms import (
    BestReply,
    PastMove,
    RoundMoves,
    RuleGame,
    Side,
    Term,
    read_all,
    states_after,
)
from actors.planning.solvers import maximin

_MAX_MOVES = 10
# What a round weighs relative to the next: in a pattern's winnings, and in the count of how it misses.
_SCORE_DECAYS = np.array([1, 0.99, 0.95, 0.85, 0.6])
_COUNT_DECAYS = np.array([1, 0.98, 0.9])
_SWITCH_CHANCE = 0.002
# A pattern that is right less often than this is reported as a mixture.
_MIN_PURE_SHARE = 0.75
# Each way of choosing votes with a weight of exp(_SHARPNESS * its winnings), in which a won round counts 1.
_SHARPNESS = 0.2
_WINNINGS_DECAY = 0.997
# The vote is followed only while it would have won this much lately. It starts with that much credit.
_MIN_LEAD = 5.0
_LEAD_DECAY = 0.995


def is_competitive(game: RuleGame) -> bool:
    """Return whether the players have nothing to settle on, in a game that is small enough for patterns.

    That is so if no outcome is better than another for both, or if one of them would always rather have moved
    otherwise. Only the order of each player's payoffs counts, and not what they add up to.
    """
    if not game.payoffs or max(len(game.mine), len(game.theirs)) > _MAX_MOVES:
        return False
    payoffs = np.array(game.payoffs)
    cells, mine, theirs = payoffs.reshape(-1, 2), payoffs[:, :, 0], payoffs[:, :, 1]
    has_mutual_gain = (cells[:, None] > cells).all(axis=2).any()
    has_pure_equilibrium = ((mine == mine.max(axis=0)) & (theirs == theirs.max(axis=1, keepdims=True))).any()
    return not (has_mutual_gain and has_pure_equilibrium)


class Patterns:
    """Tests every pattern, shifted by each number of places. `payoffs` are mine, by my move and theirs."""

    def __init__(self, game: RuleGame, payoffs: Floats) -> None:
        self._terms, self._moves = _terms(game), np.arange(len(game.theirs))
        # What I earn, by the move that I expect of them and the one that they make.
        self._earned = payoffs[payoffs.argmax(axis=0)]
        self._states = tuple(term.start for term in self._terms)
        # The last pattern is the constant first move, whose shifts are the plain moves.
        shape = (len(self._terms) + 1, len(self._moves))
        self._scores = np.zeros((len(_SCORE_DECAYS), *shape))
        self._counts = np.zeros((len(_COUNT_DECAYS), *shape))
        columns = len(_COUNT_DECAYS) * shape[0]
        self._prior = np.full((1, columns), 1 / columns)
        self._learner = Learner(self._prior)
        self._read()

    @property
    def _weights(self) -> Floats:
        """The probability of each pattern, by span of memory."""
        return self._learner.weights.reshape(len(_COUNT_DECAYS), -1)

    def expected_moves(self) -> list[int]:
        """Return, for each span of memory, the move that its best pattern expects, and that most do."""
        scores = self._by_move(self._scores) * self._applies[:, None]
        leaders = np.where(self._applies[:, None], scores, -np.inf).max(axis=1).argmax(axis=1)
        return [*leaders.tolist(), *(np.maximum(scores, 0) ** 2).sum(axis=1).argmax(axis=1).tolist()]

    def chances(self) -> Floats:
        """Return the probability of each of their moves, weighing the patterns by Bayes' rule."""
        found: Floats = np.einsum("dp,dpm->m", self._weights, self._forecasts)
        return found

    def likeliest(self) -> tuple[int, Rule, int]:
        """Return the pattern with most weight: its number, its rule, and the move that it predicts."""
        weights = self._weights * self._applies
        memory, pattern = map(int, np.unravel_index(weights.argmax(), weights.shape))
        term, counts = (*self._terms, None)[pattern], self._counts[memory, pattern] + 1
        shares, steps = counts / counts.sum(), int(counts.argmax())
        if shares[steps] >= _MIN_PURE_SHARE:
            clause = Clause((), term, steps)
        else:
            order = np.argsort(-shares, kind="stable")[:3].tolist()
            options = tuple((Clause((), term, each), int(100 * shares[each]) / 100) for each in order)
            clause = Clause((), Mixture(options, len(counts)), 0)
        return pattern * len(self._moves) + steps, Rule((clause,)), int(self._bases[pattern] + steps) % len(counts)

    def add_round(self, mine: int, theirs: int) -> None:
        applies, size = self._applies[:, None], len(self._moves)
        expected = (self._bases[:, None] + self._moves) % size
        self._scores = self._scores * _SCORE_DECAYS[:, None, None] + self._earned[expected, theirs] * applies
        self._counts = self._counts * _COUNT_DECAYS[:, None, None] + (expected == theirs) * applies
        self._learner.observe(self._forecasts[:, :, theirs].ravel())
        self._learner.drift(self._prior, _SWITCH_CHANCE)
        self._states = states_after(self._terms, self._states, RoundMoves(mine, theirs))
        self._read()

    def _read(self) -> None:
        read = [*read_all(self._terms, self._states, RoundMoves()), 0]
        self._applies: NDArray[np.bool_] = np.array([move is not None for move in read])
        self._bases = np.array([move or 0 for move in read])
        counts = self._counts * self._applies[:, None] + 1
        self._forecasts = self._by_move(counts / counts.sum(axis=2, keepdims=True))

    def _by_move(self, by_steps: Floats) -> Floats:
        steps = (self._moves - self._bases[:, None]) % len(self._moves)
        return np.take_along_axis(by_steps, steps[None], axis=2)


@cache
def _terms(game: RuleGame) -> list[Term]:
    guesses = (BestReply.for_game(game, term) for term in _forecasts_of("mine", len(game.mine)))
    return [*_forecasts_of("theirs", len(game.theirs)), *guesses]


def _forecasts_of(side: Side, moves: int) -> list[Term]:
    terms: list[Term] = [PastMove(side, 1), PastMove(side, 2)]
    terms += [Usual(side, side, 0, memory) for memory in (None, 20, 5)]
    terms += [Usual(side, side, rounds, None, moves) for rounds in (0, 1, 2, 4)]
    terms += [Usual(side, side, 0, 20, moves), Usual(side, "both", 1, None, moves)]
    for by in ("theirs", "mine", "both"):
        terms += [Match(side, by, longest) for longest in (2, 5, 20)]
        terms += [Usual(side, by, rounds, memory) for rounds in (1, 2, 3) for memory in (None, 5)]
    return terms


class MoveSelector:
    """Chooses a move from the rule search and the patterns, or else plays safe."""

    def __init__(self, game: RuleGame) -> None:
        mine = np.array(game.payoffs)[:, :, 0]
        self._safe, value = maximin(mine.tolist())
        # On this scale playing safe earns 0, and the payoffs span 2.
        self._payoffs = (mine - value) * 2 / (np.ptp(mine) or 1)
        self.patterns = Patterns(game, self._payoffs)
        self._winnings: Floats | float = 0.0
        self._lead = 2 * _MIN_LEAD

    @property
    def is_ahead(self) -> bool:
        """Whether its forecasts have lately done better than playing safe."""
        return self._lead >= _MIN_LEAD

    def vote(self, rule_chances: Floats) -> None:
        """Decide the coming round, given the rule search's probability for each of their moves."""
        payoffs, chances = self._payoffs, self.patterns.chances()
        replies = payoffs.argmax(axis=0)[self.patterns.expected_moves()].tolist()
        self._choices = [*replies, *((payoffs @ p).argmax() for p in (chances, rule_chances, chances + rule_chances))]
        winnings = self._winnings + np.zeros(len(self._choices))
        self._voted = int(np.bincount(self._choices, np.exp(_SHARPNESS * (winnings - winnings.max()))).argmax())

    def move(self, rng: random.Random) -> int:
        return self._voted if self.is_ahead else rng.choices(range(len(self._safe)), self._safe)[0]

    def add_round(self, mine: int, theirs: int) -> None:
        self._winnings = self._winnings * _WINNINGS_DECAY + self._payoffs[self._choices, theirs]
        self._lead = self._lead * _LEAD_DECAY + self._payoffs[self._voted, theirs]
        self.patterns.add_round(mine, theirs)
