"""The Ray backend, which runs each actor in a Ray actor of its own and the orchestrator in this process."""

import asyncio
import contextlib
import os
import struct
import uuid
from collections.abc import Mapping
from functools import cache, partial
from pathlib import Path
from typing import Any

import psutil
import ray
from ray.exceptions import RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from actors.models import vllm_setup
from actors.models.config import ModelConfig
from simulator.runtime.backend import IdleActor, IdleActors, Node, NodeLostError, StartError
from simulator.runtime.calls.queues import ENGINES, OUTSIDE, SERVERS
from simulator.runtime.on_ray.channels import ActorChannel, await_actor
from simulator.runtime.on_ray.file_bundle import FileBundle, engine_environment, server_environment
from simulator.runtime.on_ray.worker import CONCURRENCY_GROUPS, RayWorker
from simulator.runtime.replicas.load_schedule import Cluster
from simulator.runtime.workers.actor import Actor, PeerLostError, Transmit
from simulator.runtime.workers.stopwatch import Heartbeat
from simulator.study.arm import NO_TICKET

_SECONDS_TO_CLOSE = 30
_SECONDS_TO_READ = 15
# Actors mostly wait, and two cores could not hold them if each reserved one.
_UNRESERVED: dict[str, Any] = {"num_cpus": 0, "enable_task_events": False}
_remote: Any = ray.remote  # Its signature lacks options that it takes.
_HEAD = "node:__internal_head__"
_SECONDS_TO_ASK = 60


def inspect_cluster(can_grow: bool | None = None) -> Cluster:
    """Return the GPUs of each live node, and whether the cluster can grow, unless that is given."""
    gpus = [int(node["Resources"].get("GPU", 0)) for node in ray.nodes() if node["Alive"]]  # type: ignore[no-untyped-call]
    if not any(gpus) and vllm_setup.is_cpu_build():
        return Cluster(None)
    if can_grow is None:
        context = ray.get_runtime_context()
        can_grow = _has_autoscaler(context.gcs_address, context.get_job_id())
    return Cluster(gpus, can_grow)


