"""The codes of a folder, counted for each judge."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from simulator.analysis import wording
from simulator.analysis.frame import Frame
from simulator.analysis.means import mean_of
from simulator.store.code_table import MODEL_LABELLED, PROMISES_KEPT


def code_cells(codes: pa.Table) -> list[list[str]]:
    """Return the counts. Rates are left to the statistics, which know what the missing codes could change."""
    cells = [["model-labelled code", "judge", "yes", "no", "unknown"]]
    codes = codes.filter(pc.field("labelled_by") == "model")
    for column, rows in (("value", codes), ("kept", codes.filter(pc.field("promised_move").is_valid()))):
        counts = [(column, "count"), (column, "sum"), ([], "count_all")]
        for row in rows.group_by(["code", "judge"], use_threads=False).aggregate(counts).to_pylist():
            known, yes = row[f"{column}_count"], row[f"{column}_sum"] or 0
            figures = (f"{count:,}" for count in (yes, known - yes, row["count_all"] - known))
            cells.append([row["code"] if column == "value" else PROMISES_KEPT, row["judge"], *figures])
    return cells


def rate_cells(frame: Frame) -> list[list[str]]:
    """Return each code's mean over the whole folder, with its interval and what is missing from it."""
    names = [name for name in frame.recorded if name.endswith(MODEL_LABELLED)]
    rows = [mean_of(frame, name, np.arange(len(frame)), {"share of yes": name}) for name in names]
    return wording.mean_cells(rows) if rows else []


def describe_unread(codes: pa.Table) -> str | None:
    values = codes.filter(pc.field("labelled_by") == "model")["value"]
    return f"{values.null_count:,} of the {len(values):,} codes are unread." if values.null_count else None
