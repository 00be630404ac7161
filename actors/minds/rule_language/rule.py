"""Rules, which are hypotheses that can be run and scored. They are data, and never executed as code."""

import itertools
from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from actors.core.protocol import HypothesisRow
from actors.minds.hypotheses import Score
from actors.minds.rule_language.terms import (
    COMPARISONS,
    DerivedTerm,
    RoundMoves,
    RuleGame,
    Term,
    quote_name,
    read_all,
    signed,
    states_after,
)

# What each term reads in the current round.
Values = Mapping[Term, int | None]

MAX_NOISE = 0.25
# A round's weight relative to the next. A validated rule survives one miss, but not two close together.
_DECAY = 0.9
_MISSES_KEPT = 20
_RULES_KEPT = 20


class Comparison(DerivedTerm, frozen=True):
    """A condition that compares a term with a constant."""

    sign: str
    value: int

    def derive(self, value: int) -> int:
        return int(COMPARISONS[self.sign][0](value, self.value))

    def names(self, game: RuleGame) -> tuple[str, ...]:
        return "false", "true"

    def source(self, game: RuleGame) -> str:
        return f"{self.term.source(game)} {self.sign} {quote_name(self._value_name(game))}"

    def words(self, game: RuleGame) -> str:
        plainer = self.term.equals_in_words(game, self.value) if self.sign == "=" else None
        return plainer or f"{self.term.words(game)} {COMPARISONS[self.sign][1]} {self._value_name(game)}"

    def _value_name(self, game: RuleGame) -> str:
        return names[self.value] if (names := self.term.names(game)) else str(self.value)


class Ever(Term, frozen=True):
    """A condition that stays true once all of its `conditions` have held together."""

    conditions: tuple[Term, ...]

    @property
    def start(self) -> Any:
        return self._latch(tuple(term.start for term in self.conditions))

    def after(self, state: Any, played: RoundMoves) -> Any:
        return state is True or self._latch(states_after(self.conditions, state, played))

    def read(self, state: Any, now: RoundMoves) -> int:
        return int(state is True)

    def source(self, game: RuleGame) -> str:
        return f"ever({' and '.join(term.source(game) for term in self.conditions)})"

    def words(self, game: RuleGame) -> str:
        return f"there has been a time when {' and '.join(term.words(game) for term in self.conditions)}"

    def _latch(self, states: tuple[Any, ...]) -> Any:
        """Return True if all the conditions hold in these states, and otherwise the states."""
        return all(read_all(self.conditions, states, RoundMoves())) or states


class Spell(Term, frozen=True):
    """A condition that is true for `rounds` rounds once any of its `triggers` holds. Those rounds trigger nothing."""

    rounds: int
    triggers: tuple[Term, ...]

    @property
    def start(self) -> Any:
        return 0, tuple(term.start for term in self.triggers)

    def after(self, state: Any, played: RoundMoves) -> Any:
        left, states = state[0], states_after(self.triggers, state[1], played)
        if left:
            return left - 1, states
        return self.rounds * any(read_all(self.triggers, states, RoundMoves())), states

    def read(self, state: Any, now: RoundMoves) -> int:
        return int(state[0] > 0)

    def source(self, game: RuleGame) -> str:
        return f"spell({self.rounds}, {' or '.join(term.source(game) for term in self.triggers)})"

    def words(self, game: RuleGame) -> str:
        triggers = " or ".join(term.words(game) for term in self.triggers)
        return f"it is within a spell of {self.rounds} rounds that began when {triggers}"


class Clause(NamedTuple):
    conditions: tuple[Term, ...]
    # Their move is `steps` places after the term's move, or the first move. With no steps, it can be any.
    term: Term | None
    steps: int | None

    def move(self, values: Values, move_count: int) -> int | None:
        base = values[self.term] if self.term else 0
        return None if base is None or self.steps is None else (base + self.steps) % move_count

    def source(self, game: RuleGame) -> str:
        if self.steps is None:
            move = "any"
        elif self.term is None:
            move = quote_name(game.theirs[self.steps])
        else:
            step = signed(self.steps, len(game.theirs))
            move = f"{self.term.source(game)} {step:+}" if step else self.term.source(game)
        tests = " and ".join(condition.source(game) for condition in self.conditions)
        return f"if {tests} then {move}" if tests else move

    def words(self, game: RuleGame) -> str:
        tests = " and ".join(condition.words(game) for condition in self.conditions)
        is_fixed = self.term is None and self.steps is not None
        move = f"they {game.verb('theirs', self.steps or 0)}" if is_fixed else f"they play {self.move_words(game)}"
        return f"if {tests}, {move}" if tests else move

    def move_words(self, game: RuleGame, term_words: str = "") -> str:
        if self.steps is None:
            return "at random"
        if self.term is None:
            return game.theirs[self.steps]
        return game.offset_words(self.steps, len(game.theirs)) + (term_words or self.term.words(game))