class RayBackend:
    def __init__(
        self,
        orchestrator: Actor,
        packed: Mapping[str, bytes],
        bundle: FileBundle,
        models: Mapping[int, ModelConfig],
        idle: IdleActors,
    ) -> None:
        self._orchestrator = orchestrator
        self._packed = packed
        self._idle = idle
        self._bundle = bundle
        self._server_environment = server_environment(models.values())
        self._engine_roles = {ENGINES, *(config.spec for config in models.values() if config.is_embedded)}
        self._run = f"mindmeet-{uuid.uuid4().hex[:8]}"
        self._driver_node = ray.get_runtime_context().get_node_id()
        self._remote: Any = _remote(concurrency_groups=CONCURRENCY_GROUPS, **_UNRESERVED)(RayWorker)
        self._actors: dict[str, Any] = {}
        self._channels: dict[str, ActorChannel] = {}
        self._marker_files: dict[str, str] = {}
        self._remote_environment: Any = None

    def connect(self, address: str) -> Transmit:
        return (self._channels.get(address) or ActorChannel(address, None)).transmit

    async def nodes(self) -> list[Node]:
        alive = [node for node in await asyncio.to_thread(ray.nodes) if node["Alive"]]
        nodes = [Node(node["NodeID"], int(node["Resources"].get("CPU", 0))) for node in alive]
        if all(node.id != self._driver_node for node in nodes):
            return []
        return sorted(nodes, key=lambda node: (node.id != self._driver_node, node.id))

    async def start(self, roles: Mapping[str, str], node: str) -> None:
        for address, role in roles.items():
            if idle := self._idle[role, node]:
                actor = idle.pop().actor
            else:
                options = {"name": f"{self._run}/{address}", "scheduling_strategy": _pinned_to(node)}
                actor = self._remote.options(**options).remote()
            self._actors[address], self._channels[address] = actor, ActorChannel(address, actor)
        peers = {address: self._actors[address] for address in roles}
        calls = {
            address: peers[address].start.remote(
                self._run, address, self._packed[role], self._environment_for(role, node), peers
            )
            for address, role in roles.items()
        }
        for address, call in calls.items():
            try:
                self._marker_files[address] = await await_actor(address, call)
            except RuntimeError as error:
                raise StartError(str(error)) from None
            except PeerLostError as lost:
                if "ModuleNotFoundError" in str(lost.__cause__):
                    raise StartError("mindmeet is not installed in the Python that runs Ray") from None
                raise
        await asyncio.gather(*(self._channels[address].open() for address in roles))

    async def listen(self, address: str) -> None:
        await self._channels[address].listen(self._orchestrator.deliver)

    async def heartbeat(self, address: str) -> Heartbeat:
        return Heartbeat(*await await_actor(address, self._actors[address].heartbeat.remote()))

    async def stop(self, addresses: list[str], gracefully: bool) -> None:
        for address in addresses:
            if actor := self._actors.pop(address, None):
                await _stop(address, actor, gracefully)
                self._channels.pop(address).close()

    def keep(self, roles: Mapping[str, str], node: str) -> None:
        for address, role in roles.items():
            actor = self._actors.pop(address)
            self._idle[role, node].append(IdleActor(actor, partial(_stop, address, actor, role in (ENGINES, OUTSIDE))))
            self._channels.pop(address).close()

    async def last_ticket(self, address: str, node: str) -> int:
        marker = Path(self._marker_files[address])
        try:
            if node == self._driver_node:
                content = marker.read_bytes()
            else:
                read: Any = _remote(max_retries=0, scheduling_strategy=_pinned_to(node), **_UNRESERVED)(_read_file)
                content = await asyncio.wait_for(read.remote(marker), _SECONDS_TO_READ)
        except FileNotFoundError:
            return NO_TICKET
        except (RayError, TimeoutError):
            raise NodeLostError from None
        ticket: int = struct.unpack("q", content)[0]
        return ticket

    def _environment_for(self, role: str, node: str) -> Any:
        """Return an actor's WorkerEnvironment.

        Keys go only to gateways, and as arguments, since Ray shows a runtime_env in its logs and dashboard.
        """
        if role == SERVERS:
            return self._bundle.for_gateway(self._server_environment, is_remote=node != self._driver_node)
        if role == OUTSIDE:  # It is on the driver's node, and its framework may read any variable.
            return self._bundle.for_driver_node({k: v for k, v in os.environ.items() if not k.startswith("RAY_")})
        if node == self._driver_node:
            return self._bundle.for_driver_node(engine_environment() if role in self._engine_roles else {})
        self._remote_environment = self._remote_environment or ray.put(self._bundle.for_other_node())
        return self._remote_environment


async def _stop(address: str, actor: Any, gracefully: bool) -> None:
    if gracefully:
        with contextlib.suppress(PeerLostError, TimeoutError):
            await asyncio.wait_for(await_actor(address, actor.close.remote()), _SECONDS_TO_CLOSE)
    ray.kill(actor)


def _pinned_to(node: str) -> NodeAffinitySchedulingStrategy:
    return NodeAffinitySchedulingStrategy(node, soft=False)


def _read_file(path: Path) -> bytes:
    return path.read_bytes()


@cache
def _has_autoscaler(address: str, job: str) -> bool:
    """Whether the cluster has an autoscaler. Ray itself does not say."""
    try:
        task = _remote(num_cpus=0, resources={_HEAD: 0.001}, max_retries=0)(_autoscaler_runs_here)
        return bool(ray.get(task.remote(address.rpartition(":")[2]), timeout=_SECONDS_TO_ASK))
    except RayError:
        return False


def _autoscaler_runs_here(port: str) -> bool:
    """Whether this node's monitor process was given a configuration, which makes it the autoscaler."""
    for process in psutil.process_iter(["cmdline"]):
        arguments = process.info["cmdline"] or []
        is_ours = any(argument.startswith("--gcs-address=") and argument.endswith(f":{port}") for argument in arguments)
        if is_ours and any(argument.endswith("monitor.py") and "autoscaler" in argument for argument in arguments):
            return any(argument.startswith("--autoscaling-config=") for argument in arguments)
    # KubeRay leaves that process out when it runs the autoscaler in a container of its own.
    return "KUBERNETES_SERVICE_HOST" in os.environ and "RAY_CLUSTER_NAME" in os.environ
