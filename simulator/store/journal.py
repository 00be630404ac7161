"""Append-only Arrow IPC streams, which hold a run's rows until they are folded into Parquet."""

import io
import itertools
import os
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from simulator.store.journal_records import BLANK_CHECKSUM, Gap, read_records, with_checksum
from simulator.store.rows import Row
from simulator.store.schemas import JOURNALS, RECORDS, TABLES, with_all_columns


def journal_path(folder: Path, kind: str, part: int) -> Path:
    return folder / "journal" / f"{kind}-{part:05}.arrows"


def journals(folder: Path, kind: str) -> dict[int, Path]:
    return {part_number(path): path for path in sorted((folder / "journal").glob(f"{kind}-[0-9]*.arrows"))}


def part_number(path: Path) -> int:
    return int(path.stem.split("-")[1])


class JournalWriter:
    def __init__(self, path: Path, kind: str) -> None:
        self.rows: list[Row] = []
        self._schema = JOURNALS[kind]
        self._file = path.open("xb", buffering=0)
        self._encoded = io.BytesIO()
        # Each prompt repeats the one before, so compression saves most of the disk.
        options = pa.ipc.IpcWriteOptions(compression="zstd", use_threads=False)
        self._stream = pa.ipc.new_stream(self._encoded, self._schema, options=options)
        self._unwritten = b""

    def flush(self) -> None:
        """Write and sync the rows. After an OSError the file ends in a torn record, which the next flush completes."""
        if self.rows:
            self._stream.write_batch(pa.RecordBatch.from_pylist(self.rows, self._schema), BLANK_CHECKSUM)
            self._unwritten += with_checksum(self._encoded.getvalue())
            self._encoded.truncate(self._encoded.seek(0))
            self.rows.clear()
        if self._unwritten:
            while self._unwritten:
                self._unwritten = self._unwritten[self._file.write(self._unwritten) :]
            os.fsync(self._file.fileno())

    def close(self) -> None:
        self._file.close()


def read_journal(path: Path) -> Iterator[pa.RecordBatch]:
    """Yield the batches before the first that is torn or damaged. Later ones build on it, so they cannot stand."""
    records = read_records(path, JOURNALS[path.name.partition("-")[0]])
    return itertools.takewhile(lambda record: not isinstance(record, Gap), records)


def journal_batches(path: Path) -> Iterator[pa.RecordBatch]:
    """Read a journal's rows, less the episodes whose calls did not survive."""
    kind, _, part = path.name.partition("-")
    if kind == "calls":
        return read_journal(path)
    calls_path = path.with_name(f"calls-{part}")
    calls = sum(batch.num_rows for batch in read_journal(calls_path)) if calls_path.exists() else 0
    return (batch.filter(pc.less_equal(batch["calls_before"], calls)) for batch in read_journal(path))


def extract_table(batch: pa.RecordBatch, name: str) -> pa.RecordBatch:
    """Return one table's rows from a journal's batch."""
    if name not in RECORDS:
        present = [column for column in TABLES[name].names if column in batch.schema.names]
        return with_all_columns(batch.select(present), TABLES[name])
    if name not in batch.schema.names:
        return pa.RecordBatch.from_pylist([], RECORDS[name])
    nested = batch.column(name)
    episodes = batch.column("episode").take(pc.list_parent_indices(nested))
    columns = [episodes, *nested.flatten().flatten()]
    return with_all_columns(pa.RecordBatch.from_arrays(columns, RECORDS[name].names[: len(columns)]), RECORDS[name])


def journal_kind(name: str) -> str:
    return "calls" if name == "calls" else "episodes"
