"""The replicas of one vLLM model, behind the interface of a single model."""

import asyncio
import contextlib
from collections.abc import Callable
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError
from ray.util.placement_group import PlacementGroup, placement_group, remove_placement_group
from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

from actors.models.base import PassingError, PermanentError, Reply, Request
from actors.models.vllm_engine import EngineDied
from simulator.runtime.replicas.replica import Replica
from simulator.runtime.replicas.routing import Router
from simulator.runtime.replicas.shifts import Share

_SECONDS_TO_CLOSE = 20
_SECONDS_BEFORE_SAYING_SO = 5


class ReplicaPool:
    def __init__(self, share: Share, warn: Callable[[str], None]) -> None:
        self.share = share
        self._spec = share.config.spec
        self._warn = warn
        self._router = Router(share.config.sequences_at_once)
        self._groups: list[PlacementGroup] = []  # by replica
        self._actors: dict[int, Any] = {}
        # Replicas that hold their GPUs and are loading or serving. The first counts from the start.
        self._hopes = {0}
        self.last_fault = ""
        self._changed = asyncio.Event()

    async def place_first(self) -> PlacementGroup | None:
        """Wait, for a bounded time, for the GPUs without which no episode can be played."""
        group, timeout = self.reserve(), self.share.placement_timeout
        ready = asyncio.ensure_future(_placed(group))
        await asyncio.wait([ready], timeout=min(_SECONDS_BEFORE_SAYING_SO, timeout))
        if not ready.done() and timeout > _SECONDS_BEFORE_SAYING_SO:
            self._warn(f"waiting up to {timeout:g} s for {self.share.gpus_each} free GPUs on one node for {self._spec}")
            await asyncio.wait([ready], timeout=timeout - _SECONDS_BEFORE_SAYING_SO)
        if not ready.cancel():
            return group
        self._lose(
            0,
            f"{self._spec} needs {self.share.gpus_each} free GPUs on one node, and the cluster had none within "
            f"{timeout:g} s. Add GPUs, lower tensor_parallel, or raise model.placement_timeout.",
        )
        return None

    def reserve(self) -> PlacementGroup:
        # A bundle must ask for something, and a CPU build needs no GPU.
        bundle = {"GPU": float(self.share.gpus_each)} if self.share.gpus_each else {"CPU": 0.01}
        self._groups.append(placement_group([bundle], strategy="STRICT_PACK"))
        return self._groups[-1]

    async def launch(self, replica: int, group: PlacementGroup) -> None:
        """Calls start as soon as one replica is up. The others join when their GPUs are free and they have loaded."""
        await _placed(group)
        self._hopes.add(replica)
        options: dict[str, Any] = {
            "num_cpus": 0,
            "num_gpus": self.share.gpus_each,
            "max_concurrency": 100_000,
            "enable_task_events": False,
            "scheduling_strategy": PlacementGroupSchedulingStrategy(group, placement_group_bundle_index=0),
        }
        remote: Any = ray.remote(**options)(Replica)
        self._actors[replica] = remote.remote(self.share.config)
        try:
            await self._actors[replica].start.remote()
        except RayError as error:
            self._lose(replica, self._described(error))
        else:
            self._router.add(replica)
            self._changed.set()

    async def complete(self, request: Request) -> Reply:
        while True:
            while not self._router.load:
                if not self._hopes:
                    raise PermanentError(self.last_fault)
                self._changed.clear()
                await self._changed.wait()
            replica, reply = self._router.begin(request), None
            call = self._actors[replica].complete.remote(request)
            try:
                async with asyncio.timeout(self.share.config.timeout):
                    reply = await call
            except TimeoutError:
                ray.cancel(call)
                silence = f"no reply within {self.share.config.timeout:g} s"
                if set(self._router.load) <= {replica}:
                    raise PassingError(silence) from None
                self._lose(replica, f"a replica of {self._spec} gave {silence}.")
            except RayError as error:
                # A fault in the request would follow it from replica to replica.
                if isinstance(error, RayTaskError) and not isinstance(error.cause, EngineDied):
                    cause = error.cause
                    raise (
                        cause if isinstance(cause, PermanentError) else PermanentError(self._described(error))
                    ) from None
                self._lose(replica, self._described(error))
            else:
                assert isinstance(reply, Reply)
                return reply
            finally:
                self._router.end(replica, reply.output_tokens if reply else None)

    async def close(self) -> None:
        """Engines are shut down, not just killed, so that their GPUs are free for the next model."""
        actors, groups, self._actors, self._groups = self._actors.values(), self._groups, {}, []
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_SECONDS_TO_CLOSE):
                await asyncio.gather(*(actor.close.remote() for actor in actors), return_exceptions=True)
        for actor in actors:
            ray.kill(actor)
        for group in groups:
            remove_placement_group(group)

    def _lose(self, replica: int, fault: str) -> None:
        if replica in self._hopes:
            self._hopes.remove(replica)
            self._router.remove(replica)
            self.last_fault = fault
            self._changed.set()
            if replica in self._actors:
                ray.kill(self._actors[replica])
                remove_placement_group(self._groups[replica])
            if self._hopes:
                self._warn(f"{fault} Its calls go to the other replicas ({len(self._hopes)} left).")

    def _described(self, error: RayError) -> str:
        if not isinstance(error, RayTaskError):
            return f"a replica of {self._spec} died."
        return str(error.cause) if isinstance(error.cause, EngineDied) else f"{self._spec} failed ({error.cause!r})."


async def _placed(group: PlacementGroup) -> None:
    await group.ready()