class Mixture(Term, frozen=True):
    """Several moves, each with its probability. It predicts the likeliest of those that are known."""

    options: tuple[tuple[Clause, float], ...]
    move_count: int

    @property
    def start(self) -> Any:
        return tuple(option.term.start if option.term else () for option, _ in self.options)

    def after(self, state: Any, played: RoundMoves) -> Any:
        pairs = zip(self.options, state, strict=True)
        return tuple(option.term.after(inner, played) if option.term else () for (option, _), inner in pairs)

    def read(self, state: Any, now: RoundMoves) -> int | None:
        pairs = zip(self.options, state, strict=True)
        bases = {option.term: option.term.read(inner, now) for (option, _), inner in pairs if option.term}
        chances = self.chances(bases)
        return max(chances, key=lambda move: round(chances[move], 6), default=None)

    def chances(self, values: Values) -> dict[int, float]:
        """Return the probability of each move that is known."""
        chances: dict[int, float] = {}
        for option, share in self.options:
            if (move := option.move(values, self.move_count)) is not None:
                chances[move] = chances.get(move, 0) + share
        return chances

    def source(self, game: RuleGame) -> str:
        return f"mix({', '.join(f'{option.source(game)}: {share:g}' for option, share in self.options)})"

    def words(self, game: RuleGame) -> str:
        terms = {option.term for option, _ in self.options}
        shared = terms.pop() if len(terms) == 1 else None
        parts = [f"{option.move_words(game, 'X' if shared else '')} ({share:.0%})" for option, share in self.options]
        return f"a mixture of {', '.join(parts)}" + (f", where X is {shared.words(game)}" if shared else "")


class Rule(NamedTuple):
    """A list of clauses. The first whose conditions all hold gives their move."""

    clauses: tuple[Clause, ...]
    # The share of moves in which they are expected to break it.
    noise: float = 0.0

    @property
    def terms(self) -> tuple[Term, ...]:
        """The terms that it reads, with those of any mixture."""
        found = [term for clause in self.clauses for term in (*clause.conditions, clause.term)]
        found += [option.term for term in found if isinstance(term, Mixture) for option, _ in term.options]
        return tuple(dict.fromkeys(filter(None, found)))

    def applying(self, values: Values) -> Clause | None:
        """Return the first clause whose conditions hold. One that needs an unknown move does not apply."""
        for clause in self.clauses:
            if all(map(values.get, clause.conditions)) and (not clause.term or values[clause.term] is not None):
                return clause
        return None

    def chances(self, values: Values, move_count: int) -> tuple[float, ...]:
        """Return the probability of each of their moves, noise aside. What it leaves open is shared evenly."""
        clause, named = self.applying(values), {}
        if clause and isinstance(clause.term, Mixture):
            named = clause.term.chances(values)
        elif clause and (move := clause.move(values, move_count)) is not None:
            named = {move: 1.0}
        rest = max(1 - sum(named.values()), 0) / move_count
        return tuple(named.get(move, 0) + rest for move in range(move_count))

    def source(self, game: RuleGame) -> str:
        text = "; ".join(clause.source(game) for clause in self.clauses)
        return f"{text}; noise {self.noise:g}" if self.noise else text

    def sentence(self, game: RuleGame) -> str:
        text = "; otherwise ".join(clause.words(game) for clause in self.clauses)
        text = text[0].upper() + text[1:]
        return f"{text}. They break this {self.noise:.0%} of the time." if self.noise else f"{text}."


class RuleRunner(NamedTuple):
    """A rule with the states of its terms at some point of a game."""

    rule: Rule
    move_count: int
    states: dict[Term, Any]

    @staticmethod
    def starting(rule: Rule, game: RuleGame) -> "RuleRunner":
        return RuleRunner(rule, len(game.theirs), {term: term.start for term in rule.terms})

    def after(self, played: RoundMoves) -> "RuleRunner":
        return self._replace(states={term: term.after(state, played) for term, state in self.states.items()})

    def predict(self, now: RoundMoves) -> int | None:
        """Return their move under the rule, or None."""
        values = {term: term.read(state, now) for term, state in self.states.items()}
        clause = self.rule.applying(values)
        return clause.move(values, self.move_count) if clause else None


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
        """The recent mean reward, from -1 to 1. The added weight makes a rule need a few hits to count."""
        return self._reward / (self._weight + 1)

    @property
    def is_refuted(self) -> bool:
        """Whether it is lately wrong as often as right, or more times in a row than its noise explains."""
        most_in_a_row = 2 if self.runner.rule.noise else 1
        return bool(self.wrong) and (self.value <= 0 or self._misses_in_a_row > most_in_a_row)

    def passes(self, threshold: float = Score.threshold) -> bool:
        """Return whether it is validated. Its noise lowers the threshold, more so as the rounds mount."""
        lowered = threshold * (1 - self.runner.rule.noise * self._weight * (1 - _DECAY))
        return self.value >= lowered and not self.is_refuted

    def row(self, seat: int | None, target: int, number: int, threshold: float = Score.threshold) -> HypothesisRow:
        scored = (None, None, self.value, self.passes(threshold))
        return HypothesisRow(seat, target, number, self.id, self.sentence, *scored, rule=self.source)

    def score_round(self, number: int, played: RoundMoves, game: RuleGame) -> None:
        self.prediction = self.runner.predict(played._replace(theirs=None))
        self.runner = self.runner.after(played)
        # Not predicting earns 0, but not before the rule's first prediction, which may need some history.
        if played.theirs is None or (self.prediction is None and not self._weight):
            return
        # That they follow advice is a rival of every rule, and a round that both got right favours neither.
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
        """Add a rule, scored on the rounds so far. Rules that differ only in noise share an entry."""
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
        """Return the rules, best first. A tie goes to the latest, which was written on the most evidence."""
        return sorted(self._entries.values(), key=lambda entry: (-entry.value, -entry.proposal))
