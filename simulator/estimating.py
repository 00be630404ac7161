"""What a run would play and cost, without calling a model or touching the folder."""

import itertools
import random
import time
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import pyarrow.compute as pc

from simulator.options import Options
from simulator.paths import run_folder
from simulator.prices import Usage, tariff_of
from simulator.results.summary_text import columns, figure
from simulator.runtime.calls.budget import spent_so_far
from simulator.runtime.rehearsal import Rehearsal
from simulator.runtime.session import check_limits
from simulator.store import parts
from simulator.store.folder import is_run_folder
from simulator.store.manifest import Manifest
from simulator.study.arm import Arm
from simulator.study.backlog import STORED_COLUMNS, Backlog
from simulator.study.model_table import stored_name
from simulator.study.plan import Plan, models_of, plan
from simulator.study.study import Study
from simulator.terminal import log, printable

_SECONDS_OF_REHEARSAL = 20
_ARMS_SHOWN = 20
_COUNTS = ("input_tokens", "output_tokens", "cached_tokens", "cache_write_tokens")


class _Load(NamedTuple):
    calls: float | None = 0
    input_tokens: float | None = 0
    output_tokens: float | None = 0
    cost: float | None = 0.0

    def times(self, factor: float) -> "_Load":
        return _Load(*(None if value is None else value * factor for value in self))


@dataclass(frozen=True)
class Estimate:
    """The episodes still to play, and what they would take. The cost is in US dollars, or None without a price."""

    episodes: int
    skipped: int
    calls: int
    input_tokens: int
    output_tokens: int
    cost: float | None
    _text: str = field(default="", repr=False, compare=False)

    def __str__(self) -> str:
        return self._text


def estimate(study: Study, out: str | PathLike[str] | None = None, *, retry_failed: bool = False) -> Estimate:
    """What `run` would do with the same arguments. It needs no key, and writes nothing."""
    planned = plan(study)
    return forecast(planned, run_folder(out, planned.arms[0].scenario), Options(retry_failed=retry_failed))


def forecast(planned: Plan, path: Path, options: Options) -> Estimate:
    for warning in planned.warnings:
        log.warning(warning)
    if exists := is_run_folder(path):
        Manifest.read(path)
    backlog = Backlog(planned, parts.read(path, "episodes", STORED_COLUMNS) if exists else None, options.retry_failed)
    models = models_of(planned.arms[arm] for arm in backlog.missing).values()
    check_limits(models, options)
    each, guessed, notes = _per_episode(planned, backlog, _stored_means(path, planned) if exists else {})
    loads = {arm: each[arm].times(count) for arm, count in backlog.missing.items()}
    total = _sum(loads.values())
    if unpriced := sorted({config.spec for config in models if not tariff_of(config)}):
        total = total._replace(cost=None)
        notes.append(f"The cost is unknown, since there is no price for {', '.join(unpriced)}. Set model.price.")
    if options.budget is not None:
        spent = spent_so_far(path, models_of(planned.arms).values()) if exists else 0.0
        if spent + (total.cost or 0) > options.budget:
            notes.append(
                f"With ${spent:,.2f} spent, that passes the budget of ${options.budget:g}: the run would stop early."
            )
    by_name = defaultdict(list)
    for arm in loads:
        by_name[planned.arms[arm].name].append(arm)
    rows = [
        _row(
            "~ " * bool(guessed.intersection(arms)) + name,
            sum(backlog.missing[a] for a in arms),
            _sum(map(loads.__getitem__, arms)),
        )
        for name, arms in list(by_name.items())[:_ARMS_SHOWN]
    ]
    rows += [(f"and {len(by_name) - len(rows):,} more arms", *[""] * 5)] if len(by_name) > len(rows) else []
    heading = ("arm", "episodes", "calls", "input tokens", "output tokens", "cost (USD)")
    table = columns([heading, *rows, _row("total", backlog.to_play, total)])
    notes[:0] = [f"It is {backlog.describe(path)}."] if backlog.skipped or backlog.retried else []
    text = printable("\n".join([table, "", "A dry run: no model was called, and nothing was written.", *notes]))
    calls, read, written = (round(value or 0) for value in total[:3])
    return Estimate(backlog.to_play, backlog.skipped, calls, read, written, total.cost, text)


