"""What runs in each Ray worker: one host, with its channels carried by Ray calls."""

import asyncio
import io
import os
import pickle
import sys
from collections.abc import Mapping
from typing import Any

from ray.exceptions import RayActorError, RayError

from actors.runtime.channel import Batch, Outbox, PeerLost, Transmit, encode
from actors.runtime.host import Host
from actors.runtime.protocol import ORCHESTRATOR, Printed


class HostActor:
    async def start(self, address: str, packed: bytes, peers: Mapping[str, Any], cwd: str, path: list[str]) -> None:
        # Only now that our own packages are imported: the user's folder may hold files of the same names.
        os.chdir(cwd)
        sys.path[:] = path
        self._peers = peers
        self._to_orchestrator = Outbox()
        sys.stdout = _Forwarded(self._to_orchestrator)
        sys.stderr = _Forwarded(self._to_orchestrator)
        self._host: Host = pickle.loads(packed)()
        self._host.attach(address, self._connect)

    async def deliver(self, batch: Batch) -> None:
        await self._host.deliver(batch)

    async def collect(self) -> Batch:
        """The orchestrator is no actor and cannot be called, so it keeps one of these calls open."""
        return await self._to_orchestrator.take()

    async def close(self) -> None:
        if hasattr(self, "_host"):
            await self._host.close()

    def _connect(self, address: str) -> Transmit:
        return self._hold_for_orchestrator if address == ORCHESTRATOR else channel_to(address, self._peers[address])

    async def _hold_for_orchestrator(self, batch: Batch) -> None:
        for message in batch:
            self._to_orchestrator.put(message)


def channel_to(address: str, actor: Any) -> Transmit:
    async def transmit(batch: Batch) -> None:
        await reply_of(address, actor.deliver.remote(batch))

    return transmit


async def reply_of(address: str, call: Any) -> Any:
    try:
        return await call
    except RayActorError:
        raise PeerLost(f"the Ray actor {address} died. It may have been killed, or run out of memory.") from None
    except RayError as error:
        cause = getattr(error, "cause", error)
        raise PeerLost(f"the Ray actor {address} failed: {type(cause).__name__}: {cause}") from None


class _Forwarded(io.TextIOBase):
    """Shows the user's `print` in their terminal, without the noise of Ray's own log forwarding."""

    def __init__(self, outbox: Outbox) -> None:
        self._outbox = outbox
        self._loop = asyncio.get_running_loop()
        self._line = ""

    def write(self, text: str) -> int:
        *lines, self._line = (self._line + text).split("\n")
        for line in lines:
            self._loop.call_soon_threadsafe(self._outbox.put, encode(Printed(line.encode(errors="replace").decode())))
        return len(text)
