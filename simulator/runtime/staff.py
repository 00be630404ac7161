"""Starts the actors that a run needs, watches them, and replaces those that die or stall."""

import asyncio
import itertools
from collections import Counter
from collections.abc import Coroutine, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from actors.runtime.channel import PeerLost
from actors.runtime.stopwatch import NO_TICKET, PULSE_SECONDS, Pulse
from simulator.options import Options
from simulator.runtime.calls.lanes import ENGINES, SERVERS
from simulator.runtime.stage import CannotStart, NodeGone, Stage
from simulator.runtime.topology import Node, Topology

# Besides these two, a crew's kind may be a gateway's role.
SHARED, ALONE = "crew", "isolation"

_SECONDS_TO_START = 300
_STARTS_TRIED = 4
_SECONDS_BETWEEN_SURVEYS = 2
_SHORTEST_STALL = 5
_MISSED_PULSES = 3


class Loss(NamedTuple):
    address: str
    stalled: bool = False
    # The episode whose code was running. None if the whole node is gone, which is no episode's doing.
    ticket: int | None = NO_TICKET

    def __str__(self) -> str:
        what = "went with its node" if self.ticket is None else "stalled" if self.stalled else "died"
        return f"the Ray actor {self.address} {what}"


@dataclass(eq=False)
class Crew:
    """Actors that start together on one node, and are replaced together: a table with its agents, or a gateway."""

    kind: str
    node: str
    members: dict[str, list[str]]  # addresses, by role
    trouble: asyncio.Future[Loss]
    ready: bool = False
    duties: list[asyncio.Task[None]] = field(default_factory=list)
    tickets: set[int] = field(default_factory=set)
    # Seconds since each member was last heard from, or since the start began.
    silence: dict[str, float] = field(default_factory=dict)

    def report(self, loss: Loss) -> None:
        if not self.trouble.done():
            self.trouble.set_result(loss)


class Employer(Protocol):
    """What the staff needs of the orchestrator."""

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]: ...
    def disconnect(self, address: str) -> None: ...
    def halt(self, text: str) -> None: ...
    def warn(self, text: str) -> None: ...
    def crew_ready(self, crew: Crew) -> None: ...
    def crew_lost(self, crew: Crew, loss: Loss) -> None: ...
    def clocked(self, pulse: Pulse) -> None: ...


