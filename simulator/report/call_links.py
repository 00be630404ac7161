"""Finds the model calls behind each line of a transcript."""

import bisect
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from simulator.analysis.reading.episode import Episode
from simulator.report.private_notes import PURPOSES
from simulator.report.transcript import TranscriptLine

_MOVING = ("act", "subgoals")
_SPEAKING = ("talk", "question", "report")
# These are asked between moves and messages, and so share the order of the next one without being its cause.
_ASIDES = ("belief", "poll", "rate", "delegate")


def in_order_asked(calls: Sequence[Any]) -> list[Any]:
    """Sort calls by attempt, round and the move or message that they were for, with each re-ask after its question."""

    def key(call: Any) -> tuple[Any, ...]:
        step = (*PURPOSES, call.purpose).index(call.purpose)
        if call.purpose in _SPEAKING:
            step = -1  # A seat that passes its turn to speak leaves the same order to its move.
        order = float("inf") if call.order is None else call.order
        about = [-1 if each is None else each for each in (call.seat, call.target, call.hypothesis)]
        return (
            call.attempt,
            call.round,
            order,
            call.purpose == "rate",
            step,
            call.purpose,
            *about,
            call.turn,
            call.reask,
        )

    return sorted(calls, key=key)


class CallLinks:
    def __init__(self, episode: Episode, calls: Sequence[Any]) -> None:
        self._episode = episode
        self._calls: dict[tuple[int | None, int], list[Any]] = defaultdict(list)
        for call in calls:
            if call.attempt == episode.attempt:
                self._calls[call.seat, call.round].append(call)
        # By table, seat and round, and for messages also by role.
        self._rows: dict[tuple[Any, ...], list[Any]] = defaultdict(list)
        # By seat, in order.
        self._plans: dict[int, list[Any]] = defaultdict(list)
        for row in episode.messages:
            self._rows["messages", row.sender, row.round, row.role].append(row)
        for row in episode.moves:
            self._rows["moves", row.seat, row.round].append(row)
        for row in episode.plans:
            self._rows["plans", row.seat, row.round].append(row)
            self._plans[row.seat].append(row)

    def behind(self, line: TranscriptLine) -> list[Any]:
        """Return the calls that gave a line, the accepted one last. A bot's line and the game's own have none."""
        row = line.row
        if line.kind == "rounds" or (line.kind == "messages" and row.role == "game"):
            return []
        calls = self._calls[row.sender if line.kind == "messages" else row.seat, row.round]
        match line.kind:
            case "messages":
                return _cause(row, self._rows["messages", row.sender, row.round, row.role], calls, _SPEAKING, _MOVING)
            case "moves" if row.delegated:
                return [call for call in calls if call.purpose == "delegate"]
            case "moves" if self._episode.plans:  # An embodied move comes of the seat's latest plan.
                made = bisect.bisect_right(self._plans[row.seat], row.order, key=lambda plan: plan.order)
                return self.behind(line._replace(kind="plans", row=self._plans[row.seat][made - 1])) if made else []
            case "moves" | "plans":
                return _cause(row, self._rows[line.kind, row.seat, row.round], calls, _MOVING, _SPEAKING)
            case "hypotheses":
                about = (row.target, row.hypothesis)
                return [call for call in calls if call.role == "predictor" and (call.target, call.hypothesis) == about]
            case "ratings":
                return [call for call in calls if call.purpose == "rate" and call.target == row.target]
            case "beliefs":
                return [call for call in calls if call.purpose == "belief" and call.order == row.before]
        topic = (row.purpose, row.target)
        return [call for call in calls if (call.purpose, call.target) == topic and call.order in (None, row.order)]


def _cause(row: Any, own: list[Any], calls: list[Any], usual: Sequence[str], never: Sequence[str]) -> list[Any]:
    """Return the calls for one of a seat's `own` moves or messages of a round. Users' agents have other purposes."""
    calls = [call for call in calls if call.role != "predictor" and call.purpose not in (*never, *_ASIDES)]
    if same := [call for call in calls if call.order == row.order]:
        return [call for call in same if call.purpose in usual] or same
    # Surveys, and the calls of earlier formats, have no order. They are matched in turn, if that leaves no doubt.
    questions = defaultdict(list)
    for call in calls:
        if call.order is None and call.purpose in usual:
            questions[call.purpose, call.target, call.turn].append(call)
    linked = {call.order for call in calls}
    rest = [each.order for each in own if each.order not in linked]
    if len(rest) != len(questions) or len({key[:2] for key in questions}) != 1:
        return []
    return list(questions.values())[rest.index(row.order)]
