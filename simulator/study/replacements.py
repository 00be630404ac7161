"""Reading a user's folder of prompt templates, and refusing one that would fail in the middle of a run."""

from collections.abc import Callable, Sequence
from pathlib import Path

import jinja2
from jinja2.meta import find_undeclared_variables

from actors.agent import Agent
from actors.errors import InputError, unknown
from actors.moderators.base import Moderator
from actors.moderators.mind import Mind
from actors.moderators.placebo import Placebo
from actors.moderators.planner import Planner
from actors.players.baselines import ReAct
from actors.prompts.library import AGENT_TEMPLATES, Replacements, environment
from scenarios.base import SCENARIO_TEMPLATES
from scenarios.text_files import read_text

_BUILT_IN = {path.name: path for folder in (AGENT_TEMPLATES, SCENARIO_TEMPLATES) for path in folder.glob("*.jinja")}
# Which agents use a template, by the start of its name, so that editing one repays no other arm.
_USED_BY: dict[str | tuple[str, ...], Callable[[type[Agent]], bool]] = {
    ("planner_", "delegate"): lambda cls: issubclass(cls, Planner),
    ("moderator", "matrix_public", "story_public"): lambda cls: issubclass(cls, Moderator) and cls.uses_model,
    "mind_": lambda cls: issubclass(cls, Mind),
    "train_": lambda cls: False,
    "placebo": lambda cls: issubclass(cls, Placebo),
    "hm_": lambda cls: cls.uses_predictors,
    "react_": lambda cls: issubclass(cls, ReAct),
    "": lambda cls: cls.uses_model,
}


def read_replacements(folder: Path) -> Replacements:
    files = sorted(path for path in folder.glob("*") if path.is_file() and not path.name.startswith("."))
    if not any(path.suffix == ".jinja" for path in files):
        raise InputError(f"templates must be a folder of .jinja files, and {folder} is not.")
    return tuple((path.name, _checked(path)) for path in files if path.suffix == ".jinja")


def in_use(replacements: Replacements, agents: Sequence[type[Agent]]) -> Replacements:
    def used(name: str) -> bool:
        return any(map(next(test for start, test in _USED_BY.items() if name.startswith(start)), agents))

    return tuple((name, text) for name, text in replacements if used(name))


def _checked(path: Path) -> str:
    if path.name not in _BUILT_IN:
        raise InputError(f"in {path.parent}: {unknown('template', path.name, _BUILT_IN)}")
    text = read_text(path)
    try:
        used = _variables(text)
    except jinja2.TemplateSyntaxError as error:
        raise InputError(f"{path}:{error.lineno}: {error.message}") from None
    offered = _variables(_BUILT_IN[path.name].read_text(encoding="utf-8"))
    for name in sorted(used - offered):
        raise InputError(f"in {path}: {unknown('variable', name, offered)}")
    return text


def _variables(text: str) -> set[str]:
    return find_undeclared_variables(environment().parse(text))
