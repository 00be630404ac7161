"""The gate that every claim passes: what a sample supports, given its units and what is missing from it.

An interval runs from the low end for the sample's worst case to the high end for its best, and p is that of the case
nearer to 0. Both then hold whatever the missing values were. With nothing missing, they are the plain ones.
"""

import math
from typing import Literal, NamedTuple

import numpy as np

from simulator.analysis.frame import Frame
from simulator.analysis.intervals import MIN_UNITS, SIGNIFICANCE_LEVEL, Floats, Ints, MeanEstimate, estimate
from simulator.analysis.missing import Missing
from simulator.analysis.samples import Sample
from simulator.analysis.units import DISTINCT_GAME, units_of

Verdict = Literal["higher", "lower", "null", "too few", "inconclusive", "not applied"]
# With this many unknown rows to each known one, the bounds are all but the whole range, and more would only take room.
_MOST_UNPLAYED_A_ROW = 1000


class Evidence(NamedTuple):
    # From the known values alone, or None if there are none.
    seen: MeanEstimate | None = None
    # The mean, had all that is missing gone as badly, or as well, as it could.
    least: float | None = None
    most: float | None = None
    # These allow for what is missing.
    low: float | None = None
    high: float | None = None
    p: float | None = None
    unit: str = "seed"
    missing: Missing = Missing()


def weigh(frame: Frame, sample: Sample) -> Evidence:
    """Return what a sample shows about its mean."""
    missing = frame.missing.count(sample.episodes.ravel(), sample.measures)
    if not sample.is_known.any():
        return Evidence(missing=missing)
    sample = sample.rows(~np.isnan(sample.least))
    units, unit = units_of(frame, sample.episodes)
    if unit == DISTINCT_GAME:
        missing = missing._replace(repeated=frame.copies.count(sample.episodes.ravel()))
    # The episodes at which a stopped run broke off are more rows, of which nothing is known.
    arms = np.unique(frame.arm[sample.episodes], axis=0) if missing.unfinished else np.zeros((0, 1), np.int64)
    unplayed = min(int(frame.broke_off[arms].max(axis=1).sum()), _MOST_UNPLAYED_A_ROW * len(units))
    values, least, most = (
        np.append(column, np.full(unplayed, filler))
        for column, filler in zip((sample.values, sample.least, sample.most), (np.nan, *sample.limits), strict=True)
    )
    units = np.append(units, units.max() + 1 + np.arange(unplayed))
    return bounded_estimate(values, least, most, units)._replace(unit=unit, missing=missing)


def bounded_estimate(values: Floats, least: Floats, most: Floats, units: Ints) -> Evidence:
    """Estimate a mean from values, NaN where unknown, each of which could truly be from `least` to `most`."""
    known = ~np.isnan(values)
    if not known.any():
        return Evidence()
    seen = estimate(values[known], units[known])
    if known.all() and np.array_equal(least, most):
        return Evidence(seen, seen.mean, seen.mean, seen.low, seen.high, seen.p)
    worst, best = _extreme_case(least, units), _extreme_case(most, units)
    if seen.low is None or seen.high is None:
        return Evidence(seen, worst.mean, best.mean, p=None if seen.p is None else 1.0)
    nearer = worst if worst.mean > 0 else best if best.mean < 0 else None
    # Unknown values never make a claim stronger, although filling them in can lessen the spread.
    p = max(nearer.p or 0.0, seen.p or 0.0) if nearer else 1.0
    low = min(seen.low, worst.mean if worst.low is None else worst.low)
    high = max(seen.high, best.mean if best.high is None else best.high)
    return Evidence(seen, worst.mean, best.mean, low, high, p)


def verdict(evidence: Evidence, corrected_p: float | None, margin: float) -> Verdict:
    """Decide what may be said of a difference. `corrected_p` is its p, corrected for the table that it is in."""
    seen, least, most = evidence.seen, evidence.least or 0.0, evidence.most or 0.0
    if corrected_p is not None and corrected_p <= SIGNIFICANCE_LEVEL:
        return "higher" if least > 0 else "lower"
    if seen is None or seen.units < MIN_UNITS:
        return "too few"
    is_explained_away = (seen.p or 0.0) <= SIGNIFICANCE_LEVEL < (evidence.p or 0.0)
    could_hide_an_effect = least <= 0 <= most and max(-least, most) > margin
    if is_explained_away or could_hide_an_effect:
        return "inconclusive"
    return "too few" if seen.spread == 0 and seen.mean else "null"


def _extreme_case(values: Floats, units: Ints) -> MeanEstimate:
    total = float(values.sum())
    return MeanEstimate(total, 0) if math.isinf(total) else estimate(values, units)
