"""How two arms differ in their effective settings, whatever keys their studies gave."""

import re
from collections.abc import Collection
from typing import Literal

from simulator.study.stored_arm import StoredArm

# The kind of difference between two arms that have the same game and players.
Change = Literal["moderator", "setting"]
# What an arm with a model has if its study did not give these keys.
_PROMPT_DEFAULTS = {"wording": "0", "language": "en"}


def owner(arm: StoredArm, setting: str) -> str:
    """Return the name of the game or agent that a setting belongs to."""
    if seat := re.match(r"seat(\d+)\.", setting):
        return arm.players[int(seat[1])]
    return arm.moderator if setting.startswith("moderator.") else arm.scenario


def setting_of(arm: StoredArm, name: str) -> str | None:
    """Return a setting's value, or None. An empty `extra_body` is not stored, so it is filled in."""
    if name in _PROMPT_DEFAULTS and any(key.endswith(".model") for key in arm.settings):
        return arm.settings.get(name, _PROMPT_DEFAULTS[name])
    has_model = name.endswith(".model.extra_body") and name.removesuffix(".extra_body") in arm.settings
    return arm.settings.get(name, "{}" if has_model else None)


def changed_settings(first: StoredArm, second: StoredArm) -> set[str]:
    """Return the settings that differ, including those that only one of the two arms has."""
    names = {name for name, _ in first.settings.items() ^ second.settings.items()}
    for name in names & _PROMPT_DEFAULTS.keys():
        if len({setting_of(first, name), setting_of(second, name)} - {None}) < 2:
            names.remove(name)
    return names - {"templates", *first.item_keys, *second.item_keys}


def unexplained(first: StoredArm, second: StoredArm, moving: Collection[str]) -> list[str]:
    """Return the settings in which two arms differ for another reason than the keys in `moving`."""
    given = {name: key for arm in (first, second) for key, choice in arm.choices.items() for name in choice.decides}
    moved = {
        name for arm in (first, second) for key in moving if key in arm.choices for name in arm.choices[key].decides
    }
    found = []
    for name in sorted(changed_settings(first, second)):
        model = name.partition(".model")[0] + ".model"
        if None in (setting_of(first, name), setting_of(second, name)) or moved.intersection((name, model)):
            continue
        labels = [_owner_label(arm, name) for arm in (first, second)]
        is_swapped = labels[0] != labels[1] or len(first.players) != len(second.players)
        # Another game or agent has its own defaults, its object's settings, and the keys that are addressed to it.
        key = given.get(name) or given.get(model)
        is_its_own = not key or key.partition(".")[0] in (*first.players, *second.players)
        if not (is_swapped and (is_its_own or f"{name.rpartition('.')[2]}=" in "".join(labels))):
            found.append(name)
    return found


def kind_of_change(first: StoredArm, second: StoredArm, same_templates: bool) -> Change | None:
    """Classify the difference. It is None if the game, a player or a model differs, which is always a treatment."""
    if (first.scenario, first.players) != (second.scenario, second.players):
        return None
    changed = changed_settings(first, second)
    same_rest = same_templates and all(first.choices.get(k) == second.choices.get(k) for k in ("scenario", "players"))
    has_other_moderator = bool(changed) or first.choices.get("moderator") != second.choices.get("moderator")
    if same_rest and has_other_moderator and all(name.startswith("moderator.") for name in changed):
        return "moderator"
    has_other_model = any(".model" in name for name in changed) or any(
        first.choices[key].version != second.choices[key].version
        for key in first.choices.keys() & second.choices.keys()
        if key.rpartition(".")[2] == "model"
    )
    return "setting" if first.moderator == second.moderator and not has_other_model else None


def _owner_label(arm: StoredArm, setting: str) -> str:
    """Return the game or agent that a setting belongs to, with the settings that its object was made with."""
    seat = re.match(r"seat(\d+)\.", setting)
    keys = [f"player{seat[1]}", "players"] if seat else ["moderator" if "." in setting else "scenario"]
    return next((arm.choices[key].text for key in keys if key in arm.choices), owner(arm, setting))
