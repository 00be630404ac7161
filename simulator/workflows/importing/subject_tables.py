"""Makes the tables of who played, and marks the columns that could tell who someone is."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from simulator.store.log_tables import LOG_ROWS, PRIVATE, SUBJECTS, VARIES
from simulator.workflows.importing.columns import Roles
from simulator.workflows.importing.log_file import Log, plain
from simulator.workflows.importing.matches import LoggedMatch
from simulator.workflows.importing.rows import SHORT_ID, Row

_PERSONAL = re.compile(
    r"prolific|mturk|workerid|email|(^|\.)((first|last|full|user)name|ip|ipaddress)$|participant.?(label|code)|session.?code"
)
# An e-mail address, an IP address, or an id of Prolific or MTurk.
_PERSONAL_TEXT = re.compile(
    r"\w@[\w-]+\.[A-Za-z]|\b(\d{1,3}\.){3}\d{1,3}\b|\b([0-9a-f]{24}|A(?=\w{0,13}\d)[0-9A-Z]{12,13})\b"
)
_OF_PLAYER = re.compile(r"^(opponent|partner|agent|subject|player|participant|other)(id)?$|^id$|idinsession")
_STORED = ("subject", "match", "session", "round", "action", "other_action", "played")
# These name what is compared, even where each has a single subject.
_COMPARED = ("condition", "agent", "opponent")
_MOST_AGENTS = 30


def subject_tables(
    log: Log, roles: Roles, matches: Sequence[LoggedMatch], counts_on: bool
) -> tuple[pa.Table, pa.Table]:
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
    # In CONDITION+SUBJECT, only the second part is an id.
    headings = {*roles["subject"]} - {name for role in _COMPARED for name in roles.get(role, ())}
    ids = {row.subject for row in firsts}.union(*(log.columns[name] for name in headings))
    codes = ids | {row.session for row in firsts if len(row.session) > SHORT_ID}
    for name in filter(_is_personal, log.columns):
        codes.update(log.columns[name])
    # One or two characters, or a small number, are in many columns by chance.
    codes = {code for code in codes if not re.fullmatch(r".{0,2}|\d{3,4}|N/A|NaN|None|null", code)}
    tags = {tag for match in matches for tag in match.condition.tags} - log.columns.keys()
    return (
        _marked(by_seat, by_seat["subject"], ids, codes, tags),
        _marked(by_move, by_seat["subject"].take(owner), ids, codes, ()),
    )


def _texts(cells: Sequence[str] | pa.Array) -> pa.Array:
    texts = pa.array(cells, pa.string())
    return pc.if_else(pc.equal(texts, ""), None, texts)


def _opponent(match: LoggedMatch, seat: int) -> str:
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
        blocks: dict[tuple[str, str], int] = {}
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


def _marked(
    table: pa.Table, subjects: pa.ChunkedArray, ids: set[str], codes: set[str], public: Collection[str]
) -> pa.Table:
    """Mark the private columns. An id may hide in any, under any name, so this also goes by what each holds."""
    fields = []
    for field in table.schema:
        is_private = field.name in ("subject", "session")
        if field.type == pa.string() and field.name not in public and not is_private:
            rows = pa.table({"value": table[field.name], "subject": subjects}).filter(pc.field("value") != VARIES)
            counts = rows.group_by("value").aggregate([("subject", "count_distinct")]).to_pydict()
            values, owners = counts["value"], counts["subject_count_distinct"]
            is_private = _names_people(field.name, values, ids, codes) or _tells_apart(field.name, values, owners)
        fields.append(field.with_metadata(PRIVATE) if is_private else field)
    return pa.Table.from_arrays(table.columns, schema=pa.schema(fields))


def _is_personal(name: str) -> bool:
    return bool(_PERSONAL.search(plain(name)))


def _names_people(name: str, values: Collection[str], ids: set[str], codes: set[str]) -> bool:
    if _is_personal(name) or (_OF_PLAYER.search(plain(name)) and 2 * len(ids.intersection(values)) >= len(values) > 0):
        return True
    if any(map(_PERSONAL_TEXT.search, values)):
        return True
    words = (
        word
        for value in values
        for pattern in (r".+", r"[^\W_]+", r"[\w.@-]*\w")
        for word in re.findall(pattern, value)
    )
    return not codes.isdisjoint(words)


def _tells_apart(name: str, values: Collection[str], owners: Sequence[int]) -> bool:
    """Whether most of a column's values are each one subject's alone, and are more than an age or a score."""
    is_small = all(re.fullmatch(r"-?\d{1,2}(\.\d+)?", value) for value in values)
    is_compared = name == "condition" or (name in _COMPARED and len(values) <= _MOST_AGENTS)
    return not (is_compared or is_small) and 2 * owners.count(1) > len(owners)