class Staff:
    def __init__(self, employer: Employer, stage: Stage, topology: Topology, options: Options) -> None:
        self.crews: list[Crew] = []
        self._employer = employer
        self._stage = stage
        self._topology = topology
        self._longest_silence = options.stall_timeout
        # Code that blocks for longer than a whole episode may take has had its chance.
        self._longest_block = min(options.stall_timeout, max(options.episode_timeout, _SHORTEST_STALL))
        self.nodes: Sequence[Node] = ()
        self._failed_starts: Counter[str] = Counter()
        self._numbers = itertools.count()

    async def survey(self) -> None:
        while True:
            await asyncio.sleep(_SECONDS_BETWEEN_SURVEYS)
            self.nodes = await self._stage.nodes()

    def hire(self, episodes: int, suspects: int) -> None:
        """Start whatever is missing, for this many episodes to play in company and alone."""
        nodes = [node for node in self.nodes if self._failed_starts[node.id] < _STARTS_TRIED]
        if not self.nodes:
            self._employer.halt("the Ray node that this run was started on has died.")
        if not nodes or nodes[0] != self.nodes[0]:
            return
        topology, everyone = self._topology, episodes + suspects
        # Gateways first: with their SDKs they are the slowest to start.
        wanted = {role: topology.gateway_nodes(role, nodes, everyone) for role in topology.gateway_roles}
        wanted[SHARED] = topology.crew_nodes(nodes, episodes) if episodes else []
        wanted[ALONE] = topology.crew_nodes(nodes, everyone)[:suspects]
        for kind, places in wanted.items():
            held = Counter(crew.node for crew in self.crews if crew.kind == kind)
            vacant = list((Counter(places) - held).elements())
            for node in vacant[: max(len(places) - held.total(), 0)]:
                self._hire(kind, node)

    def lose(self, address: str) -> None:
        """Every PeerLost, whoever met it, ends up here."""
        for crew in self.crews:
            if address in crew.silence:
                crew.report(Loss(address))

    def tick(self, seconds: float) -> None:
        for crew in self.crews:
            # An embedded model may keep Python's lock for as long as it loads.
            is_prompt = crew.ready and crew.kind in (SHARED, ALONE, SERVERS, ENGINES)
            patience = self._longest_silence if is_prompt else max(self._longest_silence, _SECONDS_TO_START)
            for address in crew.silence:
                crew.silence[address] += seconds
                if crew.silence[address] > patience:
                    crew.report(Loss(address, stalled=True))

    def silent_gateways(self) -> set[str]:
        silences = (entry for crew in self.crews if crew.kind == SERVERS for entry in crew.silence.items())
        return {address for address, seconds in silences if seconds > _MISSED_PULSES * PULSE_SECONDS}

    async def dismiss(self) -> None:
        for crew in self.crews:
            await self._stage.stop(list(crew.silence), gently=crew.kind == ENGINES and crew.ready)

    def _hire(self, kind: str, node: str) -> None:
        number = next(self._numbers)
        sizes = self._topology.crew if kind in (SHARED, ALONE) else {kind: 1}
        members = {role: [f"{role}/{number}.{index}" for index in range(size)] for role, size in sizes.items()}
        crew = Crew(kind, node, members, asyncio.get_running_loop().create_future())
        crew.silence = {address: 0.0 for addresses in members.values() for address in addresses}
        self.crews.append(crew)
        self._employer.spawn(self._keep(crew))

    async def _keep(self, crew: Crew) -> None:
        crew.duties.append(self._employer.spawn(self._start(crew)))
        loss = await crew.trouble
        for duty in crew.duties:
            duty.cancel()
        was_ready, crew.ready = crew.ready, False
        await self._stage.stop(list(crew.silence), gently=False)
        if was_ready and crew.tickets:
            try:
                loss = loss._replace(ticket=await self._stage.last_ticket(loss.address, crew.node))
            except NodeGone:
                loss = loss._replace(ticket=None)
        self.nodes = await self._stage.nodes()
        self.crews.remove(crew)
        if was_ready:
            self._employer.crew_lost(crew, loss)
        else:
            self._count_failed_start(crew.node, f"{loss} as it started", 1)
        for address in crew.silence:
            self._employer.disconnect(address)

    async def _start(self, crew: Crew) -> None:
        roles = {address: role for role, addresses in crew.members.items() for address in addresses}
        try:
            await self._stage.start(roles, crew.node)
        except CannotStart as error:
            self._count_failed_start(crew.node, str(error), _STARTS_TRIED)
            raise PeerLost(next(iter(roles))) from None
        if self._failed_starts[crew.node] < _STARTS_TRIED:
            del self._failed_starts[crew.node]
        crew.ready, crew.silence = True, dict.fromkeys(roles, 0.0)
        self._employer.crew_ready(crew)
        for address in roles:
            crew.duties += map(self._employer.spawn, (self._stage.listen(address), self._watch(crew, address)))

    async def _watch(self, crew: Crew, address: str) -> None:
        while True:
            pulse = await self._stage.pulse(address)
            crew.silence[address] = 0.0 if crew.kind in (SHARED, ALONE) else pulse.held
            self._employer.clocked(pulse)
            if crew.kind in (SHARED, ALONE) and pulse.held > self._longest_block:
                crew.report(Loss(address, stalled=True))

    def _count_failed_start(self, node: str, cause: str, weight: int) -> None:
        before = self._failed_starts[node]
        self._failed_starts[node] += weight
        if before < _STARTS_TRIED <= self._failed_starts[node]:
            if not self.nodes or node == self.nodes[0].id:
                self._employer.halt(f"actors cannot be started: {cause}.")
            else:
                self._employer.warn(f"node {node[:8]} is left out, since actors cannot be started there: {cause}.")
