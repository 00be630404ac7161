"""The Parquet files of a run folder: one part for each table and run, made from that run's journal."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from actors.errors import InputError
from simulator.store.journal import journal_of, journals, part_of, read_journal, table_in
from simulator.store.schemas import JOURNALS, TABLES

_ROW_GROUP_BYTES = 32 << 20


def parts(folder: Path, name: str) -> dict[int, Path]:
    return {part_of(path): path for path in sorted((folder / name).glob("part-[0-9]*.parquet"))}


def fold(folder: Path) -> None:
    """Turn every journal into parts, and give each empty table a schema. Safe to repeat after a crash at any point."""
    for kind in JOURNALS:
        for part, journal in journals(folder, kind).items():
            for name in (name for name in TABLES if journal_of(name) == kind):
                batches = (table_in(batch, name) for batch in read_journal(journal))
                _write(folder, name, part, batches)
            journal.unlink()
    for name in TABLES:
        held = parts(folder, name)
        if not held:
            _write(folder, name, 0, ())
        elif 0 in held and len(held) > 1:
            held[0].unlink()


def read(folder: Path, name: str, columns: Sequence[str] | None = None, where: pc.Expression = None) -> pa.Table:
    """A table's rows, including those still in a journal because a run is going on or was killed."""
    schema = TABLES[name]
    wanted = list(columns or schema.names)
    while True:
        unfolded = journals(folder, journal_of(name))
        # A part whose journal remains may be half of a fold; the journal is the truth.
        files = [path for part, path in parts(folder, name).items() if part not in unfolded]
        try:
            tables = [_read_part(path, schema, wanted, where) for path in files]
            for journal in unfolded.values():
                rows = pa.Table.from_batches([table_in(batch, name) for batch in read_journal(journal)], schema)
                tables.append((rows if where is None else rows.filter(where)).select(wanted))
        except FileNotFoundError:
            if any(path.is_symlink() and not path.exists() for path in [*files, *unfolded.values()]):
                raise
            continue  # A live run folded its journal just now.
        return pa.concat_tables([schema.empty_table().select(wanted), *tables])


def replace_durably(written: Path, path: Path) -> None:
    with written.open("rb+") as file:
        os.fsync(file.fileno())
    written.replace(path)


def _read_part(path: Path, schema: pa.Schema, columns: list[str], where: pc.Expression) -> pa.Table:
    try:
        return pq.read_table(path, columns=columns, filters=where, schema=schema, partitioning=None)
    except pa.ArrowException as error:
        raise InputError(f"{path} is damaged ({str(error)[-120:]}). Restore it from a copy.") from None


def _write(folder: Path, name: str, part: int, batches: Iterable[pa.RecordBatch]) -> None:
    """Part 0 is the empty one that only holds the schema; any other is kept only if it has rows."""
    # Written beside the journals, so that a reader of the table's folder never meets half a file.
    written = folder / "journal" / f"{name}.tmp"
    group: list[pa.RecordBatch] = []
    rows = size = 0
    with pq.ParquetWriter(written, TABLES[name], compression="zstd") as writer:
        for batch in batches:
            group.append(batch)
            rows, size = rows + batch.num_rows, size + batch.get_total_buffer_size()
            if size > _ROW_GROUP_BYTES:
                writer.write_table(pa.Table.from_batches(group))
                group, size = [], 0
        if group:
            writer.write_table(pa.Table.from_batches(group))
    if rows or part == 0:
        (folder / name).mkdir(exist_ok=True)
        replace_durably(written, folder / name / f"part-{part:05}.parquet")
    else:
        written.unlink()
