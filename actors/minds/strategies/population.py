"""What was learned of a population: which strategies its members use, and how they change and break them."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from actors.minds.rule_language.learner import Floats
from actors.minds.rule_language.parser import parse
from actors.minds.rule_language.rule import Rule
from actors.minds.rule_language.terms import RuleGame
from actors.minds.strategies.library import Strategy
from actors.minds.strategies.recording import Integers
from actors.minds.strategies.situations import STAGES, Situations, game_distances, situation_count

RECALL = 0.8
# A player follows its strategy either closely or loosely. These rates of departing from it are where fitting starts.
DEPARTURES = np.array([0.01, 0.3])
SWITCHING = 0.1
MAX_RATE = 0.95

_parsed = lru_cache(maxsize=4096)(parse)


class FittedSubject(NamedTuple):
    """One member's own tendencies. Each is a list of the population's columns, in which the likelier recur."""

    game: int
    # What it followed as its matches opened, and over all of its moves.
    opening: tuple[int, ...]
    usual: tuple[int, ...]


class FittedPopulation(NamedTuple):
    """A prior for the `Learner`. Its columns are the strategies followed closely, and then the same ones loosely."""

    games: Sequence[RuleGame]
    strategies: Sequence[Strategy]
    # By game, whether a match is opening, and column: the chance that a strategy is taken up.
    prior: Floats
    # By situation and column, the chance that a strategy is dropped, and by stage and situation a factor for that.
    switching: Floats
    restlessness: Floats
    # By stage, situation and closeness: the chance of departing from the strategy in a move.
    departures: Floats
    # By the situation of the last two rounds: what is played in a departure, in steps from the situation's base.
    slips: Floats
    # By column: how much a strategy's recent earnings add to the log odds that it is taken up (Stahl 1996).
    greed: Floats
    subjects: Sequence[FittedSubject] = ()

    @staticmethod
    def unfitted(games: Sequence[RuleGame], strategies: Sequence[Strategy]) -> "FittedPopulation":
        """Return the population of which nothing is known, in which simpler strategies are likelier."""
        prior = np.tile([2.0**-strategy.bits for strategy in strategies], len(DEPARTURES))
        (situations, longer), moves = situation_count(games[0]), len(games[0].theirs)
        return FittedPopulation(
            games,
            strategies,
            prior=np.tile(prior / prior.sum(), (len(games), 2, 1)).astype(np.float32),
            switching=np.full((situations, len(prior)), SWITCHING, np.float32),
            restlessness=np.ones((STAGES, situations), np.float32),
            departures=np.tile(DEPARTURES, (STAGES, situations, 1)).astype(np.float32),
            slips=np.full((longer, moves), 1 / moves, np.float32),
            greed=np.zeros(len(prior), np.float32),
        )

    def nearest(self, game: RuleGame) -> int:
        """Return the place of the fitted game that is most like this one, whose moves are in the same order."""
        return int(game_distances(game, self.games).argmin())

    def rules_in(self, game: RuleGame) -> list[Rule]:
        """Return the strategies' rules under the payoffs and length of a game."""
        written_for = self.games[0]
        renamed = game._replace(mine=written_for.mine, theirs=written_for.theirs)
        return [_parsed(strategy.rule.source(written_for), renamed) for strategy in self.strategies]

    def with_only(self, strategies: Integers) -> "FittedPopulation":
        """Return the population without the strategies at other places."""
        columns = (strategies + len(self.strategies) * np.arange(len(DEPARTURES))[:, None]).ravel()
        prior = self.prior.take(columns, axis=2)
        return self._replace(
            strategies=[self.strategies[place] for place in strategies.tolist()],
            prior=prior / prior.sum(axis=2, keepdims=True),
            switching=self.switching.take(columns, axis=1),
            greed=self.greed[columns],
        )

    def with_subjects(self, subjects: Sequence[FittedSubject]) -> "FittedPopulation":
        """Return the population with these members, and without the games that none of them played."""
        played = sorted({subject.game for subject in subjects})
        place_of = {game: place for place, game in enumerate(played)}
        renumbered = [subject._replace(game=place_of[subject.game]) for subject in subjects]
        return self._replace(games=[self.games[game] for game in played], prior=self.prior[played], subjects=renumbered)

    def switching_in(self, situations: Situations, out: Floats | None = None) -> Floats:
        """Return the chance that each column is dropped before each move."""
        rates: Floats = self.switching.take(situations.last, axis=0, out=out, mode="clip")
        rates *= self.restlessness[situations.stage, situations.last][:, None]
        return np.minimum(rates, MAX_RATE, out=rates)

    def appeal(self, earnings: Floats | None) -> Floats | None:
        """Return what multiplies each column's odds of being taken up, from each strategy's recent earnings."""
        if earnings is None:
            return None
        by_closeness: Floats = np.exp(earnings[:, None, :] * self.greed.reshape(len(DEPARTURES), -1))
        return by_closeness.reshape(len(earnings), -1)

    def slip_chances(self, situations: Situations) -> Floats:
        """Return, by move and action, the chance of the action in a departure."""
        steps = (np.arange(self.slips.shape[1]) - situations.base[:, None]) % self.slips.shape[1]
        chances: Floats = self.slips[situations.last_two[:, None], steps]
        return chances

    def likelihood(self, situations: Situations, prescribed: Floats, slip: Floats, out: Floats | None = None) -> Floats:
        """Return an action's chance by move and column, from its chance under each strategy and in a departure."""
        departures = self.departures[situations.stage, situations.last][:, :, None]
        by_closeness = None if out is None else out.reshape(len(slip), len(DEPARTURES), -1)
        chances: Floats = np.multiply(prescribed[:, None, :], 1 - departures, out=by_closeness)
        chances += departures * slip[:, None, None]
        return chances.reshape(len(slip), -1)
