"""Reading a user's folder of prompt templates, and refusing one that would fail in the middle of a run."""

from pathlib import Path

import jinja2
from jinja2.meta import find_undeclared_variables

from actors.errors import InputError, unknown
from actors.prompts.library import AGENT_TEMPLATES, Replacements, environment
from scenarios.base import SCENARIO_TEMPLATES

_BUILT_IN = {path.name: path for folder in (AGENT_TEMPLATES, SCENARIO_TEMPLATES) for path in folder.glob("*.jinja")}
# Templates that only some arms use, so that editing one repays no others.
_ONLY_WITH = {
    "moderator.jinja": "model moderator",
    "matrix_public.jinja": "model moderator",
    "placebo.jinja": "placebo",
}


def read_replacements(folder: Path) -> Replacements:
    files = sorted(path for path in folder.glob("*") if path.is_file() and not path.name.startswith("."))
    if not any(path.suffix == ".jinja" for path in files):
        raise InputError(f"templates must be a folder of .jinja files, and {folder} is not.")
    return tuple((path.name, _checked(path)) for path in files if path.suffix == ".jinja")


def in_use(replacements: Replacements, *, models: bool, model_moderator: bool, placebo: bool) -> Replacements:
    present = {None: models, "model moderator": model_moderator, "placebo": placebo}
    return tuple((name, text) for name, text in replacements if present[_ONLY_WITH.get(name)])


def _checked(path: Path) -> str:
    if path.name not in _BUILT_IN:
        raise InputError(f"in {path.parent}: {unknown('template', path.name, _BUILT_IN)}")
    try:
        text = path.read_text(encoding="utf-8-sig")
        used = _variables(text)
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from None
    except jinja2.TemplateSyntaxError as error:
        raise InputError(f"{path}:{error.lineno}: {error.message}") from None
    offered = _variables(_BUILT_IN[path.name].read_text(encoding="utf-8"))
    for name in sorted(used - offered):
        raise InputError(f"in {path}: {unknown('variable', name, offered)}")
    return text


def _variables(text: str) -> set[str]:
    return find_undeclared_variables(environment().parse(text))
