"""What a player can work out about the other seats' moves: those that were made, and the next."""

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Any, Literal

from msgspec import structs

from actors.answers.forms import Package
from actors.answers.reading import strip_decoration
from actors.answers.specs import Choice, Integer, SeatChoice, Spec
from actors.answers.text import NamedMove
from actors.core.messages import Action, Ask, Observed, Rules, Scored
from actors.minds.rule_language.terms import RuleGame
from actors.planning.matrix_model import outcome_name

# Weights for a seat's next move. They need not add up to 1.
Weights = Mapping[Action, float]

MIN_PREDICTION_BOUND = 10**6


def prediction_spec(seat: int, seen: Collection[Action], rules: Rules, ask: Ask) -> Spec[Any]:
    """Return the answer type for predicting a seat's move, given the agent's own `rules` and `ask`.

    The seat's legal moves may be secret, and are then guessed from those that it was `seen` to make.
    """
    own = ask.spec
    if ask.common and seat in ask.alongside:
        return own
    if isinstance(own, SeatChoice) and seat in ask.alongside:  # A vote, in which no one may choose itself.
        return SeatChoice({*own.actions, rules.seat or 0} - {seat})
    if rules.specs:
        return rules.specs[seat]
    if isinstance(own, Choice | Package) and seen and set(seen) <= set(own.actions):
        return own
    numbers = [abs(action) for action in seen if isinstance(action, int)]
    if numbers and len(numbers) == len(seen):
        bound = max(MIN_PREDICTION_BOUND, *numbers)
        return Integer(-bound, bound)
    return NamedMove()


def is_move(prediction: Action, action: Action, label: str) -> bool | None:
    """Return whether `prediction` is the move `action`, which was shown as `label`.

    The result is None for free text that only mentions the label, since that cannot be judged.
    """
    predicted, shown = strip_decoration(str(prediction)).casefold(), strip_decoration(label).casefold()
    if prediction == action or predicted == shown:
        return True
    is_sentence = isinstance(prediction, str) and " " in predicted
    return None if is_sentence and re.search(rf"\b{re.escape(shown)}\b", predicted) else False


def payoff_table(rules: Rules) -> dict[tuple[Action, Action], tuple[float, float]]:
    """Return (own, other's) payoffs by (own, other's) actions, if `rules` give a two-seat matrix."""
    if not (rules.payoffs and rules.specs and rules.seats == 2):
        return {}
    table = {
        (first, second): payoffs
        for first, row in zip(listed_actions(rules.specs[0]), rules.payoffs, strict=True)
        for second, payoffs in zip(listed_actions(rules.specs[1]), row, strict=True)
    }
    return table if rules.seat == 0 else {actions[::-1]: payoffs[::-1] for actions, payoffs in table.items()}


def own_payoffs(rules: Rules) -> dict[tuple[Action, Action], float]:
    """Return the seat's payoffs, or in a story its ranks, by (own, other's) actions, if it knows them."""
    if table := payoff_table(rules):
        return {pair: own for pair, (own, _) in table.items()}
    if rules.seats != 2 or not rules.specs or not rules.values:
        return {}
    own_spec_first = rules.specs if rules.seat == 0 else rules.specs[::-1]
    pairs = itertools.product(*map(listed_actions, own_spec_first))
    return {(a, b): rules.values[name] for a, b in pairs if (name := outcome_name(a, b)) in rules.values}


def rule_game(rules: Rules, mine: Sequence[Action], theirs: Sequence[Action]) -> RuleGame:
    """Describe the game as the rule language sees it from the rules' seat, with moves in the order given."""
    table = payoff_table(rules)
    payoffs = tuple(tuple(table[a, b] for b in theirs) for a in mine) if table else ()
    game = RuleGame(tuple(map(str, mine)), tuple(map(str, theirs)), payoffs)
    return game._replace(rounds=rules.rounds, continuation=rules.continuation, noise=rules.noise)


