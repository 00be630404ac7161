"""Prompt templates: the built-in files, and a user's replacements for them."""

import json
import re
from functools import cache, lru_cache
from pathlib import Path

import jinja2

AGENT_TEMPLATES = Path(__file__).parent / "templates"

_PLAIN = (str, int, bool, type(None))
# Line breaks that JSON leaves alone, and the openings of chat-template tokens such as <|im_start|> and [INST].
_COULD_POSE = re.compile(r"[\x85\u2028\u2029]|<(?=[|\uff5c/A-Za-z<])|\[(?=/?[A-Z_]{3,}\])")


def quoted(text: object) -> str:
    """Someone's words as one quoted line, from which they cannot break out to pose as the rules or another speaker."""
    return _COULD_POSE.sub(lambda match: f"\\u{ord(match[0]):04x}", json.dumps(str(text), ensure_ascii=False))


def number(value: float) -> str:
    return f"{value:.15g}"


def environment(loader: jinja2.BaseLoader | None = None) -> jinja2.Environment:
    built = jinja2.Environment(
        loader=loader, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True, auto_reload=False
    )
    built.filters |= {"quoted": quoted, "number": number}
    return built


# (file name, text) of each of the user's replacements. They travel as text, so workers need no access to the files.
Replacements = tuple[tuple[str, str], ...]


class Templates:
    def __init__(self, folder: Path, replacements: Replacements) -> None:
        loaders = [jinja2.DictLoader(dict(replacements)), jinja2.FileSystemLoader(folder)]
        self._environment = environment(jinja2.ChoiceLoader(loaders))
        self._replacements = replacements
        self._loaded: dict[str, jinja2.Template] = {}
        self._render_again = lru_cache(maxsize=2048, typed=True)(self._render)

    def render(self, name: str, /, **variables: object) -> str:
        """Most questions are the same in every episode, and rendering them would be a fifth of a bot's time."""
        for value in variables.values():
            if type(value) not in _PLAIN and not (type(value) is tuple and set(map(type, value)) == {str}):
                return self._render(name, **variables)
        return self._render_again(name, **variables)

    def beside(self, folder: Path) -> "Templates":
        """Another folder's, with the same replacements."""
        return templates(folder, self._replacements)

    def _render(self, name: str, /, **variables: object) -> str:
        if name not in self._loaded:
            template = self._loaded[name] = self._environment.get_template(f"{name}.jinja")
            template.globals = dict(template.globals)  # Jinja copies its chain of them at each render, slowly.
        return self._loaded[name].render(variables).strip()


@cache
def templates(folder: Path, replacements: Replacements = ()) -> Templates:
    return Templates(folder, replacements)
