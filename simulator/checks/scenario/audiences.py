"""Tabulates who was shown each answer, and who was told what in private."""

import re
import textwrap
from collections.abc import Iterator, Sequence
from typing import Any

from scenarios.framework.records import MessageRow
from scenarios.framework.scenario import scenario_context
from scenarios.framework.table import Table
from scenarios.framework.visibility import TrackedAnswer
from simulator.checks.scenario.findings import describe_seats
from simulator.checks.scenario.patched_trials import play_trial
from simulator.study.arm import Arm
from simulator.ui.terminal import columns, one_line

_MAX_ROWS = 24
_WIDTH = 56


def who_saw_what(arm: Arm, seeds: Sequence[int]) -> list[str]:
    """Return the table's lines. A question is shown for the first seed that asked it, since roles vary by seed."""
    rows, seen = [], set[object]()
    for seed in seeds:
        new = [(kind, row) for kind, row in _rows(arm, seed) if kind not in seen]
        seen |= {kind for kind, _ in new}
        rows += [[str(seed), *row] for _, row in new]
    if not rows:
        return []
    more = [f"and {len(rows) - _MAX_ROWS:,} more"] if len(rows) > _MAX_ROWS else []
    table = columns([["seed", "rounds", "what", "from", "shown to"], *rows[:_MAX_ROWS]], left=True)
    return [
        "",
        "Who saw what. Read it against your rules: the check cannot know which answers are meant to be secret, and it",
        "does not follow what a script repeats of them in its own words.",
        *(f"  {line}" for line in [*table.splitlines(), *more]),
    ]


def _rows(arm: Arm, seed: int) -> Iterator[tuple[object, list[str]]]:
    """Yield a row for each kind of question or private notice and each audience, with a key that seeds share."""
    answers: list[TrackedAnswer] = []

    async def play(scenario: Any, table: Table) -> Any:
        try:
            return await arm.scenario_config.factory.cls.play(scenario, table)
        finally:
            answers.extend(scenario_context(scenario).answers)

    trial, seats = play_trial(arm, seed, play=play), len(arm.players)
    groups: dict[tuple[str, str], list[TrackedAnswer]] = {}
    for answer in answers:
        audience = _audience(answer.seen_by, seats) if len(answer.seen_by) > 1 else "no one else"
        groups.setdefault((answer.move.name or _normalised_text(answer.question), audience), []).append(answer)
    for (kind, audience), group in groups.items():
        what = f"{kind}: {group[0].question}" if group[0].move.name else group[0].question
        rounds, senders = _round_span([a.move.round for a in group]), describe_seats({a.move.seat for a in group})
        yield (kind, _normalised_text(audience)), [rounds, _shortened(what), senders, audience]
    talk: dict[tuple[str, str], list[MessageRow]] = {}
    notices: dict[tuple[str, str], list[MessageRow]] = {}
    for message in trial.row.get("messages", ()):
        if message.role == "game" and message.private:
            audience = describe_seats({*message.audience, *([None] if message.with_moderator else [])})
            notices.setdefault((_normalised_text(message.text), audience), []).append(message)
        elif message.channel is not None and message.audience:
            audience = describe_seats({message.sender, *message.audience, *([None] if message.with_moderator else [])})
            talk.setdefault((f"talk in {message.channel}" if message.channel else "private talk", audience), []).append(
                message
            )
    for (kind, audience), messages in talk.items():
        rounds, senders = _round_span([m.round for m in messages]), describe_seats({m.sender for m in messages})
        yield kind, [rounds, _shortened(kind), senders, audience]
    for (kind, audience), messages in notices.items():
        rounds = _round_span([message.round for message in messages])
        yield kind, [rounds, _shortened(messages[0].text or ""), "the game", audience]


def _round_span(numbers: list[int]) -> str:
    first, last = min(numbers) + 1, max(numbers) + 1
    return str(first) if first == last else f"{first} to {last}"


def _audience(seen_by: set[int | None], seats: int) -> str:
    if seen_by >= set(range(seats)):
        return "all seats and the moderator" if None in seen_by else "all seats"
    return describe_seats(seen_by)


def _normalised_text(text: str) -> str:
    """Drop numbers and plurals, so that texts which differ only in those compare equal."""
    return re.sub(r"s\b", "", re.sub(r"\d+(?:\.\d+)?", "#", text))


def _shortened(text: str) -> str:
    return textwrap.shorten(one_line(text), _WIDTH, placeholder=" ...")
