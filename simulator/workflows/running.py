"""Running a study into a folder."""

import signal
from collections.abc import Mapping
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any, Literal, NamedTuple

from actors.base.errors import InputError
from actors.models.prices import Usage, pricing_of
from simulator.analysis.reading.run_data import RunData
from simulator.checks.before_run.addresses import require_same_models
from simulator.checks.before_run.beliefs import require_beliefs
from simulator.checks.before_run.probabilities import require_probabilities
from simulator.checks.before_run.scripts import check_scripts
from simulator.checks.estimating.copies import copy_warnings
from simulator.checks.estimating.paid_episodes import PaidEpisodes
from simulator.checks.estimating.repeats import find_repeats
from simulator.checks.estimating.replay_check import check_replays
from simulator.checks.estimating.spending import cost_to_approve, require_budget
from simulator.results import Results
from simulator.runtime.allowance import Allowance
from simulator.runtime.calls.budget import Budget
from simulator.runtime.calls.served_models import ServedModels
from simulator.runtime.interrupts import Interrupts
from simulator.runtime.kept_runtime import KeptRuntime
from simulator.runtime.launch import check_runnable, play_missing
from simulator.runtime.options import EPISODE_TIMEOUT, STALL_TIMEOUT, Options, seating_from
from simulator.store import parts
from simulator.store.folder import is_run_folder, open_folder
from simulator.study.plan import Plan, models_of, plan
from simulator.study.stored.backlog import STORED_COLUMNS, Backlog, with_stored_ids
from simulator.study.study import Study
from simulator.ui.paths import run_folder
from simulator.ui.terminal import log


class RunStopped(Exception):
    """The run ended with episodes unfinished. Running it again resumes it.

    Attributes:
        results: The episodes that did finish.
    """

    def __init__(self, reason: str, results: Results) -> None:
        super().__init__(reason)
        self.results = results


class RunOutcome(NamedTuple):
    data: RunData
    stopped: str | None
    by_ctrl_c: bool
    seconds_per_call: float | None
    # The plan, with the conditions under which the folder holds its arms.
    planned: Plan


@dataclass
class RunSeries:
    """What the many runs of one training or evolution share. Its caller asks for a budget, for the whole of it."""

    allowance: Allowance
    # The treatments that have been seen to play as the folder has them.
    checked: set[str] = field(default_factory=set)


def run(
    study: Study,
    out: str | PathLike[str] | None = None,
    *,
    runtime: Literal["ray", "inline"] = "ray",
    address: str | None = None,
    max_in_flight: int | None = None,
    rpm: int | None = None,
    tpm: int | None = None,
    budget: float | None = None,
    retry_failed: bool = False,
    pay_again: bool = False,
    episode_timeout: float = EPISODE_TIMEOUT,
    stall_timeout: float = STALL_TIMEOUT,
    progress: bool = True,
    wait: bool = True,
    people: Mapping[str, Any] | None = None,
) -> Results:
    """Play the study's episodes that `out` does not hold yet, and return all of the study's.

    Args:
        study: What to play.
        out: The run folder. The default is `runs/SCENARIO`. Running into it again resumes or extends it.
        runtime: "ray" for Ray actors, or "inline" for everything in this process.
        address: A Ray cluster to join, as HOST:PORT or "auto". The default is RAY_ADDRESS, or else a private one.
        max_in_flight: Calls at once to each provider. The default is 64 to a server, and what vLLM replicas can batch.
        rpm: Requests a minute to each provider.
        tpm: Tokens a minute to each provider, in and out.
        budget: The most US dollars that the folder's calls may cost, those of earlier runs included. A run
            that would cost over 20 by its estimate needs one.
        retry_failed: Whether to play the folder's failed episodes again, as new attempts.
        pay_again: Whether to go on where an edit, an upgrade or a damaged journal makes paid calls repeat.
        episode_timeout: Seconds after which an episode fails, not counting its time in queues.
        stall_timeout: Seconds after which a stuck actor is replaced.
        progress: Whether to show progress on standard error.
        wait: Whether to wait for the batches of a model with `batch=True`. If not, the run collects what has ended,
            submits the next calls and raises RunStopped.
        people: How `human` seats are played, with any of the keys "via", "host", "port", "public_url", "consent",
            "participant_param", "time_limit" and "completion_code". They mean what the flags of those names do.

    Returns:
        The study's episodes. A failed episode raises nothing: it is a row with the status "failed".

    Raises:
        InputError: The study or an option is invalid, the run needs a budget, or something has changed under the
            folder's episodes. This is raised before any episode is played.
        RunStopped: Some episodes are left unfinished.

    Example:
        ```python
        study = Study(scenario="prisoners-dilemma", players=["tit-for-tat", "random"], seeds=10)
        print(run(study, "runs/bots"))
        ```
    """
    options = Options(
        runtime=runtime,
        address=address,
        max_in_flight=max_in_flight,
        rpm=rpm,
        tpm=tpm,
        budget=budget,
        retry_failed=retry_failed,
        pay_again=pay_again,
        episode_timeout=episode_timeout,
        stall_timeout=stall_timeout,
        progress=progress,
        wait=wait,
        people=people,
    )
    planned = plan(study)
    return results_or_raise(execute(planned, run_folder(out, planned.arms[0].scenario), options))


