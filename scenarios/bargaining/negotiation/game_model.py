"""The game model with which a moderator plans a deal over several issues, from the parties' reported points."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction

from actors import Action
from actors.answers import Package
from actors.planning import GameModel, Option, PendingMove, Totals
from actors.planning.game_model import leximin
from scenarios.bargaining.negotiation.terms import ISSUES

THRESHOLD = "threshold"


def value_name(issue: str, option: str) -> str:
    return f"{issue}_{option}"


def gain(values: Mapping[str, int], deal: Sequence[str]) -> int:
    """Return a party's points for a deal, minus its threshold."""
    names = (value_name(issue.name, option) for issue, option in zip(ISSUES, deal, strict=True))
    return sum(values.get(name, 0) for name in names) - values.get(THRESHOLD, 0)


@dataclass(frozen=True, kw_only=True)
class NegotiationModel(GameModel):
    spec: Package

    def schedule(self, totals: Totals, rounds: int) -> Counter[Option]:
        options = [Option((deal,) * len(totals), self._gains(deal)) for deal in self.spec.actions]
        return Counter(leximin(options, totals)[:1])

    def move(self, turn: PendingMove) -> Action:
        if not turn.together:
            return super().move(turn)
        return "yes" if self._gains(turn.so_far[-1][1])[turn.seat] >= 0 else "no"

    def label(self, seat: int, move: Action) -> str:
        return self.spec.label(str(move))

    def _gains(self, deal: Action) -> Totals:
        terms = self.spec.terms(deal) or ()
        return tuple(Fraction(gain(self.reports.get(seat, {}), terms)) for seat in range(len(self.surveys)))
