"""Estimates what a run would play and cost, without calling a model or writing to the folder."""

import itertools
import random
import time
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import NamedTuple

from actors.base.type_checks import type_checked
from actors.models.prices import pricing_of
from simulator.checks.before_run.beliefs import require_beliefs
from simulator.checks.before_run.scripts import check_scripts
from simulator.checks.estimating.copies import copy_warnings
from simulator.checks.estimating.paid_episodes import PaidEpisodes
from simulator.checks.estimating.past_workload import predict_workload, stored_workloads
from simulator.checks.estimating.repeats import find_repeats
from simulator.checks.estimating.trials import SEEDS_TRIED, TrialResults, run_trials
from simulator.checks.estimating.workload import Workload, WorkloadRange, range_around, sum_ranges
from simulator.runtime.allowance import UNBUDGETED_DOLLARS
from simulator.runtime.calls.batch_journal import batch_records, describe_batches
from simulator.runtime.calls.budget import spent_so_far
from simulator.runtime.launch import check_limits
from simulator.runtime.options import Options, seating_from
from simulator.store import parts
from simulator.store.folder import is_run_folder
from simulator.store.manifest import Manifest
from simulator.study.arm import Arm
from simulator.study.plan import Plan, models_of, plan
from simulator.study.stored.backlog import STORED_COLUMNS, Backlog, with_stored_ids
from simulator.study.study import Study
from simulator.ui.paths import run_folder
from simulator.ui.terminal import columns, figure, log, printable, wrapped

_SECONDS_OF_TRIALS = 20
_LINEUPS_ALWAYS_TRIED = 6
_ARMS_SHOWN = 20
_WARNINGS_SHOWN = 5


@dataclass(frozen=True)
class Estimate:
    """The episodes of a study that are still to play, and what they would take. Print it for a table by arm.

    The single figures are the ones to budget with: the mean of an arm's stored episodes, or else its longest trial.

    Attributes:
        episodes: The episodes still to play.
        skipped: The episodes that the folder holds already.
        calls: The model calls that the remaining episodes would make.
        input_tokens: The tokens of their prompts.
        output_tokens: The tokens of their replies.
        cost: Their cost in US dollars, or None if a model has no price.
        ranges: The least and the most of "calls", "input_tokens", "output_tokens" and, with a price, "cost".
        depends_on_play: Whether the number of calls in an episode varies with play or chance.
    """

    episodes: int
    skipped: int
    calls: int
    input_tokens: int
    output_tokens: int
    cost: float | None
    _text: str = field(default="", repr=False, compare=False)
    ranges: Mapping[str, tuple[float, float]] = field(default_factory=dict, kw_only=True, hash=False)
    depends_on_play: bool = field(default=False, kw_only=True)

    def __str__(self) -> str:
        return self._text


class Forecast(NamedTuple):
    """The figures and text from which a dry run or a pilot makes its Estimate."""

    backlog: Backlog
    workloads: WorkloadRange
    depends_on_play: bool
    table: str
    notes: list[str]
    # The cost of the models that have a price.
    known_cost: float

    def estimate(self, text: str) -> Estimate:
        planned, least, most = self.workloads
        calls, read, written = (round(value or 0) for value in planned[:3])
        ranges = {
            name: (low, high)
            for name, low, high in zip(Workload._fields[:4], least, most, strict=False)
            if low is not None and high is not None
        }
        counts = (self.backlog.to_play, self.backlog.skipped, calls, read, written)
        return Estimate(*counts, planned.cost, printable(text), ranges=ranges, depends_on_play=self.depends_on_play)


