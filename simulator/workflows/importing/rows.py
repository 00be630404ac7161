"""Reads each row of a log as one player's move, with its partner where both have rows."""

import re
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from functools import cache

from msgspec import Struct

from actors.base.errors import InputError
from simulator.workflows.importing.columns import ROLES, Roles
from simulator.workflows.importing.log_file import Log, plain, plain_value

# Ids up to this length are numbers in a room, such as 7 or P12, which each session gives out again.
SHORT_ID = 4
_BLANK = {"", "na", "n/a", "nan", "null"}
# Above this share of contradictions, two subjects with one match number did not meet.
_MOST_SLIPS = 0.05


class Row(Struct, gc=False):
    # Its position in the log's columns.
    at: int
    line: int
    round: int
    is_left_out: bool
    # The cells of the other `ROLES`, in their order.
    subject: str
    match: str
    action: str
    other_action: str
    played: str
    condition: str
    session: str
    agent: str
    opponent: str
    group: str
    partner: str
    seat: str
    payoff: str

    @property
    def scope(self) -> tuple[str, str, str]:
        """What the rows of one match share. Other matches may share it too."""
        return self.session, self.condition, self.match


def read_rows(log: Log, roles: Roles, exclude: Mapping[str, Sequence[str]]) -> list[Row]:
    cells = {role: _cells(log, roles.get(role, ())) for role in ROLES}
    if "agent" not in roles and (bots := [name for name in log.columns if plain(name).endswith("isbot")]):
        cells["agent"] = [{"1": "bot", "0": "human"}.get(plain_value(cell), "") for cell in log.columns[bots[0]]]
    cells["match"] = list(map(cache(plain_value), cells["match"]))
    rounds, left_out = cells.pop("round"), _left_out(log, exclude)
    needed = [role for role in ("subject", "match", "condition") if role in roles]
    number_of, rows = cache(_round_number), []
    for at, values in enumerate(zip(*cells.values(), strict=True)):
        number = number_of(rounds[at])
        row = Row(at, log.lines[at], number or 0, at in left_out, *values)
        blank = "round" if number is None else next((role for role in needed if not getattr(row, role)), None)
        if not blank:
            rows.append(row)
        elif row.is_left_out:
            continue
        elif row.action or row.other_action:
            fault = f"the round {rounds[at][:40]!r} is no whole number" if rounds[at] and number is None else ""
            raise log.refusal(row.line, f"{fault or f'this move has no {blank}'}. Mend it, or use --exclude.")
        else:
            log.doubts["the row holds no move, and is skipped."].append(row.line)
    _tell_sessions_apart(log, rows)
    for role in ("subject", "condition", "session", "agent"):
        _doubt_respellings(log, role, cells[role])
    return rows


def _doubt_respellings(log: Log, role: str, cells: Sequence[str]) -> None:
    spellings: dict[str, str] = {}
    for cell, line in dict(zip(cells, log.lines, strict=True)).items():
        if spellings.setdefault(plain_value(cell), cell) != cell:
            doubt = f"this {role} differs from another only in letter case or decimals. Mend it, if they are one."
            log.doubts[doubt].append(line)


def _cells(log: Log, headings: Sequence[str]) -> Sequence[str]:
    if len(headings) < 2:
        return log.columns[headings[0]] if headings else [""] * len(log.lines)
    return ["/".join(filter(None, parts)) for parts in zip(*(log.columns[each] for each in headings), strict=True)]


def _round_number(cell: str) -> int | None:
    text = plain_value(cell)
    return int(text) if re.fullmatch(r"[-+]?\d{1,9}", text) else None


def _left_out(log: Log, exclude: Mapping[str, Sequence[str]]) -> set[int]:
    found: set[int] = set()
    for name, values in exclude.items():
        column = log.columns[log.heading(name)]
        held = {cell: plain_value(cell) for cell in set(column)}
        for value in values:
            cells = {cell for cell, text in held.items() if text == plain_value(value) or (value == "*" and cell)}
            if not cells and value != "*":
                raise InputError(
                    f"no row of {log.path} has {name}={value}, so none would be left out. "
                    f"It holds: {', '.join(sorted(filter(None, held))):.200}."
                )
            found.update(at for at, cell in enumerate(column) if cell in cells)
    return found


