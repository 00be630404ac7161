"""How many seeds it takes to show an effect of a given size, from the spread in a pilot."""

import math

import numpy as np

from actors.base.errors import InputError, describe_unknown
from simulator.analysis import default_comparisons, ranges
from simulator.analysis.effects import effects
from simulator.analysis.frame import NORMALISED_U_STAR, Frame, group_positions
from simulator.analysis.intervals import estimate, units_needed
from simulator.report import wording
from simulator.ui.terminal import columns, one_line, wrapped

_DEFAULT_EFFECT_SHARE = 0.1
_ROWS_SHOWN = 20
# A spread from a few units is too low more often than not. Browne (1995) plans with its 80% upper limit instead.
_CONFIDENCE = 0.8


def check_effect(effect: float | None) -> None:
    if effect is not None and not 0 < abs(effect) < math.inf:
        raise InputError(f"the effect to plan for is a difference other than 0, such as 0.1, not {effect}.")


def seeds_needed(frame: Frame, measure: str | None, effect: float | None) -> str:
    """Return, as text, the sample size that each comparison needs in order to show `effect` in `measure`."""
    if not frame.ok.any():
        return "No episode finished, so nothing can be said of the seeds needed."
    measure = measure or default_comparisons.headline(frame)
    if not frame.has(measure):  # Not an error, since the pilot is paid for and the rest of its projection holds.
        return wrapped(
            f"The seeds needed are unknown: {describe_unknown('measure', measure, frame.measured, list_all=True)}"
        )
    values, (low, high) = frame.values(measure), ranges.possible_range(frame, measure, np.arange(len(frame)))
    if effect and abs(effect) > high - low:
        return f"No difference in {wording.title(measure)} can be {effect:g}: it lies between {low:g} and {high:g}."
    size = abs(
        effect or _DEFAULT_EFFECT_SHARE * (1 if measure == NORMALISED_U_STAR else float(np.nanmax(np.abs(values))) or 1)
    )
    heading = (
        f"Needed for an 80% chance to show a difference of {wording.format_number(size)} in {wording.title(measure)}"
    )
    if not (rows := _comparison_rows(frame, measure, size)):
        rows, heading = _mean_rows(frame, measure, size), f"{heading} from a fixed value"
    hint = "" if effect else " (--effect sets another size)"
    more = [[f"and {len(rows) - _ROWS_SHOWN:,} more", ""]] if len(rows) > _ROWS_SHOWN else []
    table = columns([[one_line(cell) for cell in row] for row in [*rows[:_ROWS_SHOWN], *more]], left=True)
    return f"{wrapped(heading + hint)}:\n{table}"


def _comparison_rows(frame: Frame, measure: str, size: float) -> list[list[str]]:
    rows = []
    for axis in default_comparisons.treatments(frame):
        found = effects(frame, measure, axis, frame.axes.grouping_keys(axis), default_comparisons.control(frame, axis))
        tests = sum(not effect.unapplied for effect in found)
        for effect in found:
            comparison = f"{axis}={effect.value} against {effect.control}"
            name = f"{wording.group_name(effect.group)}: {comparison}".removeprefix("all: ")
            if effect.unapplied or not effect.pairs:
                rows.append([name, wording.verdict(effect)])
            else:
                rows.append([name, _sample_size_text(effect.spread, effect.units, effect.unit, size, tests)])
    return rows


def _mean_rows(frame: Frame, measure: str, size: float) -> list[list[str]]:
    values, (groups, labels), rows = frame.values(measure), frame.groups(frame.axes.declared), []
    for number, episodes in group_positions(groups).items():
        if len(known := episodes[~np.isnan(values[episodes])]):
            units, unit = frame.units(known)
            found = estimate(values[known], units)
            rows.append(
                [wording.group_name(labels[number]), _sample_size_text(found.spread, found.units, unit, size, 1)]
            )
    return rows


def _sample_size_text(spread: float | None, units: int, unit: str, size: float, tests: int) -> str:
    if spread is None:
        return f"unknown: one {unit} shows no spread, so play a pilot of at least 3"
    if spread == 0:
        return f"unknown: all {wording.counted(units, unit)} gave the same, so play a larger pilot"
    variances = np.random.default_rng(0).chisquare(units - 1, 100_000) / (units - 1)
    upper = spread / math.sqrt(float(np.quantile(variances, 1 - _CONFIDENCE)))
    likely, safe = units_needed(spread, size, tests), units_needed(upper, size, tests)
    return f"about {wording.counted(likely, unit)}" + (f", or {safe:,} to be safe" if safe > likely else "")
