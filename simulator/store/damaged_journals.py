"""What becomes of a damaged journal: the file is kept, and every reply that can still be read is used."""

import contextlib
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from actors.models.provider import Reply
from simulator.store import parts
from simulator.store.journal import journal_path, journals
from simulator.store.journal_records import Gap, read_records
from simulator.store.part_writer import replace_durably
from simulator.store.rows import REPLAY_COLUMNS, Row, stored_key, stored_reply
from simulator.store.schemas import JOURNALS

# By episode, attempt, key and request hash: a reply, its cost and its latency.
Recovered = dict[tuple[object, ...], tuple[Reply, float | None, float | None]]

_DISK_BLOCK = 4096
# So many records of episodes may rest on the one record of calls that a crash can tear.
_RECORDS_PER_TORN_END = 2


class Damage(NamedTuple):
    path: Path
    what: str
    # Whether replies that had reached the disk may be lost.
    loses_replies: bool

    def __str__(self) -> str:
        return f"{self.path} is damaged: {self.what}"


def find_damage(folder: Path) -> Iterator[Damage]:
    """Yield what is wrong with a folder's journals, apart from a torn end."""
    for part in sorted({*journals(folder, "episodes"), *journals(folder, "calls")}):
        episodes, calls = journal_path(folder, "episodes", part), journal_path(folder, "calls", part)
        needed, unreadable, _ = _scan(episodes, "episodes", lambda batch: pc.max(batch["calls_before"]).as_py())
        if unreadable:  # They are played again from their calls, at no cost.
            yield Damage(episodes, f"{unreadable:,} of its bytes cannot be read", loses_replies=False)
        held, unreadable, is_blank_end = _scan(calls, "calls", len)
        unbacked = [count for count in needed if count > sum(held)]
        if unreadable:
            is_lossy = unreadable > _DISK_BLOCK or not is_blank_end
            yield Damage(calls, f"{unreadable:,} of its bytes cannot be read", is_lossy)
        elif len(unbacked) > (_RECORDS_PER_TORN_END if calls.exists() else 0) and episodes.exists():
            yield Damage(episodes, f"{calls.name} has lost {max(unbacked) - sum(held):,} or more of its calls", True)


def _scan(path: Path, kind: str, count: Callable[[pa.RecordBatch], int]) -> tuple[list[int], int, bool]:
    """Return a count for each sound batch, the number of damaged bytes, and whether those are only a blank end."""
    counts, gaps = [], []
    with contextlib.suppress(FileNotFoundError):  # It has been folded.
        for record in read_records(path, JOURNALS[kind]):
            if not isinstance(record, Gap):
                counts.append(count(record))
            elif not record.is_torn_end:
                gaps.append(record)
    return counts, sum(gap.size for gap in gaps), all(gap.is_blank_end for gap in gaps)


def keep(damage: Damage) -> Path:
    """Copy a damaged journal to a name under which it is never folded or deleted, and return that."""
    draft = shutil.copyfile(damage.path, damage.path.with_name("damaged.tmp"))
    # A journal's number is used again if none of its rows could be folded.
    kept = draft.with_name(f"damaged-{damage.path.stem}-{damage.path.stat().st_mtime_ns}.kept")
    replace_durably(draft, kept)
    return kept


def recovered_replies(folder: Path) -> Recovered:
    """Return the replies in the kept journals that `calls` lacks.

    They cannot simply be added to it, since their prompts build on lost ones. Each is stored when it is asked for.
    """
    found: Recovered = {}
    for path in (folder / "journal").glob("damaged-calls-*.kept"):
        for record in read_records(path, JOURNALS["calls"]):
            for row in () if isinstance(record, Gap) else record.to_pylist():
                found[_identity(row)] = (stored_reply(row), row["cost"], row["latency"])
    if found:
        episodes = pc.field("episode").isin({identity[0] for identity in found})
        for row in parts.read(folder, "calls", REPLAY_COLUMNS, episodes).to_pylist():
            found.pop(_identity(row), None)
    return found


def _identity(row: Row) -> tuple[object, ...]:
    return row["episode"], row["attempt"], *stored_key(row)
