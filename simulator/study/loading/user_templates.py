"""Reads a user's folder of prompt templates, and rejects one that would fail during a run or spoil it."""

import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path

import jinja2
from jinja2 import nodes
from jinja2.meta import find_undeclared_variables

from actors.base.errors import InputError, describe_unknown
from actors.base.templates import Replacements, Templates, built_in_templates, environment
from actors.core.agent import Agent
from actors.core.messages import Rules
from actors.core.moderator import Moderator
from actors.moderators.mind import Mind
from actors.moderators.planner import Planner
from actors.moderators.talkers import Placebo
from actors.players.llm import ReAct
from scenarios.framework.text_files import read_text

_MAX_BYTES = 1 << 20
# Which agents use a template, by the start of its name, so that editing one replays no other arm.
_USED_BY: dict[str, Callable[[type[Agent]], bool]] = {
    **dict.fromkeys(("planner_", "delegate"), lambda cls: issubclass(cls, Planner)),
    **dict.fromkeys(
        ("moderator", "matrix_public", "story_public", "story_tally"),
        lambda cls: issubclass(cls, Moderator) and cls.uses_model,
    ),
    "mind_": lambda cls: issubclass(cls, Mind),
    "train_": lambda cls: False,
    "placebo": lambda cls: issubclass(cls, Placebo),
    "hm_": lambda cls: cls.uses_predictors,
    "react_": lambda cls: issubclass(cls, ReAct),
    "": lambda cls: cls.uses_model,
}
# Without these variables a model would play without the rules, or answer without the question.
_REQUIRED_VARIABLES = {
    **dict.fromkeys(("player", "moderator"), "rules.text"),
    **dict.fromkeys(("matrix_player", "matrix_public"), "cells"),
    **dict.fromkeys(("hm_act", "hm_one_call", "react_act", "predicted", "melting_subgoals"), "question"),
    "story_player": "outcomes",
    "deal_rules": "values",
    "negotiation_rules": "own",
    "melting_field": "payoffs",
    "planner_explain": "plan",
    "told": "event",
}
_OPT_OUT_COMMENT = "{# left out on purpose #}"


def read_replacements(folder: Path) -> Replacements:
    visible = (path for path in folder.glob("*") if path.is_file() and not path.name.startswith("."))
    files = sorted(path for path in visible if path.suffix == ".jinja")
    if not files:
        raise InputError(f"templates must be a folder of .jinja files, and {folder} is not.")
    replacements = tuple((path.name, read_text(path, _MAX_BYTES)) for path in files)
    _check_templates(folder, replacements)
    return replacements


def group_of(template: str) -> str:
    """Return a template's group: the prefix of its name that says which agents use it."""
    return next(start for start in _USED_BY if template.startswith(start))


def groups_used(agents: Sequence[type[Agent]]) -> list[str]:
    """Return the groups of templates that any of the agents uses."""
    return [start for start, uses in _USED_BY.items() if any(map(uses, agents))]


@lru_cache(maxsize=64)
def _check_templates(folder: Path, replacements: Replacements) -> None:
    trees = {name: _parse_and_check(folder / name, text) for name, text in replacements}
    for name, text in replacements:
        tree, needed = trees[name], _REQUIRED_VARIABLES.get(name.removesuffix(".jinja"))
        if _OPT_OUT_COMMENT in text:
            continue
        if needed == "rules.text":
            is_dropped = not _shows_the_rules(folder / name, replacements)
        elif needed:
            is_dropped = needed not in find_undeclared_variables(tree) and not tree.find(nodes.Include)
        else:
            is_dropped = name.endswith(("_rules.jinja", "_choose.jinja", "_public.jinja")) and not text.strip()
        if is_dropped and name != "react_rules.jinja":
            fault = f"never shows {{{{ {needed} }}}}" if needed else "is empty"
            raise InputError(
                f"{folder / name} {fault}, so a model would play without the rules or the question. "
                f"Put that in or, if you mean it, add the comment {_OPT_OUT_COMMENT}."
            )


def _parse_and_check(path: Path, text: str) -> nodes.Template:
    if path.name not in built_in_templates():
        raise InputError(f"in {path.parent}: {describe_unknown('template', path.name, built_in_templates())}")
    try:
        tree = environment().parse(text)
        used = find_undeclared_variables(tree)
    except jinja2.TemplateSyntaxError as error:
        raise InputError(f"{path}:{error.lineno}: {error.message}") from None
    except (RecursionError, SyntaxError):
        raise InputError(f"{path} is nested too deeply. Flatten it.") from None
    built_in = built_in_templates()[path.name].read_text(encoding="utf-8")
    offered = find_undeclared_variables(environment().parse(built_in))
    if unknown := used - offered:
        raise InputError(f"in {path}: {describe_unknown('variable', min(unknown), offered)}")
    for literal in tree.find_all(nodes.TemplateData):
        for found in re.finditer(r"\{ ?((\w+)[\w.]*) ?\}", literal.data):
            if found[2] in offered:
                raise InputError(f"{path} has {found[0]}, which would be sent as it is. Write {{{{ {found[1]} }}}}.")
    return tree


def _shows_the_rules(path: Path, replacements: Replacements) -> bool:
    marker, seat = "31415926", 0 if path.stem == "player" else None
    try:
        rules = Rules(seat, 2, f"Rule {marker}.", 10)
        return marker in Templates(replacements).render(path.stem, rules=rules, persona="")
    except Exception:  # It may need more of a real game's rules than this sample has.
        return "rules.text" in dict(replacements)[path.name]
