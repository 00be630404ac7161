"""The player or moderator actor, which holds its role in many episodes at once."""

import asyncio
import itertools
from collections.abc import Coroutine, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from actors.models.base import Reply, Request
from actors.models.link import ModelLink
from actors.runtime.host import Host
from actors.runtime.protocol import Answered, Called, CallKey, Dropped, Episode, Join, Leave, Prompted, Replied
from actors.runtime.sitting import Casting, Sitting


@dataclass
class _Place:
    sitting: Sitting
    table: str
    task: asyncio.Task[None] | None = None


class AgentHost(Host):
    inbox = Join | Prompted | Leave | Dropped | Replied

    def __init__(self, castings: Mapping[tuple[int, int | None], Casting], gateways: Mapping[int, str]) -> None:
        """`castings` is keyed by arm and seat, and `gateways` by model number."""
        super().__init__()
        self._castings = castings
        self._gateways = gateways
        self._places: dict[tuple[int, int | None], _Place] = {}
        self._pending: dict[int, asyncio.Future[Reply]] = {}
        self._numbers = itertools.count()

    def receive(self, message: Join | Prompted | Leave | Dropped | Replied) -> None:
        if isinstance(message, Replied):
            self._pending.pop(message.number).set_result(message.reply)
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
        casting = self._castings[join.episode.arm, join.rules.seat]
        link = None
        if casting.model is not None:
            send = partial(self._call, join.episode, casting.model.number)
            link = ModelLink(casting.model.config, join.episode, join.journal, send)
        sitting = Sitting(casting, join.episode, join.rules, link)
        self._places[join.episode.ticket, join.rules.seat] = _Place(sitting, join.table)

    async def _answer(self, place: _Place, work: Coroutine[Any, Any, Answered]) -> None:
        self.send(place.table, await work)

    async def _leave(self, place: _Place, leave: Leave) -> None:
        await self._answer(place, place.sitting.leave(leave.news))
        self._places.pop((leave.ticket, leave.seat), None)

    def _call(
        self, episode: Episode, model: int, key: CallKey, request_hash: str, request: Request
    ) -> asyncio.Future[Reply]:
        number = next(self._numbers)
        call = Called(
            self.address, number, episode.ticket, episode.id, episode.attempt, model, key, request_hash, request
        )
        self.send(self._gateways[model], call)
        self._pending[number] = asyncio.get_running_loop().create_future()
        return self._pending[number]
