"""Means and effects as Arrow tables."""

from collections.abc import Sequence
from typing import get_type_hints

import pyarrow as pa

from simulator.analysis.effects import Effect
from simulator.analysis.means import Mean
from simulator.analysis.missing import Missing

_TYPES = {int: pa.int64(), int | None: pa.int64(), float | None: pa.float64()}


def as_table(kind: type[Mean | Effect], rows: Sequence[Mean | Effect]) -> pa.Table:
    """Build a table with a column for each key that the rows are grouped by, and then the figures."""
    hints = {name: hint for name, hint in get_type_hints(kind).items() if name not in ("group", "missing")}
    counts = [name for name in Missing._fields if name not in hints]
    keys = dict.fromkeys(key for row in rows for key in row.group)
    groups = {
        f"by.{key}" if key in (*hints, *counts) else key: pa.array([row.group.get(key) for row in rows], pa.string())
        for key in keys
    }
    figures = {
        name: pa.array([getattr(row, name) for row in rows], _TYPES.get(hint, pa.string()))
        for name, hint in hints.items()
    }
    missing = {name: pa.array([getattr(row.missing, name) for row in rows], pa.int64()) for name in counts}
    return pa.table(groups | figures | missing)
