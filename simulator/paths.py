"""Paths as users type them."""

import os
from os import PathLike
from pathlib import Path


def expanded(path: str | PathLike[str]) -> Path:
    """Unlike Path.expanduser, this leaves an unknown ~user as it is instead of raising."""
    return Path(os.path.expanduser(path))  # noqa: PTH111
