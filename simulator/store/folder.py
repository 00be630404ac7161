"""A run folder, open for writing."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

import filelock
import pyarrow as pa
import pyarrow.compute as pc

from actors.errors import InputError
from actors.runtime.protocol import Recalled
from simulator.store import manifest, parts
from simulator.store.journal import JournalWriter, journal_path
from simulator.store.manifest import Manifest
from simulator.store.rows import RECALL_COLUMNS, recalled
from simulator.store.schemas import FORMAT, TABLES
from simulator.study.plan import Plan


def is_run_folder(path: Path) -> bool:
    return os.path.exists(path / manifest.FILE)  # noqa: PTH110  (Path.exists raises where access is denied)


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.manifest = Manifest.read(path) if is_run_folder(path) else Manifest(FORMAT)
        self.manifest.write(path)
        parts.fold(path)

    def register(self, plan: Plan) -> None:
        self.manifest.add(plan)
        self.manifest.write(self.path)

    def stored_episodes(self) -> set[str]:
        return set(parts.read(self.path, "episodes", ["episode"])["episode"].to_pylist())

    def replies(self, stored: Collection[str]) -> dict[tuple[str, int], list[Recalled]]:
        """The journalled replies of unfinished episodes, by id and attempt."""
        unfinished = ~pc.field("episode").isin(pa.array(stored, pa.string()))
        replies = defaultdict(list)
        for row in parts.read(self.path, "calls", RECALL_COLUMNS, unfinished).to_pylist():
            replies[row["episode"], row["attempt"]].append(recalled(row))
        return replies

    @contextmanager
    def journals(self) -> Iterator["Journals"]:
        part = 1 + max(part for name in TABLES for part in parts.parts(self.path, name))
        opened = Journals(self.path, part)
        try:
            yield opened
        finally:
            opened.close()
            parts.fold(self.path)


class Journals:
    def __init__(self, folder: Path, part: int) -> None:
        self.calls = JournalWriter(journal_path(folder, "calls", part), "calls")
        self.episodes = JournalWriter(journal_path(folder, "episodes", part), "episodes")

    def flush(self) -> None:
        # Calls first: no episode is on disk without its calls.
        self.calls.flush()
        self.episodes.flush()

    def close(self) -> None:
        try:
            self.flush()
        finally:
            self.calls.close()
            self.episodes.close()


@contextmanager
def open_folder(path: Path) -> Iterator[RunFolder]:
    """The lock is the operating system's, so it ends with its process, however that ends."""
    lock = filelock.FileLock(path / "journal" / "lock", blocking=False)
    try:
        if not is_run_folder(path):
            for name in TABLES:
                if (path / name).exists():
                    raise InputError(f"{path} holds {name!r} but no {manifest.FILE}. Choose another folder.")
        (path / "journal").mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except filelock.Timeout:
        raise InputError(f"{path} is in use by another run. Wait for it, or choose another folder.") from None
    except OSError as error:
        raise _unwritable(path, error) from None
    try:
        try:
            folder = RunFolder(path)
        except OSError as error:
            raise _unwritable(path, error) from None
        yield folder
    finally:
        lock.release()


def _unwritable(path: Path, error: OSError) -> InputError:
    return InputError(f"cannot write to the run folder {path}: {error.strerror or error}. Choose another folder.")