@type_checked
def estimate(study: Study, out: str | PathLike[str] | None = None, *, retry_failed: bool = False) -> Estimate:
    """Estimate what `run` would do with the same arguments. It calls no model, needs no key, and writes nothing.

    Args:
        study: The study to estimate.
        out: The run folder. The episodes that it holds are skipped, and inform the estimate.
        retry_failed: Count failed episodes as still to play.

    Returns:
        The calls, tokens and cost of the episodes still to play.

    Raises:
        InputError: If the study is invalid.

    Example:
        ```python
        print(estimate(Study(scenario="prisoners-dilemma", model="openai/gpt-6-luna", seeds=100)))
        ```
    """
    planned = plan(study)
    return dry_run(planned, run_folder(out, planned.arms[0].scenario), Options(retry_failed=retry_failed))


def dry_run(planned: Plan, path: Path, options: Options) -> Estimate:
    """Log the plan's warnings, and estimate it."""
    for warning in planned.warnings:
        log.warning(warning)
    check_scripts(planned.arms, planned.seeds[0])
    require_beliefs(planned.arms, planned.seeds[0])
    stored = Manifest.read(path).arms if is_run_folder(path) else {}
    found = forecast(planned := with_stored_ids(planned, stored), path, options)
    if repeats := find_repeats(planned, found.backlog, stored, PaidEpisodes(path)):
        log.warning(f"{repeats.text} {repeats.advice or ''}".strip())
    for warning in copy_warnings(planned, found.backlog):
        log.warning(warning)
    notes = ["A dry run: no model was called, and nothing was written.", *found.notes]
    return found.estimate("\n".join([found.table, "", *map(wrapped, notes)]))


def forecast(planned: Plan, path: Path, options: Options, seconds: float | None = None) -> Forecast:
    """Estimate the plan's missing episodes, with about so many `seconds` of trials."""
    seating_from(options.people).check_for(planned.arms)
    exists = is_run_folder(path)
    backlog = Backlog(planned, parts.read(path, "episodes", STORED_COLUMNS) if exists else None, options.retry_failed)
    models = models_of(planned.arms[arm] for arm in backlog.missing).values()
    check_limits(models, options)
    stored = stored_workloads(path, planned) if exists else {}
    found = _EpisodeWorkloads(planned, backlog, stored, seconds or _SECONDS_OF_TRIALS)
    workloads = {arm: found.by_arm[arm].times(count) for arm, count in backlog.missing.items()}
    overall, notes = sum_ranges(workloads.values()), found.notes()
    known_cost = overall.planned.cost or 0.0
    if unpriced := sorted({config.spec for config in models if not pricing_of(config)}):
        overall = _without_cost(overall)
        for arm, workload in workloads.items():
            if any(config.spec in unpriced for config in models_of([planned.arms[arm]]).values()):
                workloads[arm] = _without_cost(workload)
        notes.append(f"The cost is unknown, since there is no price for {', '.join(unpriced)}. Set model.price.")
    if seats := sum(len(planned.arms[arm].people) * count for arm, count in backlog.missing.items()):
        notes.append(f"People take {seats:,} of the seats. No one was asked, and their answers are in no figure.")
    if batched := sorted({config.spec for config in models if config.is_batched and pricing_of(config)}):
        notes.append(f"The cost of {', '.join(batched)} is at the batch price, which is half the ordinary one.")
    if exists and (out := batch_records(path)):
        notes.append(f"{describe_batches(out)} The figures include all calls of unfinished episodes, those too.")
    if options.budget is not None:
        spent = spent_so_far(path, models_of(planned.arms).values()) if exists else 0.0
        if spent + (overall.most.cost or 0) > options.budget:
            is_certain = spent + (overall.least.cost or 0) > options.budget
            passes, would = ("that passes", "would") if is_certain else ("the most passes", "may")
            notes.append(
                f"With ${spent:,.2f} spent, {passes} the budget of ${options.budget:g}: the run {would} stop early."
            )
    elif known_cost > UNBUDGETED_DOLLARS:
        notes.append(f"Above ${UNBUDGETED_DOLLARS}, a run needs --budget.")
    if backlog.skipped or backlog.retried:
        notes.insert(0, f"It is {backlog.describe(path)}.")
    table = _table(planned, backlog, workloads, found.guessed, overall)
    return Forecast(backlog, overall, found.depends_on_play, table, notes, known_cost)


