"""Pairs each episode with the control's episode of the same seed and item."""

from collections.abc import Sequence

import numpy as np

from scenarios.framework.scenario import default_traits
from simulator.analysis.frame import Frame
from simulator.analysis.intervals import Ints
from simulator.study.loading.components import registered


def pairs(frame: Frame, arms: Sequence[tuple[int, int]]) -> tuple[Ints, Ints]:
    """Return the positions of the paired episodes and of their partners, given (arm, control) pairs."""
    treated, partners = [np.array([], np.int64)], [np.array([], np.int64)]
    for arm, control in arms:
        if arm in frame.episodes_of and control in frame.episodes_of:
            own, theirs = frame.episodes_of[arm], frame.episodes_of[control]
            keys = _pairing_keys(frame, arm, control)
            _, at, other_at = np.intersect1d(keys[own], keys[theirs], return_indices=True)
            treated.append(own[at])
            partners.append(theirs[other_at])
    return np.concatenate(treated), np.concatenate(partners)


def _pairing_keys(frame: Frame, arm: int, control: int) -> Ints:
    """Return the keys to pair by. Items that are the treatment pair by name, or by seed if each arm has one."""
    coordinates = frame.axes.coordinates
    own, theirs = frame.episodes_of[arm], frame.episodes_of[control]
    classes = [registered("scenario").get(frame.arms[each].scenario) for each in (arm, control)]
    choosers = [*frame.item_keys[:1], *(key for cls in classes if cls for key in default_traits(cls).item_settings)]
    if not (frame.has_item[own[0]] or frame.has_item[theirs[0]]) or all(
        coordinates[arm].get(key) == coordinates[control].get(key) for key in (*choosers, "scenario")
    ):
        return frame.pairing_key
    if all(len(np.unique(frame.condition[side])) == 1 for side in (own, theirs)):
        return frame.seed
    seeds = np.unique(frame.seed, return_inverse=True)[1].astype(np.int64)
    return seeds * (int(frame.item.max()) + 2) + frame.item
