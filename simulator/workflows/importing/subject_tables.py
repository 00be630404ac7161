"""Makes the tables of who played, and marks the columns that could tell who someone is."""

import re
from collections import defaultdict
from collections.abc import Collection, Hashable, Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from simulator.store.log_tables import LOG_ROWS, PRIVATE, SUBJECTS, VARIES
from simulator.workflows.importing.columns import Roles
from simulator.workflows.importing.log_file import Log, plain
from simulator.workflows.importing.matches import Match
from simulator.workflows.importing.rows import SHORT_ID, Row

_PERSONAL = re.compile(
    r"prolific|mturk|worker|mail|^(first|last|full|user)?name$|^ip(address)?$|^(participant|session)\.(label|code)"
)
_STORED = ("subject", "match", "session", "round", "action", "other_action", "played")
# These name what is compared, even where each has a single subject.
_COMPARED = ("condition", "agent", "opponent")


def subject_tables(log: Log, roles: Roles, matches: Sequence[Match], counts_on: bool) -> tuple[pa.Table, pa.Table]:
    """Return `subjects` and `log_rows`, with each match's position in place of its episode."""
    seats = [(number, seat, match) for number, match in enumerate(matches) for seat in match.subjects]
    firsts = [match.first_row(seat) for _, seat, match in seats]
    subjects: dict[str, Sequence[object]] = {
        "episode": [number for number, _, _ in seats],
        "seat": pa.array([seat for _, seat, _ in seats], pa.int32()),
        "subject": _texts([row.subject for row in firsts]),
        "match_order": pa.array(_match_orders(log, firsts, counts_on), pa.int32()),
        "match": _texts([row.match for row in firsts]),
        "session": _texts([row.session for row in firsts]),
        "condition": _texts([match.condition.name for _, _, match in seats]),
        "agent": _texts([row.agent for row in firsts]),
        "opponent": _texts([_opponent(match, seat) for _, seat, match in seats]),
    }
    moves = [
        (at, number, row.at) for at, (_, seat, match) in enumerate(seats) for number, row in match.rows[seat].items()
    ]
    owner, rounds, places = np.array(moves).T
    log_rows = {
        "episode": np.array(subjects["episode"])[owner],
        "round": rounds.astype(np.int32),
        "seat": np.array(subjects["seat"])[owner],
        "line": np.array(log.lines)[places],
    }
    for heading, name in _other_columns(log, roles).items():
        cells = pa.array(log.columns[heading], pa.string())
        first = cells.take([row.at for row in firsts])
        differs = pc.not_equal(cells.take(places), first.take(owner)).to_numpy(zero_copy_only=False)
        subjects[name] = _texts(pc.if_else(np.bincount(owner, differs) > 0, VARIES, first))
        if differs.any():
            log_rows[name] = _texts(cells.take(places))
    for tag in dict.fromkeys(tag for match in matches for tag in match.condition.tags):
        subjects.setdefault(tag, _texts([match.condition.tags.get(tag, "") for _, _, match in seats]))
    by_seat, by_move = pa.table(subjects), pa.table(log_rows)
    ids = {cell for role in ("subject", "session") for name in roles.get(role, ()) for cell in log.columns[name]}
    tags = {tag for match in matches for tag in match.condition.tags} - log.columns.keys()
    return _marked(by_seat, by_seat["subject"], ids, tags), _marked(by_move, by_seat["subject"].take(owner), ids, ())


def _texts(cells: Sequence[str] | pa.Array) -> pa.Array:
    texts = pa.array(cells, pa.string())
    return pc.if_else(pc.equal(texts, ""), None, texts)


def _opponent(match: Match, seat: int) -> str:
    return match.first_row(seat).opponent or (match.first_row(1 - seat).agent if match.rows[1 - seat] else "")


