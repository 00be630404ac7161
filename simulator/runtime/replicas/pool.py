"""Starts the replicas of one vLLM model, and replaces those that are lost."""

import asyncio
import contextlib
import itertools
import os
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError
from ray.util.placement_group import PlacementGroup, placement_group, remove_placement_group
from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

from actors.base.errors import InputError
from actors.models.adapters import read_adapter
from actors.models.vllm_engine import EngineDied
from simulator.runtime.on_ray.channels import ActorChannel
from simulator.runtime.replicas.load_schedule import ReplicaShare
from simulator.runtime.replicas.replica import Replica
from simulator.runtime.replicas.routing import ReplicaCalls
from simulator.runtime.workers.actor import PeerLostError
from simulator.runtime.workers.messages import CallCompleted, CallFailed

_SECONDS_TO_CLOSE = 20
_SECONDS_BEFORE_FIRST_LINE = 5
_SECONDS_BETWEEN_LINES = 30
# A replica's node has its own folders, but not the right to download a gated model.
_HUB_ACCESS = ("HF_TOKEN", "HF_ENDPOINT")
_MAX_FAILED_STARTS = 3
_LONGEST_PAUSE_SECONDS = 300
_SECONDS_BETWEEN_PINGS = 1
_LEAST_SECONDS_FOR_A_PING = 20


@dataclass
class _ReplicaSlot:
    """One place in the pool, which replica after replica fills."""

    holds_gpus: bool = False
    # Its replicas in a row that ended before they answered anything.
    failed_starts: int = 0

    @property
    def is_failing(self) -> bool:
        return self.failed_starts >= _MAX_FAILED_STARTS


