"""Every host in a Ray actor of its own, with the orchestrator in this process."""

import contextlib
import sys
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import ray
from ray._private.state import state

from actors.models import vllm_engine
from actors.runtime.channel import PeerLost
from actors.runtime.protocol import ORCHESTRATOR
from simulator.runtime.orchestrator import Orchestrator
from simulator.runtime.ray_actor import HostActor, channel_to, reply_of
from simulator.runtime.replicas.shifts import Cluster
from simulator.runtime.topology import ENGINES


def survey() -> Cluster:
    gpus = [int(resources.get("GPU", 0)) for resources in state.total_resources_per_node().values()]
    # Set only where an autoscaler has told Ray what it may add.
    can_grow = (state.get_max_resources_from_cluster_config() or {}).get("GPU", 0) > sum(gpus)
    return Cluster(None if vllm_engine.is_cpu_build() and not any(gpus) else gpus, can_grow)


async def play_on_ray(orchestrator: Orchestrator, packed: Mapping[str, bytes]) -> None:
    # Actors mostly wait, and two cores could not hold them if each reserved one.
    options: dict[str, Any] = {"num_cpus": 0, "enable_task_events": False}
    remote: Any = ray.remote(**options)(HostActor)
    run = uuid.uuid4().hex[:8]
    actors = {address: remote.options(name=f"mindmeet/{run}/{address}").remote() for address in packed}
    orchestrator.attach(ORCHESTRATOR, lambda address: channel_to(address, actors[address]))
    path = [str(Path(entry).absolute()) for entry in sys.path]

    async def collect(address: str) -> None:
        while True:
            await orchestrator.deliver(await reply_of(address, actors[address].collect.remote()))

    async def start() -> None:
        calls = {a: actor.start.remote(a, packed[a], actors, str(Path.cwd()), path) for a, actor in actors.items()}
        for address, call in calls.items():
            await reply_of(address, call)
        for address in actors:
            orchestrator.spawn(collect(address))

    try:
        await orchestrator.run(after=start())
    finally:
        await orchestrator.close()
        if ENGINES in actors:
            with contextlib.suppress(PeerLost):
                await reply_of(ENGINES, actors[ENGINES].close.remote())
        for actor in actors.values():
            ray.kill(actor)
