"""Paired differences from the control arm."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from simulator.analysis import gate, ranges
from simulator.analysis.frame import NORMALISED_U_STAR, Frame, group_positions
from simulator.analysis.gate import Evidence, Verdict
from simulator.analysis.intervals import Floats, Ints, holm, units_needed
from simulator.analysis.means import Label, refuse_mixed_scales
from simulator.analysis.missing import Missing
from simulator.analysis.pairing import pairs
from simulator.analysis.samples import Sample, sample_of
from simulator.study.stored.arm_differences import BUILT_IN_TEMPLATES, Change

_SPENDING = ("calls", "tokens", "cost")


class Effect(NamedTuple):
    """The paired difference between one value of an axis and the control. Its fields are the table's columns."""

    group: Label
    value: str
    control: str
    pairs: int = 0
    failed: int = 0
    control_failed: int = 0
    unit: str = "seed"
    units: int = 0
    mean: float | None = None
    control_mean: float | None = None
    difference: float | None = None
    low: float | None = None
    high: float | None = None
    p: float | None = None
    p_holm: float | None = None
    # The difference over all pairs, had all that is missing gone as badly, or as well, for `value` as it could.
    least: float | None = None
    most: float | None = None
    verdict: Verdict = "too few"
    # The total number of units that would probably settle an open verdict.
    needed: int | None = None
    # Finished episodes, of either side, that have no partner or no such measure, or that ended out of turn.
    left_out: int = 0
    # The pairs whose difference is zero.
    ties: int = 0
    # The standard deviation that one unit adds. It is 0 where every unit has the same difference.
    spread: float | None = None
    # What did not happen, under the verdict "not applied".
    unapplied: Change | None = None
    # Where arms are pooled, the pairs from those in which the treatment never happened. They dilute the difference.
    untreated: int = 0
    # The difference that counts as no effect.
    margin: float | None = None
    # On both sides together. Its counts are columns too.
    missing: Missing = Missing()

    @property
    def is_significant(self) -> bool:
        return self.verdict in ("higher", "lower")

    @property
    def is_within_margin(self) -> bool:
        return self.low is not None and max(abs(self.low), abs(self.high or 0)) <= (self.margin or 0)


class UnjudgedEffect(NamedTuple):
    """An effect that has no verdict yet, with what will decide it."""

    effect: Effect
    evidence: Evidence = Evidence()


def effects(frame: Frame, measure: str, axis: str, by: Sequence[str], control: str | None = None) -> list[Effect]:
    """Return the effects along an axis, with Holm's correction over the rows returned."""
    return with_verdicts(measure_effects(frame, measure, axis, by, control))


def measure_effects(
    frame: Frame, measure: str, axis: str, by: Sequence[str], control: str | None
) -> list[UnjudgedEffect]:
    """Return the effects along an axis, without correction or verdicts."""
    control, arms = frame.axes.controls(axis, control)
    treated, partners = pairs(frame, arms)
    groups, labels = frame.groups([*(key for key in by if key != axis), axis])
    episodes, rows_by_label = group_positions(groups), defaultdict(list)
    for both, rows in group_positions(groups[treated] * len(labels) + groups[partners]).items():
        own, theirs = (labels[number] for number in divmod(both, len(labels)))
        # A key that only the control has, such as hm.top_k beside react, tells which control is meant.
        inherited = {k: theirs.get(k) or v for k, v in own.items() if v in (None, BUILT_IN_TEMPLATES) and k != axis}
        rows_by_label[tuple((own | inherited).items())].append(rows)
    measured = []
    for entries, parts in rows_by_label.items():
        label, rows = dict(entries), np.concatenate(parts)
        sides = np.unique(groups[np.concatenate([treated[rows], partners[rows]])])
        involved = np.concatenate([episodes[number] for number in sides.tolist()])
        blank = Effect(label, str(label.pop(axis)), control)
        measured.append(_compare_pairs(frame, measure, treated[rows], partners[rows], involved, blank))
    always_exists = measure in (NORMALISED_U_STAR, "u_star") or measure.startswith("payoff")
    return [each for each in measured if each.effect.pairs or _is_worth_a_row(each.effect.missing, always_exists)]


def _is_worth_a_row(missing: Missing, always_exists: bool) -> bool:
    """Whether a comparison without pairs lost them, as against being of arms that have no such measure."""
    return bool(missing.unread or missing.unfinished or (always_exists and missing.failed))