def _without_cost(workloads: WorkloadRange) -> WorkloadRange:
    return WorkloadRange(*(workload._replace(cost=None) for workload in workloads))


class _EpisodeWorkloads:
    """The workload of one episode of each unfinished arm: from the folder, from trials, or guessed from other arms."""

    def __init__(self, planned: Plan, backlog: Backlog, stored: Mapping[str, list[Workload]], seconds: float) -> None:
        self._arms, self._seconds = planned.arms, seconds
        self.by_arm = dict.fromkeys(backlog.missing, WorkloadRange())
        self.guessed: set[int] = set()
        self._trials: dict[int, TrialResults] = {}
        calling = [arm for arm in backlog.missing if models_of([planned.arms[arm]])]
        to_play = Counter[str]()
        for arm in calling:
            to_play[planned.arms[arm].name] += backlog.missing[arm]
        self._stored = {name: stored[name] for name in to_play if name in stored}
        known = {name: predict_workload(past, to_play[name]) for name, past in self._stored.items() if len(past) > 1}
        self._run_trials([arm for arm in calling if planned.arms[arm].name not in known], planned, backlog)
        for arm in calling:
            name = planned.arms[arm].name
            if name in known:
                self.by_arm[arm] = known[name]
            elif name in stored:
                self.by_arm[arm] = range_around(stored[name][0], self.by_arm[arm])

    @property
    def depends_on_play(self) -> bool:
        return any(trials.depends_on_play for trials in self._trials.values()) or any(
            len({workload.calls for workload in workloads}) > 1 for workloads in self._stored.values()
        )

    def _run_trials(self, unknown: list[int], planned: Plan, backlog: Backlog) -> None:
        """Try as many arms as there is time for, and give each of the rest the mean of the most similar ones."""
        deadline = time.monotonic() + self._seconds
        # The workloads tried, under three keys: the line-up with its settings, the line-up, and () for all.
        tried, lineups_tried = defaultdict[object, list[WorkloadRange]](list), set[object]()
        first_trials: dict[object, TrialResults] = {}
        for index in _trial_order(unknown, self._arms):
            arm, now = self._arms[index], time.monotonic()
            lineup, agents = _lineup(arm), _lineup_with_settings(arm)
            # Agents differ too much for one to stand for another, so a new line-up gets time of its own.
            has_own_time = lineup not in lineups_tried and len(lineups_tried) < _LINEUPS_ALWAYS_TRIED
            until = now + self._seconds if has_own_time else deadline
            if now >= until:
                self.guessed.add(index)
                continue
            episodes = list(itertools.islice(backlog.episodes([index]), SEEDS_TRIED))
            trials = run_trials(
                arm, episodes, planned.original_replies, until, first_trials.get((arm.scenario, agents))
            )
            first_trials.setdefault((arm.scenario, agents), trials)
            self._trials[index], self.by_arm[index] = trials, trials.workloads
            lineups_tried.add(lineup)
            for key in (agents, lineup, ()):
                tried[key].append(trials.workloads)
        means = {key: sum_ranges(ranges).times(1 / len(ranges)) for key, ranges in tried.items()}
        for index in self.guessed:
            keys = (_lineup_with_settings(self._arms[index]), _lineup(self._arms[index]), ())
            self.by_arm[index] = next(means[key] for key in keys if key in means)

    def notes(self) -> list[str]:
        notes = []
        if self._stored:
            arms = "1 arm" if len(self._stored) == 1 else f"{len(self._stored):,} arms"
            notes.append(
                f"For {arms}, the figures are the means of the episodes in the folder. With two or more episodes, the "
                "range is a 95% prediction interval."
            )
        if varying := [(arm, trials) for arm, trials in self._trials.items() if trials.depends_on_play]:
            arm, trials = max(varying, key=lambda pair: (pair[1].workloads.most.calls or 0) - pair[1].fewest_calls)
            notes.append(
                f"The length of an episode depends on play or chance: a trial of {self._arms[arm].name} took from "
                f"{trials.fewest_calls:,} to {trials.workloads.most.calls:,} calls, and other play may take more."
            )
        elif self.depends_on_play:
            notes.append("The length of an episode depends on play: the stored ones differ in their number of calls.")
        warnings = dict.fromkeys(note for trials in self._trials.values() for note in trials.notes)
        notes += list(warnings)[:_WARNINGS_SHOWN]
        if self._trials:
            notes.append(
                "Trials are against stand-ins that choose at random, or keep to low, middle or high "
                "options, at four bytes a token. An arm's figures are those of its longest trial, with replies of full "
                "length, and the least is its shortest, with short replies. Thinking is a guess from reasoning_effort, "
                "and re-asks and cache discounts are left out. --pilot 3 measures real episodes instead."
            )
        if self._trials and not any(trials.tried_all_styles for trials in self._trials.values()):
            notes.append("There was no time to try every way of playing, so the range may be too narrow.")
        if self.guessed:
            notes.append(
                f"There was time to try {len(self._trials):,} of the arms or stories. The other {len(self.guessed):,}, "
                "marked ~, take the mean of those with the same agents, which can be far off."
            )
        return notes