def infer_move(rules: Rules, own: Observed, scored: Scored) -> Action | None:
    """Return the other seat's move if exactly one explains `scored`, given the agent's `own` move."""
    seen = scored.payoffs if own.seat == 0 else scored.payoffs[::-1]
    fitting = [
        theirs
        for (mine, theirs), payoffs in payoff_table(rules).items()
        if mine == own.action and all(known in (None, payoff) for known, payoff in zip(seen, payoffs, strict=True))
    ]
    return fitting[0] if len(fitting) == 1 else None


def listed_actions(spec: Spec[Any]) -> Sequence[Action]:
    """Return every legal action of a `Choice` or an `Integer`, and nothing for any other spec."""
    return spec.actions if isinstance(spec, Choice | Integer) else ()


class MoveForecast:
    """Forecasts either seat's next move in a two-seat game from what it did before.

    The kind "last" repeats its last move. "own" counts what followed its own last `memory` moves,
    and "both" what followed those of both seats. With no memory, all of its moves are counted.
    """

    def __init__(self, kind: Literal["last", "own", "both"], memory: int = 0) -> None:
        self._kind, self._memory = kind, memory
        self._rounds: list[Sequence[Action]] = []
        self._counts: dict[object, Counter[Action]] = defaultdict(Counter)

    def __str__(self) -> str:
        if self._kind == "last" or not self._memory:
            return "the last move" if self._kind == "last" else "how often each move was made"
        rounds = "round" if self._memory == 1 else f"{self._memory} rounds"
        whose = "a player's own" if self._kind == "own" else "both players'"
        return f"what followed {whose} moves of the last {rounds} before"

    def add_round(self, moves: Sequence[Action]) -> None:
        """Learn from a round's moves, by seat."""
        for seat, move in enumerate(moves):
            self._counts[self._context(seat)][move] += 1
        self._rounds.append(moves)

    def weights(self, seat: int) -> Weights:
        """Return weights for the seat's next move. They are empty if there is nothing to go by."""
        if self._kind == "last":
            return {self._rounds[-1][seat]: 1} if self._rounds else {}
        return self._counts.get(self._context(seat), {})

    def _context(self, seat: int) -> object:
        recent = self._rounds[-self._memory :] if self._memory else []
        return seat, *(moves[seat] if self._kind == "own" else tuple(moves) for moves in recent)


class LevelReasoning:
    """Best replies in a two-seat game whose `rules` give both seats' payoffs."""

    def __init__(self, rules: Rules) -> None:
        self._actions = [listed_actions(spec) for spec in rules.specs]
        # By seat, its payoff for its own move and the other's.
        self._payoffs = [own_payoffs(structs.replace(rules, seat=seat)) for seat in (0, 1)]
        self._safest = [self._safest_moves(seat) for seat in (0, 1)]

    def best_replies(self, seat: int, other: Weights) -> Weights:
        """Return the seat's best moves against the other's weighted moves, each with the weight 1."""
        own = self._payoffs[seat]
        values = [sum(own[move, b] * weight for b, weight in other.items()) for move in self._actions[seat]]
        return self._best(seat, values)

    def at_level(self, seat: int, level: int, forecast: MoveForecast) -> Weights:
        """Return the seat's moves at a level of reasoning.

        Level 0 moves as `forecast` expects or, with nothing to go by, makes its safest move.
        Each further level is a best reply to the level below.
        """
        if not level:
            return forecast.weights(seat) or self._safest[seat]
        return self.best_replies(seat, self.at_level(1 - seat, level - 1, forecast))

    def _safest_moves(self, seat: int) -> Weights:
        own, others = self._payoffs[seat], self._actions[1 - seat]
        return self._best(seat, [min(own[move, b] for b in others) for move in self._actions[seat]])

    def _best(self, seat: int, values: Sequence[float]) -> Weights:
        best = max(values)
        return {move: 1 for move, value in zip(self._actions[seat], values, strict=True) if value == best}
