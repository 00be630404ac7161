"""What `mindmeet explain` keeps in a run folder, and whether that still describes the folder."""

from collections.abc import Mapping
from pathlib import Path

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from msgspec import Struct

from actors.base.errors import InputError
from simulator.analysis.reading.run_data import RunData
from simulator.store.log_tables import only_part
from simulator.store.parts import write_file, write_table
from simulator.study.loading.fits import digest_of_ids

# The row for all the strategies that are too unlikely to list.
OTHERS = "other strategies"
_FILE = "explanation.json"
_TEXT, _NUMBER = pa.string(), pa.float64()
# `proposed_by` is null for a rule that no model proposed, and the last two are null where the log can tell.
_ABOUT = {"sentence": _TEXT, "rule": _TEXT, "proposed_by": _TEXT, "cannot_tell": pa.bool_()}
_ABOUT |= {"rival": _TEXT, "to_tell_apart": _TEXT}
SCHEMAS = {
    "strategies": pa.schema({"subject": _TEXT, "group": _TEXT, "strategy": _TEXT, "probability": _NUMBER} | _ABOUT),
    "shares": pa.schema(
        {"group": _TEXT, "strategy": _TEXT, "share": _NUMBER, "low": _NUMBER, "high": _NUMBER}
        | {"subjects": pa.int64(), "error_rate": _NUMBER}
        | _ABOUT
        | {"published_group": _TEXT}  # The group, or a number in its place if it could tell who someone is.
    ),
    "predictions": pa.schema(
        {"subject": _TEXT, "episode": _TEXT, "round": pa.int32(), "seat": pa.int32(), "fold": _TEXT}
        | {"action": _TEXT, "probabilities": pa.map_(_TEXT, _NUMBER)}
    ),
}


class PredictionScore(Struct):
    predictor: str
    moves: int
    accuracy: float
    log_loss: float


class ExampleSubject(Struct):
    """The first moves of one subject, who is not named. The lists have an entry for each round."""

    strategy: str
    sentence: str
    probability: float
    rounds: list[int]
    opponent: list[str | None]
    subject: list[str | None]
    # None where the strategy leaves the move to chance.
    prescribed: list[str | None]


class Explanation(Struct):
    """All but the tables. It holds no subject's id."""

    # A digest of the episodes that were explained.
    episodes: str
    by: str | None
    # Whether the user named the strategies, so that the shares are by maximum likelihood.
    is_named: bool
    subjects: int
    # The subjects whose strategy the log cannot tell, and the commonest doubt among them, in words.
    undecided: int
    commonest_doubt: str | None
    scores: list[PredictionScore]
    example: ExampleSubject | None
    notes: list[str]


def episodes_digest(data: RunData) -> str:
    finished = data.episodes.filter(pc.field("status") == "ok")["episode"]
    return digest_of_ids(finished.to_pylist())


def store_explanation(
    folder: Path, explanation: Explanation, tables: Mapping[str, pa.Table], fit_path: Path, fit: bytes
) -> None:
    try:
        (folder / "journal").mkdir(exist_ok=True)  # Drafts lie there, and a copy of the folder may have dropped it.
        (folder / _FILE).unlink(missing_ok=True)  # So that a crash cannot leave tables of two explanations as one.
        for name, table in tables.items():
            write_table(folder, only_part(folder, name), table)
        fit_path.parent.mkdir(exist_ok=True)
        write_file(folder, fit_path, fit)
        write_file(folder, folder / _FILE, msgspec.json.encode(explanation))
    except OSError as error:
        raise InputError(
            f"cannot write to {folder}: {error.strerror or error}. Mend that, or explain a copy."
        ) from None


def was_explained(data: RunData) -> bool:
    return any((folder / _FILE).exists() for folder in data.episodes_by_folder)


def read_explanation(data: RunData) -> Explanation:
    """Raises InputError unless the folder holds an explanation of exactly these episodes."""
    again = f"Run `mindmeet explain {data.folder.name}`."
    if len(data.episodes_by_folder) > 1:
        raise InputError("strategies are estimated for one folder at a time. Open each alone to see its own.")
    if not was_explained(data):
        raise InputError(f"this folder's strategies have not been estimated. {again}")
    try:
        explanation = msgspec.json.decode((data.folder / _FILE).read_bytes(), type=Explanation)
    except msgspec.MsgspecError:
        raise InputError(f"this folder's {_FILE} is damaged. {again}") from None
    if explanation.episodes != episodes_digest(data):
        raise InputError(f"this folder's strategies were estimated from other episodes than these. {again}")
    return explanation


def read_explained(data: RunData, name: str) -> pa.Table:
    """Return one of the explanation's tables, unless it is out of date."""
    read_explanation(data)
    try:
        return pq.read_table(only_part(data.folder, name), schema=SCHEMAS[name])
    except (pa.ArrowException, OSError):
        raise InputError(f"this folder's {name} are lost or damaged. Run `mindmeet explain` again.") from None
