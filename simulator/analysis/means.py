"""A measure's mean in each group of arms."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from actors.errors import InputError
from simulator.analysis.frame import FAIRNESS, Frame, members
from simulator.analysis.intervals import Floats, Ints, estimate

_SHARES = (
    "cooperation",
    "coordination",
    "compliance",
    "delegation",
    "agreed",
    "no_deal",
    "invalid",
    "pareto_optimal",
    "wins",
)
Label = dict[str, str | None]


class Mean(NamedTuple):
    group: Label
    episodes: int
    failed: int
    unit: str
    units: int
    mean: float | None
    low: float | None
    high: float | None
    # What random players would get, for U*.
    random: float | None


def means(frame: Frame, measure: str, by: Sequence[str]) -> list[Mean]:
    groups, labels = frame.groups(by)
    found = members(groups)
    return [
        mean_of(frame, measure, found.get(number, np.array([], np.int64)), label) for number, label in enumerate(labels)
    ]


def mean_of(frame: Frame, measure: str, episodes: Ints, label: Label) -> Mean:
    values = frame.values(measure)[episodes]
    known = episodes[~np.isnan(values)]
    refuse_mixed_scales(frame, measure, known)
    found, chance = mean_of_values(frame, episodes, values, label), frame.by_chance(measure)
    least, most = frame.limits(measure, known)
    is_bounded = measure.startswith("rating.") or ((least, most) == (0, 1) and measure in (FAIRNESS, *_SHARES))
    if found.low is not None and found.high is not None and is_bounded:
        found = found._replace(low=max(found.low, least), high=min(found.high, most))
    if chance is None or not len(known) or np.isnan(chance[known]).any():
        return found
    return found._replace(random=float(chance[known].mean()))


def mean_of_values(frame: Frame, episodes: Ints, values: Floats, label: Label) -> Mean:
    known, failed = ~np.isnan(values), int((~frame.ok[episodes]).sum())
    if not known.any():
        return Mean(label, 0, failed, "seed", 0, None, None, None, None)
    units, unit = frame.units(episodes[known])
    found = estimate(values[known], units)
    return Mean(label, int(known.sum()), failed, unit, found.units, found.mean, found.low, found.high, None)


def refuse_mixed_scales(frame: Frame, measure: str, among: Ints) -> None:
    if measure == "u_star":
        # A deal's bounds go with its context, on one scale.
        bounds = frame.episodes.select(["scenario", "u_star_worst", "u_star_best"]).take(among).to_pylist()
        if len({"deal" if row["scenario"] == "deal" else tuple(row.values()) for row in bounds}) > 1:
            raise InputError(
                f"U* has another scale in each game, so it cannot be pooled. Use {FAIRNESS}, or add to `by`."
            )