def _other_columns(log: Log, roles: Roles) -> dict[str, str]:
    """Return the name under which each column is kept, unless it is stored already as what it stands for."""
    alone = {role: names[0] for role, names in roles.items() if len(names) == 1}
    # A column "treatment" that gives the condition keeps its own name too.
    used = {name for role, name in alone.items() if role in _STORED or (role in _COMPARED and plain(name) == role)}
    taken = {*SUBJECTS.names, *LOG_ROWS.names}
    return {name: f"log.{name}" if name in taken else name for name in log.columns if name not in used}


def _match_orders(log: Log, firsts: Sequence[Row], counts_on: bool) -> list[int]:
    """Order each subject's matches by their numbers, as far as these tell, and otherwise as the log lists them."""
    is_numbered = len({re.sub(r"-?\d+", "", label) for label in {row.match for row in firsts}}) == 1
    by_subject: dict[str, list[int]] = defaultdict(list)
    for at, row in enumerate(firsts):
        by_subject[row.subject].append(at)
    orders = [0] * len(firsts)
    for own in (own for own in by_subject.values() if len(own) > 1):
        starts_again = len({firsts[at].match for at in own}) < len(own)
        blocks: dict[Hashable, int] = {}
        keys = {}
        for at in sorted(own, key=lambda at: firsts[at].line):
            row = firsts[at]
            block = blocks.setdefault((row.session, row.condition), len(blocks)) if starts_again else 0
            numbers = [int(text) for text in re.findall(r"(?:^-)?\d{1,18}", row.match)] if is_numbered else []
            keys[at] = (block, row.round if counts_on else 0, numbers, row.line, row.at)
        for order, at in enumerate(sorted(own, key=keys.__getitem__)):
            orders[at] = order
        if len({condition for _, condition in blocks}) > 1:
            doubt = (
                "a subject's id and match numbers come again in another condition, and are taken for the same "
                "person. If they are not, give --column subject=CONDITION+SUBJECT."
            )
            log.doubts[doubt].append(firsts[max(own, key=keys.__getitem__)].line)
    return orders


def _marked(table: pa.Table, subjects: pa.ChunkedArray, ids: set[str], public: Collection[str]) -> pa.Table:
    """Mark the private columns. An id may hide in any, under any name, so this goes by what each holds."""
    texts = [field.name for field in table.schema if field.type == pa.string() and field.name not in public]
    owners: dict[str, Mapping[str, int]] = {}
    for name in texts:
        rows = pa.table({"value": table[name], "subject": subjects}).filter(pc.field("value") != VARIES)
        counts = rows.group_by("value").aggregate([("subject", "count_distinct")])
        owners[name] = dict(zip(counts["value"].to_pylist(), counts["subject_count_distinct"].to_pylist(), strict=True))
    private = {name for name in texts if name in ("subject", "session") or _tells_apart(name, owners[name])}
    secrets = ids | {value for name in private if _PERSONAL.search(plain(name)) for value in owners[name]}
    # A small number is in many columns by chance, and tells no one anything.
    secrets = {value for value in secrets if value and not (value.isdecimal() and len(value) <= SHORT_ID)}
    private |= {name for name in texts if _holds_any(owners[name], secrets)}
    fields = [field.with_metadata(PRIVATE) if field.name in private else field for field in table.schema]
    return pa.Table.from_arrays(table.columns, schema=pa.schema(fields))


def _tells_apart(name: str, owners: Mapping[str, int]) -> bool:
    """Whether a column is personal by its name, or most of its values are each one subject's alone."""
    if name in _COMPARED or all(re.fullmatch(r"-?\d{1,2}(\.\d+)?", value) for value in owners):
        return False
    return bool(_PERSONAL.search(plain(name))) or 2 * sum(count == 1 for count in owners.values()) > len(owners)


def _holds_any(values: Collection[str], secrets: set[str]) -> bool:
    parts = (
        part
        for value in values
        for part in (value, *re.findall(r"[^\W_]{5,}", value), *re.findall(r"[\w.@-]{5,}", value))
    )
    return not secrets.isdisjoint(parts)
