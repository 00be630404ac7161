"""Means, differences and contrasts of imported play, in which nothing is paired.

A subject's own moves are averaged within each match, its matches within the subject, and subjects within their unit.
Every unit then weighs the same, so neither a long match nor a busy subject counts for more.
"""

import copy
import itertools
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from actors.base.errors import InputError, describe_unknown
from simulator.analysis import gate, ranges
from simulator.analysis.effects import Effect, with_difference, with_verdicts
from simulator.analysis.factorial import all_terms, describe
from simulator.analysis.frame import Floats, Frame, Ints, Label, group_positions, per_frame, ratio
from simulator.analysis.intervals import unseen_share
from simulator.analysis.means import Mean
from simulator.analysis.missing import Missing, completion, count_missing
from simulator.analysis.own_moves import move_sample, own_moves
from simulator.analysis.summary import Summary
from simulator.study.analysis_plan import HEADLINE, Contrast

# The columns that are compared by default, where they vary.
FACTORS = ("condition", "treatment", "agent", "opponent")
# Those that make another game or another player, and so are held equal in a comparison where they can be.
_HELD_EQUAL = ("condition", "agent")


class _SubjectGroup(NamedTuple):
    # The positions of its moves.
    rows: Ints
    sample: gate.GroupSample


@per_frame
def with_logged_ids(frame: Frame) -> Frame:
    """Return a frame whose groups go by the log's own ids, for the researcher's eyes. Those of two logs could clash."""
    if len(set(frame.folder[frame.is_imported])) > 1:
        return frame
    data = copy.copy(frame.data)
    data.subjects = data.logged_subjects
    return Frame(data)


def main_measure(frame: Frame) -> str:
    return own_moves(frame).measures[0]


def factors(frame: Frame) -> list[str]:
    """Return the columns to compare by: those asked for, or else the usual ones that split the moves differently."""
    moves, found = own_moves(frame), list[str]()
    if frame.data.analysis.by:
        return [name for name in frame.data.analysis.by if len(moves.column(name).values) > 1]
    for name in (name for name in FACTORS if name in moves.columns):
        count = len(moves.column(name).values)
        sizes = [(len(cells(frame, (name, other))), len(moves.column(other).values)) for other in found]
        # A column that only renames another adds nothing, unless it says who played.
        if count > 1 and (name == "agent" or (count, count) not in sizes):
            found.append(name)
    return found


def column_values(frame: Frame, required: Sequence[str] = ()) -> dict[str, list[str]]:
    return {name: own_moves(frame).column(name).values for name in (*required, *own_moves(frame).columns)}


def usual_groups(frame: Frame) -> list[str]:
    return [name for name in _HELD_EQUAL if len(own_moves(frame).column(name).values) > 1]


def held_equal(frame: Frame, axis: str, control: str | None = None) -> list[str]:
    """Return the columns within whose values every value of the axis can be compared with the control."""
    values, held = own_moves(frame).column(axis).values, list[str]()
    control = values[0] if control is None else control
    for name in usual_groups(frame):
        if name != axis:
            found = cells(frame, (*held, name, axis))
            if len({cell[-1] for cell in found if (*cell[:-1], control) in found}) == len(values):
                held.append(name)
    return held


@per_frame
def cells(frame: Frame, by: Sequence[str]) -> dict[tuple[str, ...], Ints]:
    """Return the positions of the moves that have each set of values in these columns."""
    columns = [own_moves(frame).column(name) for name in by]
    numbers = np.zeros(len(own_moves(frame).match), np.int64)
    for codes, values in columns:
        numbers = np.unique(numbers * len(values) + codes, return_inverse=True)[1]
    groups = group_positions(numbers).values()
    return {tuple(values[codes[rows[0]]] for codes, values in columns): rows for rows in groups}


def subject_means(frame: Frame, measure: str, by: Sequence[str]) -> list[Mean]:
    found = cells(frame, tuple(by)).items()
    return [subject_mean(frame, measure, rows, dict(zip(by, cell, strict=True))) for cell, rows in found]


