"""Playing a study's missing episodes, on either runtime."""

import asyncio
import contextlib
from collections import Counter
from collections.abc import Callable, Coroutine, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any

from actors.errors import InputError
from actors.models import vllm_engine, weights
from simulator.progress import Progress
from simulator.runtime.inline import play_inline
from simulator.runtime.interrupts import Interrupts
from simulator.runtime.local_cluster import local_cluster, ray_is_running
from simulator.runtime.orchestrator import Orchestrator
from simulator.runtime.packing import pack
from simulator.runtime.replicas.shifts import Cluster, Shift, engines_of, shifts
from simulator.runtime.topology import Topology
from simulator.store.folder import RunFolder
from simulator.store.rows import arm_columns
from simulator.study.arm import Arm
from simulator.study.plan import Plan, models_of
from simulator.terminal import log


@dataclass(frozen=True)
class Options:
    on_ray: bool
    max_in_flight: int | None
    shown: bool


def check_access(arms: Sequence[Arm], on_ray: bool) -> None:
    """Refuse what certainly cannot run, without starting or calling anything."""
    for config in models_of(arms).values():
        if not config.has_weights:
            config.check_access()
    # On a cluster of the user's own, only the GPU nodes need vLLM.
    if engines_of(arms) and not (on_ray and ray_is_running()) and not vllm_engine.is_installed():
        raise InputError(vllm_engine.NOT_INSTALLED)
    if not on_ray and any(len(engines_of([arm])) > 1 for arm in arms):
        raise InputError("the inline runtime holds one vllm/ model at a time. Use the Ray runtime for two.")


def play_missing(
    planned: Plan, folder: RunFolder, stored: set[str], missing: Counter[int], options: Options, interrupts: Interrupts
) -> str | None:
    """Gives the reason, if episodes are left unfinished."""
    arms = [planned.arms[arm] for arm in missing]
    check_access(arms, options.on_ray)
    if options.on_ray:
        pack({"trial": arms})
    for name in dict.fromkeys(config.name for config in models_of(arms).values() if config.provider == "local"):
        weights.fetch(name)
    folder.register(planned)
    columns = [arm_columns(arm, folder.manifest.arms[arm.condition].name) for arm in planned.arms]
    replies = folder.replies(stored)
    stopped = None
    try:
        with contextlib.ExitStack() as stack:
            stack.enter_context(interrupts.caught())
            progress = stack.enter_context(Progress(missing.total(), options.shown))
            rota = shifts(planned.arms, missing, _start(stack, options, interrupts))
            journals = stack.enter_context(folder.journals())
            for shift in rota:
                _warn_of_fewer_replicas(shift)
                episodes = sum(missing[arm] for arm in shift.arms)
                topology = Topology(planned.arms, shift, episodes, options.max_in_flight, options.on_ray)
                waiting = (episode for episode in planned.episodes(shift.arms) if episode[2] not in stored)
                orchestrator = Orchestrator(waiting, columns, replies, topology, journals, progress)
                _to_the_end(partial(_play, orchestrator, topology, options.on_ray), orchestrator, interrupts)
                stopped = orchestrator.stopped or stopped
                if orchestrator.halted:
                    break
    except OSError as error:
        return f"{error.filename or folder.path} cannot be written: {error.strerror or error}."
    return stopped


def _start(stack: contextlib.ExitStack, options: Options, interrupts: Interrupts) -> Cluster:
    if not options.on_ray:
        return Cluster(gpus=None)
    stack.enter_context(local_cluster())
    # Ray installs a SIGTERM handler of its own as it starts, so ours goes back on top.
    stack.enter_context(interrupts.caught())
    from simulator.runtime.on_ray import survey

    return survey()


async def _play(orchestrator: Orchestrator, topology: Topology, on_ray: bool) -> None:
    if on_ray:
        from simulator.runtime.on_ray import play_on_ray

        await play_on_ray(orchestrator, pack(topology.hosts))
    else:
        await play_inline(orchestrator, topology.hosts)


def _warn_of_fewer_replicas(shift: Shift) -> None:
    for share in shift.shares.values():
        if share.replicas < (share.config.replicas or 0):
            log.warning(
                f"the GPUs hold {share.replicas} of the {share.config.replicas} replicas of {share.config.spec}"
            )


def _to_the_end(
    play: Callable[[], Coroutine[Any, Any, None]], orchestrator: Orchestrator, interrupts: Interrupts
) -> None:
    async def main() -> None:
        loop = asyncio.get_running_loop()
        with interrupts.calling(lambda: loop.call_soon_threadsafe(orchestrator.halt, "interrupted.")):
            await play()

    try:
        asyncio.get_running_loop()
    except RuntimeError:
        in_a_notebook = False
    else:
        in_a_notebook = True
    try:
        if in_a_notebook:  # Its loop cannot be entered twice, so ours gets a thread.
            with ThreadPoolExecutor(max_workers=1) as thread:
                thread.submit(asyncio.run, main()).result()
        else:
            asyncio.run(main())
    except KeyboardInterrupt:
        orchestrator.halt("interrupted.")
