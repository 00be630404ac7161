"""How two arms differ in their effective settings and templates, whatever keys their studies gave."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Literal

from actors.core.player import Player
from actors.minds.priors import PEOPLE
from actors.models.adapters import NO_ADAPTER
from actors.players.clones import CLONE
from simulator.study.arm import StoredArm
from simulator.study.loading.components import registered
from simulator.study.loading.tool_sources import NO_TOOLS
from simulator.study.loading.user_templates import group_of, groups_used

BUILT_IN_TEMPLATES = "built-in"
# The kind of difference between two arms that have the same game and players, or one that a clone cannot notice.
Change = Literal["moderator", "setting", "clone"]
_TALK_SETTINGS = ("talk_rounds", "talk_between", "message_words")
# What an arm with a model has if its study did not give these keys.
_PROMPT_DEFAULTS = {"wording": "0", "language": "en", "aim": "game"}
# The settings of a model that are stored only if they are given.
_UNSTORED = {"extra_body": "{}", "adapter": NO_ADAPTER}


def owner(arm: StoredArm, setting: str) -> str:
    """Return the name of the game or agent that a setting belongs to."""
    if seat := re.match(r"seat(\d+)\.", setting):
        return arm.players[int(seat[1])]
    return arm.moderator if setting.startswith("moderator.") else arm.scenario


def setting_of(arm: StoredArm, name: str) -> str | None:
    """Return a setting's value, or None. A default that is not stored is filled in."""
    if name in _PROMPT_DEFAULTS and any(key.endswith(".model") for key in arm.settings):
        return arm.settings.get(name, _PROMPT_DEFAULTS[name])
    model, _, setting = name.rpartition(".")
    if setting == "tools" and f"{model}.model" in arm.settings:
        return arm.settings.get(name, NO_TOOLS)
    has_model = model.endswith(".model") and model in arm.settings
    return arm.settings.get(name, _UNSTORED.get(setting) if has_model else None)


def changed_settings(first: StoredArm, second: StoredArm) -> set[str]:
    """Return the settings that differ, including those that only one of the two arms has."""
    names = {name for name, _ in first.settings.items() ^ second.settings.items()}
    for name in [name for name in names if name in _PROMPT_DEFAULTS or name.endswith(".tools")]:
        if len({setting_of(first, name), setting_of(second, name)} - {None}) < 2:
            names.remove(name)
    return names - {"templates", *first.item_keys, *second.item_keys}


def unexplained(first: StoredArm, second: StoredArm, moving: Collection[str]) -> list[str]:
    """Return the settings in which two arms differ for another reason than the keys in `moving`."""
    choices = [*first.choices.items(), *second.choices.items()]
    given = {name: key for key, choice in choices for name in choice.decides}
    moved = {name for key, choice in choices if key in moving for name in choice.decides}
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
    same_code = all(first.choices.get(key) == second.choices.get(key) for key in ("scenario", "players"))
    has_other_moderator = bool(changed) or first.choices.get("moderator") != second.choices.get("moderator")
    is_all_the_moderators = all(name.startswith("moderator.") for name in changed)
    if same_templates and same_code and has_other_moderator and is_all_the_moderators:
        return "moderator"
    has_other_model = any(".model" in name for name in changed) or any(
        first.choices[key].version != second.choices[key].version
        for key in first.choices.keys() & second.choices.keys()
        if key.rpartition(".")[2] == "model"
    )
    return "setting" if first.moderator == second.moderator and not has_other_model else None


def is_lost_on_a_clone(first: StoredArm, second: StoredArm) -> bool:
    """Whether two arms differ in their moderator or their talk, and either seats a player who knows neither."""
    if {CLONE, PEOPLE}.isdisjoint([*first.players, *second.players]):
        return False
    versions = {arm.choices["moderator"].version for arm in (first, second) if "moderator" in arm.choices}
    changed = changed_settings(first, second)
    has_other_settings = any(name.startswith("moderator.") or name in _TALK_SETTINGS for name in changed)
    return first.moderator != second.moderator or len(versions) > 1 or has_other_settings


def _owner_label(arm: StoredArm, setting: str) -> str:
    """Return the game or agent that a setting belongs to, with the settings that its object was made with."""
    seat = re.match(r"seat(\d+)\.", setting)
    keys = [f"player{seat[1]}", "players"] if seat else ["moderator" if "." in setting else "scenario"]
    return next((arm.choices[key].text for key in keys if key in arm.choices), owner(arm, setting))


def is_template(key: str) -> bool:
    return key.endswith(".jinja")


class ArmTemplates:
    """Which of a user's templates each arm played with. An arm holds only the files that its agents use."""

    def __init__(self, arms: Sequence[StoredArm]) -> None:
        self._arms = arms
        self._files = [{key: c.version for key, c in arm.choices.items() if is_template(key)} for arm in arms]
        self._group = {name: group_of(name) for files in self._files for name in files}
        self._used = [set(_template_groups(arm)) if self._group else set() for arm in arms]
        self._versions: dict[tuple[str, str], dict[str, int]] = defaultdict(dict)

    def value(self, arm: int) -> tuple[str, int] | None:
        """Return the arm's template folder and its version, or None if no folder has a file that it would use."""
        if not (self._files[arm] or self._used[arm].intersection(self._group.values())):
            return None
        choice = self._arms[arm].choices.get("templates")
        folder, numbers = choice.text if choice else BUILT_IN_TEMPLATES, [1]
        for name, version in self._files[arm].items():
            seen = self._versions[folder, name]
            numbers.append(seen.setdefault(version, len(seen) + 1))
        return folder, max(numbers)

    def agree(self, first: int, second: int) -> bool:
        """Whether every template that both use is the same in both."""
        differing = {name for name, _ in self._files[first].items() ^ self._files[second].items()}
        return not any(self._group[name] in self._used[first] & self._used[second] for name in differing)


def _template_groups(arm: StoredArm) -> list[str]:
    if arm.template_groups is not None:
        return arm.template_groups
    # Earlier formats do not say. A user's agent with a model is taken to use all that one could.
    moderators = registered("moderator")
    agents = [moderators.get(arm.moderator, moderators["llm"])] if arm.moderator != "none" else []
    for seat, name in enumerate(arm.players):
        if f"seat{seat}.model" in arm.settings:
            known = registered("player").get(name)
            is_class = isinstance(known, type) and issubclass(known, Player)
            agents.append(registered("player")[name if is_class else "hm"])
    return groups_used(agents)
