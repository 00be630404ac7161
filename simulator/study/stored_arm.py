"""What a run folder stores of an arm: enough to compare it with others, and to build it again."""

from typing import Any

from msgspec import Struct

from scenarios.framework.report_spec import ReportSpec


class AxisValue(Struct, array_like=True):
    """The value that a study gave to one key."""

    text: str
    # A digest of the code, file or model behind the text, so that an edit is detected.
    version: str = ""
    # The effective settings that it decided.
    decides: list[str] = []
    # Whether a named arm set it.
    by_arm: bool = False


class Recipe(Struct):
    """What it takes to plan an arm again. When stored, its scenario and agents are names or FILE.py:name."""

    scenario: Any
    players: list[Any]
    moderator: Any
    settings: dict[str, Any]
    # By place, such as "seat0". Addresses are not stored: a model that had one has a `base_url` of True.
    models: dict[str, dict[str, Any]]


class StoredArm(Struct):
    """An arm as the manifest stores it."""

    name: str
    scenario: str
    players: list[str]
    moderator: str
    settings: dict[str, str]
    treatment: str
    item: str | None
    # A digest of the item's name and contents.
    item_version: str
    choices: dict[str, AxisValue]
    # The totals at the corners of the Pareto frontier, for two seats.
    frontier: list[tuple[float, float]]
    # None if the arm was made of objects that no file defines.
    recipe: Recipe | None
    # The versions of its built-ins, by name, where any is above 1.
    versions: dict[str, list[int]] = {}
    # Earlier formats have none.
    report: ReportSpec | None = None
    # The groups of templates that its agents use. Earlier formats do not say.
    template_groups: list[str] | None = None
    # A digest of each of the user's files, by absolute path, to name an edit. Earlier formats have none.
    files: dict[str, str] | None = None

    @property
    def item_keys(self) -> list[str]:
        """The setting that names its item, such as `story`, and then the item's tags, such as `story.game`."""
        names = [key for key, value in self.settings.items() if value == self.item and "." not in key][:1]
        return names + [key for name in names for key in self.settings if key.startswith(f"{name}.")]
