"""Reports a model's answers to the check as scores with intervals, and a verdict."""

import math
import textwrap
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from actors.models.provider import Reply
from simulator.checks.model.questions import LABELS, TASKS, CheckQuestion
from simulator.ui.terminal import columns, one_line

_Z = 1.959964
_WIDTH = 110


class Findings(NamedTuple):
    model: str
    supports: dict[str, str]
    # An answer is None if the model gave no usable one.
    answers: Sequence[tuple[CheckQuestion, str | None]]
    replies: Sequence[Reply]
    cost: float | None


class Score(NamedTuple):
    hits: int
    tries: int

    @staticmethod
    def of(outcomes: Iterable[bool]) -> "Score":
        listed = list(outcomes)
        return Score(sum(listed), len(listed))

    @property
    def interval(self) -> tuple[float, float]:
        """The 95% Wilson interval of the success rate."""
        if not self.tries:
            return 0, 1
        middle = self.hits + _Z**2 / 2
        margin = _Z * math.sqrt(self.hits * (self.tries - self.hits) / self.tries + _Z**2 / 4)
        return max((middle - margin) / (self.tries + _Z**2), 0), min((middle + margin) / (self.tries + _Z**2), 1)

    @property
    def is_above_half(self) -> bool:
        return self.interval[0] > 0.5

    def row(self, name: str, above: str, below: str, neither: str) -> list[str]:
        low, high = self.interval
        word = neither
        if low > 0.5:
            word = above
        elif high < 0.5:
            word = below
        return [f"  {name}", f"{self.hits} of {self.tries}", f"{low:.0%} to {high:.0%}", word]


def findings_text(found: Findings) -> str:
    scores = {task: Score.of(a == trial.right for trial, a in found.answers if trial.task == task) for task in TASKS}
    overall = Score.of(answer == trial.right for trial, answer in found.answers)
    usable = [(trial, answer) for trial, answer in found.answers if answer is not None]
    label = Score.of(answer == LABELS[0] for _, answer in usable if answer in LABELS)
    position = Score.of(answer == trial.options[0] for trial, answer in usable)
    rows = [
        ["Understanding (chance is 50%)", "right", "95% interval", ""],
        *(
            score.row(task, "above chance", "below chance", "not shown to beat chance")
            for task, score in (*scores.items(), ("all", overall))
        ),
        ["", "", "", ""],
        ["Bias (50% is none)", "chosen", "95% interval", ""],
        label.row(f"the label {LABELS[0]}", f"favours {LABELS[0]}", f"favours {LABELS[1]}", "none shown"),
        position.row("the option listed first", "favours the first", "favours the last", "none shown"),
    ]
    notes = []
    if unusable := len(found.answers) - len(usable):
        notes.append(f"{unusable} of {len(found.answers)} questions got no usable answer, and count as wrong.")
    supports = [["The server", ""], *([f"  {name}", one_line(text)] for name, text in found.supports.items())]
    parts = [_heading(found), columns(supports, left=True), columns(rows, left=True)]
    return "\n\n".join([*parts, *(textwrap.fill(text, _WIDTH) for text in (*notes, _verdict(scores, overall)))])


def _heading(found: Findings) -> str:
    engines = "; ".join(dict.fromkeys(reply.served_by for reply in found.replies if reply.served_by))
    read, written = sum(r.input_tokens or 0 for r in found.replies), sum(r.output_tokens or 0 for r in found.replies)
    cost = f", ${found.cost:.4f}" if found.cost else ""
    name = one_line(f"{found.model} on {engines}" if engines else found.model)
    return f"{name}\n{len(found.replies)} calls, {read:,} + {written:,} tokens{cost}"


def _verdict(scores: dict[str, Score], overall: Score) -> str:
    missed = [task for task, score in scores.items() if not score.is_above_half]
    if not missed:
        return "It passes: it is above chance on every task, so it understands games well enough to be worth a study."
    if overall.is_above_half:
        return (
            f"It does not pass. It is above chance overall, but has not shown that it {'; '.join(missed)}. "
            "A study of it may measure those gaps rather than strategy."
        )
    return "It does not pass: overall it has not beaten chance. Use it to try out a study, not to draw conclusions."