def _compare_pairs(
    frame: Frame, measure: str, treated: Ints, partners: Ints, episodes: Ints, blank: Effect
) -> UnjudgedEffect:
    scale = ranges.scale_of(frame, measure, np.concatenate([treated, partners]))
    ours, theirs = (sample_of(frame, measure, side, scale) for side in (treated, partners))
    complete = ours.is_known & theirs.is_known
    refuse_mixed_scales(frame, measure, treated[complete])
    counted = complete | ~frame.ok[treated] | ~frame.ok[partners]
    blank = blank._replace(
        left_out=len(np.setdiff1d(episodes[frame.ok[episodes]], np.concatenate([treated[counted], partners[counted]]))),
        unapplied=unapplied_change(frame, measure, treated, partners),
        margin=ranges.margin(frame, measure, (treated, partners)),
    )
    if not blank.unapplied:
        arms = group_positions(frame.arm[treated] * len(frame.arms) + frame.arm[partners]).values()
        if len(arms) > 1:
            untreated = [rows for rows in arms if unapplied_change(frame, measure, treated[rows], partners[rows])]
            blank = blank._replace(untreated=sum(int(complete[rows].sum()) for rows in untreated))
    (low, high), (their_low, their_high) = (ranges.possible_range(frame, measure, side) for side in (treated, partners))
    return compare(frame, blank, ours, theirs, (low - their_high, high - their_low))


def unapplied_change(frame: Frame, measure: str, treated: Ints, partners: Ints) -> Change | None:
    """Return the change that never happened, unless the measure differs all the same.

    A silent moderator still pays for its calls, and a user's measure may read the setting itself.
    """
    missing, values = frame.treatment_check.missing(treated, partners), frame.values(measure)
    if missing == "setting":
        can_still_differ = measure in frame.user_measures and not frame.spent("calls")[treated].any()
    else:
        can_still_differ = missing == "moderator" and measure in _SPENDING
    return None if can_still_differ and (np.abs(values[treated] - values[partners]) > 0).any() else missing


def compare(frame: Frame, blank: Effect, ours: Sample, theirs: Sample, ends: ranges.Range) -> UnjudgedEffect:
    """Fill in an effect's figures from the two sides of its pairs. `ends` is the range of a difference."""
    gaps = ours.minus(theirs)
    # A difference that is only rounding error is a tie.
    is_tie = np.isclose(ours.values, theirs.values, rtol=1e-12, atol=0)
    values, least, most = (
        np.where(is_tie & (each == gaps.values), 0, each) for each in (gaps.values, gaps.least, gaps.most)
    )
    evidence = gate.weigh(frame, gaps._replace(values=values, least=least, most=most))
    failed, control_failed = (frame.missing.failed(side.episodes, side.measures) for side in (ours, theirs))
    blank = blank._replace(failed=failed, control_failed=control_failed, ties=int(is_tie.sum()))
    return with_evidence(blank, ours.values, theirs.values, evidence, ends)


def with_evidence(
    blank: Effect, ours: Floats, theirs: Floats, evidence: Evidence, ends: ranges.Range
) -> UnjudgedEffect:
    effect, complete = blank._replace(unit=evidence.unit, missing=evidence.missing), ~np.isnan(ours - theirs)
    if not (seen := evidence.seen):
        return UnjudgedEffect(effect._replace(unapplied=None))
    effect = effect._replace(
        pairs=int(complete.sum()),
        units=seen.units,
        mean=float(ours[complete].mean()),
        control_mean=float(theirs[complete].mean()),
    )
    if effect.unapplied:
        difference = 0.0 if effect.ties == effect.pairs else None
        return UnjudgedEffect(effect._replace(verdict="not applied", difference=difference))
    effect = effect._replace(
        difference=seen.mean,
        low=ranges.clip(evidence.low, ends),
        high=ranges.clip(evidence.high, ends),
        p=evidence.p,
        spread=seen.spread,
        least=evidence.least,
        most=evidence.most,
    )
    return UnjudgedEffect(effect, evidence)


def with_verdicts(measured: Sequence[UnjudgedEffect]) -> list[Effect]:
    """Apply Holm's correction over these effects, and give each its verdict."""
    corrected, tests = holm([each.effect.p for each in measured]), sum(not each.effect.unapplied for each in measured)
    return [_with_verdict(each, p, tests) for each, p in zip(measured, corrected, strict=True)]


def _with_verdict(measured: UnjudgedEffect, p: float | None, tests: int) -> Effect:
    effect, evidence = measured
    if effect.unapplied or not effect.pairs:
        return effect
    margin = effect.margin or 0.0
    effect = effect._replace(p_holm=p, verdict=gate.verdict(evidence, p, margin))
    is_settled = effect.is_significant or (effect.verdict == "null" and effect.is_within_margin)
    # More seeds mend neither what is missing nor copies, and without any spread nothing tells how many it would take.
    if is_settled or effect.verdict == "inconclusive" or effect.missing.repeated or effect.spread == 0:
        return effect
    needed = units_needed(effect.spread or 0, max(evidence.least or 0, -(evidence.most or 0), margin, 1e-12), tests)
    return effect._replace(needed=max(needed, effect.units + 1))
