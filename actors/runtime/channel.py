"""An ordered one-way line from one actor to another."""

import asyncio
import pickle
from collections.abc import Awaitable, Callable
from functools import lru_cache
from typing import Any

import msgspec

from actors.answers.specs import Choice, Spec

Batch = list[bytes]
Transmit = Callable[[Batch], Awaitable[None]]


class PeerLost(Exception):
    """An actor has died, or cannot be reached."""

    def __init__(self, address: str) -> None:
        super().__init__(address)
        self.address = address


class Outbox:
    """Messages waiting to be taken, all at once."""

    def __init__(self) -> None:
        self._queued: Batch = []
        self._ready = asyncio.Event()

    def put(self, message: bytes) -> None:
        self._queued.append(message)
        self._ready.set()

    async def take(self) -> Batch:
        await self._ready.wait()
        self._ready.clear()
        batch, self._queued = self._queued, []
        return batch


async def pump(outbox: Outbox, transmit: Transmit) -> None:
    """One batch is in transit at a time. That keeps the order, and what queues up meanwhile is the next batch."""
    while True:
        await transmit(await outbox.take())


def _pack_spec(value: object) -> bytes:
    if not isinstance(value, Spec):
        raise TypeError(f"a {type(value).__name__} cannot be sent to another actor")
    return _pack_choice(value) if type(value) is Choice else pickle.dumps(value)


_pack_choice = lru_cache(maxsize=4096)(pickle.dumps)
_unpack_spec = lru_cache(maxsize=1024)(pickle.loads)


# Messages are encoded inline as well as on Ray, so that both share nothing and reject the same values.
encode = msgspec.msgpack.Encoder(enc_hook=_pack_spec).encode


def decoder(inbox: Any) -> Callable[[bytes], Any]:
    return msgspec.msgpack.Decoder(inbox, dec_hook=lambda _, packed: _unpack_spec(packed)).decode
