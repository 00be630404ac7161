"""One posterior over all that another player may follow: the searched rules, and a population's strategies."""

import re
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from actors.minds.cooperation import is_named
from actors.minds.population_plan import is_end_game
from actors.minds.rule_language.learner import Floats, Learner
from actors.minds.rule_language.parser import parse
from actors.minds.rule_language.rule import Rule
from actors.minds.rule_language.search import RuleSearch
from actors.minds.rule_language.terms import RoundMoves, RuleGame
from actors.minds.strategies.library import Strategy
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
        if self.tracker:
            by_rule: dict[Rule, WeighedRule] = {}
            for each, chance in zip(self._strategies, self.tracker.probabilities().tolist(), strict=True):
                same = by_rule.get(each.rule, each)
                by_rule[each.rule] = same._replace(probability=same.probability + share * chance)
            found = sorted([*found, *by_rule.values()], key=lambda each: -each.probability)
        return found[:count]

    @cached_property
    def _strategies(self) -> list[WeighedRule]:
        assert self.lined
        population, ordered = self.lined.population, self.lined.game
        return [_in_game(each, population.games[0], ordered, self.game) for each in population.strategies]

    def _by_kind(self) -> Floats:
        if self._forecasts is None:
            forecasts = [self.search.chances()]
            if self.lined and self.tracker:
                forecasts.insert(0, self.tracker.chances()[np.argsort(self.lined.theirs)])
            self._forecasts = np.array(forecasts)
        return self._forecasts


@lru_cache(maxsize=4096)
def _in_game(strategy: Strategy, fitted: RuleGame, ordered: RuleGame, game: RuleGame) -> WeighedRule:
    """Rewrite a strategy of the `fitted` game for `game`, which is `ordered` with its moves in another order."""
    text = strategy.rule.source(fitted._replace(mine=ordered.mine, theirs=ordered.theirs))
    first, second, *others = map(game.theirs.index, ordered.theirs)
    if others and (first - second) % len(game.theirs) == 1:  # The cycle of moves runs the other way.
        text = _STEP.sub(lambda step: f"{-int(step[0]):+}", text)
    rule = parse(text, game)
    # Where the end is unknown there is no end game.
    clauses = [each for each in rule.clauses if game.rounds or not any(map(is_end_game, each.conditions))]
    # The words for cooperation and defection hold under any names. Others are true only of moves that are so named.
    renamed = set() if is_named(list(fitted.theirs)) else set(fitted.theirs) - set(ordered.theirs)
    is_reworded = not renamed.isdisjoint(re.findall(r"\w+", strategy.sentence))
    if is_reworded or len(clauses) < len(rule.clauses) or strategy.name == strategy.rule.source(fitted):
        rule = Rule(tuple(clauses)) if clauses else parse("any", game)
        return WeighedRule(0.0, rule, rule.sentence(game))
    return WeighedRule(0.0, rule, strategy.sentence, strategy.name)
