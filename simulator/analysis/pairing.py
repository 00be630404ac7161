"""Pairs each episode with the control's of the same seed and item, and checks that the treatment happened.

One that did not has no effect to estimate, only noise.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow.compute as pc

from scenarios.framework.scenario import default_traits
from simulator.analysis.digests import Digests, call_digests, row_digests
from simulator.analysis.frame import Flags, Frame, Ints, per_frame
from simulator.study.loading.components import registered
from simulator.study.stored_arms.arm_differences import Change, is_lost_on_a_clone

_PLAY_COLUMNS = {
    "rounds": ("round",),
    "moves": ("round", "order", "seat", "action", "label", "amount"),
    "messages": ("round", "order", "role", "sender", "text"),
    "ratings": ("round", "seat", "target", "quality", "score"),
    "measures": ("round", "seat", "name", "value"),
}
_PROMPT_COLUMNS = ("seat", "purpose", "round", "prompt")
_PAIRS_AT_ONCE = 500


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
    item_settings = [key for cls in filter(None, classes) for key in default_traits(cls).item_settings]
    choosers = [*frame.item_keys[:1], *item_settings]
    if not (frame.has_item[own[0]] or frame.has_item[theirs[0]]) or all(
        coordinates[arm].get(key) == coordinates[control].get(key) for key in (*choosers, "scenario")
    ):
        return frame.pairing_key
    if all(len(np.unique(frame.condition[side])) == 1 for side in (own, theirs)):
        return frame.draw
    return frame.draw * (int(frame.item.max()) + 2) + frame.item


def absent_change(frame: Frame, treated: Ints, partners: Ints) -> Change | None:
    """Return the change that happened in no pair, or None. A setting may have changed what fails."""
    finished = frame.ok[treated] & frame.ok[partners]
    if not finished.any():
        return None
    if all("fork.repeats_original" in frame.arms[arm].settings for arm in np.unique(frame.arm[treated])):
        return "setting"
    counted = frame.ok[treated] | frame.ok[partners]
    treated, partners = treated[counted], partners[counted]
    arms, at = np.unique(frame.arm[treated] * len(frame.arms) + frame.arm[partners], return_inverse=True)
    compared = [divmod(int(pair), len(frame.arms)) for pair in arms]
    if any(is_lost_on_a_clone(frame.arms[arm], frame.arms[control]) for arm, control in compared):
        return "clone"
    changes = [frame.axes.change(*pair) for pair in compared]
    if not changes or None in changes:
        return None
    of_moderator = np.array([change == "moderator" for change in changes])[at]
    if of_moderator.any():
        is_silent = of_moderator & ~moderator_spoke(frame)[treated] & ~moderator_spoke(frame)[partners]
        if is_silent.all():
            return "moderator"
        treated, partners = treated[~is_silent], partners[~is_silent]
    return "setting" if _changed_nothing(frame, treated, partners) else None


@per_frame
def moderator_spoke(frame: Frame) -> Flags:
    """Mark where the moderator spoke. Advice and private questions count; talk before a fork does not."""
    messages = frame.read("messages", ["episode", "role", "round"]).filter(pc.field("role") == "moderator")
    starts = np.array([int(arm.settings.get("fork.at", 0)) for arm in frame.arms])[frame.arm]
    is_own = messages["round"].to_numpy() >= starts[frame.episode_of(messages)]
    return frame.has_rows_in(messages.filter(is_own))


def _changed_nothing(frame: Frame, treated: Ints, partners: Ints) -> bool:
    """Whether each pair played the same, or replays showed that both would under one arm's settings."""
    if frame.episodes["same_under"].null_count < len(frame):
        same_under = _same_under(frame)
        differs = [same_under[a].isdisjoint(same_under[b]) for a, b in zip(treated, partners, strict=True)]
        treated, partners = treated[differs], partners[differs]
    if not len(treated):
        return True
    payoffs = frame.episodes["payoffs"]
    return (
        payoffs.take(treated).equals(payoffs.take(partners))
        and np.array_equal(_play_digests(frame)[treated], _play_digests(frame)[partners])
        and _have_same_prompts(frame, tuple(treated.tolist()), tuple(partners.tolist()))
    )


@per_frame
def _same_under(frame: Frame) -> list[set[str]]:
    rows = frame.episodes.select(["condition", "same_under"]).to_pylist()
    return [{row["condition"], *(row["same_under"] or ())} for row in rows]


@per_frame
def _play_digests(frame: Frame) -> Digests:
    total = np.zeros(len(frame), np.uint64)
    for table, columns in _PLAY_COLUMNS.items():
        total += row_digests(frame, frame.read(table, ["episode", *columns]), columns)
    return total


@per_frame
def _have_same_prompts(frame: Frame, treated: Sequence[int], partners: Sequence[int]) -> bool:
    for start in range(0, len(treated), _PAIRS_AT_ONCE) if len(frame.calls) else ():
        ours, theirs = (list(side[start : start + _PAIRS_AT_ONCE]) for side in (treated, partners))
        prompts = call_digests(frame, np.union1d(ours, theirs), _PROMPT_COLUMNS)
        if (prompts[ours] != prompts[theirs]).any():
            return False
    return True
