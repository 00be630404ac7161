"""Paths as users type them, and writing to them safely."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path

from actors.base.errors import InputError
from simulator.ui.terminal import log


def expand_user(path: str | PathLike[str]) -> Path:
    """Expand a leading ~. Unlike Path.expanduser, this leaves an unknown ~user as it is instead of raising."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def run_folder(out: str | PathLike[str] | None, name: str) -> Path:
    """Return the folder to run into: `out`, or else runs/`name`."""
    path = Path("runs", name) if out is None else expand_user(out)
    if not path.is_absolute() and "working_dir_files" in Path.cwd().parts:
        # `ray job submit --working-dir` runs us in a copy that Ray deletes, and that the next job would not find.
        path = Path.home() / path
        log.warning(f"this job's working folder is temporary, so the run folder is {path}")
    return path


@contextmanager
def written_aside(path: Path, make_parents: bool = False) -> Iterator[Path]:
    """Yield a place at which to make a file or a folder, which becomes `path` once the block has ended well.

    So a failure leaves what was there before, and nothing that looks whole.
    """
    target = Path(os.path.realpath(path))  # A link stays a link.
    try:
        if target.exists() and not (target.is_file() or target.is_dir()):  # A device or a pipe cannot be replaced.
            yield path
            return
        if make_parents:
            target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".draft-") as scratch:
            yield (draft := Path(scratch, target.name))
            if draft.is_file():
                with draft.open("rb+") as file:
                    os.fsync(file.fileno())
            if target.exists() and target.is_dir() == draft.is_dir():
                shutil.copymode(target, draft)
            draft.replace(target)
    except OSError as error:
        cause = error.strerror or error
        raise InputError(f"cannot write {path}: {cause}. Mend that, or choose another place.") from None
