"""What code and templates say, without their comments and layout."""

import ast
from functools import lru_cache
from typing import Any, NamedTuple

from actors.base.templates import environment

# Code that names one of these may put a docstring in a prompt.
DOCSTRING_READERS = frozenset(("__doc__", "getdoc", "model_json_schema"))
_DOCUMENTED = (ast.Module, ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef)
# They say how something was written. The tree of a `u"..."` has a `kind`.
_LAYOUT_FIELDS = ("kind", "simple", "type_comment", "type_ignores")


class ParsedCode(NamedTuple):
    # The syntax tree as text, which is the same in every version of Python.
    tree: str
    docstrings: tuple[str, ...]
    reads_docstrings: bool
    # The name and first line of each function.
    functions: tuple[tuple[str, int], ...]


@lru_cache(maxsize=256)
def parse_code(source: str | bytes) -> ParsedCode:
    if isinstance(source, str) and source[:1].isspace():  # A method. Dedenting it would change its strings.
        tree: ast.AST = ast.parse(f"if True:\n{source}").body[0].body[0]  # type: ignore[attr-defined]
    else:
        tree = ast.parse(source)
    docstrings, functions, names = [], [], set[object]()
    for node in ast.walk(tree):
        names.update(getattr(node, field, None) for field in ("id", "attr", "name") if not isinstance(node, ast.stmt))
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            functions.append((node.name, min(each.lineno for each in (node, *node.decorator_list))))
        if isinstance(node, _DOCUMENTED) and (docstring := ast.get_docstring(node, clean=False)) is not None:
            docstrings.append(docstring)
            node.body = node.body[1:]
    return ParsedCode(repr(_plain(tree)), tuple(docstrings), not DOCSTRING_READERS.isdisjoint(names), tuple(functions))


def _plain(node: Any) -> object:
    if isinstance(node, list):
        return [_plain(item) for item in node]
    if not isinstance(node, ast.AST):
        return node
    # Empty fields are left out, since each version of Python adds some.
    fields = [(name, value) for name, value in ast.iter_fields(node) if value not in (None, [])]
    return type(node).__name__, [(name, _plain(value)) for name, value in fields if name not in _LAYOUT_FIELDS]


@lru_cache(maxsize=1024)
def parse_template(text: str) -> str:
    """Return a template's tokens as text, less its comments and the spaces within its tags."""
    tokens: list[tuple[str, str]] = []
    for _, kind, value in environment().lex(text):
        if kind == "data" and tokens and tokens[-1][0] == "data":
            tokens[-1] = (kind, tokens[-1][1] + value)
        elif value and kind != "whitespace" and not kind.startswith("comment"):
            tokens.append((kind, "" if kind.endswith(("_begin", "_end")) else value))
    return repr(tokens)
