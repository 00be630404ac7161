"""Imports a log: reads it, refuses or doubts what is unclear, and writes the run folder."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import msgspec
import pyarrow as pa

from actors.base.errors import InputError
from actors.base.type_checks import type_checked
from simulator.results import Results, load
from simulator.runtime.workers.actor import rare_collections
from simulator.store.folder import is_run_folder, open_folder
from simulator.store.log_tables import write_log_table
from simulator.store.manifest import Manifest
from simulator.study.loading.components import component
from simulator.study.loading.user_files import UserFiles
from simulator.ui import terminal
from simulator.ui.paths import expand_user, run_folder, written_aside
from simulator.workflows.importing.columns import find_roles, is_known_heading
from simulator.workflows.importing.conditions import Conditions
from simulator.workflows.importing.log_file import Log, describe_doubt, plain, read_log
from simulator.workflows.importing.matches import LoggedMatch, MatchMaker
from simulator.workflows.importing.recording import Recordings
from simulator.workflows.importing.rows import Row, find_partners, read_rows
from simulator.workflows.importing.subject_tables import subject_tables

_FLAGS_NAMED = 5


@rare_collections()  # A large log is millions of lasting objects.
@type_checked
def import_log(
    log: str | PathLike[str],
    out: str | PathLike[str],
    *,
    game: Any,
    set: Mapping[str, Any] = {},
    columns: Mapping[str, str] = {},
    actions: Mapping[Any, str] = {},
    exclude: Mapping[str, Any] = {},
    conditions: str | PathLike[str] | Mapping[str, Mapping[str, Any]] | None = None,
) -> Results:
    """Turn a log of a repeated matrix game into a run folder. Each doubt is logged with its lines.

    Args:
        log: A CSV file with a row for each move, or an export of oTree. Its name may end in .gz.
        out: A new run folder.
        game: The matrix game that was played, as a `Study` names its scenario.
        set: The game's settings. A key such as "CONDITION.rounds" is for that condition alone.
        columns: The log's headings by role, such as {"subject": "id"}. "A+B" joins two, and "" is none.
        actions: What the log's names stand for, such as {"1": "cooperate", "X": "missing"}.
        exclude: By column, the value or values of the rows to leave out. "*" is any but a blank. Such a row is
            no choice of its subject, but stays in the history of a match that has others.
        conditions: Each condition's settings, or a JSON or TOML file of them. By default LOG.games.json, if it exists.

    Returns:
        The imported play. Its `subjects` has the log's ids and other columns.

    Raises:
        InputError: If the log cannot be read without guessing, or `out` holds something else. Nothing is written.

    Example:
        `import_log("lab.csv", "runs/lab", game="prisoners-dilemma", set={"continuation": 0.75})`
    """
    path, target = expand_user(log), run_folder(out, "")
    scenario = component("scenario", game, UserFiles(), Path.cwd())
    games = Conditions(scenario, _listed(path, conditions), set, actions)
    sheet = read_log(path, partial(is_known_heading, columns))
    roles = find_roles(sheet, columns, exclude)
    rows = read_rows(sheet, roles, {name: _as_texts(values) for name, values in exclude.items()})
    find_partners(sheet, roles, rows)
    maker = MatchMaker(sheet, roles, rows, games)
    matches = maker.matches()
    games.check_all_used()
    _doubt_flags(sheet, rows)
    subjects, log_rows = subject_tables(sheet, roles, matches, maker.counts_on)
    doubts = [describe_doubt(text, lines) for text, lines in sheet.doubts.items()]
    left_out = sum(row.is_left_out for row in rows)
    cautions = (
        [*doubts, f"{left_out:,} of the log's rows were left out, by {', '.join(exclude)}."] if left_out else doubts
    )
    recordings = Recordings(matches, _digest(matches, [subjects, log_rows]), subjects, cautions)
    if not (is_run_folder(target) and Manifest.read(target).arms.keys() == recordings.stored_arms.keys()):
        doubted = [{"line": line, "doubt": text} for text, lines in sheet.doubts.items() for line in sorted({*lines})]
        _write(target, recordings, {"subjects": subjects, "log_rows": log_rows}, doubted)
    for doubt in doubts:
        terminal.log.warning(doubt)
    return load(target)


def _listed(log: Path, given: str | PathLike[str] | Mapping[str, Any] | None) -> Path | Mapping[str, Any]:
    if given is not None:
        return given if isinstance(given, Mapping) else expand_user(given)
    beside = log.parent / f"{Path(log.name.removesuffix('.gz')).stem}.games.json"
    if not beside.is_file():
        return {}
    terminal.log.info(f"the conditions are those of {beside}")
    return beside


def _as_texts(values: Any) -> list[str]:
    return [str(value) for value in (values if isinstance(values, list | tuple | set) else [values])]


def _doubt_flags(log: Log, rows: Sequence[Row]) -> None:
    """Name the rows that the log itself doubts. Only its author knows whether they should count."""
    for heading in (heading for heading in log.columns if plain(heading) == "flag"):
        flagged = [(log.columns[heading][row.at], row.line) for row in rows if not row.is_left_out]
        values = {value for value, _ in flagged} - {"", "0", "NA"}
        # Free text may hold an id.
        is_plain = len(values) <= _FLAGS_NAMED and all(re.fullmatch(r"[A-Za-z_-]+|1", value) for value in values)
        for value, line in flagged:
            if value in values:
                flag = f"{heading}={value if is_plain else '*'}"
                log.doubts[f"the row is flagged, and yet counts. To leave it out, add --exclude '{flag}'."].append(line)


def _digest(matches: Sequence[LoggedMatch], tables: Sequence[pa.Table]) -> str:
    """Digest what the log says, and not how it was saved."""
    columns = [{name: table[name].to_pylist() for name in table.column_names if name != "line"} for table in tables]
    content = msgspec.json.encode([[match.rounds for match in matches], columns], order="deterministic")
    return hashlib.sha256(content).hexdigest()[:16]


def _write(target: Path, recordings: Recordings, tables: Mapping[str, pa.Table], doubts: list[dict[str, Any]]) -> None:
    if target.exists() and (target.is_file() or any(target.iterdir())):
        raise InputError(f"{target} holds something else already. Choose a new folder, or delete it.")
    with written_aside(target.absolute(), make_parents=True) as draft, open_folder(draft) as folder:
        episodes = pa.array(recordings.play_into(folder))
        for name, table in tables.items():
            write_log_table(draft, name, table.set_column(0, "episode", episodes.take(table["episode"])))
        write_log_table(draft, "doubts", pa.Table.from_pylist(doubts, pa.schema({"line": "int64", "doubt": "string"})))
