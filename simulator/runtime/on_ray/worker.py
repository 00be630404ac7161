"""The Ray actor that wraps one of our actors, and carries its channels."""

import asyncio
import gc
import io
import mmap
import pickle
import struct
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import ray

from actors.core.wire_format import encode
from simulator.runtime.on_ray.channels import ActorChannel, ChannelServer
from simulator.runtime.on_ray.file_bundle import WorkerEnvironment
from simulator.runtime.workers.actor import GC_THRESHOLD, Actor, Batch, Outbox, Transmit
from simulator.runtime.workers.messages import ORCHESTRATOR, Printed
from simulator.runtime.workers.stopwatch import HEARTBEAT_SECONDS, Stopwatch
from simulator.study.arm import NO_TICKET

# A group has a thread of its own, so the heartbeat is answered while an episode blocks the main loop.
CONCURRENCY_GROUPS = {"heartbeat": 1}


class RayWorker(ChannelServer):
    def __init__(self) -> None:
        super().__init__()
        self._channels: dict[str, ActorChannel] = {}

    async def start(
        self, run: str, address: str, packed: bytes, environment: WorkerEnvironment, peers: Mapping[str, Any]
    ) -> str:
        """Build the actor, anew if an earlier run has used this process. `peers` are the handles of its group.

        Return the path of the file that always names the episode whose code is running.
        """
        context = ray.get_runtime_context()
        folder = Path(context.get_temp_dir(), context.get_session_name(), run)
        folder.mkdir(parents=True, exist_ok=True)
        # Only now that our own packages are imported: the user's folder may hold files of the same names.
        environment.enter(folder)
        self._to_owner = Outbox()
        sys.stdout = _ForwardedOutput(self._to_owner)
        sys.stderr = _ForwardedOutput(self._to_owner)
        marker = folder / address.replace("/", "-")[-100:]
        actor: Actor = pickle.loads(packed)()
        is_reused = bool(self._channels)
        if is_reused:
            self._actor.stopwatch.stop()
            actor = await self._actor.reused_as(actor)
        for channel in self._channels.values():
            channel.close()
        self._channels = {peer: ActorChannel(peer, handle) for peer, handle in peers.items()}
        self._actor: Actor = actor
        actor.attach(address, self._connect, Stopwatch(_map_marker(marker)))
        if not is_reused:
            gc.freeze()
            gc.set_threshold(GC_THRESHOLD)
        return str(marker)

    async def deliver(self, batch: Batch) -> None:
        await self._actor.deliver(batch)

    @ray.method(concurrency_group="heartbeat")
    async def heartbeat(self) -> tuple[Any, ...]:
        await asyncio.sleep(HEARTBEAT_SECONDS)
        return tuple(self._actor.stopwatch.heartbeat())

    async def close(self) -> None:
        await self._actor.close()

    def _connect(self, address: str) -> Transmit | Outbox:
        return self._to_owner if address == ORCHESTRATOR else self._channels[address].transmit


def _map_marker(path: Path) -> Any:
    path.write_bytes(struct.pack("q", NO_TICKET))
    with path.open("r+b") as file:
        return memoryview(mmap.mmap(file.fileno(), 0)).cast("q")


class _ForwardedOutput(io.TextIOBase):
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
