"""Writes a Parquet part, or any other file, so that a crash leaves the old one or the whole new one."""

import contextlib
import os
from pathlib import Path
from typing import Self

import pyarrow as pa
import pyarrow.parquet as pq

from simulator.store.schemas import TABLES

_ROW_GROUP_BYTES = 16 << 20


class PartWriter:
    """The part appears when the block ends without an error."""

    def __init__(self, folder: Path, name: str, label: str, even_if_empty: bool = False) -> None:
        self._path = folder / name / f"part-{label}.parquet"
        # Written beside the journals, so that a reader of the table's folder never sees half a file.
        self._draft = folder / "journal" / f"{name}.tmp"
        self._writer = pq.ParquetWriter(self._draft, TABLES[name], compression="zstd", write_page_checksum=True)
        self._is_wanted = even_if_empty
        self._group: list[pa.RecordBatch] = []
        self._size = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        try:
            with self._writer:
                if not error_type:
                    self._write_group()
            if self._is_wanted and not error_type:
                self._path.parent.mkdir(exist_ok=True)
                replace_durably(self._draft, self._path)
        finally:
            self._draft.unlink(missing_ok=True)

    def add(self, batch: pa.RecordBatch) -> None:
        if batch.num_rows:
            self._group.append(batch)
            self._size, self._is_wanted = self._size + batch.get_total_buffer_size(), True
        if self._size > _ROW_GROUP_BYTES:
            self._write_group()

    def _write_group(self) -> None:
        if self._group:
            self._writer.write_table(pa.Table.from_batches(self._group))
        self._group, self._size = [], 0


def replace_durably(written: Path, path: Path) -> None:
    """Rename `written` to `path`, and sync both the content and the new name to disk."""
    with written.open("rb+") as file:
        os.fsync(file.fileno())
    written.replace(path)
    if os.name == "posix":  # The new name must be on disk before the journal behind it is deleted.
        directory = os.open(path.parent, os.O_RDONLY)
        with contextlib.suppress(OSError):  # Not every file system can.
            os.fsync(directory)
        os.close(directory)