def subject_mean(frame: Frame, measure: str, rows: Ints, label: Label) -> Mean:
    """Return a measure's mean over some of the subjects' moves."""
    moves, (sample, ends) = own_moves(frame), move_sample(frame, measure)
    _, units, values, least, most = _group(frame, measure, rows).sample
    seen, worst, best, low, high, *_ = gate.bounded_estimate(values, least, most, units)
    known, missing = rows[~np.isnan(sample.values[rows])], _missing(frame, measure, rows)
    if seen and low == high and low in (0, 1) and ends == (0, 1):  # Units that all agree leave room for others.
        low, high = (0, unseen_share(seen.units)) if low == 0 else (1 - unseen_share(seen.units), 1)
    return Mean(
        label,
        episodes=len(np.unique(moves.episode[known])),
        failed=missing.failed,
        unit=_unit_name(frame, rows),
        units=seen.units if seen else 0,
        mean=seen.mean if seen else None,
        low=ranges.clip(low, ends),
        high=ranges.clip(high, ends),
        random=None,
        least=worst,
        most=best,
        missing=missing,
        subjects=len(np.unique(moves.subject[known])),
        moves=len(known),
        over_all_moves=float(sample.values[known].mean()) if seen else None,
    )


def summarise(frame: Frame) -> Summary:
    """Return the counts and means of each condition and agent."""
    summary: Summary = {}
    for measure in own_moves(frame).by_move:
        for row in subject_means(frame, measure, usual_groups(frame)):
            counts = {"episodes": row.episodes, "failed": row.failed, "subjects": row.subjects, "moves": row.moves}
            name = ", ".join(map(str, row.group.values())) or frame.arms[0].name
            summary.setdefault(name, dict(counts))[f"measure.{measure}"] = row.mean
    return summary


def subject_effects(
    frame: Frame, measure: str, axis: str, by: Sequence[str], control: str | None = None
) -> list[Effect]:
    """Return each value's difference from the control, with Holm's correction over the rows returned."""
    values, by = own_moves(frame).column(axis).values, [name for name in by if name != axis]
    control = values[0] if control is None else control
    if len(values) == 1:
        raise InputError(f"there is nothing to compare: every move has the same {axis}, {values[0]}.")
    if control not in values:
        raise InputError(describe_unknown(f"value of {axis}", control, values, list_all=True))
    groups, measured = _groups(frame, measure, (*by, axis)), []
    for (*others, value), group in groups.items():
        if value != control and (theirs := groups.get((*others, control))):
            blank = Effect(dict(zip(by, others, strict=True)), value, control)
            measured.append(_compare(frame, measure, blank, [(1.0, group), (-1.0, theirs)]))
    return with_verdicts(measured)


def subject_factorial(
    frame: Frame, measure: str, crossed: Sequence[str], contrasts: Sequence[Contrast], by: Sequence[str]
) -> list[Effect]:
    """Return the terms that have all their groups, corrected together. Each averages over the other factors."""
    values, measured = column_values(frame, crossed), []
    for kind, contrast in all_terms(values, {name: values[name][0] for name in crossed}, contrasts):
        evenly = {name: dict.fromkeys(values[name], 1 / len(values[name])) for name in crossed}
        weights = evenly | contrast
        apart = [name for name in by if name not in weights]
        groups, found = _groups(frame, measure, (*apart, *weights)), []
        for others in dict.fromkeys(cell[: len(apart)] for cell in groups):
            if parts := _weighted(groups, others, weights):
                blank = Effect({**dict(zip(apart, others, strict=True)), "term": kind}, describe(contrast), "")
                found.append(_compare(frame, measure, blank, parts))
        if not found and kind == "planned":
            found = [Effect({"term": kind}, describe(contrast), "", control_units=0)]
        measured += found
    return with_verdicts(measured)


def _weighted(
    groups: Mapping[tuple[str, ...], _SubjectGroup], others: tuple[str, ...], weights: Contrast
) -> list[tuple[float, _SubjectGroup]]:
    """Return the groups of a contrast with their weights, or none if one of them is absent."""
    parts = []
    for chosen in itertools.product(*(own.items() for own in weights.values())):
        if not (group := groups.get((*others, *(value for value, _ in chosen)))):
            return []
        parts.append((math.prod(weight for _, weight in chosen), group))
    return parts


