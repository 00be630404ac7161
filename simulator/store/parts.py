"""The Parquet files of a run folder: one part for each table and run, made from that run's journal."""

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from actors.base.errors import InputError
from simulator.store.journal import extract_table, journal_batches, journal_kind, journals, part_number
from simulator.store.journalled_prompts import PROMPT_COLUMNS, with_whole_prompts
from simulator.store.part_writer import PartWriter
from simulator.store.schemas import TABLES, with_all_columns

_BATCH_ROWS = 4096
# Each holds a whole prompt.
_CALL_ROWS = 256
_MAX_PARTS = 6
_MERGED = "-merged"


def parts(folder: Path, name: str) -> dict[int, Path]:
    """Return a table's files by number. A merged part replaces all up to its number, which a crash may have left."""
    found: dict[int, Path] = {}
    for path in sorted(
        (folder / name).glob("part-[0-9]*.parquet"), key=lambda path: (part_number(path), len(path.name))
    ):
        if is_merged(path):
            found.clear()
        found[part_number(path)] = path
    return found


def is_merged(path: Path) -> bool:
    return _MERGED in path.name


def check(folder: Path) -> None:
    """Raises InputError if a part has lost its end, where Parquet keeps its index."""
    for path in (path for name in TABLES for path in parts(folder, name).values()):
        with _reading(path):
            pq.read_metadata(path)


def fold(folder: Path) -> None:
    """Turn every journal into parts, and give each empty table a schema. Safe to repeat after a crash at any point."""
    for kind in ("episodes", "calls"):  # In this order, since reading the first takes the second.
        for part, journal in journals(folder, kind).items():
            names, retried = [name for name in TABLES if journal_kind(name) == kind], []
            with contextlib.ExitStack() as stack:
                writers = {name: stack.enter_context(PartWriter(folder, name, f"{part:05}")) for name in names}
                for batch in with_whole_prompts(journal_batches(journal)):
                    retried += [_retried_episodes([batch])] if kind == "episodes" else []
                    for name, writer in writers.items():
                        writer.add(extract_table(batch, name))
            for name in names if any(map(len, retried)) else ():
                _drop_earlier_attempts(folder, name, pa.concat_arrays(retried), before=part)
            journal.unlink()
    for name in TABLES:
        _tidy(folder, name)


def upgrade(folder: Path) -> None:
    """Add the columns of the current format to older parts, since readers of a folder go by its first file's."""
    for name, schema in TABLES.items():
        for path in parts(folder, name).values():
            if len(pq.read_schema(path)) < len(schema):
                _write(folder, name, path.stem.removeprefix("part-"), batches([path], name), even_if_empty=True)


def read(
    folder: Path,
    name: str,
    columns: Sequence[str] | None = None,
    where: pc.Expression = None,
    episodes: pa.Array | None = None,
) -> pa.Table:
    """Return a table's rows, including those still in a journal because a run is going on or was killed."""
    if episodes is not None:
        where = _among(episodes)
    schema = TABLES[name]
    wanted = list(columns or schema.names)
    while True:
        unfolded = journals(folder, journal_kind(name))
        # A part whose journal remains may be half of a fold; the journal is the truth.
        files = [path for part, path in parts(folder, name).items() if part not in unfolded]
        try:
            tables, retried, current = [], [], where
            for batch in (batch for journal in unfolded.values() for batch in _journalled(journal, wanted, episodes)):
                rows = pa.Table.from_batches([extract_table(batch, name)])
                tables.append((rows if where is None else rows.filter(where)).select(wanted))
                if name != "calls":
                    retried.append(_retried_episodes([batch]))
            if any(map(len, retried)):
                current = ~_among(pa.concat_arrays(retried)) & (pc.scalar(True) if where is None else where)
            tables[:0] = [_read_part(path, schema, wanted, current, episodes) for path in files]
        except FileNotFoundError:
            if any(path.is_symlink() and not path.exists() for path in [*files, *unfolded.values()]):
                raise
            continue  # A live run folded its journal just now.
        if all(journal.exists() for journal in unfolded.values()):
            return pa.concat_tables([schema.empty_table().select(wanted), *tables])


