"""Paired differences from the control arm."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from simulator.analysis.frame import FAIRNESS, Frame, members
from simulator.analysis.intervals import LEAST_UNITS, LEVEL, Floats, Ints, estimate, holm, units_needed
from simulator.analysis.means import Label, refuse_mixed_scales

Flags = NDArray[np.bool_]
Verdict = Literal["higher", "lower", "null", "too few"]
# A difference below this share of a measure's range is too small to need settling.
_NEGLIGIBLE = 0.05
# The rule of three: after so many ties, fewer than that share of units can be expected to differ at all.
_TIES_THAT_SETTLE = round(3 / _NEGLIGIBLE)


class Effect(NamedTuple):
    group: Label
    value: str
    control: str
    pairs: int
    failed: int
    control_failed: int
    unit: str = "seed"
    units: int = 0
    mean: float | None = None
    control_mean: float | None = None
    difference: float | None = None
    low: float | None = None
    high: float | None = None
    p: float | None = None
    p_holm: float | None = None
    # The difference over all pairs, had each failed episode gone as badly, or as well, for `value` as it could.
    least: float | None = None
    most: float | None = None
    verdict: Verdict = "too few"
    # Units in all that would probably settle it, unless it is settled.
    needed: int | None = None


class Measured(NamedTuple):
    effect: Effect
    spread: float | None = None
    negligible: float = 0.0


def effects(frame: Frame, measure: str, axis: str, by: Sequence[str], control: str | None = None) -> list[Effect]:
    """Holm's correction is over the rows that are returned."""
    return judged(measure_effects(frame, measure, axis, by, control))


def measure_effects(frame: Frame, measure: str, axis: str, by: Sequence[str], control: str | None) -> list[Measured]:
    control, controls = frame.axes.controls(axis, control)
    treated, partners = pairs(frame, controls)
    groups, labels = frame.groups([*(key for key in by if key != axis), axis])
    measured = []
    for number, rows in members(groups[treated]).items():
        # A key that only the control has, such as hm.top_k beside react, tells which control is meant.
        theirs = labels[groups[partners[rows[0]]]]
        label = {key: theirs.get(key) if value is None else value for key, value in labels[number].items()}
        value = str(label.pop(axis))
        measured.append(_paired(frame, measure, treated[rows], partners[rows], Effect(label, value, control, 0, 0, 0)))
    is_everywhere = measure in (FAIRNESS, "u_star") or measure.startswith("payoff")
    return [
        each
        for each in measured
        if each.effect.pairs or (is_everywhere and each.effect.failed + each.effect.control_failed)
    ]


def _paired(frame: Frame, measure: str, treated: Ints, partners: Ints, named: Effect) -> Measured:
    values = frame.values(measure)[treated], frame.values(measure)[partners]
    failed = ~frame.ok[treated], ~frame.ok[partners]
    complete = ~np.isnan(values[0] - values[1])
    refuse_mixed_scales(frame, measure, treated[complete])
    units, unit = np.zeros(len(treated), np.int64), "seed"
    if complete.any():
        units[complete], unit = frame.units(partners[complete])
    named = named._replace(failed=int(failed[0].sum()), control_failed=len(np.unique(partners[failed[1]])), unit=unit)
    return compared(named, values, failed, units, frame.limits(measure, np.concatenate([treated, partners])))


def compared(
    named: Effect, values: tuple[Floats, Floats], failed: tuple[Flags, Flags], units: Ints, limits: tuple[float, float]
) -> Measured:
    """`values` and `failed` are the treated side's and then the control's, pair by pair."""
    (ours, theirs), (floor, ceiling) = values, limits
    complete = ~np.isnan(ours - theirs)
    if not complete.any():
        return Measured(named)
    found = estimate((ours - theirs)[complete], units[complete])
    reach = ceiling - floor if limits in ((0, 1), (1, 10)) else np.inf
    effect = named._replace(
        pairs=int(complete.sum()),
        units=found.units,
        mean=float(ours[complete].mean()),
        control_mean=float(theirs[complete].mean()),
        difference=found.mean,
        low=found.low and max(found.low, -reach),
        high=found.high and min(found.high, reach),
        p=found.p,
        least=float(np.nanmean(np.where(failed[0], floor, ours) - np.where(failed[1], ceiling, theirs))),
        most=float(np.nanmean(np.where(failed[0], ceiling, ours) - np.where(failed[1], floor, theirs))),
    )
    return Measured(effect, found.spread, _NEGLIGIBLE * (ceiling - floor))


def judged(measured: Sequence[Measured]) -> list[Effect]:
    corrected = holm([each.effect.p for each in measured])
    return [_with_verdict(each, p, len(measured)) for each, p in zip(measured, corrected, strict=True)]


def _with_verdict(measured: Measured, p: float | None, tests: int) -> Effect:
    effect, spread, negligible = measured
    difference, reach = effect.difference or 0.0, max(abs(effect.low or 0), abs(effect.high or 0))
    if p is not None and p <= LEVEL:
        return effect._replace(p_holm=p, verdict="higher" if difference > 0 else "lower")
    if not effect.pairs:  # Every pair has a failure, which no more seeds would mend.
        return effect
    needed = units_needed(spread or 0, max(abs(difference), negligible, 1e-12), tests)
    # In a large table, a few units cannot show even a difference that is the same in every one.
    is_too_few = effect.units < LEAST_UNITS or bool(difference and not spread)
    if not (spread or difference):
        needed = _TIES_THAT_SETTLE
    if not is_too_few and (reach <= negligible if spread else effect.units >= needed):
        return effect._replace(p_holm=p, verdict="null")
    verdict: Verdict = "too few" if is_too_few else "null"
    return effect._replace(p_holm=p, verdict=verdict, needed=max(needed, effect.units + 1))


def pairs(frame: Frame, controls: dict[int, int]) -> tuple[Ints, Ints]:
    """The episodes that have a twin in their control arm, with the same seed and story, and those twins."""
    draw = frame.draw
    control_arm = np.array([controls.get(arm, -1) for arm in range(len(frame.arms))], np.int64)[frame.arm]
    keys, wanted = frame.arm * len(frame) + draw, control_arm * len(frame) + draw
    order = np.argsort(keys)
    partners = order[np.minimum(np.searchsorted(keys, wanted, sorter=order), len(frame) - 1)]
    has_one = keys[partners] == wanted
    return np.flatnonzero(has_one), partners[has_one]
