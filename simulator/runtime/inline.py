"""Every actor in this process, over in-memory channels."""

from collections.abc import Callable, Mapping

from actors.runtime.host import Host
from actors.runtime.protocol import ORCHESTRATOR
from simulator.runtime.orchestrator import Orchestrator


async def play_inline(orchestrator: Orchestrator, hosts: Mapping[str, Callable[[], Host]]) -> None:
    everyone = {address: build() for address, build in hosts.items()} | {ORCHESTRATOR: orchestrator}
    for address, host in everyone.items():
        host.attach(address, lambda peer: everyone[peer].deliver)
    try:
        await orchestrator.run()
    finally:
        for host in everyone.values():
            await host.close()
