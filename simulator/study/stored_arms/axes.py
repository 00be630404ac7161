"""How the arms differ from each other, and which arm is whose control.

Arms may come from several commands and folders, so this works from what each arm was given, not from a study's grid.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from actors.base.errors import InputError, describe_unknown
from simulator.study.arm import StoredArm
from simulator.study.stored_arms.arm_differences import (
    ArmTemplates,
    Change,
    is_template,
    kind_of_change,
    owner,
    setting_of,
    unexplained,
)

_SEAT_PLAYER = re.compile(r"player\d+")
_VERSION_KEY = "version"
_CONTROLS_TRIED = 100


class ControlPairs(NamedTuple):
    control: str
    # Each arm with its control. An arm has several where they differ in a key that it does not use.
    pairs: list[tuple[int, int]]


class ArmAxes:
    """The keys in which arms differ. Arms are referred to by their position."""

    def __init__(self, arms: Sequence[StoredArm]) -> None:
        self._arms = arms
        self._templates = ArmTemplates(arms)
        self._by_arm = {key for arm in arms for key, choice in arm.choices.items() if choice.by_arm}
        if "players" in self._by_arm:
            self._by_arm |= {key for arm in arms for key in arm.choices if _is_seat(key)}
        # For each arm, the keys whose code, file or model is not the first version seen, with the version's number.
        self._edited: list[dict[str, int]] = [{} for _ in arms]
        # For each arm, its value on each axis.
        self.coordinates = self._find_coordinates()
        self.controls, self.change = cache(self._controls), cache(self._change)
        self.values: dict[str, list[str]] = {}
        for key in dict.fromkeys(key for coords in self.coordinates for key in coords):
            self.values[key] = list(dict.fromkeys(coords[key] for coords in self.coordinates if key in coords))
        self.varying = [key for key, values in self.values.items() if len(values) > 1]

    @property
    def declared(self) -> list[str]:
        """The axes as a study would name them."""
        implied = self._by_arm if "arm" in self.varying else set()
        return [key for key in self.varying if not _is_seat(key) and key not in implied]

    def held_equal(self, axis: str) -> list[str]:
        """Return the keys that must be equal for two arms to be compared along this axis."""
        keys = [key for key in self.varying if key != axis and not _move_together(axis, key, self._by_arm)]
        return [key for key in keys if _is_seat(axis) or not _is_seat(key)]

    def grouping_keys(self, axis: str) -> list[str]:
        """Return the keys of `held_equal`, without those that the arm's name already implies."""
        keys = self.held_equal(axis)
        return [key for key in keys if "arm" not in keys or key not in self._by_arm]

    def edits(self, arm: int, besides: Sequence[str]) -> str:
        """Describe the arm's edited code, files or models, except for the keys in `besides`."""
        return ", ".join(f"{key} ({number})" for key, number in self._edited[arm].items() if key not in besides)

    def usual_control(self, axis: str) -> str | None:
        """Return "none" for the moderator or tools, wherever it is in the sweep. None stands for the first value."""
        may_be_absent = axis == "moderator" or axis.rpartition(".")[2] == "tools"
        return "none" if may_be_absent and "none" in self.values.get(axis, ()) else None

    def unmatched(self, axis: str, control: str | None) -> list[int]:
        """Return the arms that have no control."""
        control, pairs = self.controls(axis, control)
        matched = {arm for arm, _ in pairs}
        treated = [arm for arm, coords in enumerate(self.coordinates) if coords.get(axis, control) != control]
        return [arm for arm in treated if arm not in matched]

    def differences(self, arm: int, axis: str, control: str) -> list[str]:
        """Return the other keys in which an arm differs from the nearest arm at the control's value."""
        controls = [other for other, coords in enumerate(self.coordinates) if coords.get(axis) == control]
        keys = self.held_equal(axis)
        return min((self._differences(arm, other, axis, keys) for other in controls[:_CONTROLS_TRIED]), key=len)

    def _change(self, arm: int, control: int) -> Change | None:
        return kind_of_change(self._arms[arm], self._arms[control], self._templates.agree(arm, control))

    def _controls(self, axis: str, control: str | None) -> ControlPairs:
        """Pair each arm with the arms that have the control's value and are otherwise the same."""
        if axis not in self.varying:
            hint = describe_unknown("axis", axis, self.varying, list_all=True)
            raise InputError(f"the arms do not differ in {axis!r}: {hint}")
        control = self.values[axis][0] if control is None else control
        if control not in self.values[axis]:
            raise InputError(describe_unknown(f"value of {axis}", control, self.values[axis], list_all=True))
        members = {arm: coords for arm, coords in enumerate(self.coordinates) if axis in coords}
        held_equal = self.held_equal(axis)
        # A key that only some arms use, such as the moderator's model, must match only where both have it.
        shared = set(held_equal).intersection(*members.values()) - {"templates"}
        candidates = defaultdict(list)
        for arm, coords in members.items():
            if coords[axis] == control:
                candidates[tuple(coords[key] for key in shared)].append(arm)
        pairs = [
            (arm, other)
            for arm, coords in members.items()
            if coords[axis] != control
            for other in candidates[tuple(coords[key] for key in shared)]
            if not self._differences(arm, other, axis, held_equal)
        ]
        return ControlPairs(control, self._within_folders(pairs, axis) if "templates" in held_equal else pairs)

    def _differences(self, arm: int, other: int, axis: str, equal: Sequence[str]) -> list[str]:
        own, theirs = self.coordinates[arm], self.coordinates[other]
        in_both = (own.keys() & theirs.keys()) - {"templates"}
        keys = [key for key in equal if key in in_both and own[key] != theirs[key]]
        moving = [key for key in {*own, *theirs} if key == axis or _move_together(axis, key, self._by_arm)]
        if "templates" not in moving and not self._templates.agree(arm, other):
            keys.append("templates")
        return keys or unexplained(self._arms[arm], self._arms[other], moving)

    def _within_folders(self, pairs: list[tuple[int, int]], axis: str) -> list[tuple[int, int]]:
        """Drop pairs across template folders, unless one of the two has no partner in its own folder."""
        folder = [coords.get("templates") for coords in self.coordinates]
        value = [coords.get(axis) for coords in self.coordinates]
        own = {(arm, control) for arm, control in pairs if folder[arm] == folder[control]}
        arms, controls = {arm for arm, _ in own}, {(control, value[arm]) for arm, control in own}
        return [(a, c) for a, c in pairs if (a, c) in own or a not in arms or (c, value[a]) not in controls]

    def _find_coordinates(self) -> list[dict[str, str]]:
        versions: dict[tuple[str, str], dict[str, int]] = defaultdict(dict)
        coordinates = []
        for index, (arm, edited) in enumerate(zip(self._arms, self._edited, strict=True)):
            numbered = {}
            for key, choice in arm.choices.items():
                if key != "templates" and not is_template(key):
                    seen = versions[key, choice.text]
                    numbered[key] = choice.text, seen.setdefault(choice.version, len(seen) + 1)
            if templates := self._templates.value(index):
                numbered["templates"] = templates
            edited |= {key: number for key, (_, number) in numbered.items() if number > 1}
            coordinates.append({key: text if n == 1 else f"{text} ({n})" for key, (text, n) in numbered.items()})
        self._fill_defaults(coordinates)
        # Arms with the same choices differ in something else, such as an edited story, and get a version number.
        copies: dict[frozenset[tuple[str, str]], int] = defaultdict(int)
        for coords, edited in zip(coordinates, self._edited, strict=True):
            same = frozenset(coords.items())
            copies[same] += 1
            coords[_VERSION_KEY] = str(copies[same])
            if copies[same] > 1:
                edited[_VERSION_KEY] = copies[same]
        return coordinates

    def _fill_defaults(self, coordinates: list[dict[str, str]]) -> None:
        """Give an arm the default of each key that its command left out, unless another key gave that setting."""
        decided_by: dict[str, dict[tuple[str, str], None]] = defaultdict(dict)
        for arm in self._arms:
            for key, choice in arm.choices.items():
                decided_by[key] |= {(name, owner(arm, name)): None for name in choice.decides}
        for arm, coords in zip(self._arms, coordinates, strict=True):
            given = {name for choice in arm.choices.values() for name in choice.decides}
            for key in [key for key in decided_by if key not in coords]:
                for name, its_owner in decided_by[key]:
                    value = None if name in given else setting_of(arm, name)
                    if value is not None and owner(arm, name) == its_owner:
                        coords[key] = value


def _is_seat(key: str) -> bool:
    return bool(_SEAT_PLAYER.fullmatch(key))


def _move_together(axis: str, key: str, by_arm: set[str]) -> bool:
    if key == "players":
        return _is_seat(axis) or (axis == "arm" and key in by_arm)
    return (axis == "arm" and key in by_arm) or (key == "arm" and axis in by_arm)
