"""Keeps the rules proposed about one player, and scores each on the whole history without model calls."""

import itertools
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from actors.core.messages import HypothesisRow
from actors.minds.rule_language.rule import Clause, Rule, RuleRunner
from actors.minds.rule_language.terms import RoundMoves, RuleGame

# A round's weight relative to the next. A validated rule survives one miss, but not two close together.
_DECAY = 0.9
_MISSES_KEPT = 20
_RULES_KEPT = 20


class Miss(NamedTuple):
    round: int
    predicted: str
    played: str


@dataclass(eq=False)
class ScoredRule:
    """A rule with its record of predictions."""

    id: int
    runner: RuleRunner
    sentence: str = ""
    source: str = ""
    # Its prediction for the latest round.
    prediction: int | None = None
    misses: deque[Miss] = field(default_factory=lambda: deque(maxlen=_MISSES_KEPT))
    # The rounds that it predicted, those that it got wrong, and its misses since its last hit.
    tested: int = 0
    wrong: int = 0
    _misses_in_a_row: int = 0
    # Higher for a rule that was proposed more recently.
    proposal: int = 0
    _reward: float = 0.0
    _weight: float = 0.0

    @property
    def value(self) -> float:
        """The recent mean reward, from -1 to 1. The added weight of 1 makes a rule need a few hits to count."""
        return self._reward / (self._weight + 1)

    @property
    def is_refuted(self) -> bool:
        """Whether it has lately been wrong as often as right, or more times in a row than its noise explains."""
        return bool(self.wrong) and (self.value <= 0 or self._misses_in_a_row >= (3 if self.runner.rule.noise else 2))

    def passes(self, threshold: float) -> bool:
        """Return whether it is validated. Its noise lowers the threshold, more so the longer it has been tested."""
        lowered = threshold * (1 - self.runner.rule.noise * self._weight * (1 - _DECAY))
        return self.value >= lowered and not self.is_refuted

    def row(self, seat: int | None, target: int, number: int, threshold: float) -> HypothesisRow:
        return HypothesisRow(
            seat, target, number, self.id, self.sentence, None, None, self.value, self.passes(threshold), self.source
        )

    def score_round(self, number: int, played: RoundMoves, game: RuleGame) -> None:
        self.prediction = self.runner.predict(played._replace(theirs=None))
        self.runner = self.runner.after(played)
        # Not predicting earns 0, but does not count before the rule's first prediction, which may need some history.
        if played.theirs is None or (self.prediction is None and not self._weight):
            return
        # That they follow advice is a rival of every rule, and a round that both got right tells them apart in nothing.
        if self.prediction == played.theirs == played.advised_theirs:
            return
        self._reward, self._weight = _DECAY * self._reward, _DECAY * self._weight + 1
        if self.prediction is None:
            return
        self.tested += 1
        if self.prediction == played.theirs:
            self._reward += 1
            self._misses_in_a_row = 0
        else:
            self._reward -= 1
            self._misses_in_a_row += 1
            self.wrong += 1
            self.misses.append(Miss(number + 1, game.theirs[self.prediction], game.theirs[played.theirs]))


class RuleBook:
    """The best rules proposed about one player, and the rounds that they are scored on."""

    def __init__(self, game: RuleGame, ids: Iterator[int]) -> None:
        self.game = game
        self._ids = ids
        self._history: list[RoundMoves] = []
        self._entries: dict[tuple[Clause, ...], ScoredRule] = {}
        self._proposals = itertools.count()

    def add(self, rule: Rule) -> ScoredRule:
        """Add a rule, scored on the rounds so far. Rules that differ only in noise predict alike, so share an entry."""
        if rule.clauses not in self._entries:
            if len(self._entries) >= _RULES_KEPT:
                del self._entries[self.ranked()[-1].runner.rule.clauses]
            entry = self._entries[rule.clauses] = ScoredRule(next(self._ids), RuleRunner.starting(rule, self.game))
            for number, played in enumerate(self._history):
                entry.score_round(number, played, self.game)
        entry = self._entries[rule.clauses]
        entry.runner, entry.proposal = entry.runner._replace(rule=rule), next(self._proposals)
        entry.sentence, entry.source = rule.sentence(self.game), rule.source(self.game)
        return entry

    def add_round(self, played: RoundMoves) -> None:
        """Score every rule on a finished round."""
        for entry in self._entries.values():
            entry.score_round(len(self._history), played, self.game)
        self._history.append(played)

    def ranked(self) -> list[ScoredRule]:
        """Return the rules, best first. A tie goes to the latest proposed, which was written on the most evidence."""
        return sorted(self._entries.values(), key=lambda entry: (-entry.value, -entry.proposal))
