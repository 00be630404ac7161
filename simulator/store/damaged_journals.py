"""What becomes of a damaged journal: the file is kept, and every reply that can still be read is used."""

import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import pyarrow.compute as pc

from actors.models.provider import Reply
from simulator.store import parts
from simulator.store.journal import journals
from simulator.store.journal_records import Gap, read_records
from simulator.store.part_writer import replace_durably
from simulator.store.rows import REPLAY_COLUMNS, Row, stored_key, stored_reply
from simulator.store.schemas import JOURNALS

# By episode, attempt, key and request hash: a reply, its cost and its latency.
Recovered = dict[tuple[object, ...], tuple[Reply, float | None, float | None]]

_DISK_BLOCK = 4096


class Damage(NamedTuple):
    path: Path
    unreadable: int
    # Whether replies that had reached the disk may be among the unreadable bytes.
    loses_replies: bool

    def __str__(self) -> str:
        return f"{self.path} is damaged: {self.unreadable:,} of its bytes cannot be read"


def find_damage(folder: Path) -> Iterator[Damage]:
    """Yield the journals that hold anything but sound records and a torn end."""
    for kind, schema in JOURNALS.items():
        for path in journals(folder, kind).values():
            try:
                gaps = [each for each in read_records(path, schema) if isinstance(each, Gap) and not each.is_torn_end]
            except FileNotFoundError:  # A live run folded it just now.
                continue
            if gaps:
                is_lossy = any(gap.size > _DISK_BLOCK or not gap.is_blank_end for gap in gaps)
                # Episodes are played again from their calls, at no cost.
                yield Damage(path, sum(gap.size for gap in gaps), kind == "calls" and is_lossy)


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
