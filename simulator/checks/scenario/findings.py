"""The findings of a scenario check, and how they are printed."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from simulator.ui.terminal import one_line

PLAYS, REPEATS, SECRETS, PAYS = "plays", "repeats", "keeps secrets", "pays as declared"
_MAX_SHOWN = 20
# By kind of finding. A topic takes the status of the first kind that it has.
_STATUSES = {"fault": "FAIL", "warning": "warn", "proof": "ok", "note": "--"}


@dataclass(frozen=True)
class Conformance:
    """The result of `check`. Print it for the full report.

    Attributes:
        faults: What is wrong with the scenario. It passes if there are none.
        notes: What else was seen, for you to judge.
    """

    faults: list[str]
    notes: list[str]
    _text: str = field(default="", repr=False, compare=False)

    def __str__(self) -> str:
        return self._text


class Finding(NamedTuple):
    topic: str
    text: str
    # A "proof" is something that could have failed and did not. It has no text of its own where the heading says all.
    kind: Literal["fault", "warning", "proof", "note"] = "fault"


def section_lines(topic: str, findings: Sequence[Finding]) -> list[str]:
    """Return the report's lines for one topic. It is "ok" only if something was proved."""
    ordered = sorted(findings, key=lambda finding: list(_STATUSES).index(finding.kind))
    status = _STATUSES[ordered[0].kind] if ordered else "--"
    title = topic
    # No check can show that a game keeps its secrets, only that some draws do not leak.
    if topic == SECRETS and status != "FAIL":
        title = "private draws" if status == "ok" else "secrets"
    texts = [one_line(finding.text) for finding in ordered if finding.text]
    if len(texts) > _MAX_SHOWN:
        texts[_MAX_SHOWN:] = [f"and {len(texts) - _MAX_SHOWN:,} more"]
    return [f"{status:<4}  {title}{': not checked' if status == '--' else ''}", *(f"        {text}" for text in texts)]


def describe_seats(seats: set[int | None]) -> str:
    numbers = sorted(seat for seat in seats if seat is not None)
    names = [f"seat{'s' if len(numbers) > 1 else ''} {', '.join(map(str, numbers))}"] if numbers else []
    if None in seats:
        names.append("the moderator")
    return " and ".join(names) or "no one"
