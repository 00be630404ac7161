"""A negotiation in the manner of LLM-Deliberation (Abdelnabi et al., arXiv 2309.17234)."""

import itertools
import tomllib
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import Annotated, NamedTuple

from msgspec import Meta

from actors import Action, Choice, Integer, Rules, render
from actors.answers import Package, Survey
from actors.planning import GameModel, Option, PendingMove, Totals
from actors.planning.game_model import leximin
from scenarios import Experiment, ReportSpec, Seat, Table, rating_phase, scenario_context, talk_phase
from scenarios.framework.report_spec import payoff_ranges


class Issue(NamedTuple):
    name: str
    question: str
    options: list[str]


class Party(NamedTuple):
    name: str
    has_veto: bool
    concern: str
    # For each issue, the points of each option.
    points: list[list[int]]
    threshold: int


_TERMS = tomllib.loads(Path(__file__).with_name("terms.toml").read_text(encoding="utf-8"))
ISSUES = tuple(Issue(**issue) for issue in _TERMS["issues"])
PARTIES = tuple(Party(**party) for party in _TERMS["parties"])
_DEAL = Package("propose", {issue.name: Choice(*issue.options) for issue in ISSUES})


class Negotiation(Experiment):
    """Six parties settle five issues, with private points and thresholds, and two vetoes."""

    _version = 1
    _parties = PARTIES
    seats = len(PARTIES)

    talk_rounds = 1
    proposals: Annotated[int, Meta(ge=0, le=1000, description="Proposals by each party before the final one")] = 2

    def setup(self) -> None:
        self._values = [_party_values(party) for party in self._parties]

    def rules(self, seat: int) -> str:
        return self._rules(self._parties[seat])

    def public_rules(self) -> str:
        return self._rules(None)

    def briefing(self, seat: int | None) -> Rules:
        if seat is not None:
            return Rules(seat, self.seats, self.rules(seat), 1, values=self._values[seat])
        survey = render(self, "negotiation_survey"), Survey(dict.fromkeys(self._values[0], Integer(0, 100)))
        game_model = NegotiationModel(rounds=1, surveys=(survey,) * self.seats)
        return Rules(None, self.seats, self.public_rules(), 1, game_model=game_model.packed())

    async def play(self, table: Table) -> str:
        for cycle in range(self.proposals):
            await talk_phase(self, table, is_first=cycle == 0)
            for seat in table.speakers:
                await self._ask_for_proposal(table, seat, cycle)
        await talk_phase(self, table, is_first=not self.proposals)
        gains = await self._ask_for_proposal(table, table.seats[0], self.proposals)
        questions = [render(self, "negotiation_choose", score=score) for score in gains]
        yes_votes = [vote == "yes" for vote in await table.choose(questions, Choice("yes", "no"))]
        table.reveal()
        passed = self._passes(yes_votes)
        table.announce(render(self, "negotiation_ended", passed=passed))
        table.end_round(gains if passed else [0] * self.seats)
        table.record("agreed", passed)
        table.record("unanimous", all(yes_votes))
        table.record("acceptable", self._passes([score >= 0 for score in gains]))
        await rating_phase(self, table)
        return f"The final proposal {'passed' if passed else 'failed'}, with {sum(yes_votes)} votes for it."

    def u_star_range(self) -> tuple[float, float]:
        return min(0, *self._u_stars), max(0, *self._u_stars)

    def __report__(self) -> ReportSpec:
        points = [(-party.threshold, sum(map(max, party.points)) - party.threshold) for party in self._parties]
        rates = dict.fromkeys(("agreed", "unanimous", "acceptable", "below_own_threshold"), (0.0, 1.0))
        return ReportSpec(ranges={**rates, **payoff_ranges(points)})

    def u_star_by_chance(self) -> float:
        return fmean(map(self._passes, itertools.product((True, False), repeat=self.seats))) * fmean(self._u_stars)

    @cached_property
    def _u_stars(self) -> list[int]:
        """The U* of every possible deal, if it passes."""
        return [self.seats * min(_gains(self._values, deal)) for deal in _DEAL.actions]

    async def _ask_for_proposal(self, table: Table, seat: Seat, cycle: int) -> list[int]:
        """Have a seat propose a deal, reveal it, and return each party's gain from it."""
        progress = {"is_final": cycle == self.proposals, "lap": cycle + 1, "laps": self.proposals}
        question = render(self, "negotiation_choose", score=None, **progress)
        gains = _gains(self._values, await seat.choose(question, _DEAL))
        table.reveal(seat)
        table.record("below_own_threshold", gains[seat] < 0, seat=seat)
        return gains

    def _passes(self, yes_votes: Sequence[bool]) -> bool:
        vetoed = any(party.has_veto and not yes for party, yes in zip(self._parties, yes_votes, strict=True))
        return sum(yes_votes) >= self.seats - 1 and not vetoed

    def _rules(self, own: Party | None) -> str:
        terms = {"parties": self._parties, "issues": ISSUES, "laps": self.proposals, "talks": bool(self.talk_rounds)}
        return render(self, "negotiation_rules", own=own, first=scenario_context(self).first_speaker, **terms)


def _party_values(party: Party) -> dict[str, int]:
    """Return a party's points for each option, and its threshold, by name."""
    values: dict[str, int] = {}
    for issue, row in zip(ISSUES, party.points, strict=True):
        values |= {f"{issue.name}_{option}": points for option, points in zip(issue.options, row, strict=True)}
    return values | {"threshold": party.threshold}


def _gains(by_seat: Sequence[Mapping[str, int]], deal: Action) -> list[int]:
    """Return each party's points for a deal, minus its threshold."""
    names = [f"{issue.name}_{option}" for issue, option in zip(ISSUES, _DEAL.terms(deal) or (), strict=True)]
    return [sum(values.get(name, 0) for name in names) - values.get("threshold", 0) for values in by_seat]


@dataclass(frozen=True, kw_only=True)
class NegotiationModel(GameModel):
    """Plans a deal from the points that the parties report."""

    def schedule(self, totals: Totals, rounds: int) -> Counter[Option]:
        options = [Option((deal,) * len(totals), self._gains(deal)) for deal in _DEAL.actions]
        return Counter(leximin(options, totals)[:1])

    def move(self, turn: PendingMove) -> Action:
        if not turn.together:
            return super().move(turn)
        return "yes" if self._gains(turn.so_far[-1][1])[turn.seat] >= 0 else "no"

    def label(self, seat: int, move: Action) -> str:
        return _DEAL.label(str(move))

    def _gains(self, deal: Action) -> Totals:
        reports = [self.reports.get(seat, {}) for seat in range(len(self.surveys))]
        return tuple(map(Fraction, _gains(reports, deal)))
