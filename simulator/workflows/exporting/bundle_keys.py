"""Keeps keys out of a bundle. One that play depends on cannot be hidden, so it is only found."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from actors.base.keys import find_key, hide_keys
from simulator.analysis.reading.hidden_keys import setting_without_keys, without_keys
from simulator.store.parts import ROWS_AT_ONCE

# The columns that play does not depend on, so that a key in them can be hidden.
_HIDDEN_IN = {"episodes": ("arm", "settings", "error"), "calls": ("thinking", "stop_details")}
_BYTES_AT_ONCE, _LONGEST_KEY = 1 << 22, 1 << 13
_LINES_REMEMBERED = 100_000


def hide_keys_in_code(copy: Path) -> bool:
    """Return whether there were any. Removing one from the original would be an edit, which costs a new run."""
    code = copy.read_bytes().decode(errors="surrogateescape")
    # Only the first line of a private key is recognised, so such a file is left to be refused.
    if "PRIVATE KEY" in code or (hidden := hide_keys(code)) == code:
        return False
    copy.unlink()  # It may be read-only.
    copy.write_bytes(hidden.encode(errors="surrogateescape"))
    return True


def with_keys_hidden(batch: pa.RecordBatch, table: str) -> pa.RecordBatch:
    for name in _HIDDEN_IN.get(table, ()):
        values = batch[name].to_pylist()
        if name == "settings":
            values = [[(key, setting_without_keys(key, text)) for key, text in pairs] for pairs in values]
        elif name == "arm":
            values = [setting_without_keys(name, text) for text in values]
        else:
            values = without_keys(values)
        batch = batch.set_column(batch.schema.get_field_index(name), name, pa.array(values, batch[name].type))
    return batch


def key_in_file(path: Path) -> str | None:
    """Return words for the first key in a file of any kind, or None."""
    if path.suffix == ".parquet":
        try:
            return _key_in_table(path)
        except pa.ArrowException:
            pass  # A user's file of that name.
    with path.open("rb") as file:
        end = b""
        while block := file.read(_BYTES_AT_ONCE):
            # Without zeros, UTF-16 reads as ASCII does.
            if found := find_key((end + block).replace(b"\0", b"").decode(errors="replace")):
                return found
            end = block[-_LONGEST_KEY:]
    return None


def _key_in_table(path: Path) -> str | None:
    seen: set[str] = set()  # Prompts repeat each other's lines.
    with pq.ParquetFile(path) as file:
        names = file.schema_arrow.names
        # A call's `prompt` has all that its `messages` have.
        columns = [name for name in names if name != "messages" or "request_hash" not in names]
        for batch in file.iter_batches(ROWS_AT_ONCE * (1 if "prompt" in names else 64), columns=columns):
            for texts in (texts for column in batch.columns for texts in _texts(column)):
                lines = set(pc.list_flatten(pc.split_pattern(texts, "\n")).unique().to_pylist()) - seen
                if lines and (found := find_key("\n".join(lines))):
                    return found
                seen |= lines
            if len(seen) > _LINES_REMEMBERED:
                seen.clear()
    return None


def _texts(column: pa.Array) -> Iterator[pa.Array]:
    if column.type in (pa.string(), pa.large_string()):
        yield column
    elif pa.types.is_struct(column.type):
        yield from (texts for field in column.flatten() for texts in _texts(field))
    elif isinstance(column, pa.ListArray | pa.LargeListArray):  # Maps are lists too.
        yield from _texts(column.values)
    elif pa.types.is_dictionary(column.type):
        yield from _texts(column.dictionary)