def _tell_sessions_apart(log: Log, rows: Sequence[Row]) -> None:
    first_session: dict[str, str] = {}
    repeats = [row for row in rows if first_session.setdefault(row.subject, row.session) != row.session]
    if not repeats:
        return
    if all(len(row.subject) <= SHORT_ID for row in repeats):
        for row in rows:
            row.subject, row.partner = f"{row.session}/{row.subject}", row.partner and f"{row.session}/{row.partner}"
        taken = "other people, as SESSION/NUMBER. If they are the same, add --column session= with no name"
    else:
        taken = "the same people. If they are not, give --column subject=SESSION+SUBJECT"
    log.doubts[f"subjects' ids come again in another session, and are taken for {taken}."].append(repeats[0].line)


def find_partners(log: Log, roles: Roles, rows: Sequence[Row]) -> None:
    """Set each row's `partner` to the other subject of its match, or to "" if the other has no rows."""
    subjects = {row.subject for row in rows}
    has_others = "other_action" in roles
    if "group" not in roles and any(row.partner in subjects for row in rows):
        for row in rows:
            row.partner = row.partner if row.partner in subjects and row.partner != row.subject else ""
        crowd = None
    else:
        crowd = _pair_by_group(rows, by_round="group" in roles)
    if crowd and not has_others:
        raise log.refusal(
            crowd.line,
            "more than two subjects have this match, so it is unclear who met whom. Name the column that tells, with "
            "--column other_action=NAME, group=NAME, partner=NAME or session=NAME.",
        )
    if has_others and (crowd or not _do_partners_agree(log, rows, is_stated="group" in roles)):
        for row in rows:
            row.partner = ""
    if len(subjects) == 2 < len({row.scope for row in rows if row.partner}):
        doubt = "the same two ids play every match. If they only name its seats, give --column subject=MATCH+SUBJECT."
        log.doubts[doubt].append(rows[0].line)
    if not has_others and 2 * sum(bool(row.partner) for row in rows) < sum(bool(row.action) for row in rows):
        raise InputError(
            f"{log.path} does not say what the other player did. Name that column with --column other_action=NAME or, "
            "if each player has its own rows, the one that both share with --column match=NAME."
        )


def _pair_by_group(rows: Sequence[Row], by_round: bool) -> Row | None:
    """Pair the subjects of each group, and return the first row of one that has too many."""
    members: dict[Hashable, set[str]] = defaultdict(set)
    for row in rows:
        members[row.scope, row.group].add(row.subject)
        if by_round:
            members[row.scope, row.group, row.round].add(row.subject)
    # oTree keeps those who have not arrived in one large group.
    movers: dict[Hashable, set[str]] = defaultdict(set)
    for row in rows:
        if row.action and not row.is_left_out:
            movers[row.scope, row.group, row.round if by_round else None].add(row.subject)
    for row in rows:
        group = members[row.scope, row.group]
        if len(group) > 2 and by_round:
            group = members[row.scope, row.group, row.round]
        if len(group) > 2:
            group = movers[row.scope, row.group, row.round if by_round else None]
        if len(group) > 2:
            return row
        row.partner = next(iter(group - {row.subject}), "") if row.subject in group else ""
    return None


def _do_partners_agree(log: Log, rows: Sequence[Row], is_stated: bool) -> bool:
    """Whether the subjects that were paired did meet. A match's number may be no more than each subject's count."""
    if not (is_stated or all(row.partner for row in rows)):
        return False
    places = {(row.scope, row.subject, row.round, row.partner): row for row in rows}
    slips, is_mirrored = [], True
    for row in rows:
        other = places.get((row.scope, row.partner, row.round, row.subject))
        if other is None or (row.agent and row.opponent and row.opponent not in (other.agent, other.subject)):
            is_mirrored = False
        elif len({plain_value(row.other_action), plain_value(other.played or other.action)} - _BLANK) > 1:
            slips.append(row.line)
    are_few = len(slips) <= max(2, _MOST_SLIPS * len(rows)) and 2 * len(slips) < len(rows)
    if slips and (is_stated or (is_mirrored and are_few)):
        log.doubts["the other's move is not the one in the other's own row."] += slips
    return is_stated or (is_mirrored and not slips)
