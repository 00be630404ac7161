"""What a runtime must offer: places to start actors, and a way to see how they are."""

from collections.abc import Mapping
from typing import Protocol

from actors.runtime.channel import Transmit
from actors.runtime.stopwatch import Pulse
from simulator.runtime.topology import Node


class CannotStart(Exception):
    """An actor would fail in the same way if it were started on that node again."""


class NodeGone(Exception):
    pass


class Stage(Protocol):
    def connect(self, address: str) -> Transmit: ...

    async def nodes(self) -> list[Node]:
        """The live ones, the driver's first. None at all if that one is dead."""

    async def start(self, roles: Mapping[str, str], node: str) -> None:
        """Start an actor for each address and role. Raises PeerLost or CannotStart."""

    async def listen(self, address: str) -> None:
        """Bring an actor's messages to the orchestrator, until that raises PeerLost."""

    async def pulse(self, address: str) -> Pulse:
        """Answers after PULSE_SECONDS, even if the actor's event loop is blocked. Raises PeerLost."""

    async def stop(self, addresses: list[str], gently: bool) -> None: ...

    async def last_ticket(self, address: str, node: str) -> int:
        """The episode whose code a stopped actor was running, or NO_TICKET. Raises NodeGone."""
