"""Main effects, interactions and planned contrasts.

Each is a weighted sum of arms, taken within one seed and story. Those sums are then treated as paired differences are.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import reduce

import numpy as np

from actors.base.errors import InputError
from simulator.analysis import ranges
from simulator.analysis.effects import Effect, UnjudgedEffect, compare, unapplied_change, with_verdicts
from simulator.analysis.frame import Frame, group_positions
from simulator.analysis.intervals import Floats, Ints
from simulator.analysis.means import refuse_mixed_scales
from simulator.analysis.pairing import pairs
from simulator.analysis.samples import Sample, sample_of, stacked
from simulator.study.analysis_plan import Contrast, resolved
from simulator.study.stored.arm_differences import Change

MOST_TERMS = 500
_MOST_INTERACTING = 3


def factorial(
    frame: Frame, measure: str, factors: Sequence[str], contrasts: Sequence[Contrast], by: Sequence[str]
) -> list[Effect]:
    """Return every term, with Holm's correction over them all. The axes that are not in `by` are averaged over."""
    named = [resolved(contrast, frame.axes.values) for contrast in contrasts]
    planned = [contrast for at, contrast in enumerate(named) if contrast not in named[:at]]
    terms = [("planned", contrast) for contrast in planned]
    terms += [term for term in itertools.islice(_terms(frame, factors), MOST_TERMS + 1) if term[1] not in planned]
    if len(terms) > MOST_TERMS:
        raise InputError(f"these factors make more than {MOST_TERMS} terms. Name fewer.")
    measured = []
    for kind, contrast in terms:
        found = list(_estimates(frame, measure, kind, contrast, [key for key in by if key not in contrast]))
        if not found and kind == "planned":
            found = [UnjudgedEffect(Effect({"term": kind}, describe(contrast), ""))]
        measured += found
    return with_verdicts(measured)


def describe(contrast: Contrast) -> str:
    parts = []
    for axis, weights in contrast.items():
        sides = []
        for sign in (1, -1):
            own = {value: weight * sign for value, weight in weights.items() if weight * sign > 0}
            if len(set(own.values())) == 1 and abs(sum(own.values()) - 1) < 1e-9:
                sides.append(f"mean({', '.join(own)})" if len(own) > 1 else next(iter(own)))
            else:
                sides.append(f"({' + '.join(f'{weight:g} x {value}' for value, weight in own.items())})")
        parts.append(f"{axis}: {' - '.join(sides)}")
    return "; ".join(parts)


def _terms(frame: Frame, factors: Sequence[str]) -> Iterator[tuple[str, Contrast]]:
    differences = {}
    for axis in factors:
        control = frame.axes.controls(axis, frame.axes.usual_control(axis)).control
        differences[axis] = [{value: 1.0, control: -1.0} for value in frame.axes.values[axis] if value != control]
    for count in range(1, _MOST_INTERACTING + 1):
        for axes in itertools.combinations(factors, count):
            for weights in itertools.product(*(differences[axis] for axis in axes)):
                yield "main effect" if count == 1 else "interaction", dict(zip(axes, weights, strict=True))


def _blocks(frame: Frame, contrast: Contrast) -> Iterator[tuple[int, dict[int, float]]]:
    """Yield each full set of arms that differ only in the contrast's axes: one of them, and the weight of each."""
    # Starting from the control finds every arm, also those with settings that the control does not have.
    starts = {axis: frame.axes.usual_control(axis) or "" for axis in contrast}
    starts = {axis: start if start in contrast[axis] else [*contrast[axis]][-1] for axis, start in starts.items()}
    neighbours = defaultdict(list)
    for axis, start in starts.items():
        for arm, control in frame.axes.controls(axis, start).pairs:
            neighbours[control, axis, frame.axes.coordinates[arm][axis]].append(arm)
    for first, coordinates in enumerate(frame.axes.coordinates):
        if any(coordinates.get(axis) != start for axis, start in starts.items()):
            continue
        weights = {first: 1.0}
        for axis, start in starts.items():
            spread: dict[int, float] = defaultdict(float)
            for (arm, so_far), (value, weight) in itertools.product(weights.items(), contrast[axis].items()):
                found = [arm] if value == start else neighbours[arm, axis, value] or [-1]
                for other in found:
                    spread[other] += so_far * weight / len(found)
            weights = spread
        if all(arm in frame.episodes_of for arm in weights):
            yield first, weights


