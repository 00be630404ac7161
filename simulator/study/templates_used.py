"""Which of a user's templates each arm played with. An arm holds only the files that its agents use."""

from collections import defaultdict
from collections.abc import Sequence

from actors.core.player import Player
from simulator.study.registry import registered
from simulator.study.stored_arm import StoredArm
from simulator.study.user_templates import group_of, groups_used

BUILT_IN_TEMPLATES = "built-in"


def is_template(key: str) -> bool:
    return key.endswith(".jinja")


class ArmTemplates:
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
            agents.append(
                known if isinstance(known, type) and issubclass(known, Player) else registered("player")["hm"]
            )
    return groups_used(agents)