def _compare(frame: Frame, measure: str, blank: Effect, parts: Sequence[tuple[float, _SubjectGroup]]) -> Effect:
    moves, (sample, (low, high)) = own_moves(frame), move_sample(frame, measure)
    evidence = gate.weigh_groups([group.sample._replace(weight=weight) for weight, group in parts])
    sides = [[(abs(weight), group) for weight, group in parts if weight * sign > 0] for sign in (1, -1)]
    ours, theirs = (np.concatenate([group.rows for _, group in side]) for side in sides)
    units, control_units = (len(np.unique(moves.unit[rows][~np.isnan(sample.values[rows])])) for rows in (ours, theirs))
    failed, control_failed = (int((~frame.ok[np.unique(moves.episode[rows])]).sum()) for rows in (ours, theirs))
    effect = blank._replace(
        failed=failed,
        control_failed=control_failed,
        unit=_unit_name(frame, ours),
        units=units,
        control_unit=_unit_name(frame, theirs),
        control_units=control_units,
        missing=_missing(frame, measure, np.concatenate([ours, theirs])),
        margin=_margin(frame, measure),
    )
    if not evidence.seen:
        return effect
    mean, control_mean = (sum(w * float(np.nanmean(group.sample.values)) for w, group in side) for side in sides)
    reach = sum(weight for weight, _ in sides[0]) * (high - low)
    return with_difference(effect._replace(mean=mean, control_mean=control_mean), evidence, (-reach, reach))


@per_frame
def _margin(frame: Frame, measure: str) -> float:
    planned, (sample, ends) = frame.data.analysis.margins, move_sample(frame, measure)
    span = ends[1] - ends[0] if math.isfinite(ends[1] - ends[0]) else float(np.ptp(sample.values[sample.is_known]))
    unnamed = planned.get(HEADLINE) if measure == main_measure(frame) else None
    return planned.get(measure) or unnamed or ranges.NEGLIGIBLE * span


@per_frame
def _groups(frame: Frame, measure: str, by: Sequence[str]) -> dict[tuple[str, ...], _SubjectGroup]:
    """Return the groups whose game has the measure."""
    found = {cell: _group(frame, measure, rows) for cell, rows in cells(frame, by).items()}
    return {cell: group for cell, group in found.items() if len(group.sample.units)}


def _group(frame: Frame, measure: str, rows: Ints) -> _SubjectGroup:
    moves, (sample, _) = own_moves(frame), move_sample(frame, measure)
    at = rows[~np.isnan(sample.least[rows])]
    figures = [sample.values[at], sample.least[at], sample.most[at]]
    for level in (moves.match, moves.subject, moves.unit):
        _, firsts, numbers = np.unique(level[at], return_index=True, return_inverse=True)
        at, figures = at[firsts], [_known_means(values, numbers) for values in figures]
    # A stopped run has one more unit, at which it broke off, and of which nothing is known.
    unplayed = int(completion(frame).broke_off[np.unique(frame.arm[moves.episode[at]])].sum())
    units = np.append(moves.unit[at], len(moves.unit) + np.arange(unplayed))
    fillers = (np.nan, *sample.limits)
    values, least, most = (np.append(each, [end] * unplayed) for each, end in zip(figures, fillers, strict=True))
    return _SubjectGroup(rows, gate.GroupSample(1.0, units, values, least, most))


def _known_means(values: Floats, numbers: Ints) -> Floats:
    is_known = ~np.isnan(values)
    return ratio(np.bincount(numbers, np.where(is_known, values, 0)), np.bincount(numbers, is_known))


def _missing(frame: Frame, measure: str, rows: Ints) -> Missing:
    moves, (sample, _) = own_moves(frame), move_sample(frame, measure)
    is_unknown = np.isnan(sample.values[rows]) & ~np.isnan(sample.least[rows]) & moves.is_imported[rows]
    played_here = moves.episode[rows][~moves.is_imported[rows]]
    missing = count_missing(frame, played_here) if len(played_here) else Missing()
    return missing._replace(unknown_moves=int(is_unknown.sum()), excluded_moves=int(moves.is_left_out[rows].sum()))


def _unit_name(frame: Frame, rows: Ints) -> str:
    return " or ".join(sorted(set(own_moves(frame).unit_name[rows]), reverse=True))
