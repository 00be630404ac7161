"""Playing a study's missing episodes, on either runtime."""

import asyncio
import contextlib
import gc
import itertools
import sys
from collections.abc import Collection, Sequence
from functools import partial

from actors.base.errors import InputError
from actors.models import vllm_engine
from actors.models.config import ModelConfig
from actors.models.local.engine import check_local_models
from actors.models.local.preparation import prepare
from simulator.runtime.backend import Backend, IdleActors, InlineBackend
from simulator.runtime.calls.batch_journal import BatchJournal, batch_records, describe_batches
from simulator.runtime.calls.budget import Budget, require_prices
from simulator.runtime.calls.queues import queues_for
from simulator.runtime.calls.run_state import RunState
from simulator.runtime.calls.served_models import ServedModels
from simulator.runtime.event_loop import run_coroutine
from simulator.runtime.interrupts import Interrupts
from simulator.runtime.kept_runtime import KeptRuntime
from simulator.runtime.on_ray.file_bundle import FileBundle
from simulator.runtime.on_ray.joined_cluster import cluster_address, joined_cluster
from simulator.runtime.on_ray.local_cluster import local_cluster, ray_is_running
from simulator.runtime.on_ray.pickling import declared_paths, pack, user_sources
from simulator.runtime.options import Options
from simulator.runtime.orchestrator import Orchestrator
from simulator.runtime.people.hosting import SeatHost
from simulator.runtime.people.seating import seating_from
from simulator.runtime.replicas.load_schedule import Cluster, Phase, engines_of, plan_phases
from simulator.runtime.rows import arm_columns
from simulator.runtime.topology import Topology
from simulator.runtime.treatment_watch import TreatmentWatch
from simulator.runtime.workers.actor import GC_THRESHOLD
from simulator.store.damaged_journals import recovered_replies
from simulator.store.folder import RunFolder
from simulator.study.arm import Arm
from simulator.study.backlog import Backlog
from simulator.study.plan import Plan, models_of
from simulator.ui.progress import Progress
from simulator.ui.terminal import log


def check_limits(models: Collection[ModelConfig], options: Options) -> None:
    """Raise InputError if a token limit cannot fit one reply, or a budget lacks a model's price."""
    for config in models:
        tpm = min(filter(None, (config.tpm, options.tpm)), default=None)
        if tpm and tpm <= (config.max_tokens or 0) and not (config.has_weights or config.is_person):
            raise InputError(
                f"a limit of {tpm:,} tokens a minute leaves no room for one reply of {config.spec}, which may take "
                f"{config.max_tokens:,}. Raise tpm, or lower model.max_tokens."
            )
    if options.budget is not None:
        require_prices(models)


def check_runnable(arms: Sequence[Arm], options: Options) -> None:
    """Raise InputError for what certainly cannot run, without starting or calling anything."""
    models = models_of(arms).values()
    for config in models:
        if not (config.has_weights or config.is_person):
            config.check_access()
    check_limits(models, options)
    # On a cluster of the user's own, only the GPU nodes need vLLM.
    is_joined = options.on_ray and (cluster_address(options.address) or ray_is_running())
    if engines_of(arms) and not is_joined and not vllm_engine.is_installed():
        raise InputError(vllm_engine.NOT_INSTALLED)
    if not options.on_ray and any(len(engines_of([arm])) > 1 for arm in arms):
        raise InputError("the inline runtime holds one vllm/ model at a time. Use the Ray runtime for two.")
    if options.on_ray:
        pack({"trial": [(arm.scenario_config, arm.agent_configs) for arm in arms]}, ())
    if is_joined:
        FileBundle(declared_paths(arms)).check_size()


