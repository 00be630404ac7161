"""Reads a folder's calls a few at a time. Their prompts can take a thousand times the room that they take on disk."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from actors.base.errors import InputError
from simulator.store import parts
from simulator.store.journal import extract_table, journal_batches, journals
from simulator.store.journalled_prompts import PROMPT_COLUMNS, with_whole_prompts
from simulator.store.schemas import CALLS

ROWS_AT_ONCE = 128


def stream_calls(folder: Path, columns: Sequence[str], episodes: pa.Array | None = None) -> Iterator[pa.RecordBatch]:
    """Yield the calls of some episodes, or of all, including those that are still in a journal."""
    unfolded = journals(folder, "calls")
    for number in sorted({*unfolded, *parts.parts(folder, "calls")}):
        try:
            # A part whose journal remains may be half of a fold; the journal is the truth.
            if number in unfolded and unfolded[number].exists():
                yield from _from_journal(unfolded[number], columns, episodes)
            else:
                yield from _from_part(parts.parts(folder, "calls")[number], columns, episodes)
        except (FileNotFoundError, KeyError):
            raise InputError(f"a run rearranged the files of {folder} while they were read. Try again.") from None


def _from_journal(path: Path, columns: Sequence[str], episodes: pa.Array | None) -> Iterator[pa.RecordBatch]:
    batches = (_of_episodes(batch, episodes) for batch in journal_batches(path))
    for batch in batches if PROMPT_COLUMNS.isdisjoint(columns) else with_whole_prompts(batches):
        yield extract_table(batch, "calls").select(columns)


def _from_part(path: Path, columns: Sequence[str], episodes: pa.Array | None) -> Iterator[pa.RecordBatch]:
    schema = pa.schema([CALLS.field(name) for name in columns])
    try:
        with pq.ParquetFile(path, page_checksum_verification=True) as file:
            held = [name for name in file.schema_arrow.names if name in ("episode", *columns)]
            for group in range(file.num_row_groups):
                if episodes is not None and not _of_episodes(file.read_row_group(group, ["episode"]), episodes):
                    continue
                for batch in file.iter_batches(ROWS_AT_ONCE, [group], held, use_threads=False):
                    rows = _of_episodes(batch, episodes)
                    # An older format lacks the later columns.
                    arrays = [rows[name] if name in held else pa.nulls(len(rows)) for name in columns]
                    yield pa.RecordBatch.from_arrays(arrays, columns).cast(schema)
    except (pa.ArrowException, OSError) as error:
        if isinstance(error, MemoryError) or getattr(error, "errno", None):
            raise
        raise InputError(f"{path} is damaged: it is cut short or corrupt. Restore it from a copy.") from None


def _of_episodes(rows: pa.RecordBatch, episodes: pa.Array | None) -> pa.RecordBatch:
    return rows if episodes is None else rows.filter(pc.is_in(rows["episode"], episodes))
