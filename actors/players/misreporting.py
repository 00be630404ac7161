"""A base for bots that may lie to a moderator about their private values, and that act on the true ones."""

from collections.abc import Callable, Mapping
from typing import Annotated, Literal

from msgspec import Meta

from actors.answers.forms import Survey
from actors.answers.specs import Integer
from actors.core.messages import Action, Ask
from actors.core.player import Player

# The report for a true value, both on a range scaled from 0 to 1.
_LIES: dict[str, Callable[[float], float]] = {
    "none": lambda truth: truth,
    "understate": lambda truth: truth / 2,
    "overstate": lambda truth: (1 + truth) / 2,
    "reverse": lambda truth: 1 - truth,
    "cap": lambda truth: min(truth, 0.2),
    "square": lambda truth: truth**2,
}


class Misreporter(Player):
    """A bot whose setting `lie` distorts each whole number that it reports."""

    _version = 1

    lie: Annotated[
        Literal["none", "understate", "overstate", "reverse", "cap", "square"],
        Meta(description="It reports the truth, half, halfway to the top, the reverse, at most a fifth, or the square"),
    ] = "none"

    async def report(self, ask: Ask) -> Mapping[str, Action] | None:
        report = dict(await super().report(ask) or {})
        for name, spec in ask.spec.parts.items() if isinstance(ask.spec, Survey) else ():
            if isinstance(spec, Integer) and name in report and (width := spec.high - spec.low):
                report[name] = spec.low + round(width * _LIES[self.lie]((int(report[name]) - spec.low) / width))
        return report
