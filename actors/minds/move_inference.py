"""What a player can work out about the other seats' moves."""

import itertools
import re
from collections.abc import Collection, Sequence
from typing import Any

from actors.answers.forms import Package
from actors.answers.reading import strip_decoration
from actors.answers.specs import Choice, Integer, SeatChoice, Spec
from actors.answers.text import NamedMove
from actors.core.messages import Action, Ask, Observed, Rules, Scored
from actors.minds.rule_language.terms import RuleGame
from actors.planning.matrix_model import outcome_name

_MIN_PREDICTION_BOUND = 10**6


def prediction_spec(seat: int, seen: Collection[Action], rules: Rules, ask: Ask) -> Spec[Any]:
    """Return the answer type for predicting a seat's move, for an agent that has these `rules` and this `ask`.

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
        bound = max(_MIN_PREDICTION_BOUND, *numbers)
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
    return RuleGame(tuple(map(str, mine)), tuple(map(str, theirs)), payoffs)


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
