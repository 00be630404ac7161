"""What a comparison leaves out, in words: arms without a control, and treatments that never happened."""

from collections.abc import Iterator

import numpy as np

from simulator.analysis import wording
from simulator.analysis.frame import Frame, group_positions
from simulator.analysis.pairing import pairs

_MOST_NAMED = 3


def without_controls(frame: Frame, axis: str, control: str | None) -> str | None:
    control, arms = frame.axes.controls(axis, control)
    played = frame.episodes_of.keys()
    if unpaired := [arm for arm in frame.axes.unmatched(axis, control) if arm in played]:
        more = {1: "", 2: ", nor has one more"}.get(len(unpaired), f", nor have {len(unpaired) - 1:,} more")
        keys = " and ".join(frame.axes.differences(unpaired[0], axis, control))
        return (
            f"The arm {frame.arms[unpaired[0]].name!r} has no control along {axis}{more}, so it is in no such effect: "
            f"the nearest also differs in {keys}."
        )
    paired = set(frame.arm[pairs(frame, arms)[0]].tolist())
    if unpaired := sorted({arm for arm, _ in arms if arm in played} - paired):
        more = f" The same holds for {wording.counted(len(unpaired) - 1, 'more arm')}." if len(unpaired) > 1 else ""
        return (
            f"No episode of the arm {frame.arms[unpaired[0]].name!r} shares its seed and story with one of its "
            f"control's, so it is in no effect of {axis}.{more}"
        )
    return None


def silent_moderators(frame: Frame) -> Iterator[str]:
    moderated = [(arm, own) for arm, own in frame.episodes_of.items() if frame.arms[arm].moderator != "none"]
    finished = {arm: own[frame.ok[own]] for arm, own in moderated}
    check = frame.treatment_check
    if silent := [arm for arm, own in finished.items() if len(own) and not check.moderator_spoke[own].any()]:
        when = "after the fork in any episode" if "fork.at" in frame.arms[silent[0]].settings else "in any episode"
        yield (
            f"The moderator said nothing {when} of {_arm_names(frame, silent)}, so there it has no effect to "
            "estimate. With speaks=talk-only, it speaks only where a script calls table.talk or table.consult."
        )


def unchanged_by(frame: Frame, axis: str, control: str | None) -> Iterator[str]:
    control, arms = frame.axes.controls(axis, control)
    treated, partners = pairs(frame, [pair for pair in arms if frame.axes.change(*pair)])
    groups, check = group_positions(frame.arm[treated]).items(), frame.treatment_check
    if same := [arm for arm, rows in groups if check.missing(treated[rows], partners[rows]) == "setting"]:
        count = len(np.unique(treated[np.isin(frame.arm[treated], same) & frame.ok[treated] & frame.ok[partners]]))
        yield (
            f"Compared with {axis}={control}, no prompt and no move changed in {_arm_names(frame, same)} "
            f"({wording.counted(count, 'episode')}), so there {axis} has no effect to estimate."
        )


def _arm_names(frame: Frame, arms: list[int]) -> str:
    names = [repr(frame.arms[arm].name) for arm in arms[:_MOST_NAMED]]
    names += [f"{len(arms) - _MOST_NAMED:,} more"] if len(arms) > _MOST_NAMED else []
    return f"the arm{'s' if len(arms) > 1 else ''} {wording.listed(names)}"
