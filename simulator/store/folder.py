"""A run folder, open for writing."""

import errno
import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Protocol

import filelock
import pyarrow.compute as pc

from actors.base.errors import InputError
from simulator.store import manifest, parts
from simulator.store.damaged_journals import find_damage, keep
from simulator.store.journal import JournalWriter, journal_path
from simulator.store.journalled_prompts import add_prompt_change
from simulator.store.lost_parts import lost_parts
from simulator.store.manifest import Manifest
from simulator.store.prompt_changes import PromptEncoder
from simulator.store.rows import REPLAY_COLUMNS, Replies, Row, stored_key, stored_reply
from simulator.store.schemas import FORMAT, TABLES
from simulator.study.plan import Plan
from simulator.ui.terminal import log


def is_run_folder(path: Path) -> bool:
    return os.path.exists(path / manifest.FILE)  # noqa: PTH110  (Path.exists raises where access is denied)


class RunFolder:
    """Opening one checks it, upgrades its format and folds any journals that a killed run left."""

    def __init__(self, path: Path, pay_again: bool) -> None:
        self.path = path
        self.manifest = Manifest.read(path) if is_run_folder(path) else Manifest(FORMAT)
        if lost := lost_parts(path, self.manifest.parts):
            raise InputError(f"{lost}. Restore that from a copy, or run into another folder.")
        parts.check(path)
        self._keep_damaged_journals(pay_again)
        if self.manifest.format < FORMAT:  # The number is raised last, so that a crash here is repaired next time.
            parts.upgrade(path)
            self.manifest.format = FORMAT
        self.manifest.write(path)
        self._fold()

    def _keep_damaged_journals(self, pay_again: bool) -> None:
        for damage in sorted(find_damage(self.path), key=lambda damage: not damage.loses_replies):
            if damage.loses_replies and not pay_again:
                raise InputError(
                    f"{damage}. Nothing has been changed. Restore the journal from a copy, or add "
                    "--pay-again (pay_again=True) to use every reply that can be read and pay for the rest again."
                )
            log.warning(f"{damage}. It is kept as {keep(damage).name}, and its episodes are played from their replies")

    def _fold(self) -> None:
        parts.fold(self.path)
        # Part 0 holds no rows.
        held = {name: [number for number in parts.parts(self.path, name) if number] for name in TABLES}
        if held != self.manifest.parts:
            self.manifest.parts = held
            self.manifest.write(self.path)

    def register(self, plan: Plan) -> None:
        self.manifest.add(plan)
        self.manifest.write(self.path)

    def replies(self) -> Replies:
        """The journalled replies of the attempts that have not ended."""
        ended = parts.read(self.path, "episodes", ["episode", "attempt", "status"])
        failed = ended.filter(pc.field("status") != "ok")
        last_attempts = dict(zip(failed["episode"].to_pylist(), failed["attempt"].to_pylist(), strict=True))
        finished = ended.filter(pc.field("status") == "ok")["episode"].combine_chunks()
        replies: Replies = defaultdict(dict)
        for batch in parts.read(self.path, "calls", REPLAY_COLUMNS, ~pc.field("episode").isin(finished)).to_batches():
            for row in batch.to_pylist():
                if row["attempt"] > last_attempts.get(row["episode"], -1):
                    replies[row["episode"], row["attempt"]][stored_key(row)] = stored_reply(row)
        return replies

    @contextmanager
    def journals(self) -> Iterator["Journals"]:
        """Open new journals, and fold them into Parquet at the end of the block."""
        part = 1 + max(part for name in TABLES for part in parts.parts(self.path, name))
        opened = Journals(self.path, part)
        try:
            yield opened
        finally:
            opened.close()
            self._keep_damaged_journals(pay_again=True)
            self._fold()


class Sink(Protocol):
    """Where a run's rows go."""

    def add_call(self, row: Row) -> None: ...
    def add_episode(self, row: Row) -> None: ...
    def flush(self) -> None: ...


class Journals:
    def __init__(self, folder: Path, part: int) -> None:
        self.calls = JournalWriter(journal_path(folder, "calls", part), "calls")
        self.episodes = JournalWriter(journal_path(folder, "episodes", part), "episodes")
        self._calls_added = 0
        self._prompts = PromptEncoder()

    def add_call(self, row: Row) -> None:
        add_prompt_change(row, self._prompts)
        self.calls.rows.append(row)
        self._calls_added += 1

    def add_episode(self, row: Row) -> None:
        self._prompts.forget(row["episode"])
        self.episodes.rows.append(row | {"calls_before": self._calls_added})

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
def open_folder(path: Path, pay_again: bool = False) -> Iterator[RunFolder]:
    """Create or open a run folder, and lock it. The operating system frees the lock however the process ends."""
    lock = filelock.FileLock(path / "journal" / "lock", blocking=False, fallback_to_soft=False)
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
        if error.errno in (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP):
            raise InputError(f"the file system of {path} has no file locks. Choose a folder on another.") from None
        raise _unwritable(path, error) from None
    try:
        try:
            folder = RunFolder(path, pay_again)
        except OSError as error:
            raise _unwritable(path, error) from None
        yield folder
    finally:
        lock.release()


def _unwritable(path: Path, error: OSError) -> InputError:
    fix = "Free some space" if error.errno in (errno.ENOSPC, errno.EDQUOT) else "Choose another folder"
    return InputError(f"cannot write to the run folder {path}: {error.strerror or error}. {fix}.")