class ReplicaPool:
    def __init__(
        self,
        share: ReplicaShare,
        warn: Callable[[str], None],
        show: Callable[[str], None],
        report_capacity: Callable[[int], None],
        report_result: Callable[[CallCompleted | CallFailed], None],
    ) -> None:
        """`show` prints progress. `report_capacity` gets each new number of calls taken at once."""
        self.share = share
        self.replicas_wanted = 0
        self._spec = share.config.spec
        self._warn = warn
        self._show = show
        self._report_capacity = report_capacity
        self.calls = ReplicaCalls(report_result, self._lose)
        self._numbers = itertools.count()
        self._groups: set[PlacementGroup] = set()
        # The replicas that hold their GPUs, and for each the fault that will end it.
        self._actors: dict[int, Any] = {}
        self._failures: dict[int, asyncio.Future[str]] = {}
        self._has_answered: set[int] = set()
        self._slots: list[_ReplicaSlot] = []
        self._has_loaded = False
        self._last_fault = ""

    def reserve(self) -> PlacementGroup:
        # A bundle must ask for something, and a CPU build needs no GPU.
        bundle = {"GPU": float(self.share.gpus_per_replica)} if self.share.gpus_per_replica else {"CPU": 0.01}
        group: PlacementGroup = placement_group([bundle], strategy="STRICT_PACK")
        self._groups.add(group)
        return group

    async def maintain_replica(self, group: PlacementGroup | None = None) -> None:
        """Keep one replica running, replacing it when it is lost and there are GPUs for it."""
        slot = _ReplicaSlot()
        self._slots.append(slot)
        while True:
            group = group or self.reserve()
            await group.ready()
            replica, slot.holds_gpus = next(self._numbers), True
            self._last_fault = await self._run_replica(replica, group, slot)
            ray.kill(self._actors.pop(replica))
            slot.failed_starts = 0 if replica in self._has_answered else slot.failed_starts + 1
            if not self._is_hopeless():
                self._warn(f"{self._last_fault} Its calls go to other replicas ({len(self._failures)} are up).")
            if slot.failed_starts:  # A GPU that is busy now may be free later.
                await asyncio.sleep(min(2**slot.failed_starts, _LONGEST_PAUSE_SECONDS))
            self._groups.discard(group)
            remove_placement_group(group)
            group, slot.holds_gpus = None, False

    async def wait_until_unavailable(self) -> str:
        """Wait until the model has no replica and can get none, and return the reason."""
        timeout, last_seen, lines_shown = self.share.placement_timeout, time.monotonic(), 0
        gpus = self.share.gpus_per_replica
        needs = "a free GPU" if gpus == 1 else f"{gpus} free GPUs on one node"
        first_line_after = 0 if self.share.can_grow else _SECONDS_BEFORE_FIRST_LINE
        autoscaler_hint = " The autoscaler has been asked; see `ray status`." if self.share.can_grow else ""
        while True:
            await asyncio.sleep(0.25)
            waited = time.monotonic() - last_seen
            if self._failures or any(slot.holds_gpus and not slot.is_failing for slot in self._slots):
                last_seen, lines_shown = time.monotonic(), 0
            elif self._is_hopeless() or (waited > timeout and any(slot.is_failing for slot in self._slots)):
                return self._last_fault
            elif waited > timeout:
                return (
                    f"{self._spec} needs {needs}, and the cluster had none within {timeout:g} s. "
                    f"Add GPUs, lower tensor_parallel, or raise model.placement_timeout.{autoscaler_hint}"
                )
            elif waited > first_line_after + lines_shown * _SECONDS_BETWEEN_LINES:
                self._show(
                    f"Waiting for {needs} for {self._spec} ({waited:.0f} of at most {timeout:g} s).{autoscaler_hint}"
                )
                lines_shown += 1

    async def close(self) -> None:
        """Shut the engines down before killing them, so that their GPUs are free for the next model."""
        actors, groups, self._actors, self._groups = self._actors.values(), self._groups, {}, set()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_SECONDS_TO_CLOSE):
                await asyncio.gather(*(actor.close.remote() for actor in actors), return_exceptions=True)
        for actor in actors:
            ray.kill(actor)
        for group in groups:
            remove_placement_group(group)

    def _is_hopeless(self) -> bool:
        return not self._failures and bool(self._slots) and all(slot.is_failing for slot in self._slots)

    async def _run_replica(self, replica: int, group: PlacementGroup, slot: _ReplicaSlot) -> str:
        """Start a replica, route calls to it until it fails, and return the cause."""
        options: dict[str, Any] = {
            "num_cpus": 0,
            "num_gpus": self.share.gpus_per_replica,
            "max_concurrency": 100_000,
            "enable_task_events": False,
            "scheduling_strategy": PlacementGroupSchedulingStrategy(group, placement_group_bundle_index=0),
        }
        remote: Any = ray.remote(**options)(Replica)
        actor = self._actors[replica] = remote.remote(self.share.config)
        progress = asyncio.ensure_future(self._show_loading(replica, actor))
        try:
            for digest, folder in self.share.config.engine_adapters.items():
                await actor.keep_adapter.remote(digest, await asyncio.to_thread(read_adapter, folder, digest))
            access = {name: os.environ[name] for name in _HUB_ACCESS if name in os.environ}
            batch_size = await actor.start.remote(access)
        except (RayError, InputError, OSError) as error:
            # An engine that says why it cannot load would say so again, unless the same model has loaded before.
            if isinstance(error, RayTaskError) and not self._has_loaded:
                slot.failed_starts += _MAX_FAILED_STARTS
            return self._describe(error)
        finally:
            progress.cancel()
        self._has_loaded = True
        failure: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        self._failures[replica] = failure
        channel, outbox = ActorChannel(f"replica/{replica}", actor), self.calls.add(replica, batch_size)
        self._report_capacity(self.calls.capacity())
        work = (
            outbox.pump(channel.transmit),
            channel.listen(partial(self._deliver, replica)),
            self._ping(replica, actor),  # A connection to a node that has vanished would only be silent.
        )
        tasks = [asyncio.ensure_future(self._watch(replica, each)) for each in work]
        try:
            return await failure
        finally:
            for task in tasks:
                task.cancel()
            channel.close()

    async def _deliver(self, replica: int, batch: list[bytes]) -> None:
        if self.calls.receive(replica, batch):
            self._has_answered.add(replica)

    async def _ping(self, replica: int, actor: Any) -> None:
        """Give up on an actor that is frozen. One that is not watches its own engine."""
        seconds = max(self.share.config.timeout, _LEAST_SECONDS_FOR_A_PING)
        with contextlib.suppress(TimeoutError):
            while True:
                await asyncio.wait_for(actor.ping.remote(), seconds)
                await asyncio.sleep(_SECONDS_BETWEEN_PINGS)
        self._lose(replica, f"a replica of {self._spec} was silent for {seconds:g} s.")

    async def _show_loading(self, replica: int, actor: Any) -> None:
        """Show progress, but only for the oldest of the replicas that are loading."""
        started, wait = time.monotonic(), _SECONDS_BEFORE_FIRST_LINE
        with contextlib.suppress(RayError):
            while True:
                await asyncio.sleep(wait)
                wait = min(2 * wait, _SECONDS_BETWEEN_LINES)
                if replica == min(self._actors.keys() - self._failures.keys(), default=None):
                    line = await actor.last_line.remote()
                    so_far = f"{time.monotonic() - started:.0f} of at most {self.share.config.load_timeout:g} s"
                    self._show(f"Loading {self._spec} ({so_far}). {line}".strip())

    async def _watch(self, replica: int, work: Awaitable[None]) -> None:
        try:
            await work
        except (RayError, PeerLostError):
            self._lose(replica, f"a replica of {self._spec} died.")
        except Exception as error:
            self._lose(replica, f"{self._spec} failed ({error!r}).")

    def _lose(self, replica: int, fault: str) -> None:
        if (failure := self._failures.pop(replica, None)) and not failure.done():
            self._report_capacity(self.calls.capacity(without=replica))
            self.calls.remove(replica, fault)
            failure.set_result(fault)

    def _describe(self, error: Exception) -> str:
        if not isinstance(error, RayError):
            return f"an adapter of {self._spec} cannot be sent: {error}"
        if not isinstance(error, RayTaskError):
            return f"a replica of {self._spec} died."
        return str(error.cause) if isinstance(error.cause, EngineDied) else f"{self._spec} failed ({error.cause!r})."
