"""A run folder's table `codes`, which is derived from the judges' own folders and people's sheets."""

from collections.abc import Mapping
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from actors.base.errors import InputError
from simulator.store.parts import write_table
from simulator.store.schemas import TABLES

MODEL_LABELLED = " (model-labelled)"
PROMISES_KEPT = "promises kept"
CODES = pa.schema(
    {
        "episode": pa.string(),
        "round": pa.int32(),
        # That of the message. It is null, as are `round` and `seat`, for a code of the whole episode.
        "order": pa.int32(),
        "seat": pa.int32(),
        "code": pa.string(),
        # Null where it is unread: the judge gave no usable reply, or stopped before it came to this.
        "value": pa.bool_(),
        "promised_move": pa.string(),
        "kept": pa.bool_(),
        "judge": pa.string(),
        # "model" or "person".
        "labelled_by": pa.string(),
        # A digest of the code's description.
        "definition": pa.string(),
    }
)


def read_codes(folder: Path) -> pa.Table:
    if not (path := _path(folder)).exists():
        return CODES.empty_table()
    try:
        return pq.read_table(path, schema=CODES)
    except pa.ArrowException:
        raise InputError(f"{path} is damaged. Delete it and judge again, which calls no model twice.") from None


def store_codes(folder: Path, definitions: Mapping[str, str], rows: pa.Table, uncoded: pa.Table) -> None:
    """Replace one judge's rows for these codes: all of a person's, or a model's for the episodes in `rows`.

    Models' rows under another description of a code are dropped. `uncoded` has null rows for the episodes that the
    judge has not finished. They are stored unless it has coded those before, so that they count as missing.
    """
    old, whose = read_codes(folder), rows.slice(0, 1).to_pylist()[0]
    is_redefined = ~pc.field("definition").isin(list(definitions.values())) & (pc.field("labelled_by") == "model")
    is_own = (pc.field("judge") == whose["judge"]) & (pc.field("labelled_by") == whose["labelled_by"])
    is_renewed = is_own
    if whose["labelled_by"] == "model":
        is_renewed &= pc.field("episode").isin(rows["episode"].unique())
    kept = old.filter(~(pc.field("code").isin(list(definitions)) & (is_renewed | is_redefined)))
    missing = uncoded.join(kept.filter(is_own), ["episode", "code"], join_type="left anti", use_threads=False)
    write_table(folder, _path(folder), pa.concat_tables([kept, rows, missing]))


def code_measures(codes: pa.Table) -> pa.Table:
    """Return the models' codes as rows of `measures`, so that several judges are averaged."""
    codes = codes.filter(pc.field("labelled_by") == "model")
    coded, promises = (codes.filter(pc.field(name).is_valid()) for name in ("value", "kept"))
    names = pc.binary_join_element_wise(coded["code"], MODEL_LABELLED, "")
    parts = [(coded, names, "value"), (promises, pa.repeat(PROMISES_KEPT + MODEL_LABELLED, len(promises)), "kept")]
    return pa.concat_tables(
        pa.table(
            [rows["episode"], rows["round"], rows["seat"], name, rows[value].cast("float64")], TABLES["measures"].names
        )
        for rows, name, value in parts
    )


def _path(folder: Path) -> Path:
    return folder / "codes" / "part-00001.parquet"
