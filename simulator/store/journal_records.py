"""Reads a journal record by record, so that damage is told from a torn end, and the records after it are found."""

import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

import pyarrow as pa

# Arrow has no checksums, and much damage decodes without an error. Ours is in each batch's metadata.
_MARK = b"mindmeet crc32 "
_BLANK = b"0" * 8
BLANK_CHECKSUM = {b"checksum": _MARK + _BLANK}
# An Arrow message is these bytes, the length of its header, the header, and a body whose length the header gives.
_START = b"\xff" * 4
_MAX_HEADER = 1 << 20
_BLOCK = 1 << 20


class Gap(NamedTuple):
    """Bytes of a journal that cannot be read."""

    size: int
    # Whether they are only the start of a last record, as a kill or a full disk leaves it.
    is_torn_end: bool
    # Whether they end the file with no trace of a record, as a power cut can leave it.
    is_blank_end: bool


def with_checksum(encoded: bytes) -> bytes:
    """Fill in the checksum of one encoded batch. A stream's first comes after its schema, which is left out."""
    at, first = encoded.index(_MARK) + len(_MARK), pa.ipc.read_message(encoded)
    start = 8 + first.metadata.size if first.type == "schema" else 0
    return encoded[:at] + _checksum(encoded[start:]) + encoded[at + len(_BLANK) :]


def read_records(path: Path, usual_schema: pa.Schema) -> Iterator[pa.RecordBatch | Gap]:
    """Yield every sound batch, and each gap. `usual_schema` is for a journal whose own is damaged."""
    with path.open("rb") as file:
        end, at, gap_start, schema = path.stat().st_size, 0, None, usual_schema
        while at < end:
            size = _declared_size(file, at)
            file.seek(at)
            record = _decode(file.read(size), schema, is_first=not at) if size and at + size <= end else None
            if record is None or not size:
                gap_start = at if gap_start is None else gap_start
                at = _next_start(file, at + 1, end)
                continue
            if gap_start is not None:
                yield Gap(at - gap_start, False, False)
            at, gap_start = at + size, None
            if isinstance(record, pa.Schema):
                schema = record
            else:
                yield record
        if gap_start is not None:
            size = _declared_size(file, gap_start)
            yield Gap(end - gap_start, size is not None and gap_start + size > end, size is None)


def _declared_size(file: BinaryIO, at: int) -> int | None:
    """Return the size of the message that starts here, or None if none does. A torn one's passes the file's end."""
    file.seek(at)
    prefix = file.read(8)
    if not _START.startswith(prefix[:4]):
        return None
    if len(prefix) < 8:
        return 8
    (length,) = struct.unpack_from("<i", prefix, 4)
    if not 0 < length <= _MAX_HEADER:
        return None
    if len(header := file.read(length)) < length:
        return 8 + int(length)
    try:  # The header is a flatbuffer, whose fourth field is the body's length. A schema leaves it out.
        (table,) = struct.unpack_from("<I", header)
        fields = table - struct.unpack_from("<i", header, table)[0]
        listed, *_, offset = struct.unpack_from("<6H", header, fields)
        body = struct.unpack_from("<Q", header, table + offset)[0] if listed >= 12 and offset else 0
    except struct.error:
        return None
    return int(8 + length + body)


def _decode(encoded: bytes, schema: pa.Schema, is_first: bool) -> pa.Schema | pa.RecordBatch | None:
    # Earlier formats have no checksums.
    if (mark := encoded.find(_MARK, 0, 8 + struct.unpack_from("<i", encoded, 4)[0])) >= 0:
        start, end = mark + len(_MARK), mark + len(_MARK) + len(_BLANK)
        if _checksum(encoded[:start] + _BLANK + encoded[end:]) != encoded[start:end]:
            return None
    try:
        message = pa.ipc.read_message(encoded)
        if is_first:
            stored = pa.ipc.read_schema(message)
            # A schema has no checksum, but every format's columns are among today's.
            return stored if all(name in schema.names for name in stored.names) else None
        batch = pa.ipc.read_record_batch(message, schema)
        batch.validate(full=True)
    except (pa.ArrowException, OSError, EOFError, MemoryError, ValueError):  # A damaged length can ask for any amount.
        return None
    return batch


def _next_start(file: BinaryIO, at: int, end: int) -> int:
    while at < end:
        file.seek(at)
        if (found := file.read(_BLOCK + len(_START)).find(_START)) >= 0:
            return at + found
        at += _BLOCK
    return end


def _checksum(encoded: bytes) -> bytes:
    return b"%08x" % zlib.crc32(encoded)
