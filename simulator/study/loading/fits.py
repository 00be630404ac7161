"""Finds the populations that `mindmeet explain` fitted to a run folder, for `clone/DIR`."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

from actors.base.errors import InputError
from simulator.ui.paths import expand_user

_FOLDER = "clones"
_MAX_BYTES = 256 << 20


def digest_of_ids(episodes: Iterable[str]) -> str:
    return hashlib.sha256(" ".join(sorted(episodes)).encode()).hexdigest()


def fit_path(folder: Path) -> Path:
    """Return where the fit to a folder's finished episodes belongs.

    Its name is a digest of them. So a folder that has grown has none, and runs that used an earlier fit keep theirs.
    """
    import pyarrow.parquet as pq  # Arrow is slow to import.

    finished = set()
    for part in (folder / "episodes").glob("part-*.parquet"):
        with pq.ParquetFile(part) as file:
            rows = file.read(["episode", "status"]).to_pylist()
        finished |= {row["episode"] for row in rows if row["status"] == "ok"}
    return folder / _FOLDER / f"{digest_of_ids(finished)[:16]}.json"


def read_fit(given: str, base: Path) -> tuple[Path, bytes]:
    """Return the path and the checked contents of a run folder's fit, or of a fit that is named as a file."""
    from actors.minds.strategies.storage import decode_populations  # So is NumPy.

    path = (base / expand_user(given)).resolve()
    if given and (path / "manifest.json").is_file():
        path = fit_path(path)
        if not path.exists():
            cause = "has other episodes than when it was explained" if path.parent.exists() else "is not explained yet"
            raise InputError(f"{given} {cause}, so it has no fit. Run `mindmeet explain {given}`.")
    if not (path.suffix == ".json" and path.is_file() and path.stat().st_size <= _MAX_BYTES):
        raise InputError(
            f"clone/DIR needs a run folder, and {given!r} is none. Make one with `mindmeet import` or "
            "`mindmeet run`, and then `mindmeet explain` it. For an absolute path, write clone//path."
        )
    contents = path.read_bytes()
    try:
        decode_populations(contents)
    except InputError as error:
        raise InputError(f"{path} holds no fit: {error}. `mindmeet explain` makes one.") from None
    return path, contents
