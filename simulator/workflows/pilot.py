"""Plays a few real episodes of each arm, and projects the whole study from them."""

import dataclasses
import itertools
import random
from collections import defaultdict
from collections.abc import Iterator
from os import PathLike
from pathlib import Path
from typing import Any

import pyarrow.compute as pc

from actors.base.errors import InputError
from actors.base.type_checks import type_checked
from simulator.checks.estimating.forecast import Estimate, Forecast, forecast
from simulator.report.wording import counted
from simulator.results import Results
from simulator.runtime.calls.queues import DEFAULT_MAX_IN_FLIGHT
from simulator.runtime.options import Options, options_from
from simulator.store.manifest import Manifest
from simulator.study.plan import Plan, models_of, plan
from simulator.study.stored.backlog import with_stored_ids
from simulator.study.study import Study
from simulator.ui.paths import run_folder
from simulator.ui.terminal import wrapped
from simulator.workflows.power import check_effect, seeds_needed
from simulator.workflows.running import RunOutcome, execute, results_or_raise

_MAX_EPISODES = 10_000


@type_checked
def pilot(
    study: Study,
    out: str | PathLike[str] | None = None,
    *,
    episodes: int = 3,
    effect: float | None = None,
    measure: str | None = None,
    **options: Any,
) -> Estimate:
    """Play a few real episodes of each arm, and estimate the rest of the study from them.

    Args:
        study: The whole study.
        out: The run folder. A later `run` into it keeps the pilot's episodes.
        episodes: How many episodes of each arm to play.
        effect: The difference in `measure` that the study should be able to show. By default 0.1 of normalised U*, or
            else a tenth of the largest value seen.
        measure: The measure to plan for. By default, the study's headline measure.
        **options: The options of `run`.

    Returns:
        The estimate. Printed, it also gives the time, and the seeds needed to show `effect`.

    Raises:
        InputError: If the study or an argument is invalid.
        RunStopped: If episodes of the pilot are left unfinished.

    Example:
        ```python
        print(pilot(study, "runs/main", episodes=3, effect=0.05))
        ```
    """
    planned, run_options = plan(study), options_from(options)
    path = run_folder(out, planned.arms[0].scenario)
    check_effect(effect)
    outcome = execute(pilot_plan(planned, episodes), path, run_options)
    results_or_raise(outcome)
    return project_from_pilot(planned, path, run_options, outcome, effect, measure)


def pilot_plan(planned: Plan, episodes: int) -> Plan:
    """Restrict a plan to its first seeds. An arm of many stories plays a sample of them, the same in every arm."""
    if not 1 <= episodes <= _MAX_EPISODES:
        raise InputError(f"a pilot plays from 1 to {_MAX_EPISODES:,} episodes an arm, not {episodes}.")
    later = itertools.count(max(planned.seeds[:episodes]) + 1)
    seeds = list(itertools.islice(itertools.chain(planned.seeds, later), episodes))
    by_name = defaultdict(list)
    for index, arm in enumerate(planned.arms):
        by_name[arm.name].append(index)
    chosen = defaultdict(set)
    for arms in by_name.values():
        random.Random(0).shuffle(arms)
        for number in range(episodes):
            turn, position = divmod(number, len(arms))
            chosen[arms[position]].add(seeds[turn])
    return dataclasses.replace(planned, seeds=sorted(set().union(*chosen.values())), seeds_by_arm=dict(chosen))


def project_from_pilot(
    planned: Plan, path: Path, options: Options, outcome: RunOutcome, effect: float | None, measure: str | None
) -> Estimate:
    """Estimate the rest of a study from its finished pilot."""
    results, found = Results(outcome.data), forecast(with_stored_ids(planned, Manifest.read(path).arms), path, options)
    failed, cost = pc.sum(pc.not_equal(results.episodes["status"], "ok")).as_py() or 0, results.calls["cost"]
    spent = "an unknown cost" if cost.null_count else f"${pc.sum(cost).as_py() or 0:,.2f}"
    opening = (
        f"The pilot is {counted(len(results.episodes), 'episode')}{f', of which {failed:,} failed' if failed else ''}, "
        f"with {counted(len(cost), 'call')} and {spent}. It is kept in {path}, where the whole run goes on from it."
    )
    parts = [wrapped(opening)]
    if found.backlog.to_play:
        notes = [*_time_notes(planned, options, found, outcome), *found.notes[1:]]
        parts += [f"Still to play:\n{found.table}", "\n".join(map(wrapped, notes))]
    else:
        parts.append("The study has no more episodes to play. Give it more seeds to see what they would take.")
    return found.estimate("\n\n".join([*parts, seeds_needed(outcome.data.frame, measure, effect)]))


def _time_notes(planned: Plan, options: Options, found: Forecast, outcome: RunOutcome) -> Iterator[str]:
    workload, models = found.workloads.planned, models_of(planned.arms).values()
    if not workload.calls:
        yield "No model is called, so the time is that of the game's own code, which is too short here to project."
        return
    if any(config.is_batched for config in models):
        yield "The time is not projected. Episodes advance together, and each step waits up to a day for its batch."
        return
    if workload.seconds is None:
        yield "The time is unknown, since an arm has no finished episode whose tokens were counted."
        return
    pace = outcome.seconds_per_call
    at_once = (
        1 if any(config.provider == "local" for config in models) else options.max_in_flight or DEFAULT_MAX_IN_FLIGHT
    )
    at_once = min(at_once, found.backlog.to_play)
    tokens = (workload.input_tokens or 0) + (workload.output_tokens or 0)
    rpm = min(filter(None, [options.rpm, *(config.rpm for config in models)]), default=None)
    tpm = min(filter(None, [options.tpm, *(config.tpm for config in models)]), default=None)
    limited = max(60 * workload.calls / rpm if rpm else 0, 60 * tokens / tpm if tpm else 0)
    slowest = max(pace * workload.calls if pace else workload.seconds, limited)
    fastest = max(workload.seconds / at_once, limited)
    how = "At the pilot's pace" if pace else "One call at a time,"
    yield f"{how} the rest takes about {_duration(slowest)}."
    if fastest < 0.8 * slowest:
        yield f"With {at_once:,} calls at once, and a server that keeps up, it takes about {_duration(fastest)}."


def _duration(seconds: float) -> str:
    for unit, size in (("days", 86_400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:,.1f} {unit}"
    return f"{seconds:.0f} seconds" if seconds >= 1.5 else "a second"