def _per_episode(
    planned: Plan, backlog: Backlog, stored: dict[str, _Load]
) -> tuple[dict[int, _Load], set[int], list[str]]:
    """An episode of each arm, the arms that are only guessed at, and notes for the user."""
    each: dict[int, _Load] = {}
    unknown, notes, measured = [], [], 0
    for arm in backlog.missing:
        if not models_of([planned.arms[arm]]):
            each[arm] = _Load()
        elif None not in (mean := stored.get(planned.arms[arm].condition, _Load(None)))[:3]:
            each[arm], measured = mean, measured + 1
        else:
            unknown.append(arm)
    if measured:
        notes.append(f"The figures of {measured:,} arms are the means of their episodes in the folder.")
    # Each cast of agents first, and otherwise at random, so that the arms there is time for can speak for the rest.
    random.Random(0).shuffle(unknown)
    by_cast = defaultdict(list)
    for arm in unknown:
        by_cast[_cast(planned.arms[arm])].append(arm)
    unknown = [arm for turn in itertools.zip_longest(*by_cast.values()) for arm in turn if arm is not None][::-1]
    deadline, rehearsed = time.monotonic() + _SECONDS_OF_REHEARSAL, defaultdict(list)
    while unknown and time.monotonic() < deadline:
        arm = unknown.pop()
        trial = Rehearsal(planned.arms[arm], next(backlog.episodes([arm])), planned.borrowed)
        each[arm] = _Load(trial.calls, trial.input_tokens, trial.output_tokens, trial.cost)
        rehearsed[_cast(planned.arms[arm])].append(each[arm])
        if trial.error and len(notes) < _ARMS_SHOWN:
            notes.append(f"The figures of {planned.arms[arm].name} are too low, as its trial failed: {trial.error}")
    if rehearsed:
        notes.append(
            "Figures are from one trial episode an arm against a stand-in that writes full-length replies, at four "
            "bytes a token. They leave out thinking, re-asks and cache discounts; a few real seeds give better ones."
        )
    if unknown:
        trials = [load for loads in rehearsed.values() for load in loads]
        means = {cast: _mean(rehearsed.get(cast) or trials) for cast in by_cast}
        each |= {arm: means[_cast(planned.arms[arm])] for arm in unknown}
        notes.append(
            f"There was time for {len(trials):,} trials. The other {len(unknown):,} arms or stories, marked ~, "
            "take the mean of those with the same agents, which can be far off."
        )
    return each, set(unknown), notes


def _cast(arm: Arm) -> tuple[object, ...]:
    return tuple((casting.name, casting.model and casting.model.config.spec) for casting in arm.castings.values())


def _mean(loads: list[_Load]) -> _Load:
    return _sum(loads).times(1 / len(loads))


def _stored_means(path: Path, planned: Plan) -> dict[str, _Load]:
    """By condition, over the finished episodes that made calls, and at today's prices."""
    episodes = parts.read(path, "episodes", ["episode", "attempt", "condition"], pc.field("status") == "ok")
    calls = parts.read(path, "calls", ["episode", "attempt", "spec", *_COUNTS]).join(
        episodes, ["episode", "attempt"], join_type="inner"
    )
    played = calls.group_by("condition").aggregate([("episode", "count_distinct")])
    counts = dict(zip(played["condition"].to_pylist(), played["episode_count_distinct"].to_pylist(), strict=True))
    arms, loads = {arm.condition: arm for arm in planned.arms}, defaultdict(list)
    totals = [([], "count_all"), *((name, "mean") for name in _COUNTS)]
    for row in calls.group_by(["condition", "spec"]).aggregate(totals).to_pylist():
        if row["condition"] in arms:
            configs = list(models_of([arms[row["condition"]]]).values())
            config = next((c for c in configs if stored_name(c) == row["spec"]), configs[0])
            read, written, *cached = (row[f"{name}_mean"] for name in _COUNTS)
            tariff = tariff_of(config) if None not in (read, written) else None
            cost = tariff(Usage(*(round(count or 0) for count in (read, written, *cached)))) if tariff else None
            loads[row["condition"]].append(
                _Load(1, read, written, cost).times(row["count_all"] / counts[row["condition"]])
            )
    return {condition: _sum(each) for condition, each in loads.items()}


def _sum(loads: Iterable[_Load]) -> _Load:
    return _Load(*(None if None in values else sum(values) for values in zip(*loads, strict=True)))


def _row(name: str, episodes: int, load: _Load) -> tuple[str, ...]:
    counts = (episodes, *(round(value or 0) for value in load[:3]))
    return " ".join(name.split()), *map(figure, counts), "unknown" if load.cost is None else figure(load.cost)
