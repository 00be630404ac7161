"""Whether a treatment's gain is shared evenly among the groups that personas stand for."""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from actors.base.errors import InputError
from simulator.analysis import ranges
from simulator.analysis.effects import Effect, compare, unapplied_change, with_verdicts
from simulator.analysis.frame import NORMALISED_PAYOFF, Frame
from simulator.analysis.intervals import Ints
from simulator.analysis.pairing import pairs
from simulator.analysis.samples import Sample, sample_of, stacked


class _GroupSample(NamedTuple):
    """A group's pairs under one treatment. `keys` numbers all else about a pair: its seat, game, seed and story."""

    ours: Sample
    theirs: Sample
    keys: Ints


class GroupGains(NamedTuple):
    gains: list[Effect]
    gaps: list[Effect]


def group_gains(frame: Frame, measure: str = NORMALISED_PAYOFF, axis: str = "moderator") -> GroupGains:
    """Return each group's gain, in the seat with its persona and pooled over all else, and the gaps between gains."""
    if "persona_seat" not in frame.axes.values:
        raise InputError("this study has no groups. List them under [personas].")
    control, controls = frame.axes.controls(axis, frame.axes.usual_control(axis))
    treated, partners = pairs(frame, controls)
    names = (f"{measure}.seat0", f"{measure}.seat1")
    scales = [ranges.scale_of(frame, name, np.arange(len(frame))) for name in names]
    scale = ranges.Scale(*map(ranges.union, zip(*scales, strict=True)))
    reach = scale.possible[1] - scale.possible[0]
    margin = min(ranges.margin(frame, name, (treated, partners)) for name in names)
    samples, gains, unapplied = _group_samples(frame, names, scale, axis, treated, partners), [], {}
    for key, (ours, theirs, _) in samples.items():
        value, rest, persona = key
        unapplied[key] = unapplied_change(frame, names[0], ours.episodes[:, 0], theirs.episodes[:, 0])
        blank = Effect({"persona": persona, **dict(rest)}, value, control, unapplied=unapplied[key], margin=margin)
        gains.append(compare(frame, blank, ours, theirs, (-reach, reach)))
    gaps = []
    for (first, one), (second, other) in itertools.combinations(samples.items(), 2):
        (trait, _, group), (other_trait, _, other_group) = first[2].partition(": "), second[2].partition(": ")
        if first[:2] == second[:2] and trait == other_trait:
            _, at, other_at = np.intersect1d(one.keys, other.keys, return_indices=True)
            other_gains, own_gains = other.ours.minus(other.theirs).rows(other_at), one.ours.minus(one.theirs).rows(at)
            blank = Effect({"trait": trait, axis: first[0], **dict(first[1])}, other_group, group, margin=margin)
            blank = blank._replace(unapplied=unapplied[first] and unapplied[second])
            gaps.append(compare(frame, blank, other_gains, own_gains, (-2 * reach, 2 * reach)))
    return GroupGains(with_verdicts(gains), with_verdicts(gaps))


def _group_samples(
    frame: Frame, by_seat: Sequence[str], scale: ranges.Scale, axis: str, treated: Ints, partners: Ints
) -> dict[tuple[str, tuple[tuple[str, str | None], ...], str], _GroupSample]:
    seat = np.array([int(coords.get("persona_seat", 0)) for coords in frame.axes.coordinates])[frame.arm]
    groups, labels = frame.groups([axis, "persona"])
    others = frame.groups([key for key in frame.axes.grouping_keys(axis) if key != "persona"], ["persona", axis])[0]
    keys = np.unique(np.column_stack([others, frame.pairing_key]), axis=0, return_inverse=True)[1].ravel()
    rows = defaultdict(list)
    for row, number in enumerate(groups[treated].tolist()):
        label = dict(labels[number])
        if persona := label.pop("persona"):
            rows[str(label.pop(axis)), tuple(label.items()), persona].append(row)

    def in_own_seat(episodes: Ints) -> Sample:
        both = stacked([sample_of(frame, name, episodes, scale) for name in by_seat])
        return both.rows(np.arange(len(episodes)) + len(episodes) * seat[episodes])

    return {
        key: _GroupSample(in_own_seat(treated[at]), in_own_seat(partners[at]), keys[treated[at]])
        for key, at in rows.items()
    }
