"""How the arms differ from each other, and which arm is whose control.

Arms may come from several commands and folders, so this works from what each arm was given, not from a study's grid.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import cache

from actors.errors import InputError, unknown
from simulator.study.design import StoredArm

_SEAT_PLAYER = re.compile(r"player\d+")
_EDIT = "version"


class Axes:
    def __init__(self, arms: Sequence[StoredArm]) -> None:
        self._arms = arms
        self._by_arm = {key for arm in arms for key, choice in arm.choices.items() if choice.by_arm}
        self._by_arm |= {key for arm in arms for key in arm.choices if _is_seat(key) and "players" in self._by_arm}
        # For each arm, the keys whose code, file or model is not the first version met.
        self._edited: list[dict[str, int]] = [{} for _ in arms]
        self.places = self._places()
        self.controls = cache(self._controls)
        self.values: dict[str, list[str]] = {}
        for key in dict.fromkeys(key for place in self.places for key in place):
            self.values[key] = list(dict.fromkeys(place[key] for place in self.places if key in place))
        self.varying = [key for key, values in self.values.items() if len(values) > 1]

    @property
    def declared(self) -> list[str]:
        """The axes as a study would name them."""
        return [key for key in self.varying if not _is_seat(key) and key not in self._by_arm]

    def others(self, axis: str) -> list[str]:
        """What must be held equal to compare along this axis."""
        keys = [key for key in self.varying if key != axis and not _move_together(axis, key, self._by_arm)]
        return [key for key in keys if _is_seat(axis) or not _is_seat(key)]

    def apart(self, axis: str) -> list[str]:
        """The same, without saying anything twice."""
        keys = self.others(axis)
        return [key for key in keys if "arm" not in keys or key not in self._by_arm]

    def edits(self, arm: int, besides: Sequence[str]) -> str:
        return ", ".join(f"{key} ({number})" for key, number in self._edited[arm].items() if key not in besides)

    def _controls(self, axis: str, control: str | None) -> tuple[str, dict[int, int]]:
        """The control's value, and the control of each arm that has one."""
        if axis not in self.varying:
            raise InputError(f"the arms do not differ in {axis!r}: {unknown('axis', axis, self.varying)}")
        control = self.values[axis][0] if control is None else control
        if control not in self.values[axis]:
            raise InputError(unknown(f"value of {axis}", control, self.values[axis]))
        members = {arm: place for arm, place in enumerate(self.places) if axis in place}
        others = self.others(axis)
        # A key that only some arms use, such as the moderator's model, binds only where both have it.
        shared = [key for key in others if all(key in place for place in members.values())]
        partial = [key for key in others if key not in shared]
        candidates = defaultdict(list)
        for arm, place in members.items():
            if place[axis] == control:
                candidates[tuple(place[key] for key in shared)].append(arm)
        found = {}
        for arm, place in members.items():
            for rival in candidates[tuple(place[key] for key in shared)] if place[axis] != control else ():
                if all(members[rival].get(key, place[key]) == place[key] for key in partial if key in place):
                    found[arm] = rival
                    break
        return control, found

    def unmatched(self, axis: str, control: str | None) -> list[tuple[int, list[str]]]:
        """The arms with no control, each with what else tells it from the nearest one."""
        control, found = self.controls(axis, control)
        rivals, others = [place for place in self.places if place.get(axis) == control][:100], self.others(axis)
        return [
            (
                arm,
                min(
                    ([k for k in others if k in place and rival.get(k, place[k]) != place[k]] for rival in rivals),
                    key=len,
                ),
            )
            for arm, place in enumerate(self.places)
            if place.get(axis, control) != control and arm not in found
        ]

    def _places(self) -> list[dict[str, str]]:
        versions: dict[tuple[str, str], dict[str, int]] = defaultdict(dict)
        places = []
        for arm, edited in zip(self._arms, self._edited, strict=True):
            place = {}
            for key, choice in arm.choices.items():
                met = versions[key, choice.text]
                if (number := met.setdefault(choice.version, len(met) + 1)) > 1:
                    edited[key] = number
                place[key] = choice.text if number == 1 else f"{choice.text} ({number})"
            places.append(place)
        self._fill_defaults(places)
        # Whatever else makes two arms of the same choices, such as an edited story.
        twins: dict[frozenset[tuple[str, str]], int] = defaultdict(int)
        for place, edited in zip(places, self._edited, strict=True):
            twins[same := frozenset(place.items())] += 1
            place[_EDIT] = str(twins[same])
            edited |= {_EDIT: twins[same]} if twins[same] > 1 else {}
        return places

    def _fill_defaults(self, places: list[dict[str, str]]) -> None:
        """An arm from a command that left a key out has its default."""
        donors: dict[str, dict[tuple[str, str], StoredArm]] = defaultdict(dict)
        for arm in self._arms:
            for key, choice in arm.choices.items():
                donors[key] |= {(name, _owner(arm, name)): arm for name in choice.decides}
        for arm, place in zip(self._arms, places, strict=True):
            for key in donors.keys() - place.keys():
                for name, owner in donors[key]:
                    if name in arm.settings and _owner(arm, name) == owner:
                        place[key] = arm.settings[name]


def _owner(arm: StoredArm, setting: str) -> str:
    if seat := re.match(r"seat(\d+)\.", setting):
        return arm.players[int(seat[1])]
    return arm.moderator if setting.startswith("moderator.") else arm.scenario


def _is_seat(key: str) -> bool:
    return bool(_SEAT_PLAYER.fullmatch(key))


def _move_together(axis: str, key: str, by_arm: set[str]) -> bool:
    if key == "players":
        return _is_seat(axis) or (axis == "arm" and key in by_arm)
    return (axis == "arm" and key in by_arm) or (key == "arm" and axis in by_arm)
