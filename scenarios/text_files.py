"""Reading the data files that users type."""

import re
import tomllib
from pathlib import Path
from typing import Any

from actors.errors import InputError

_MOST_BYTES = 64 << 20


def read_text(path: Path) -> str:
    """Without a byte-order mark, and with one kind of line end."""
    try:
        if path.stat().st_size > _MOST_BYTES:
            raise InputError(f"{path} is larger than {_MOST_BYTES >> 20} MB. Split it.")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}:{line}: this is not UTF-8 text. Save the file again as UTF-8.") from None


def read_toml(path: Path) -> dict[str, Any]:
    text = read_text(path)
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        found = re.search(r"line (\d+)", str(error))
        line = found[1] if found else len(text.splitlines())
        raise InputError(f"{path}:{line}: this is not valid TOML: {error}.") from None
