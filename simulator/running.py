"""Running a study into a folder."""

import asyncio
import contextlib
import signal
from collections import Counter
from collections.abc import Callable, Coroutine, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, Literal, NamedTuple

from actors.errors import InputError, unknown
from actors.models import weights
from simulator.progress import Progress
from simulator.results.results import Results
from simulator.runtime.inline import play_inline
from simulator.runtime.interrupts import Interrupts
from simulator.runtime.local_cluster import local_cluster
from simulator.runtime.orchestrator import Orchestrator
from simulator.runtime.packing import pack
from simulator.runtime.topology import Topology
from simulator.store.folder import RunFolder, is_run_folder, open_folder
from simulator.store.rows import arm_columns
from simulator.study.arm import Arm
from simulator.study.plan import Plan, models_of, plan
from simulator.study.study import Study
from simulator.terminal import log

RUNTIMES = ("ray", "inline")
MAX_IN_FLIGHT = 64

Play = Callable[[Orchestrator], Coroutine[Any, Any, None]]


class RunStopped(Exception):
    """The run ended with episodes unfinished. Running it again resumes it; `results` holds what did finish."""

    def __init__(self, reason: str, results: Results) -> None:
        super().__init__(reason)
        self.results = results


class Ending(NamedTuple):
    results: Results
    stopped: str | None
    by_ctrl_c: bool


def run(
    study: Study,
    out: str | PathLike[str] | None = None,
    *,
    runtime: Literal["ray", "inline"] = "ray",
    max_in_flight: int = MAX_IN_FLIGHT,
    progress: bool = True,
) -> Results:
    """Play the study's episodes that `out` does not hold yet, and return all of the study's.

    Raises InputError before anything is spent, and RunStopped if episodes are left unfinished. A failed episode raises
    nothing: it is a row with the status "failed".
    """
    ending = execute(plan(study), out, runtime, max_in_flight, progress)
    if ending.by_ctrl_c:
        raise KeyboardInterrupt
    if ending.stopped:
        raise RunStopped(ending.stopped, ending.results)
    return ending.results


def execute(planned: Plan, out: str | PathLike[str] | None, runtime: str, max_in_flight: int, shown: bool) -> Ending:
    if runtime not in RUNTIMES:
        raise InputError(unknown("runtime", str(runtime), RUNTIMES))
    if type(max_in_flight) is not int or not 1 <= max_in_flight <= 10_000:
        raise InputError(f"max-in-flight must be a whole number from 1 to 10,000, not {max_in_flight!r}.")
    path = Path("runs", planned.arms[0].scenario) if out is None else Path(out).expanduser()
    for warning in planned.warnings:
        log.warning(warning)
    if not is_run_folder(path):  # Refused now, a slip leaves no empty folder behind.
        _check_access(planned.arms)
    interrupts, stopped = Interrupts(), None
    with open_folder(path.absolute()) as folder:
        stored = folder.stored_episodes()
        missing = Counter(arm for arm, _, episode in planned.episodes() if episode not in stored)
        if shown and (skipped := len(planned.arms) * len(planned.seeds) - missing.total()):
            log.info(f"skipping {skipped:,} episodes that {path} holds already; {missing.total():,} to play")
        if missing:
            stopped = _play_missing(planned, folder, stored, missing, runtime, max_in_flight, shown, interrupts)
        else:
            folder.register(planned)
    names = {arm.condition: arm.name for arm in planned.arms}
    results = Results(path.absolute(), names, planned.seeds, planned.measures)
    return Ending(results, stopped, interrupts.received == signal.SIGINT)


def _play_missing(
    planned: Plan,
    folder: RunFolder,
    stored: set[str],
    missing: Counter[int],
    runtime: str,
    max_in_flight: int,
    shown: bool,
    interrupts: Interrupts,
) -> str | None:
    topology = Topology(planned.arms, missing, missing.total(), max_in_flight)
    arms = [planned.arms[arm] for arm in missing]
    _check_access(arms)
    packed = pack(topology.hosts) if runtime == "ray" else None
    for name in dict.fromkeys(config.name for config in models_of(arms).values() if config.provider == "local"):
        weights.fetch(name)
    folder.register(planned)
    columns = [arm_columns(arm, folder.manifest.arms[arm.condition].name) for arm in planned.arms]
    waiting = (episode for episode in planned.episodes() if episode[2] not in stored)
    replies = folder.replies(stored)
    try:
        with (
            interrupts.caught(),
            Progress(missing.total(), shown) as progress,
            _runtime(topology, packed, interrupts) as play,
            folder.journals() as journals,
        ):
            orchestrator = Orchestrator(waiting, columns, replies, topology, journals, progress)
            _to_the_end(play, orchestrator, interrupts)
    except OSError as error:
        return f"{error.filename or folder.path} cannot be written: {error.strerror or error}."
    return orchestrator.stopped


def _check_access(arms: Sequence[Arm]) -> None:
    for config in models_of(arms).values():
        if config.provider != "local":
            config.check_access()


@contextlib.contextmanager
def _runtime(topology: Topology, packed: dict[str, bytes] | None, interrupts: Interrupts) -> Iterator[Play]:
    if packed is None:
        yield partial(play_inline, hosts=topology.hosts)
        return
    # Ray installs a SIGTERM handler of its own as it starts, so ours goes back on top.
    with local_cluster(), interrupts.caught():
        from simulator.runtime.on_ray import play_on_ray

        yield partial(play_on_ray, packed=packed)


def _to_the_end(play: Play, orchestrator: Orchestrator, interrupts: Interrupts) -> None:
    async def main() -> None:
        loop = asyncio.get_running_loop()
        with interrupts.calling(lambda: loop.call_soon_threadsafe(orchestrator.halt, "interrupted.")):
            await play(orchestrator)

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
