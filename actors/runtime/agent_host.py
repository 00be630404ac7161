"""The player or moderator actor, which holds its role in many episodes at once."""

import asyncio
import itertools
from collections.abc import Coroutine, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import msgspec

from actors.prompts.conversation import Context
from actors.runtime.caller import Caller
from actors.runtime.protocol import (
    Answered,
    Dropped,
    Episode,
    Join,
    Leave,
    Predict,
    Predicted,
    Prompted,
    Question,
    Recalled,
    Replied,
)
from actors.runtime.sitting import Casting, Sitting


@dataclass
class _Place:
    sitting: Sitting
    table: str
    task: asyncio.Task[None] | None = None


class AgentHost(Caller):
    inbox = Join | Prompted | Leave | Dropped | Replied | Predicted

    def __init__(
        self, castings: Mapping[tuple[int, int | None], Casting], gateways: Mapping[int, str], predictors: Sequence[str]
    ) -> None:
        super().__init__(castings, gateways)
        self._predictors = itertools.cycle(predictors)
        self._places: dict[tuple[int, int | None], _Place] = {}

    def receive(self, message: Join | Prompted | Leave | Dropped | Replied | Predicted) -> None:
        if isinstance(message, Replied):
            self.resolve(message.number, message.reply)
        elif isinstance(message, Predicted):
            self.resolve(message.number, message)
        elif isinstance(message, Join):
            self._join(message)
        elif place := self._places.get((message.ticket, message.seat)):
            if isinstance(message, Dropped):
                del self._places[message.ticket, message.seat]
                if place.task:
                    place.task.cancel()
            elif isinstance(message, Prompted):
                place.task = self.spawn(self._answer(place, place.sitting.answer(message)))
            else:
                place.task = self.spawn(self._leave(place, message))

    def _join(self, join: Join) -> None:
        seat = join.rules.seat
        casting = self.castings[join.episode.arm, seat]
        link = self.link(join.episode, seat, join.journal, role="moderator" if seat is None else "player")
        if link and casting.needs_predictors:
            link.send_to_predictor = partial(self._predict, join.episode)
        sitting = Sitting(casting, join.episode, join.rules, link)
        self._places[join.episode.ticket, join.rules.seat] = _Place(sitting, join.table)

    async def _answer(self, place: _Place, work: Coroutine[Any, Any, Answered]) -> None:
        answer = await work
        self.send(place.table, msgspec.structs.replace(answer, hypotheses=place.sitting.take_hypothesis_rows()))

    async def _leave(self, place: _Place, leave: Leave) -> None:
        await self._answer(place, place.sitting.leave(leave.news))
        self._places.pop((leave.ticket, leave.seat), None)

    def _predict(
        self, episode: Episode, context: Context, question: Question, journal: list[Recalled]
    ) -> asyncio.Future[Predicted]:
        return self.request(
            next(self._predictors), lambda number: Predict(self.address, number, episode, context, question, journal)
        )
