"""The tables that only a folder of imported play has. They hold the log's ids, so nothing published may copy them."""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from actors.base.errors import InputError
from simulator.store.parts import write_table

# A row for each seat that a subject had. The log's other columns follow these, as text.
SUBJECTS = pa.schema(
    {
        "episode": pa.string(),
        "seat": pa.int32(),
        "subject": pa.string(),
        # How many matches the subject had played before.
        "match_order": pa.int32(),
        "match": pa.string(),
        "session": pa.string(),
        "condition": pa.string(),
        "agent": pa.string(),
        "opponent": pa.string(),
    }
)
# A row for each of the log's. The columns that vary within a match follow these, as text.
LOG_ROWS = pa.schema({"episode": pa.string(), "round": pa.int32(), "seat": pa.int32(), "line": pa.int64()})
# What `subjects` holds for a column whose value changes within that match.
VARIES = "(varies)"
# The metadata of a column whose values may tell who someone is.
PRIVATE = {b"private": b"true"}


def read_log_table(folder: Path, name: str) -> pa.Table:
    try:
        return pq.ParquetFile(only_part(folder, name)).read()
    except (pa.ArrowException, OSError):
        raise InputError(f"{only_part(folder, name)} is missing or damaged. Import the log again.") from None


def write_log_table(folder: Path, name: str, table: pa.Table) -> None:
    write_table(folder, only_part(folder, name), table)


def only_part(folder: Path, name: str) -> Path:
    """Return the file of a table that is written whole."""
    return folder / name / "part-00001.parquet"