def results_or_raise(outcome: RunOutcome) -> Results:
    """Return a run's results, or raise KeyboardInterrupt or RunStopped if it ended early."""
    if outcome.by_ctrl_c:
        raise KeyboardInterrupt
    if outcome.stopped:
        raise RunStopped(outcome.stopped, Results(outcome.data))
    return Results(outcome.data)


def execute(
    planned: Plan, path: Path, options: Options, kept: KeptRuntime | None = None, series: RunSeries | None = None
) -> RunOutcome:
    """Play the plan's missing episodes into the folder at `path`."""
    for warning in planned.warnings:
        log.warning(warning)
    seating_from(options.people).check_for(planned.arms)
    is_new, spent = not is_run_folder(path), 0.0
    if is_new:  # Checked first, so that bad input leaves no empty folder behind.
        spent = _check_backlog(planned, Backlog(planned, None, options.retry_failed), path, options, series)
    interrupts, stopped, seconds_per_call = Interrupts(), None, None
    with open_folder(path.absolute(), options.pay_again) as folder:
        planned, paid = with_stored_ids(planned, folder.manifest.arms), PaidEpisodes(folder.path)
        backlog = Backlog(planned, parts.read(folder.path, "episodes", STORED_COLUMNS), options.retry_failed)
        check_replays(planned, backlog, paid, series.checked if series else set())
        if repeats := find_repeats(planned, backlog, folder.manifest.arms, paid):
            if repeats.advice and not options.pay_again:
                raise InputError(f"{repeats.text} {repeats.advice}")
            log.warning(repeats.text)
        if options.progress and (backlog.skipped or backlog.retried):
            log.info(backlog.describe(path))
        if backlog.missing and not is_new:
            spent = _check_backlog(planned, backlog, path, options, series)
        folder.manifest.served = {**planned.served, **folder.manifest.served}
        spent += require_same_models(planned.arms, ServedModels(folder))
        if backlog.missing:
            budget = _budget(planned, backlog, paid, options, series)
            if budget:
                budget.add_unjournalled(spent)
            stopped, seconds_per_call = play_missing(planned, folder, backlog, options, interrupts, budget, kept)
        else:
            folder.register(planned)
    data = RunData([path.absolute()], planned.stored_arms, planned.seeds, planned.measures)
    return RunOutcome(data, stopped, interrupts.received == signal.SIGINT, seconds_per_call, planned)


def _check_backlog(planned: Plan, backlog: Backlog, path: Path, options: Options, series: RunSeries | None) -> float:
    """Raise InputError if the missing episodes cannot or should not be played. Return what checking has cost."""
    arms = [planned.arms[arm] for arm in backlog.missing]
    check_runnable(arms, options)
    check_scripts(arms, planned.seeds[0])
    require_beliefs(arms, planned.seeds[0])
    if not (series and series.checked):
        for warning in copy_warnings(planned, backlog):
            log.warning(warning)
    if not series:
        require_budget(cost_to_approve(planned, backlog, path, options), arms)
    return require_probabilities(arms, planned.seeds[0], options)


def _budget(
    planned: Plan, backlog: Backlog, paid: PaidEpisodes, options: Options, series: RunSeries | None
) -> Budget | None:
    models = models_of(planned.arms).values()
    if options.budget is not None:
        return Budget(options.budget, paid.folder, models)
    if not any(pricing(Usage(1, 1)) for pricing in map(pricing_of, models) if pricing):
        return None
    allowance = series.allowance if series else Allowance(paid.folder)
    # Otherwise a batched run, which may be a command for each step, would start its count again at every one.
    for arm in backlog.missing:
        allowance.spent += sum(each.cost or 0 for each in paid.unfinished(planned.arms[arm].condition, backlog, arm))
    return allowance
