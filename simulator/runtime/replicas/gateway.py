"""The gateway in front of a phase's vLLM replicas."""

import asyncio
import contextlib
from collections.abc import Mapping
from functools import partial

from actors.base.errors import InputError
from actors.models.config import ModelConfig
from actors.models.weights import for_engine
from simulator.runtime.replicas.load_schedule import ReplicaShare, shares_of
from simulator.runtime.workers.actor import Actor
from simulator.runtime.workers.messages import (
    ORCHESTRATOR,
    CancelCall,
    Capacity,
    ForgetEpisode,
    LoadModel,
    Printed,
    SendCall,
)
from simulator.store.prompt_changes import PromptDecoder

_NODE_POLL_SECONDS = 3


class ReplicaGateway(Actor):
    inbox = SendCall | CancelCall | ForgetEpisode | LoadModel

    def __init__(self, configs: Mapping[int, ModelConfig], shares: Mapping[str, ReplicaShare]) -> None:
        from simulator.runtime.replicas.pool import ReplicaPool  # Inline runs never import Ray.

        super().__init__()
        self.configs = configs
        report_result = partial(self.send, ORCHESTRATOR)
        self._pools = {
            key: ReplicaPool(share, self.warn, self._show, partial(self._report_capacity, key), report_result)
            for key, share in shares.items()
        }
        self._prompts = PromptDecoder()
        self._capacities: dict[str, int] = {}
        self._started = self._has_halted = False

    def prepare(self) -> None:
        self._calls = {number: self._pools[config.engine_key].calls for number, config in self.configs.items()}

    async def reused_as(self, fresh: Actor) -> Actor:
        assert isinstance(fresh, ReplicaGateway)
        if self._has_halted or not all(config.engine_key in self._pools for config in fresh.configs.values()):
            return await super().reused_as(fresh)
        self.configs = fresh.configs
        return self

    def receive(self, message: SendCall | CancelCall | ForgetEpisode | LoadModel) -> None:
        if isinstance(message, SendCall):
            request = self._prompts.restore(message.request, message.kept)
            self._calls[message.model].send(message.number, for_engine(request, self.configs[message.model]))
        elif isinstance(message, LoadModel):
            self._load(message.model)
        elif isinstance(message, CancelCall):
            for pool in self._pools.values():
                pool.calls.cancel(message.number)
        else:
            for pool in self._pools.values():
                pool.calls.forget(message.episode)

    def halt(self, text: str) -> None:
        self._has_halted = True  # Between two runs no one hears it, so the next must start afresh.
        super().halt(text)

    async def close(self) -> None:
        await super().close()
        await asyncio.gather(*(pool.close() for pool in self._pools.values()))

    def _load(self, number: int) -> None:
        key = self.configs[number].engine_key
        self._report_capacity(key, self._capacities.get(key, 0))
        if not self._started:
            self._started = True
            self.spawn(self._start())

    async def _start(self) -> None:
        """Start one replica of every model before a second of any, so that none starves another of GPUs."""
        firsts = {key: pool.reserve() for key, pool in self._pools.items()}
        for key, pool in self._pools.items():
            self._show(f"Loading {pool.share.config.spec} (replicas: {pool.share.replicas})")
            pool.replicas_wanted = 1
            self.spawn(pool.maintain_replica(firsts[key]))
            self.spawn(self._halt_if_unavailable(key))
        await asyncio.gather(*(group.ready() for group in firsts.values()))
        await self._grow({key: pool.share for key, pool in self._pools.items()})

    async def _grow(self, shares: Mapping[str, ReplicaShare]) -> None:
        """Start each model's remaining replicas, and more as nodes with GPUs join."""
        from simulator.runtime.on_ray.backend import inspect_cluster

        engines = {key: share.config for key, share in shares.items()}
        can_grow = any(share.can_grow for share in shares.values())
        while True:
            for key, pool in self._pools.items():
                for _ in range(pool.replicas_wanted, shares[key].replicas):
                    pool.replicas_wanted += 1
                    self.spawn(pool.maintain_replica())
            await asyncio.sleep(_NODE_POLL_SECONDS)
            with contextlib.suppress(InputError):  # Nodes have left. Their replicas wait for others.
                shares = shares_of(engines, await asyncio.to_thread(inspect_cluster, can_grow))

    async def _halt_if_unavailable(self, key: str) -> None:
        self.halt(await self._pools[key].wait_until_unavailable())

    def _show(self, text: str) -> None:
        self.send(ORCHESTRATOR, Printed(text))

    def _report_capacity(self, key: str, calls: int) -> None:
        self._capacities[key] = calls
        self.send(ORCHESTRATOR, Capacity(key, calls))