def _aligned(frame: Frame, first: int, arms: Sequence[int]) -> Ints:
    """Return a row for each seed and story that all these arms have played, with each arm's episode."""
    own = frame.episodes_of[first]
    found = np.full((len(own), len(arms)), -1)
    for column, arm in enumerate(arms):
        theirs, partners = (own, own) if arm == first else pairs(frame, [(arm, first)])
        found[np.searchsorted(own, partners), column] = theirs
    return found[(found >= 0).all(axis=1)]


def _estimates(
    frame: Frame, measure: str, kind: str, contrast: Contrast, by: Sequence[str]
) -> Iterator[UnjudgedEffect]:
    (groups, labels), parts = frame.groups(by, besides=[*contrast]), defaultdict(list)
    for first, weights in _blocks(frame, contrast):
        episodes = _aligned(frame, first, list(weights))
        for group, rows in group_positions(groups[episodes[:, list(weights).index(first)]]).items():
            parts[group].append((episodes[rows], np.array(list(weights.values()))))
    for group, blocks in parts.items():
        blank = Effect({**labels[group], "term": kind}, describe(contrast), "")
        found = _estimate(frame, measure, blank, blocks, contrast)
        if found.effect.pairs or found.effect.missing.failed or found.effect.missing.unfinished:
            yield found


def _estimate(
    frame: Frame, measure: str, blank: Effect, blocks: Sequence[tuple[Ints, Floats]], contrast: Contrast
) -> UnjudgedEffect:
    involved = np.unique(np.concatenate([episodes.ravel() for episodes, _ in blocks]))
    scale = ranges.scale_of(frame, measure, involved)

    def side(episodes: Ints, weights: Floats) -> Sample:
        columns = np.flatnonzero(weights > 0)
        return reduce(
            Sample.plus, (sample_of(frame, measure, episodes[:, at], scale).times(weights[at]) for at in columns)
        )

    ours, theirs = (stacked([side(episodes, sign * weights) for episodes, weights in blocks]) for sign in (1, -1))
    complete = ours.is_known & theirs.is_known
    refuse_mixed_scales(frame, measure, theirs.episodes[complete, 0])
    used = np.hstack([ours.episodes, theirs.episodes])[complete]
    of_arms = np.concatenate([frame.episodes_of[arm] for arm in np.unique(frame.arm[involved]).tolist()])
    in_group = of_arms[np.isin(frame.condition[of_arms], frame.condition[involved]) & frame.ok[of_arms]]
    blank = blank._replace(
        left_out=len(np.setdiff1d(in_group, used)),
        unapplied=next(filter(None, (_unapplied(frame, measure, *each, involved) for each in contrast.items())), None),
        margin=_margin(frame, measure, blocks),
    )
    reach = float(abs(blocks[0][1]).sum() / 2) * (scale.possible[1] - scale.possible[0])
    return compare(frame, blank, ours, theirs, (-reach, reach))


def _margin(frame: Frame, measure: str, blocks: Sequence[tuple[Ints, Floats]]) -> float:
    cells = range(min(len(weights) for _, weights in blocks))
    return ranges.margin(frame, measure, (np.concatenate([episodes[:, at] for episodes, _ in blocks]) for at in cells))


def _unapplied(frame: Frame, measure: str, axis: str, weights: Mapping[str, float], involved: Ints) -> Change | None:
    """Return what never happened, if none of the values on this axis changed anything."""
    usual = frame.axes.usual_control(axis)
    arms = set(frame.arm[involved].tolist())
    matched = frame.axes.controls(axis, usual if usual in weights else [*weights][-1]).pairs
    treated, partners = pairs(frame, [pair for pair in matched if arms.issuperset(pair)])
    return unapplied_change(frame, measure, treated, partners) if len(treated) else None