def _trial_order(indices: list[int], arms: Sequence[Arm]) -> list[int]:
    """Order arms so that each line-up comes up first, then each of its settings, and repeats come last."""
    random.Random(0).shuffle(indices)
    by_lineup, seen, repeats = defaultdict(list), Counter[object](), {}
    for index in indices:
        agents = _lineup_with_settings(arms[index])
        seen[agents] += 1
        repeats[index] = seen[agents]
    for index in sorted(indices, key=repeats.__getitem__):
        by_lineup[_lineup(arms[index])].append(index)
    return [index for turn in itertools.zip_longest(*by_lineup.values()) for index in turn if index is not None]


def _lineup(arm: Arm) -> tuple[object, ...]:
    """Return the name and model of each agent that has a model."""
    return tuple((agent.name, agent.model.config.spec) for agent in arm.agent_configs.values() if agent.model)


def _lineup_with_settings(arm: Arm) -> tuple[object, ...]:
    return *_lineup(arm), *(entry for entry in arm.settings.items() if entry[0].startswith(("seat", "moderator.")))


def _table(
    planned: Plan, backlog: Backlog, workloads: Mapping[int, WorkloadRange], guessed: set[int], overall: WorkloadRange
) -> str:
    by_name = defaultdict(list)
    for arm in workloads:
        by_name[planned.arms[arm].name].append(arm)
    rows = [
        _row(
            f"~ {name}" if guessed.intersection(arms) else name,
            sum(backlog.missing[arm] for arm in arms),
            sum_ranges(workloads[arm] for arm in arms).planned,
        )
        for name, arms in list(by_name.items())[:_ARMS_SHOWN]
    ]
    if len(by_name) > len(rows):
        rows.append((f"and {len(by_name) - len(rows):,} more arms", *[""] * 5))
    rows.append(_row("total", backlog.to_play, overall.planned))
    if overall.most.calls:
        least, most = _row("", 0, overall.least)[2:], _row("", 0, overall.most)[2:]
        rows += [("  range, from", "", *least), ("  to", "", *most)]
    return columns([("arm", "episodes", "calls", "input tokens", "output tokens", "cost (USD)"), *rows])


def _row(name: str, episodes: int, workload: Workload) -> tuple[str, ...]:
    counts = (episodes, *(round(value or 0) for value in workload[:3]))
    return " ".join(name.split()), *map(figure, counts), "unknown" if workload.cost is None else figure(workload.cost)
