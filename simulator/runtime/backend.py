"""The interface of a runtime, which starts and monitors actors, and its in-process implementation."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, NamedTuple, Protocol

from simulator.runtime.workers.actor import Actor, Transmit
from simulator.runtime.workers.messages import ORCHESTRATOR
from simulator.runtime.workers.stopwatch import HEARTBEAT_SECONDS, Heartbeat
from simulator.study.arm import NO_TICKET


class Node(NamedTuple):
    id: str
    cpus: int


class IdleActor(NamedTuple):
    # An Actor inline, and a handle on Ray.
    actor: Any
    stop: Callable[[], Awaitable[None]]


# The actors that earlier runs have left, by role and node.
IdleActors = defaultdict[tuple[str, str], list[IdleActor]]


class StartError(Exception):
    """An actor would fail in the same way if it were started on that node again."""


class NodeLostError(Exception):
    """A node has died, or cannot be reached."""


class Backend(Protocol):
    def connect(self, address: str) -> Transmit: ...

    async def nodes(self) -> list[Node]:
        """Return the live nodes, the driver's first, or none if the driver's is dead."""

    async def start(self, roles: Mapping[str, str], node: str) -> None:
        """Start an actor for each address and role. Raises PeerLostError or StartError."""

    async def listen(self, address: str) -> None:
        """Forward an actor's messages to the orchestrator, until PeerLostError is raised."""

    async def heartbeat(self, address: str) -> Heartbeat:
        """Return after HEARTBEAT_SECONDS, even if the actor's event loop is blocked. Raises PeerLostError."""

    async def stop(self, addresses: list[str], gracefully: bool) -> None: ...

    def keep(self, roles: Mapping[str, str], node: str) -> None:
        """Leave these actors idle, for a later run to start again."""

    async def last_ticket(self, address: str, node: str) -> int:
        """Return the episode whose code a stopped actor was running, or NO_TICKET. Raises NodeLostError."""


class InlineBackend:
    """Runs every actor on the orchestrator's event loop."""

    def __init__(self, orchestrator: Actor, builders: Mapping[str, Callable[[], Actor]], idle: IdleActors) -> None:
        self._idle = idle
        self._builders = builders
        self._orchestrator = orchestrator
        self._actors = {ORCHESTRATOR: orchestrator}

    def connect(self, address: str) -> Transmit:
        return self._actors[address].deliver

    async def nodes(self) -> list[Node]:
        return [Node("this process", 1)]

    async def start(self, roles: Mapping[str, str], node: str) -> None:
        for address, role in roles.items():
            actor, idle = self._builders[role](), self._idle[role, node]
            self._actors[address] = await idle.pop().actor.reused_as(actor) if idle else actor
            self._actors[address].attach(address, self.connect, self._orchestrator.stopwatch)

    async def listen(self, address: str) -> None:
        await asyncio.Event().wait()

    async def heartbeat(self, address: str) -> Heartbeat:
        await asyncio.sleep(HEARTBEAT_SECONDS)
        # Whatever blocked this loop is over by now, and nothing in our own process could be replaced.
        return self._orchestrator.stopwatch.heartbeat()._replace(blocked_seconds=0)

    async def stop(self, addresses: list[str], gracefully: bool) -> None:
        for address in addresses:
            if address in self._actors:
                await self._actors[address].close()

    def keep(self, roles: Mapping[str, str], node: str) -> None:
        for address, role in roles.items():
            self._idle[role, node].append(IdleActor(self._actors[address], self._actors[address].close))

    async def last_ticket(self, address: str, node: str) -> int:
        return NO_TICKET
