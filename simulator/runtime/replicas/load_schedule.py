"""Which vLLM models are loaded together, and how many replicas each gets."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from actors.base.errors import InputError
from actors.models.vllm_setup import VllmConfig
from simulator.study.arm import Arm
from simulator.study.plan import models_of

# Seconds to wait for GPUs: on a cluster that can grow, and on one whose GPUs exist but may be another job's.
_WAIT_TO_GROW = 900.0
_WAIT_FOR_BUSY = 30.0


@dataclass(frozen=True)
class Cluster:
    # The GPUs of each node. None where engines take no GPUs from Ray: inline, or with a CPU build of vLLM.
    gpus: Sequence[int] | None
    can_grow: bool = False


@dataclass(frozen=True)
class ReplicaShare:
    config: VllmConfig
    replicas: int
    gpus_per_replica: int
    placement_timeout: float
    can_grow: bool = False


@dataclass(frozen=True)
class Phase:
    """Arms that play side by side, and the engines that they need, by key."""

    arms: Sequence[int]
    shares: Mapping[str, ReplicaShare]


def engines_of(arms: Iterable[Arm]) -> dict[str, VllmConfig]:
    return {config.engine_key: config for config in models_of(arms).values() if isinstance(config, VllmConfig)}


def plan_phases(arms: Sequence[Arm], to_play: Collection[int], cluster: Cluster) -> list[Phase]:
    """Group arms into phases, which take every GPU in turn. An arm joins one that loads all its engines."""
    needs = {index: engines_of([arms[index]]) for index in to_play}
    groups: dict[int, list[int]] = {}
    for index in sorted(needs, key=lambda index: -len(needs[index])):
        leader = next((first for first in groups if needs[index].keys() <= needs[first].keys()), index)
        groups.setdefault(leader, []).append(index)
    planned = [Phase(sorted(members), shares_of(needs[first], cluster)) for first, members in groups.items()]
    return sorted(planned, key=lambda phase: phase.arms[0])


def shares_of(engines: Mapping[str, VllmConfig], cluster: Cluster) -> dict[str, ReplicaShare]:
    """Divide the cluster's GPUs among engines. Raises InputError if one replica of each cannot fit."""
    if cluster.gpus is None:
        return {key: ReplicaShare(config, config.replicas or 1, 0, _WAIT_FOR_BUSY) for key, config in engines.items()}
    free = list(cluster.gpus)
    widest_first = sorted(engines, key=lambda key: -engines[key].tensor_parallel)
    counts = dict.fromkeys(widest_first, 1)
    all_fit = [_take_gpus(free, engines[key].tensor_parallel) for key in widest_first]
    will_wait = cluster.can_grow or any(config.placement_timeout for config in engines.values())
    if not all(all_fit) and not will_wait:
        needed = " and ".join(f"{config.tensor_parallel} for {config.spec}" for config in engines.values())
        raise InputError(
            f"one episode needs more GPUs than the cluster has: {needed}, each on one node, "
            f"and its nodes have {', '.join(map(str, cluster.gpus))}. Lower tensor_parallel, or add GPUs."
        )
    # Counts that the user asked for come first. What is left is shared out in turn.
    for key in widest_first:
        while counts[key] < (engines[key].replicas or 0) and (
            _take_gpus(free, engines[key].tensor_parallel) or will_wait
        ):
            counts[key] += 1
    growing = [key for key in widest_first if not engines[key].replicas]
    while growing := [key for key in growing if _take_gpus(free, engines[key].tensor_parallel)]:
        for key in growing:
            counts[key] += 1
    usual_wait = _WAIT_TO_GROW if cluster.can_grow else _WAIT_FOR_BUSY
    shares = {}
    for key, count in counts.items():
        config = engines[key]
        wait = config.placement_timeout or usual_wait
        shares[key] = ReplicaShare(config, count, config.tensor_parallel, wait, cluster.can_grow)
    return shares


def _take_gpus(free: list[int], gpus: int) -> bool:
    """Take GPUs from the fullest node that has enough, if any has."""
    fitting = [node for node, left in enumerate(free) if left >= gpus]
    if fitting:
        free[min(fitting, key=free.__getitem__)] -= gpus
    return bool(fitting)
