"""The model actor in front of a shift's vLLM replicas."""

import asyncio
from collections.abc import Mapping

from actors.models.base import Model
from actors.models.config import ModelConfig
from actors.models.gateway import Gateway
from actors.runtime.protocol import ORCHESTRATOR, Printed
from simulator.runtime.replicas.shifts import Share


class ReplicaGateway(Gateway):
    def __init__(self, configs: Mapping[int, ModelConfig], max_in_flight: int, shares: Mapping[str, Share]) -> None:
        from simulator.runtime.replicas.pool import ReplicaPool  # It imports Ray, which the inline runtime never does.

        super().__init__(configs, max_in_flight)
        self._pools = {key: ReplicaPool(share, self.warn) for key, share in shares.items()}
        self._started = False

    async def close(self) -> None:
        await super().close()
        await asyncio.gather(*(pool.close() for pool in self._pools.values()))

    def _open(self, config: ModelConfig) -> Model:
        if not self._started:  # Only now, so that a run which replays everything loads nothing.
            self._started = True
            self.spawn(self._start())
        return self._pools[config.engine_key]

    async def _start(self) -> None:
        """Every model gets one replica before any gets a second, or one could starve another of GPUs."""
        pools = list(self._pools.values())
        firsts = await asyncio.gather(*(pool.place_first() for pool in pools))
        for pool, first in zip(pools, firsts, strict=True):
            if first is None:
                self.halt(pool.last_fault)
                return
        for pool, first in zip(pools, firsts, strict=True):
            assert first
            share = pool.share
            self.send(ORCHESTRATOR, Printed(f"Loading {share.config.spec} (replicas: {share.replicas})"))
            for replica in range(share.replicas):
                self.spawn(pool.launch(replica, pool.reserve() if replica else first))
