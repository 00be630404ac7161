"""One posterior over all that another player may follow: the searched rules, and a population's strategies."""

import re
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from actors.minds.rule_language.learner import Floats, Learner
from actors.minds.rule_language.parser import parse
from actors.minds.rule_language.rule import Rule
from actors.minds.rule_language.search import RuleSearch
from actors.minds.rule_language.terms import RoundMoves, RuleGame
from actors.minds.strategies.lining_up import LinedUp
from actors.minds.strategies.tracker import StrategyTracker

# The chance that the player is like the population, and that it is not. The search is there for those who are not.
_KINDS_PRIOR = np.array([[0.9, 0.1]])
_SWITCH_CHANCE = 0.005
_STEP = re.compile(r"(?<= )[+-]1\b")


class WeighedRule(NamedTuple):
    probability: float
    rule: Rule
    sentence: str
    # Its usual name, if it has one.
    name: str = ""


class RulePosterior:
    """The probability of each rule is that of its kind, times its own within the kind.

    Without a population there are only the searched rules. Moves and rules are those of the game as it is
    given, though the population may know its moves in another order.
    """

    def __init__(self, game: RuleGame, lined: LinedUp | None = None) -> None:
        self.game, self.search, self.lined = game, RuleSearch(game), lined
        self.tracker = StrategyTracker(lined.population, lined.game) if lined else None
        self._kinds = Learner(_KINDS_PRIOR)
        self._forecasts: Floats | None = None

    @property
    def population_share(self) -> float:
        return float(self._kinds.weights[0, 0]) if self.tracker else 0.0

    @property
    def no_rule_chance(self) -> float:
        return (1 - self.population_share) * self.search.no_rule_chance

    def chances(self) -> Floats:
        """Return the probability of each of their moves in the coming round."""
        chances: Floats = self._kinds.weights[0] @ self._by_kind() if self.tracker else self._by_kind()[0]
        return chances

    def add_round(self, played: RoundMoves) -> None:
        if self.lined and self.tracker:
            if played.theirs is not None:
                self._kinds.observe(self._by_kind()[:, played.theirs])
                self._kinds.drift(_KINDS_PRIOR, _SWITCH_CHANCE)
            orders = zip(played, (self.lined.mine, self.lined.theirs), strict=False)
            as_known = RoundMoves(*(None if move is None else order.index(move) for move, order in orders))
            self.tracker.add_round(as_known, as_known.theirs)
        self.search.add_round(played)
        self._forecasts = None

    def new_match(self) -> None:
        """Start the player's next match, after at least one round. What it did so far still counts."""
        if self.lined and self.tracker:
            self.tracker.new_match(self.lined.game)
        self.search.new_match()
        self._forecasts = None

    def likeliest(self, count: int) -> list[WeighedRule]:
        """Return up to `count` rules, likeliest first."""
        share, searched = self.population_share, self.search.best_rules(count).items()
        found = [WeighedRule((1 - share) * chance, rule, rule.sentence(self.game)) for rule, chance in searched]
        if not (self.lined and self.tracker):
            return found
        chances, population = share * self.tracker.probabilities(), self.lined.population
        for place in np.argsort(-chances, kind="stable")[:count].tolist():
            name, written, sentence, _ = population.strategies[place]
            rule = _in_order_of(self.game, self.tracker.rules[place], self.lined.game)
            if name == written.source(population.games[0]):
                name, sentence = "", rule.sentence(self.game)
            found.append(WeighedRule(float(chances[place]), rule, sentence, name))
        return sorted(found, key=lambda each: -each.probability)[:count]

    def _by_kind(self) -> Floats:
        if self._forecasts is None:
            forecasts = [self.search.chances()]
            if self.lined and self.tracker:
                forecasts.insert(0, self.tracker.chances()[np.argsort(self.lined.theirs)])
            self._forecasts = np.array(forecasts)
        return self._forecasts


@lru_cache(maxsize=4096)
def _in_order_of(game: RuleGame, rule: Rule, written_for: RuleGame) -> Rule:
    """Rewrite a rule for another order of the same moves. Where that reverses their cycle, steps go the other way."""
    text = rule.source(written_for)
    first, second, *others = map(game.theirs.index, written_for.theirs)
    if others and (first - second) % len(game.theirs) == 1:
        text = _STEP.sub(lambda step: f"{-int(step[0]):+}", text)
    return parse(text, game)
