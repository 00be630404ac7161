"""What an episode's agents wrote for themselves: explanations, strategies, hypotheses, reflections and predictions."""

import contextlib
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from actors.answers.reading import AnswerError, json_fields
from simulator.analysis.reading.episode import Episode

# What these calls answer is a row of another table, so only their explanations are new.
_ANSWERED = ("act", "subgoals", "belief", "poll", "delegate")
# So is what these answer. Their replies had no explanation before format 4, and could be bare prose.
_SPOKEN = ("talk", "question", "report")
_BEFORE_THE_ROUND = -1
# Calls that are made for one move come in this order.
PURPOSES = (
    "infer",
    "counterfactual",
    "judge",
    "hypothesis",
    "second_hypothesis",
    "belief",
    "predict",
    "strategy",
    "reflect",
    "plan",
)


class Thought(NamedTuple):
    round: int
    # The order of the move, message or plan that it led to.
    order: int
    seat: int | None
    purpose: str
    target: int | None
    explanation: str
    # Empty if the answer is that move or plan.
    answer: str


def thoughts(episode: Episode) -> Iterator[Thought]:
    """Yield a thought from the accepted reply to each question. Predictors' answers are in `hypotheses` instead."""
    last = {}
    for call in episode.calls:  # Sorted, with each re-ask after the call before it.
        if call.attempt == episode.attempt and call.role != "predictor" and call.purpose != "rate":
            last[call.round, call.seat, call.purpose, call.target, call.turn] = call
    rows = defaultdict(list)
    for row in episode.plans or episode.moves:
        rows[row.round, row.seat].append(row)
    unusable = {row.order for own in rows.values() for row in own if not row.valid}
    for call in sorted(last.values(), key=lambda call: (*PURPOSES, call.purpose).index(call.purpose)):
        order = _order_of(call, rows[call.round, call.seat])
        if call.stop_reason == "stop" and not (call.purpose in _ANSWERED and order in unusable):
            place = "moderator" if call.seat is None else f"seat{call.seat}"
            is_explained = episode.settings.get(f"{place}.explanation_words") != "0"
            is_translated = is_explained and episode.settings.get("language", "en") != "en"
            explanation, answer = _split_reply(call.reply, call.purpose, is_translated)
            if explanation or answer:
                yield Thought(call.round, order, call.seat, call.purpose, call.target, explanation, answer)


def _order_of(call: Any, rows: list[Any]) -> int:
    """Return a call's order. Calls of earlier formats have none, and are matched to the seat's moves in turn."""
    if call.order is not None:
        return int(call.order)
    if call.purpose in _SPOKEN:  # A survey.
        return _BEFORE_THE_ROUND
    return int(rows[min(call.turn, len(rows) - 1)].order) if rows else _BEFORE_THE_ROUND


def _split_reply(reply: str, purpose: str, is_translated: bool) -> tuple[str, str]:
    """Return a reply's explanation and answer."""
    fields: dict[str, Any] = {}
    with contextlib.suppress(AnswerError):
        fields = dict(json_fields(reply)[0])
    is_answered = purpose in (*_ANSWERED[:-1], *_SPOKEN)
    if not fields and purpose in _SPOKEN:
        return "", ""
    if not fields:
        return (reply if len(reply.split()) > 3 else "", "") if is_answered else ("", reply)
    # In another language the explanation has another name, and is known by being the text that comes first.
    first = next(iter(fields))
    is_renamed = is_translated and "explanation" not in fields and len(fields) > 1 and isinstance(fields[first], str)
    name = "private_explanation" if "private_explanation" in fields else "explanation"
    explanation = str(fields.pop(first if is_renamed else name, ""))
    fields = dict(sorted(fields.items(), key=lambda field: field[0] != "hypothesis"))
    texts = [str(value) if index == 0 else f"{name}: {value}" for index, (name, value) in enumerate(fields.items())]
    return explanation, "" if is_answered else "; ".join(texts)