def play_missing(
    planned: Plan,
    folder: RunFolder,
    backlog: Backlog,
    options: Options,
    interrupts: Interrupts,
    budget: Budget | None,
    kept: KeptRuntime | None,
) -> tuple[str | None, float | None]:
    """Play the backlog. Return why episodes are left unfinished, if any are, and the seconds per call.

    With `kept`, the cluster and the actors outlast it.
    """
    models = models_of(planned.arms[arm] for arm in backlog.missing)
    recovered = recovered_replies(folder.path)
    if budget and options.budget is not None:
        budget.spent += sum(cost or 0.0 for _, cost, _ in recovered.values())
    local = {number: prepare(c, options.progress) for number, c in models.items() if c.provider == "local"}
    if local:
        run_coroutine(partial(check_local_models, [(models[number], prepared) for number, prepared in local.items()]))
    queues, stopped = queues_for(models, options), None
    try:
        host = None
        if any(planned.arms[arm].people for arm in backlog.missing):
            host = SeatHost(seating_from(options.people), folder.path, planned.arms, backlog)
        with contextlib.ExitStack() as stack:
            stack.enter_context(interrupts.handling_signals())
            if options.on_ray:  # Ray prints its notices of lost workers and nodes where only results belong.
                stack.enter_context(contextlib.redirect_stdout(sys.stderr))
            runtime = kept or stack.enter_context(KeptRuntime())
            cluster = _start_cluster(stack, runtime, options, interrupts, needs_gpus=bool(engines_of(planned.arms)))
            phases = plan_phases(planned.arms, backlog.missing, cluster)
            folder.register(planned)
            columns = [arm_columns(arm, folder.manifest.arms[arm.condition].name, local) for arm in planned.arms]
            replies = folder.replies() | planned.original_replies
            is_shown = options.progress and not (host and host.terminal)  # It would write over the person's typing.
            progress = stack.enter_context(Progress(backlog.to_play, is_shown))
            watch = TreatmentWatch(planned, backlog, replies, stack.enter_context(folder.journals()), progress.warn)
            sink = stack.enter_context(contextlib.closing(watch))
            people = host.people if host else None
            batches, served = BatchJournal(folder.path), ServedModels(folder)
            run_state = RunState(columns, replies, budget, sink, progress, batches, people, served, recovered)
            for phase in phases:
                _warn_of_fewer_replicas(phase)
                topology = Topology(planned.arms, phase, queues, options.on_ray, asks_people=True)
                count = sum(backlog.missing[arm] for arm in phase.arms)
                seated = [arm for arm in phase.arms if planned.arms[arm].people]
                others = [arm for arm in phase.arms if not planned.arms[arm].people]
                waiting = itertools.chain(backlog.episodes(seated) if seated else (), backlog.episodes(others))
                orchestrator = Orchestrator(waiting, count, topology, run_state, options)
                seats = host.seated(seated, orchestrator.halt, lambda: interrupts.received) if host and seated else None
                backend = _make_backend(orchestrator, topology, options.on_ray, runtime.idle)
                _run_phase(orchestrator, backend, interrupts, seats, kept)
                stopped = orchestrator.stopped or stopped
                if orchestrator.halted:
                    break
    except OSError as error:
        return f"{error.filename or folder.path} cannot be written: {error.strerror or error}.", None
    if (out := batch_records(folder.path)) and stopped != describe_batches(out):
        log.warning(f"{describe_batches(out)} A run that has episodes to play with the same model collects the replies")
    return stopped, progress.seconds_per_call


def _start_cluster(
    stack: contextlib.ExitStack, runtime: KeptRuntime, options: Options, interrupts: Interrupts, needs_gpus: bool
) -> Cluster:
    if not options.on_ray:
        return Cluster(gpus=None)
    address = cluster_address(options.address)
    runtime.start_cluster(partial(joined_cluster, address) if address else local_cluster)
    # Ray installs a SIGTERM handler of its own as it starts, so ours goes back on top.
    stack.enter_context(interrupts.handling_signals())
    from simulator.runtime.on_ray.backend import inspect_cluster

    return inspect_cluster() if needs_gpus else Cluster(gpus=None)


def _make_backend(orchestrator: Orchestrator, topology: Topology, on_ray: bool, idle: IdleActors) -> Backend:
    if not on_ray:
        return InlineBackend(orchestrator, topology.builders, idle)
    from simulator.runtime.on_ray.backend import RayBackend

    paths = declared_paths(topology.arms)
    return RayBackend(
        orchestrator, pack(topology.builders, paths), FileBundle(paths, user_sources), topology.models, idle
    )


def _warn_of_fewer_replicas(phase: Phase) -> None:
    for share in phase.shares.values():
        if share.replicas < (wanted := share.config.replicas or 0):
            log.warning(f"the GPUs hold {share.replicas} of the {wanted} replicas of {share.config.spec}")


def _run_phase(
    orchestrator: Orchestrator,
    backend: Backend,
    interrupts: Interrupts,
    seats: contextlib.AbstractAsyncContextManager[None] | None,
    kept: KeptRuntime | None,
) -> None:
    async def main() -> None:
        loop = asyncio.get_running_loop()
        interrupts.is_blocked = lambda: orchestrator.stopwatch.current_step()[1] > 1
        with interrupts.on_signal(lambda: loop.call_soon_threadsafe(orchestrator.halt, "interrupted.")):
            async with seats or contextlib.nullcontext():
                await orchestrator.run(backend, lambda: interrupts.received, keeps_actors=bool(kept))

    thresholds = gc.get_threshold()
    gc.set_threshold(GC_THRESHOLD)
    try:
        (kept.run if kept else run_coroutine)(main)
    except KeyboardInterrupt:
        orchestrator.halt("interrupted.")
    finally:
        gc.set_threshold(*thresholds)
