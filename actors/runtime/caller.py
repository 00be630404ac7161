"""The base of the actors that call models."""

import asyncio
import itertools
from collections.abc import Callable, Mapping
from typing import Any

from actors.messages import Message
from actors.models.base import Reply, Request
from actors.models.link import ModelLink
from actors.runtime.host import Host
from actors.runtime.protocol import Called, CallKey, Episode, Recalled, Role
from actors.runtime.sitting import Casting


class Caller(Host):
    def __init__(self, castings: Mapping[tuple[int, int | None], Casting], gateways: Mapping[int, str]) -> None:
        """`castings` is keyed by arm and seat, and `gateways` by model number."""
        super().__init__()
        self.castings = castings
        self._gateways = gateways
        self._pending: dict[int, asyncio.Future[Any]] = {}
        self._numbers = itertools.count()

    def link(self, episode: Episode, seat: int | None, journal: list[Recalled], role: Role) -> ModelLink | None:
        model = self.castings[episode.arm, seat].model
        if model is None:
            return None

        def call(key: CallKey, request_hash: str, request: Request) -> asyncio.Future[Reply]:
            return self.request(
                self._gateways[model.number],
                lambda number: Called(self.address, number, episode, role, model.number, key, request_hash, request),
            )

        return ModelLink(model.config, episode, journal, call)

    def request(self, address: str, numbered: Callable[[int], Message]) -> asyncio.Future[Any]:
        number = next(self._numbers)
        self.send(address, numbered(number))
        self._pending[number] = asyncio.get_running_loop().create_future()
        return self._pending[number]

    def resolve(self, number: int, answer: object) -> None:
        self._pending.pop(number).set_result(answer)
