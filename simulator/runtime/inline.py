"""Every actor in this process, over in-memory channels."""

import asyncio
from collections.abc import Callable, Mapping

from actors.runtime.channel import Transmit
from actors.runtime.host import Host
from actors.runtime.protocol import ORCHESTRATOR
from actors.runtime.stopwatch import NO_TICKET, PULSE_SECONDS, Pulse
from simulator.runtime.topology import Node


class InlineStage:
    def __init__(self, orchestrator: Host, builders: Mapping[str, Callable[[], Host]]) -> None:
        self._builders = builders
        self._orchestrator = orchestrator
        self._hosts = {ORCHESTRATOR: orchestrator}

    def connect(self, address: str) -> Transmit:
        return self._hosts[address].deliver

    async def nodes(self) -> list[Node]:
        return [Node("this process", 1)]

    async def start(self, roles: Mapping[str, str], node: str) -> None:
        for address, role in roles.items():
            self._hosts[address] = self._builders[role]()
            self._hosts[address].attach(address, self.connect, self._orchestrator.stopwatch)

    async def listen(self, address: str) -> None:
        await asyncio.Event().wait()

    async def pulse(self, address: str) -> Pulse:
        await asyncio.sleep(PULSE_SECONDS)
        # Whatever blocked this loop is over by now, and nothing in our own process could be replaced.
        return self._orchestrator.stopwatch.pulse()._replace(held=0)

    async def stop(self, addresses: list[str], gently: bool) -> None:
        for address in addresses:
            if address in self._hosts:
                await self._hosts[address].close()

    async def last_ticket(self, address: str, node: str) -> int:
        return NO_TICKET
