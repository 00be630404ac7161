"""Starts the actors that a run needs, watches them, and replaces those that die or stall."""

import asyncio
import itertools
import time
from collections import Counter
from collections.abc import Coroutine, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Protocol

from simulator.runtime.backend import Backend, Node, NodeLostError, StartError
from simulator.runtime.calls.queues import ENGINES, OUTSIDE, SERVERS
from simulator.runtime.options import Options
from simulator.runtime.topology import Topology
from simulator.runtime.workers.actor import PeerLostError
from simulator.runtime.workers.stopwatch import HEARTBEAT_SECONDS, Heartbeat
from simulator.study.arm import NO_TICKET, EpisodeRef

# Besides these two, a worker group's kind may be a gateway's role.
SHARED, ISOLATED = "shared", "isolated"

_SECONDS_TO_START = 300
_MAX_FAILED_STARTS = 4
_NODE_POLL_SECONDS = 2
_MIN_STALL_SECONDS = 5
_MISSED_HEARTBEATS = 3
_HEARTBEATS_PER_SECOND = 32
# After this many unexplained actor failures an episode is isolated, and after as many again it fails.
_MAX_STRIKES = 3


class ActorFailure(NamedTuple):
    address: str
    stalled: bool = False
    # The episode whose code was running. None if the whole node is gone, which no episode causes.
    ticket: int | None = NO_TICKET

    def __str__(self) -> str:
        if self.ticket is None:
            return f"the Ray actor {self.address} went with its node"
        return f"the Ray actor {self.address} {'stalled' if self.stalled else 'died'}"


@dataclass(eq=False)
class WorkerGroup:
    """Actors that start and are replaced together, on one node: a table with its agents, or a gateway."""

    kind: str
    node: str
    members: dict[str, list[str]]  # addresses, by role
    failed: asyncio.Future[ActorFailure]
    ready: bool = False
    tasks: list[asyncio.Task[None]] = field(default_factory=list)
    tickets: set[int] = field(default_factory=set)
    # Seconds since each member was last heard from, or since the start began.
    silence: dict[str, float] = field(default_factory=dict)

    @property
    def roles(self) -> dict[str, str]:
        return {address: role for role, addresses in self.members.items() for address in addresses}

    @property
    def plays(self) -> bool:
        """Whether it is a table with its agents, and not a gateway."""
        return self.kind in (SHARED, ISOLATED)

    @property
    def is_sound(self) -> bool:
        return self.ready and (not self.failed.done() or self.failed.cancelled())

    def report(self, failure: ActorFailure) -> None:
        if not self.failed.done():
            self.failed.set_result(failure)


@dataclass(eq=False, slots=True)
class LiveEpisode:
    """An unfinished episode's time, and whether it may be the cause of actor failures."""

    episode: EpisodeRef
    # Where it was last assigned.
    group: WorkerGroup = field(init=False)
    isolated: bool = False
    strikes: int = 0
    first_started: float = field(default_factory=time.monotonic)
    # Seconds spent in answered calls, and in the script's and each agent's code since it was last assigned.
    model_seconds: float = 0.0
    code_seconds: dict[str, float] = field(default_factory=dict)
    _last_reply: float = 0.0

    @property
    def seconds(self) -> float:
        """The episode's time without queueing, capped at the wall clock since parts of it overlap."""
        measured = self.model_seconds + sum(self.code_seconds.values())
        return min(measured, time.monotonic() - self.first_started)

    def answered(self, latency: float) -> None:
        now = time.monotonic()
        self.model_seconds += min(latency, now - self._last_reply)
        self._last_reply = now
        self.strikes = 0  # It is making progress, unlike an episode that crashes its actor.

    def after_actor_failure(self, failure: ActorFailure) -> Literal["again", "isolate", "fail"]:
        """Decide what becomes of the episode after its actor failed. Only an isolated one fails."""
        self.code_seconds.clear()
        if failure.ticket == NO_TICKET:
            self.strikes += 1
        if failure.ticket != self.episode.ticket and self.strikes < _MAX_STRIKES:
            return "again"
        if self.isolated:
            return "fail"
        self.isolated, self.strikes = True, 0
        return "isolate"


class SupervisorListener(Protocol):
    """The orchestrator's methods that the supervisor calls."""

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]: ...
    def disconnect(self, address: str) -> None: ...
    def halt(self, text: str) -> None: ...
    def warn(self, text: str) -> None: ...
    def group_ready(self, group: WorkerGroup) -> None: ...
    def group_lost(self, group: WorkerGroup, failure: ActorFailure) -> None: ...
    def on_heartbeat(self, heartbeat: Heartbeat) -> None: ...