def batches(paths: Iterable[Path], name: str) -> Iterator[pa.RecordBatch]:
    """Yield the rows of some parts, a few at a time."""
    for path in paths:
        with _reading(path), pq.ParquetFile(path, page_checksum_verification=True) as file:
            for batch in file.iter_batches(_CALL_ROWS if name == "calls" else _BATCH_ROWS, use_threads=False):
                yield with_all_columns(batch, TABLES[name])


def _journalled(journal: Path, columns: Sequence[str], episodes: pa.Array | None) -> Iterable[pa.RecordBatch]:
    """Return a journal's batches. Prompts are put together only if they are wanted, and only for those episodes."""
    read_batches = journal_batches(journal)
    if PROMPT_COLUMNS.isdisjoint(columns):
        return read_batches
    if episodes is not None:
        read_batches = (batch.filter(pc.is_in(batch["episode"], episodes)) for batch in read_batches)
    return with_whole_prompts(read_batches)


def _read_part(
    path: Path, schema: pa.Schema, columns: list[str], where: pc.Expression, episodes: pa.Array | None = None
) -> pa.Table:
    with _reading(path):
        if episodes is not None and "prompt" in columns:  # Prompts are most of a folder, and few may be wanted.
            with pq.ParquetFile(path, page_checksum_verification=True) as file:
                groups = range(file.num_row_groups)
                held = (n for n in groups if file.read_row_group(n, ["episode"]).filter(where).num_rows)
                found = (with_all_columns(file.read_row_group(n), schema).filter(where).select(columns) for n in held)
                return pa.concat_tables([schema.empty_table().select(columns), *found])
        return pq.read_table(
            path, columns=columns, filters=where, schema=schema, partitioning=None, page_checksum_verification=True
        )


@contextlib.contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError) as error:
        if isinstance(error, FileNotFoundError | MemoryError) or getattr(error, "errno", None):
            raise
        raise InputError(f"{path} is damaged: it is cut short or corrupt. Restore it from a copy.") from None


def _retried_episodes(journalled: Iterable[pa.RecordBatch]) -> pa.Array:
    ids = [batch["episode"].filter(pc.greater(batch["attempt"], 0)) for batch in journalled]
    return pa.concat_arrays([pa.array([], pa.string()), *ids])


def _among(episodes: pa.Array) -> pc.Expression:
    return pc.field("episode").isin(episodes)


def _drop_earlier_attempts(folder: Path, name: str, episodes: pa.Array, before: int) -> None:
    """Remove these episodes' rows from the parts numbered below `before`, so that only the last attempt is kept."""
    for part, path in parts(folder, name).items():
        if part < before and _read_part(path, TABLES[name], ["episode"], _among(episodes)).num_rows:
            kept = (batch.filter(pc.invert(pc.is_in(batch["episode"], episodes))) for batch in batches([path], name))
            _write(folder, name, path.stem.removeprefix("part-"), kept, even_if_empty=True)


def _tidy(folder: Path, name: str) -> None:
    """Merge a table's parts if there are many, and delete obsolete ones. Part 0 only holds an empty table's schema."""
    held = parts(folder, name)
    if not held:
        _write(folder, name, "00000", (), even_if_empty=True)
    elif len(held) > _MAX_PARTS:
        _write(folder, name, f"{max(held):05}{_MERGED}", batches(held.values(), name), even_if_empty=True)
    held = parts(folder, name)
    for path in (folder / name).glob("part-[0-9]*.parquet"):
        if path not in held.values() or (part_number(path) == 0 and len(held) > 1):
            path.unlink()


def _write(folder: Path, name: str, label: str, rows: Iterable[pa.RecordBatch], even_if_empty: bool = False) -> None:
    with PartWriter(folder, name, label, even_if_empty) as writer:
        for batch in rows:
            writer.add(batch)
