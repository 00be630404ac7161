"""Loads the tools that the setting `tools` names: functions, FILE.py:name, a whole file, or an MCP server."""

import inspect
import re
import shlex
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import msgspec

from actors.base.errors import InputError
from actors.base.keys import find_key
from actors.core.mcp_tools import McpServer
from actors.core.tools import FunctionTool, Tool
from simulator.study.loading.fingerprint import code_fingerprint, file_digest
from simulator.study.loading.source_files import sources
from simulator.study.loading.user_files import UserFiles, names_a_file
from simulator.ui.paths import expand_user

MCP = "mcp:"
NO_TOOLS = "none"
_HOW = "Give FILE.py:name, FILE.py, mcp:COMMAND, mcp:URL or none. Join several with +, since commas make a sweep."
# A + separates two sources only after a file or a function's name, or before a server.
_SEPARATOR = re.compile(rf"(\.py(?::\w+)?)\+|()\+(?={MCP})")


class ToolSource(NamedTuple):
    """What one entry of the setting gives."""

    label: str
    # What gives it again from any folder. For a function from Python, that is the function.
    reference: object
    tools: list[Tool]
    identity: object
    files: set[Path]


class ToolSources:
    """Loads each source once for a study."""

    def __init__(self, files: UserFiles) -> None:
        self._files = files
        self._loaded: dict[tuple[object, Path], ToolSource] = {}

    def load(self, given: object, folder: Path) -> list[ToolSource]:
        entries = _entries(given)
        for entry in entries:
            if (key := (_key_of(entry), folder)) not in self._loaded:
                self._loaded[key] = self._load(entry, folder)
        return [self._loaded[_key_of(entry), folder] for entry in entries]

    def _load(self, entry: Any, folder: Path) -> ToolSource:
        if not isinstance(entry, str):
            return _of_functions(getattr(entry, "__name__", ""), entry, [entry])
        if entry.startswith(MCP):
            return _of_server(entry, folder)
        if not names_a_file(entry):
            raise InputError(f"{entry!r:.100} names no tool. {_HOW}")
        file, _, name = entry.rpartition(":") if ".py:" in entry else (entry, "", "")
        reference = f"{(folder / expand_user(file)).resolve()}{':' if name else ''}{name}"
        if name:
            return _of_functions(entry, reference, [self._files.get(entry, folder)])
        module = self._files.module(file, folder)
        members = {key: value for key, value in vars(module).items() if inspect.isfunction(value)}
        own = [key for key, value in members.items() if value.__module__ == module.__name__ and key[0] != "_"]
        if not (functions := [members[key] for key in vars(module).get("__all__", own) if key in members]):
            raise InputError(f"{file} defines no public function. If it is an MCP server, write {MCP}{file}.")
        return _of_functions(entry, reference, functions)


def _key_of(entry: object) -> object:
    return entry if isinstance(entry, str) else id(entry)  # The loaded source holds the function, and so its id.


def _entries(given: object) -> list[object]:
    if isinstance(given, list | tuple):
        return [entry for each in given for entry in _entries(each)]
    if not isinstance(given, str | Path):
        return [] if given is None else [given]
    text = str(given).strip()
    if text.startswith("["):
        try:
            return _entries(msgspec.json.decode(text, type=list[str]))
        except msgspec.DecodeError as error:
            raise InputError(f"tools is not a JSON list of names: {error}.") from None
    if text.lower() in (NO_TOOLS, ""):
        return []
    return [part.strip() for part in _SEPARATOR.sub("\\1\0", text).split("\0")]


def _of_functions(label: str, reference: object, functions: Sequence[Callable[..., Any]]) -> ToolSource:
    for function in functions:
        if not inspect.isroutine(function) and not hasattr(function, "__wrapped__"):
            raise InputError(f"{function!r:.80} is no tool. Give a function that is defined with def.")
    tools: list[Tool] = [FunctionTool(function) for function in functions]
    files: set[Path] = set()
    code = [code_fingerprint(function, files).meaning for function in functions]
    return ToolSource(label, reference, tools, (_described(tools), code), files)


def _of_server(entry: str, folder: Path) -> ToolSource:
    text = entry.removeprefix(MCP).strip()
    is_url = text.startswith(("http://", "https://"))
    if find_key(text) or (is_url and urlsplit(text).query):
        raise InputError("an MCP server's command or URL is stored with the results, so it may hold no key or query.")
    target: str | list[str] = text
    files: set[Path] = set()
    if not is_url:
        script = (folder / expand_user(text)).resolve()
        is_script = script.suffix == ".py" and script.is_file()
        target = [sys.executable, str(script)] if is_script else _command(text, folder)
        text = str(script) if is_script else shlex.join(target)
        files = {path for path in map(Path, target[1:]) if path.is_absolute() and path.is_file()}
    tools: list[Tool] = list(McpServer(entry, target, folder).tools())
    if not tools:
        raise InputError(f"the MCP server {entry} lists no tools.")
    files |= set(sources(path for path in files if path.suffix == ".py"))
    # An address is no part of an id, but a command's arguments may change what its server does.
    words = [] if is_url else [word for word in target[1:] if Path(word) not in files]
    return ToolSource(entry, MCP + text, tools, (_described(tools), words, sorted(map(file_digest, files))), files)


def _command(text: str, folder: Path) -> list[str]:
    """Split a command into words, of which those that name files become absolute. No shell reads it."""
    try:
        words = shlex.split(text)
    except ValueError as error:
        raise InputError(f"the command {text!r:.100} cannot be read: {error}.") from None
    if not words:
        raise InputError(f"{MCP} names no server. {_HOW}")
    paths = [folder / expand_user(word) for word in words]
    return [str(path.absolute()) if path.is_file() else word for word, path in zip(words, paths, strict=True)]


def _described(tools: list[Tool]) -> str:
    """Return what a model is told of the tools. Their docstrings count, unlike those of other code."""
    return msgspec.json.encode([tool.spec for tool in tools]).decode()
