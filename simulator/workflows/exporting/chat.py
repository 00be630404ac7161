"""What each seat was shown and answered, as conversations for fine-tuning."""

import operator
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from actors.base.errors import InputError
from actors.models.config import PERSON
from simulator.analysis.frame import Floats, Frame
from simulator.analysis.reading.episode import Episode
from simulator.analysis.reading.run_data import RunData

Turns = list[dict[str, str]]
_SIGNS = {">=": operator.ge, "<=": operator.le, "!=": operator.ne, ">": operator.gt, "<": operator.lt, "=": operator.eq}
_EPISODES_AT_ONCE = 500
# The calls whose reply is a move or a message.
PURPOSES = ("act", "talk")


class Exchange(NamedTuple):
    """The first call for one move or message, and the reply that was accepted."""

    call: Any
    reply: str

    def prompt(self) -> Turns:
        return [{"role": turn["role"], "content": turn["text"]} for turn in self.call.messages]


def conversations(data: RunData, where: Sequence[str], seat: int | str | None) -> Iterator[dict[str, Turns]]:
    """Yield each seat's conversations."""
    frame, passes = data.frame, {}
    seats: list[int | None] = [None] if seat == "moderator" else list(range(max(len(a.players) for a in frame.arms)))
    for each in (each for each in seats if seat in (None, "moderator", each)):
        passes[each] = meets(frame, where, each)
    if not passes:
        raise InputError(f"there is no seat {seat!r}. Give a number below {len(seats)}, or moderator.")
    chosen = np.flatnonzero(np.any(list(passes.values()), axis=0)).tolist()
    for start in range(0, len(chosen), _EPISODES_AT_ONCE):
        positions = chosen[start : start + _EPISODES_AT_ONCE]
        episodes = data.episodes_at(positions)
        for position in positions:
            episode = episodes.pop(0)  # An episode keeps the rows that it has read.
            for each in (each for each in passes if passes[each][position]):
                yield from ({"messages": turns} for turns in _joined(exchanges(episode, each).values()))


def _joined(made: Iterable[Exchange]) -> Iterator[Turns]:
    """Join each exchange to the one whose prompt it continues.

    A prompt shows the seat's earlier replies without their explanations. Here each is whole, as the model wrote it.
    """
    shown: Turns = []
    whole: Turns = []
    for exchange in made:
        prompt = exchange.prompt()
        roles = [turn["role"] for turn in prompt[len(shown) :]]
        if whole and (prompt[: len(shown)] != shown or roles[:1] != ["assistant"]):
            yield whole
            whole = []
        shown, whole = prompt, [*whole, *prompt[len(whole) :], said(exchange.reply)]
    if whole:
        yield whole


def exchanges(episode: Episode, seat: int | None) -> dict[int, Exchange]:
    """Return by `order` the exchanges that made a seat's moves and messages. A fallback move has none.

    Nor has a person's, which must never be passed off as a model's.
    """
    made = {row.order for row in episode.moves if row.valid and not row.delegated and not row.probabilities}
    made |= {row.order for row in episode.messages if row.text is not None and row.sender == seat}
    found: dict[int, Exchange] = {}
    for call in episode.calls:
        is_own = (call.attempt, call.seat) == (episode.attempt, seat) and call.purpose in PURPOSES
        if is_own and call.order in made and call.spec != PERSON:
            # After a re-ask, the first prompt is kept, so that no unusable reply is taught.
            found[call.order] = Exchange(found[call.order].call if call.reask else call, call.reply)
    return dict(sorted(found.items()))


def said(text: str) -> dict[str, str]:
    return {"role": "assistant", "content": text}


def seat_values(frame: Frame, measure: str, seat: int | None) -> Floats:
    """Return a measure for each episode: the seat's own, where the measure has one for each seat."""
    measure = frame.full_name(measure)
    return frame.values(f"{measure}.seat{seat}" if f"{measure}.seat{seat}" in frame.names else measure)


def meets(frame: Frame, where: Sequence[str], seat: int | None) -> NDArray[np.bool_]:
    passes: Any = frame.ok.copy()
    for condition in where:
        if not (found := re.fullmatch(r"\s*(.+?)\s*(>=|<=|!=|==?|>|<)\s*(-?(?:\d+\.?\d*|\.\d+))\s*", condition)):
            raise InputError(f"{condition!r} must compare a measure with a number, as in 'payoff>=20'.")
        values = seat_values(frame, found[1], seat)
        passes &= ~np.isnan(values) & _SIGNS[found[2].replace("==", "=")](values, float(found[3]))
    return np.asarray(passes)