class Supervisor:
    def __init__(self, listener: SupervisorListener, backend: Backend, topology: Topology, options: Options) -> None:
        self.groups: list[WorkerGroup] = []
        self._listener = listener
        self._backend = backend
        self._topology = topology
        self._silence_timeout = options.stall_timeout
        # Code that blocks for longer than a whole episode may take counts as stalled.
        self._block_timeout = min(options.stall_timeout, max(options.episode_timeout, _MIN_STALL_SECONDS))
        self.nodes: Sequence[Node] = ()
        self._failed_starts: Counter[str] = Counter()
        self._numbers = itertools.count()

    async def poll_nodes(self) -> None:
        while True:
            await asyncio.sleep(_NODE_POLL_SECONDS)
            self.nodes = await self._backend.nodes()

    def start_missing(self, episodes: int, isolated: int) -> None:
        """Start the groups that are still needed for this many shared and isolated episodes."""
        nodes = [node for node in self.nodes if self._failed_starts[node.id] < _MAX_FAILED_STARTS]
        if not self.nodes:
            self._listener.halt("the Ray node that this run was started on has died.")
        if not nodes or nodes[0] != self.nodes[0]:
            return
        topology, total = self._topology, episodes + isolated
        # Gateways first: with their SDKs they are the slowest to start.
        wanted = {role: topology.gateway_nodes(role, nodes, total) for role in topology.gateway_roles}
        wanted[SHARED] = topology.group_nodes(nodes, episodes) if episodes else []
        wanted[ISOLATED] = topology.group_nodes(nodes, total)[:isolated]
        for kind, wanted_nodes in wanted.items():
            running = Counter(group.node for group in self.groups if group.kind == kind)
            vacant = list((Counter(wanted_nodes) - running).elements())
            for node in vacant[: max(len(wanted_nodes) - running.total(), 0)]:
                self._add_group(kind, node)

    def lose(self, address: str) -> None:
        """Report an actor as dead. Every PeerLostError ends up here, whichever actor caught it."""
        for group in self.groups:
            if address in group.silence:
                group.report(ActorFailure(address))

    def tick(self, seconds: float) -> None:
        """Add `seconds` to each actor's silence, and report those that have stalled."""
        for group in self.groups:
            # An embedded model may hold the GIL for as long as it loads.
            is_responsive = group.ready and group.kind in (SHARED, ISOLATED, SERVERS, ENGINES)
            timeout = max(self._silence_timeout, 0 if is_responsive else _SECONDS_TO_START)
            for address in group.silence:
                group.silence[address] += seconds
                if group.silence[address] > timeout:
                    group.report(ActorFailure(address, stalled=True))

    def silent_gateways(self) -> set[str]:
        silences = (entry for group in self.groups if group.kind == SERVERS for entry in group.silence.items())
        return {address for address, seconds in silences if seconds > _MISSED_HEARTBEATS * HEARTBEAT_SECONDS}

    async def stop_all(self, keeps_gateways: bool, keeps_players: bool) -> None:
        """Stop every group, except the sound ones of the kinds that are kept for another run."""
        for group in self.groups:
            is_kept = keeps_players if group.plays else keeps_gateways
            if is_kept and group.is_sound:
                self._backend.keep(group.roles, group.node)
            else:
                holds_state = group.kind in (ENGINES, OUTSIDE) and group.ready
                await self._backend.stop(list(group.silence), gracefully=holds_state)

    def _add_group(self, kind: str, node: str) -> None:
        number = next(self._numbers)
        sizes = self._topology.group_sizes if kind in (SHARED, ISOLATED) else {kind: 1}
        members = {role: [f"{role}/{number}.{index}" for index in range(size)] for role, size in sizes.items()}
        group = WorkerGroup(kind, node, members, asyncio.get_running_loop().create_future())
        group.silence = dict.fromkeys(group.roles, 0.0)
        self.groups.append(group)
        self._listener.spawn(self._supervise(group))

    async def _supervise(self, group: WorkerGroup) -> None:
        """Start a group, wait until it fails, and then remove it. `start_missing` replaces it."""
        group.tasks.append(self._listener.spawn(self._start(group)))
        failure = await group.failed
        for task in group.tasks:
            task.cancel()
        was_ready, group.ready = group.ready, False
        await self._backend.stop(list(group.silence), gracefully=False)
        if was_ready and group.tickets:
            try:
                ticket = await self._backend.last_ticket(failure.address, group.node)
            except NodeLostError:
                ticket = None
            failure = failure._replace(ticket=ticket)
        self.nodes = await self._backend.nodes()
        self.groups.remove(group)
        if was_ready:
            self._listener.group_lost(group, failure)
        else:
            self._count_failed_start(group.node, f"{failure} as it started", 1)
        for address in group.silence:
            self._listener.disconnect(address)

    async def _start(self, group: WorkerGroup) -> None:
        roles = group.roles
        try:
            await self._backend.start(roles, group.node)
        except StartError as error:
            self._count_failed_start(group.node, str(error), _MAX_FAILED_STARTS)
            raise PeerLostError(next(iter(roles))) from None
        if self._failed_starts[group.node] < _MAX_FAILED_STARTS:
            del self._failed_starts[group.node]
        group.ready, group.silence = True, dict.fromkeys(roles, 0.0)
        self._listener.group_ready(group)
        for address in roles:
            group.tasks.append(self._listener.spawn(self._backend.listen(address)))
            group.tasks.append(self._listener.spawn(self._watch(group, address)))

    async def _watch(self, group: WorkerGroup, address: str) -> None:
        while True:
            heartbeat = await self._backend.heartbeat(address)
            group.silence[address] = 0.0 if group.plays else heartbeat.blocked_seconds
            self._listener.on_heartbeat(heartbeat)
            if group.plays and heartbeat.blocked_seconds > self._block_timeout:
                group.report(ActorFailure(address, stalled=True))
            if group.kind == SHARED:
                await asyncio.sleep(self._pause_between_heartbeats())

    def _pause_between_heartbeats(self) -> float:
        """Each heartbeat is a Ray call, so a large run asks less often, but well within the timeout."""
        actors = sum(len(group.silence) for group in self.groups if group.kind == SHARED)
        pause = actors / _HEARTBEATS_PER_SECOND - HEARTBEAT_SECONDS
        return max(min(pause, self._block_timeout / 4), 0)

    def _count_failed_start(self, node: str, cause: str, weight: int) -> None:
        before = self._failed_starts[node]
        self._failed_starts[node] += weight
        if before < _MAX_FAILED_STARTS <= self._failed_starts[node]:
            if not self.nodes or node == self.nodes[0].id:
                self._listener.halt(f"actors cannot be started: {cause}.")
            else:
                self._listener.warn(f"node {node[:8]} is left out, since actors cannot be started there: {cause}.")
