"""The built-in moderators by name. An entry point in pyproject.toml registers them."""

from actors.moderators.mind import Mind
from actors.moderators.planner import Planner
from actors.moderators.talkers import HumanModerator, LLMModerator, Placebo

MODERATORS = {"llm": LLMModerator, "placebo": Placebo, "planner": Planner, "mind": Mind, "human": HumanModerator}
