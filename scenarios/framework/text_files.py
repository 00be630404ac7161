"""Reads the text and TOML files that users write, with errors that say what to mend."""

import gzip
import io
import re
import tomllib
import unicodedata
import zlib
from pathlib import Path
from typing import Any

from actors.base.errors import InputError

_MAX_BYTES = 64 << 20
_MAX_DEPTH = 50


def read_text(path: Path, most_bytes: int = _MAX_BYTES) -> str:
    """Return a UTF-8 file's text, unpacked if it is a .gz, less any byte-order mark and with plain line ends."""
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            content = file.read(most_bytes + 1)
        if len(content) > most_bytes:
            raise InputError(f"{path} is larger than {most_bytes >> 20} MB, the most for such a file.")
        return io.StringIO(content.decode("utf-8-sig"), newline=None).read()
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}.") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}:{line}: this is not UTF-8 text. Save the file again as UTF-8.") from None


def read_toml(path: Path) -> dict[str, Any]:
    """Return the content of a TOML file, or raise InputError."""
    text = read_text(path)
    if re.search(rf"(?m)^[ \t\[]*+(?:[\w-]++\.){{{_MAX_DEPTH}}}", text):  # Such a key takes very long to parse.
        raise nesting_error(path)
    try:
        content: dict[str, Any] = checked_depth(tomllib.loads(text), path)
        return content
    except RecursionError:
        raise nesting_error(path) from None
    except tomllib.TOMLDecodeError as error:
        lines, found = text.split("\n"), re.search(r"line (\d+), column (\d+)", str(error))
        line, column = map(int, found.groups()) if found else (len(text.splitlines()), 0)
        character = lines[line - 1][column - 1 : column] if found else ""
        if not character.isascii():
            name = unicodedata.name(character, "character").lower()
            raise InputError(
                f"{path}:{line}: column {column} holds a {name} (U+{ord(character):04X}), which TOML allows only "
                "within quotation marks. Type that part again with plain spaces and straight quotation marks."
            ) from None
        raise InputError(f"{path}:{line}: this is not valid TOML: {error}.") from None


def checked_depth(value: Any, source: object) -> Any:
    """Return `value`, or raise an InputError that names `source` if it is nested too deeply."""
    layer = [value]
    for _ in range(_MAX_DEPTH + 1):
        nested = [node.values() if isinstance(node, dict) else node for node in layer if isinstance(node, dict | list)]
        layer = [child for children in nested for child in children]
        if not layer:
            return value
    raise nesting_error(source)


def nesting_error(source: object) -> InputError:
    return InputError(f"{source} nests lists or tables more than {_MAX_DEPTH} deep. Flatten it.")
