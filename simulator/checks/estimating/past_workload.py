"""What the episodes in a folder took, as a guide to those still to play."""

import math
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from statistics import fmean, stdev

import pyarrow.compute as pc

from actors.models.config import PERSON
from actors.models.prices import Usage, pricing_of
from simulator.analysis.intervals import critical_t
from simulator.checks.estimating.workload import Workload, WorkloadRange, sum_workloads
from simulator.store import parts
from simulator.study.model_table import stored_name
from simulator.study.plan import Plan, models_of

_COUNTS = ("input_tokens", "output_tokens", "cached_tokens", "cache_write_tokens")


def stored_workloads(path: Path, planned: Plan) -> Mapping[str, list[Workload]]:
    """Return, by arm name and at current prices, the workload of each finished episode whose tokens were counted.

    A model without a price adds no cost.
    """
    arms = {arm.condition: arm for arm in planned.arms}
    episodes = parts.read(path, "episodes", ["episode", "attempt", "condition"], pc.field("status") == "ok")
    calls = parts.read(path, "calls", ["episode", "attempt", "spec", "latency", *_COUNTS], pc.field("spec") != PERSON)
    calls = calls.join(episodes, ["episode", "attempt"], join_type="inner")
    totals = [([], "count_all"), ("latency", "sum"), *((name, "mean") for name in _COUNTS)]
    by_episode = defaultdict(list)
    for row in calls.group_by(["condition", "episode", "spec"]).aggregate(totals).to_pylist():
        arm = arms.get(row["condition"])
        if arm and (configs := list(models_of([arm]).values())):
            config = next((c for c in configs if stored_name(c) == row["spec"]), configs[0])
            read, written, *cached = (row[f"{name}_mean"] for name in _COUNTS)
            pricing = pricing_of(config) if None not in (read, written) else None
            # A price can depend on the length of a prompt, so it is taken of the mean call.
            cost = pricing(Usage(*(round(count or 0) for count in (read, written, *cached)))) if pricing else 0.0
            workload = Workload(1, read, written, cost).times(row["count_all"])._replace(seconds=row["latency_sum"])
            by_episode[arm.name, row["episode"]].append(workload)
    by_arm = defaultdict(list)
    for (name, _), workloads in by_episode.items():
        if None not in (workload := sum_workloads(workloads))[:3]:
            by_arm[name].append(workload)
    return dict(by_arm)


def predict_workload(workloads: list[Workload], count: int) -> WorkloadRange:
    """Predict the mean of `count` further episodes, with a 95% prediction interval. It needs two or more workloads."""
    factor = critical_t(len(workloads) - 1) * math.sqrt(1 / len(workloads) + 1 / count)

    def mean_and_bounds(values: tuple[float, ...]) -> tuple[float | None, ...]:
        if None in values:
            return None, None, None
        mean, margin = fmean(values), factor * stdev(values)
        return mean, max(mean - margin, 0), mean + margin

    means, lows, highs = zip(*map(mean_and_bounds, zip(*workloads, strict=True)), strict=True)
    return WorkloadRange(Workload(*means), Workload(*lows), Workload(*highs))
