"""Running a study into a folder."""

import signal
from collections import Counter
from os import PathLike
from pathlib import Path
from typing import Literal, NamedTuple

from actors.errors import InputError, unknown
from simulator.paths import expanded
from simulator.results.results import Results
from simulator.runtime.interrupts import Interrupts
from simulator.runtime.session import Options, check_access, play_missing
from simulator.store.folder import is_run_folder, open_folder
from simulator.study.plan import Plan, plan
from simulator.study.study import Study
from simulator.terminal import log

RUNTIMES = ("ray", "inline")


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
    max_in_flight: int | None = None,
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


def execute(
    planned: Plan, out: str | PathLike[str] | None, runtime: str, max_in_flight: int | None, shown: bool
) -> Ending:
    if runtime not in RUNTIMES:
        raise InputError(unknown("runtime", str(runtime), RUNTIMES))
    if max_in_flight is not None and not (type(max_in_flight) is int and 1 <= max_in_flight <= 100_000):
        raise InputError(f"max-in-flight must be a whole number from 1 to 100,000, not {max_in_flight!r}.")
    path = Path("runs", planned.arms[0].scenario) if out is None else expanded(out)
    for warning in planned.warnings:
        log.warning(warning)
    options = Options(runtime == "ray", max_in_flight, shown)
    if not is_run_folder(path):  # Refused now, a slip leaves no empty folder behind.
        check_access(planned.arms, options.on_ray)
    interrupts, stopped = Interrupts(), None
    with open_folder(path.absolute()) as folder:
        stored = folder.stored_episodes()
        missing = Counter(arm for arm, _, episode in planned.episodes() if episode not in stored)
        if shown and (skipped := len(planned.arms) * len(planned.seeds) - missing.total()):
            log.info(f"skipping {skipped:,} episodes that {path} holds already; {missing.total():,} to play")
        if missing:
            stopped = play_missing(planned, folder, stored, missing, options, interrupts)
        else:
            folder.register(planned)
    names = {arm.condition: arm.name for arm in planned.arms}
    results = Results(path.absolute(), names, planned.seeds, planned.measures)
    return Ending(results, stopped, interrupts.received == signal.SIGINT)
