"""Puts a log's rows together into matches. A move that the log lacks stays missing."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cache, lru_cache
from itertools import pairwise
from operator import attrgetter
from typing import NamedTuple

from actors.base.errors import InputError
from scenarios.framework.records import RecordedMove
from simulator.workflows.importing.columns import Roles
from simulator.workflows.importing.conditions import Condition, Conditions
from simulator.workflows.importing.log_file import Log, plain_value
from simulator.workflows.importing.rows import Row

_MAX_ROUNDS = 100_000
# What a count of rounds may run through.
_SPANS = (("subject",), ("subject", "session", "condition"))
# A long log has few distinct moves.
_shared_move = lru_cache(maxsize=1024)(RecordedMove)


class LoggedMatch(NamedTuple):
    condition: Condition
    # By seat, its rows by round, from 0. A seat whose player has no rows has none.
    rows: tuple[dict[int, Row], dict[int, Row]]
    # The seats that subjects had.
    subjects: tuple[int, ...]
    rounds: list[tuple[RecordedMove, RecordedMove]]

    def first_row(self, seat: int) -> Row:
        return next(iter(self.rows[seat].values()))


class MatchMaker:
    def __init__(self, log: Log, roles: Roles, rows: Sequence[Row], conditions: Conditions) -> None:
        self._log, self._roles, self._rows, self._conditions = log, roles, rows, conditions
        kept = [row for row in rows if not row.is_left_out]
        self._first_round = min([1, *(row.round for row in kept)])
        self._subjects = {row.subject for row in kept if row.action}
        self._noisy = {
            row.condition for row in rows if row.played and plain_value(row.played) != plain_value(row.action)
        }
        self._seats = _seat_numbers({row.seat for row in rows})
        self._spare_rounds = max(_MAX_ROUNDS, len(rows))
        self._action = cache(self._read_action)
        # Whether a subject's rounds are counted on from one match to the next, as oTree's are.
        self.counts_on = any(_counts_on(kept, attrgetter(*names)) for names in _SPANS)

    def matches(self) -> list[LoggedMatch]:
        """Return the matches in the order of their first lines."""
        groups: dict[Hashable, list[Row]] = defaultdict(list)
        for row in self._rows:
            groups[row.scope, min(row.subject, row.partner), max(row.subject, row.partner)].append(row)
        runs = (run for rows in groups.values() for run in self._runs(rows))
        found = [match for run in runs if (match := self._match(run))]
        if not found:
            raise InputError(f"{self._log.path} holds no move of a subject that is not left out.")
        return found

    def _runs(self, rows: list[Row]) -> Iterator[list[Row]]:
        """Where only a change of partner ends a match, two who meet again begin a new one."""
        rows.sort(key=lambda row: (row.round, row.is_left_out))
        ends = []
        if self.counts_on and "match" not in self._roles:
            ends = [at for at, (before, row) in enumerate(pairwise(rows), 1) if row.round > before.round + 1]
            doubt = "no column gives the match, so one begins whenever the partner changes. See --column match=NAME."
            self._log.doubts[doubt].append(rows[0].line)
        return (rows[start:end] for start, end in pairwise([0, *ends, len(rows)]))

    def _match(self, rows: list[Row]) -> LoggedMatch | None:
        if not any(not row.is_left_out and row.subject in self._subjects for row in rows):
            self._doubt_unplayed(rows)
            return None
        try:
            condition = self._conditions.get(rows[0].condition)
        except InputError as error:
            raise self._log.refusal(rows[0].line, str(error)) from None
        seated = self._seated(rows)
        subjects = tuple(
            seat
            for seat, own in enumerate(seated)
            if any(not row.is_left_out and row.subject in self._subjects for row in own.values())
        )
        length = 1 + max(max(own, default=0) for own in seated)
        self._spare_rounds -= max(0, length - len(rows))
        if self._spare_rounds < 0 or length > _MAX_ROUNDS:
            raise self._log.refusal(rows[-1].line, f"round {rows[-1].round:,} lies too far beyond the first. Mend it.")
        rounds = [
            (self._move(seated, 0, number, 0 in subjects), self._move(seated, 1, number, 1 in subjects))
            for number in range(length)
        ]
        # oTree writes rows for the rounds that a match never reached.
        while rounds and not any(move.action or move.intended or move.label for move in rounds[-1]):
            rounds.pop()
            self._doubt_unplayed([own.pop(len(rounds)) for own in seated if len(rounds) in own])
        subjects = tuple(seat for seat in subjects if seated[seat])
        if not subjects:
            return None
        match = LoggedMatch(condition, seated, subjects, rounds)
        self._check(match)
        return match

    def _doubt_unplayed(self, rows: Sequence[Row]) -> None:
        for row in rows:
            if not row.is_left_out:
                self._log.doubts["this round was never played, and is skipped."].append(row.line)

    def _seated(self, rows: Sequence[Row]) -> tuple[dict[int, Row], dict[int, Row]]:
        first = min(rows, key=lambda row: (row.is_left_out, row.line))
        seat = self._seat_of(first)
        start = rows[0].round if self.counts_on else self._first_round
        seated: tuple[dict[int, Row], dict[int, Row]] = {}, {}
        for row in rows:
            own = seat if row.subject == first.subject else 1 - seat
            if self._seats.get(row.seat, own) != own and not self._conditions.get(row.condition).is_symmetric:
                raise self._log.refusal(row.line, f"this seat does not fit the one in line {first.line}. Mend one.")
            earlier = seated[own].setdefault(row.round - start, row) if row.round >= start else row
            if earlier is not row and not row.is_left_out:
                self._check_repeat(earlier, row)
        return seated

    def _seat_of(self, row: Row) -> int:
        if row.seat in self._seats:
            return self._seats[row.seat]
        if self._conditions.get(row.condition).is_symmetric:
            return 0
        if row.partner or row.seat:
            raise self._log.refusal(
                row.line,
                "the game's two seats differ, and it is unclear which this player had. Name a column that holds "
                "0 and 1, 1 and 2, or row and column, with --column seat=NAME.",
            )
        doubt = "the game's seats differ, and the subject is taken as the row player. If not, give --column seat=NAME."
        self._log.doubts[doubt].append(row.line)
        return 0

    def _check_repeat(self, earlier: Row, row: Row) -> None:
        is_copy = all(cells[earlier.at] == cells[row.at] for cells in self._log.columns.values())
        if not is_copy or "match" not in self._roles:
            raise self._log.refusal(
                row.line,
                f"line {earlier.line} has this subject's round {row.round} already. Remove one or, if they are of two "
                "matches, name the column that tells them apart with --column match=NAME or session=NAME.",
            )
        self._log.doubts["the row is a copy of an earlier one, and counts once."].append(row.line)

    def _move(self, seated: Sequence[dict[int, Row]], seat: int, number: int, is_subject: bool) -> RecordedMove:
        if not (row := seated[seat].get(number)):
            if not (seen_by := seated[1 - seat].get(number)):
                return _shared_move(None, None, None, True)
            seen = self._cell(seen_by, seat, "other_action")
            return _shared_move(seen, seen and seen_by.other_action, None if is_subject else seen, True)
        chosen = played = self._cell(row, seat, "action")
        label = row.action
        # Under noise, a blank does not say that the move went through.
        if row.played or ("played" in self._roles and self._has_noise(row.condition)):
            played, label = self._cell(row, seat, "played"), row.played
        if not is_subject:
            return _shared_move(played, played and label, played, True)
        if row.is_left_out:
            return _shared_move(played, played and label, None, False)
        return _shared_move(played, played and label, chosen, True)

    def _has_noise(self, condition: str) -> bool:
        return condition in self._noisy or bool(self._conditions.get(condition).game.noise)

    def _cell(self, row: Row, seat: int, role: str) -> str | None:
        try:
            return self._action(row.condition, seat, role, getattr(row, role))
        except InputError as error:
            if row.is_left_out:
                return None
            raise self._log.refusal(row.line, str(error)) from None

    def _read_action(self, condition: str, seat: int, role: str, cell: str) -> str | None:
        return self._conditions.get(condition).action(seat, cell, self._roles[role][0]) if cell else None

    def _check(self, match: LoggedMatch) -> None:
        doubts, planned, length = self._log.doubts, match.condition.rounds, len(match.rounds)
        for seat in match.subjects:
            rows, line = match.rows[seat], match.first_row(seat).line
            for number, moves in enumerate(match.rounds):
                if not (row := rows.get(number)):
                    doubts["the subject has no row for a round next to this. That move is missing."].append(line)
                    continue
                line = row.line
                if row.is_left_out:
                    continue
                if not moves[seat].intended:
                    doubts["the subject made no move. It is in no mean."].append(line)
                elif not (paid := match.condition.payoffs.get((moves[0].action, moves[1].action))):
                    if 1 - seat not in match.subjects or not moves[seat].action:
                        doubts["a move as it was played is unknown, so the round has no payoff."].append(line)
                elif row.payoff and not _is_payoff(row.payoff, paid[seat]):
                    doubts["the log's payoff is not the game's, which is used. Check --set payoffs=."].append(line)
        if planned and length > planned:
            raise self._log.refusal(line, f"this match has {length} rounds, and its game {planned}. Mend `rounds`.")
        if planned and length < planned:
            doubts["the match ends before the game's last round."].append(line)
        if match.condition.game.noise and "played" not in self._roles:
            doubts["the game has noise, but no column `played`. Moves are taken as both chosen and played."].append(
                line
            )


def _counts_on(rows: Sequence[Row], span_of: Callable[[Row], Hashable]) -> bool:
    """Whether some span has several matches, and none has the same round in two."""
    matches: dict[Hashable, Hashable] = {}
    for row in rows:
        match = row.subject, row.scope, row.partner
        if matches.setdefault((span_of(row), row.round), match) != match:
            return False
    return len(set(matches.values())) > len(set(map(span_of, rows)))


@lru_cache(maxsize=1024)
def _is_payoff(cell: str, payoff: float) -> bool:
    """Whether a cell agrees with a payoff, or holds no plain number."""
    return not re.fullmatch(r"[-+]?\d+(\.\d+)?", cell) or abs(float(cell) - payoff) < 0.005


def _seat_numbers(cells: set[str]) -> dict[str, int]:
    """Return the seat that each cell stands for, if the column leaves no doubt."""
    names = {cell: re.sub(r"player|seat|^p(?=\d)|[\s_]", "", plain_value(cell)) for cell in cells}
    orders = (("0", "1"), ("1", "2"), ("row", "column"), ("row", "col"))
    # oTree numbers a group that is still waiting far beyond 2.
    fitting = [order for order in orders if {*names.values()} & set(order) - {"1"}]
    order = fitting[0] if fitting and not {"0", "2"} <= {*names.values()} else ()
    return {cell: order.index(name) for cell, name in names.items() if name in order}
