"""Means and effects in plain sentences."""

from collections import defaultdict
from collections.abc import Sequence

from simulator.analysis import questions, wording
from simulator.analysis.effects import Effect
from simulator.analysis.frame import FAIRNESS, Frame
from simulator.analysis.means import Mean

_MOST_NAMED = 6
_FAIRNESS_IS = "Normalised U* is the worst-off player's total, from 0 at the worst possible to 1 at the best."


def overall(frame: Frame, axis: str, measure: str, rows: Sequence[Effect]) -> list[str]:
    if len({row.value for row in rows}) == len(rows) or not questions.shares_a_scale(frame, measure):
        return []
    pooled = questions.pooled_effects(frame, measure, axis)
    return [f"Overall: {_finding(axis, measure, [row])}" for row in pooled[:_MOST_NAMED] if len(pooled) < len(rows)]


def value_name(axis: str, value: str) -> str:
    if (axis, value) == ("moderator", "none"):
        return "no moderator"
    return value if axis in ("moderator", "arm", "branch") or axis.startswith("player") else f"{axis}={value}"


def subject(axis: str) -> str:
    if axis in ("player0", "player1"):
        return f"the agent in seat {axis[-1]}"
    return {"moderator": "the moderator", "branch": "the fork", "arm": "the treatment", "players": "the line-up"}.get(
        axis, axis
    )


def question(axis: str, measure: str) -> str:
    if measure == FAIRNESS:
        return f"Did {subject(axis)} make outcomes fairer?"
    return f"Did {subject(axis)} change the {wording.title(measure)}?"


def findings(axis: str, measure: str, rows: Sequence[Effect]) -> list[str]:
    by_value: dict[str, list[Effect]] = defaultdict(list)
    is_all_open = all(row.verdict == "too few" for row in rows)
    for row in rows:
        by_value["" if is_all_open else row.value].append(row)
    sentences = [_finding(axis, measure, own) for own in list(by_value.values())[:_MOST_NAMED]]
    if len(by_value) > _MOST_NAMED:
        sentences.append(f"The other {len(by_value) - _MOST_NAMED} values of {axis} are in the chart.")
    if fragile := [row for row in rows if wording.is_fragile(row)]:
        sentences.append(f"Failed episodes could overturn {len(fragile)} of these differences.")
    if measure == "ratings" and any(row.verdict == "higher" for row in rows):
        sentences.append("Ratings are opinions, and can rise where outcomes do not.")
    return sentences + [_FAIRNESS_IS] * (measure == FAIRNESS)


def _finding(axis: str, measure: str, rows: Sequence[Effect]) -> str:
    name, first = wording.title(measure), rows[0]
    clear = "clear " * any(row.needed for row in rows if row.verdict == "null")
    phrases = {"higher": f"raised {name}", "lower": f"lowered {name}", "null": f"had no {clear}effect on {name}"}
    clauses = []
    for verdict, phrase in phrases.items():
        if own := [row for row in rows if row.verdict == verdict]:
            clauses.append(f"{phrase}{_where(own, 'for' if measure == 'ratings' else 'in')}")
    who, control = value_name(axis, first.value), value_name(axis, first.control)
    sentence = f"Compared with {control}, {who} {'; and '.join(clauses)}." if clauses else ""
    if lost := [row for row in rows if not row.pairs]:
        sentence += f" In {len(lost)} of the {len(rows)} comparisons every pair has a failed episode."
    if few := [row for row in rows if row.verdict == "too few" and row.pairs]:
        scope = (
            f"in {len(few)} of the {len(rows)} comparisons"
            if clauses
            else f"about {name}" + (f" under {who}" if len(rows) == 1 else " in any one comparison")
        )
        sentence += (
            f" There is too little to tell {scope}: {wording.counted(max(row.units for row in few), few[0].unit)}."
        )
    if needed := sorted(row.needed for row in rows if row.needed):
        amount = wording.counted(needed[-1], first.unit)
        if len(rows) == 1:
            sentence += f" {'About' if first.units > 1 else 'At least'} {amount} would settle it."
        else:
            sentence += (
                f" Settling each by itself would take about {f'{needed[0]:,} to ' * (needed[0] < needed[-1])}{amount}."
            )
    return sentence.strip()


def _where(rows: Sequence[Effect], preposition: str) -> str:
    def size(row: Effect) -> str:
        return f"{wording.amount(row.difference, True)}, 95% interval {wording.span(row.low, row.high, True)}"

    if len(rows) == 1 and not any(rows[0].group.values()):
        return f" ({size(rows[0])})"
    told = [
        f"{wording.named(row.group)} ({size(row) if len(rows) == 1 else wording.amount(row.difference, True)})"
        for row in rows[:_MOST_NAMED]
    ]
    told += [f"{len(rows) - _MOST_NAMED} more"] * (len(rows) > _MOST_NAMED)
    return f" {preposition} {', '.join(told[:-1])}{' and ' * (len(told) > 1)}{told[-1]}"


def levels(measure: str, rows: Sequence[Mean]) -> list[str]:
    known = [row for row in rows if row.mean is not None]
    sentences = [
        f"{wording.named(row.group)}: ".removeprefix("all: ")
        + f"{wording.amount(row.mean)} over {wording.counted(row.episodes, 'episode')}"
        + (f" (95% interval {wording.span(row.low, row.high)})" if row.low is not None else ", too few for an interval")
        + (f"; coin flips get {wording.amount(row.random)}." if row.random is not None else ".")
        for row in known[:_MOST_NAMED]
    ]
    sentences += [f"The other {len(known) - _MOST_NAMED} are in the chart."] * (len(known) > _MOST_NAMED)
    return (sentences or ["There are too many arms to list; see the table."]) + [_FAIRNESS_IS] * (measure == FAIRNESS)
