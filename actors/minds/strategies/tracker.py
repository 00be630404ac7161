"""Follows one player as it plays: which strategy it is using, and what it will play next."""

import copy

import numpy as np

from actors.minds.rule_language.learner import Floats, Learner
from actors.minds.rule_language.rule import Rule, Values
from actors.minds.rule_language.terms import RoundMoves, RuleGame, read_all, states_after
from actors.minds.strategies.population import DEPARTURES, RECALL, FittedPopulation
from actors.minds.strategies.recording import UNKNOWN
from actors.minds.strategies.situations import earnings_after, gains_of, situations_after

_NO_ROUND = np.full((2, 1), UNKNOWN)


class StrategyTracker:
    """The `Learner` for one member of a population, in a game whose moves are in the population's order.

    It gives the predictions that `predict_held_out` gives for a recording of the same play.
    """

    def __init__(self, population: FittedPopulation, game: RuleGame) -> None:
        self._population = population
        self._first_round = _NO_ROUND
        self._enter(game)
        self.learner = Learner(self._prior[1:], RECALL)

    def new_match(self, game: RuleGame) -> None:
        """Start the player's next match, after at least one round. What it did so far still counts."""
        self._enter(game)
        self.learner = self._after_last_move
        self.learner.drift(self._prior[1:], self._population.switching_in(self._situation))

    def chances(self) -> Floats:
        """Return the probability of each of its moves in the coming round."""
        chances: Floats = self._likelihoods @ self.learner.weights[0]
        return chances / chances.sum()

    def probabilities(self) -> Floats:
        """Return the probability that it is now following each of the population's strategies."""
        by_strategy: Floats = self.learner.weights.reshape(len(DEPARTURES), -1).sum(axis=0)
        return by_strategy

    def add_round(self, played: RoundMoves, chosen: int | None) -> None:
        """Learn from a round. `chosen` is the move that it meant, if that is known, and `played` has any noise."""
        self.learner.observe(np.ones(1, np.float32) if chosen is None else self._likelihoods[chosen])
        moves = np.array([[UNKNOWN if move is None else move] for move in played[:2]])
        if not self._round:
            self._first_round = moves
        self._round += 1
        if self._gains is not None and self._earnings is not None:
            self._earnings = earnings_after(self._earnings, self._prescribed @ self._gains[0, moves[0, 0]])
        self.states = states_after(self.terms, self.states, played)
        self._look_ahead(moves, self._last_round)
        self._last_round = moves
        self._after_last_move = copy.copy(self.learner)
        switching = self._population.switching_in(self._situation)
        self.learner.drift(self._prior[:1], switching, self._population.appeal(self._earnings))

    def _enter(self, game: RuleGame) -> None:
        self._prior = self._population.prior[self._population.nearest(game)]
        self.rules: list[Rule] = self._population.rules_in(game)
        self.terms = tuple(dict.fromkeys(term for rule in self.rules for term in rule.terms))
        self.states = tuple(term.start for term in self.terms)
        self._gains = gains_of([game])
        self._earnings = None if self._gains is None else np.zeros((1, len(self.rules)), np.float32)
        self._round, self._last_round = 0, _NO_ROUND
        self._look_ahead(self._first_round, _NO_ROUND)

    def _look_ahead(self, last: np.ndarray, before: np.ndarray) -> None:
        """Work out the chance of each coming move under each of the learner's columns."""
        population = self._population
        self._situation = situations_after(population.games[0], last, before, np.array([self._round]))
        values: Values = dict(zip(self.terms, read_all(self.terms, self.states, RoundMoves()), strict=True))
        slips = population.slip_chances(self._situation)[0]
        self._prescribed = np.array([rule.chances(values, len(slips)) for rule in self.rules], np.float32)
        self._likelihoods = population.likelihood(self._situation, self._prescribed.T, slips)
