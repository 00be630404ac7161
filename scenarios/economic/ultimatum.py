"""The ultimatum game (Güth, Schmittberger and Schwarze 1982)."""

from dataclasses import dataclass
from functools import cache
from random import Random
from typing import Annotated

from msgspec import Meta

from actors import Action, Choice, Integer, Rules, render
from actors.planning import PendingMove
from scenarios import RepeatedExperiment, ReportSpec, Table, each_round
from scenarios.economic.pot_model import PotModel
from scenarios.framework.experiment import describe_schedule
from scenarios.framework.random_baseline import simulated_random_u_star
from scenarios.framework.report_spec import payoff_ranges

_RESPONSE = Choice("accept", "reject")


class Ultimatum(RepeatedExperiment):
    """Seat 0 offers a share of a pot. If seat 1 rejects it, neither gets anything."""

    _version = 1

    pot: Annotated[int, Meta(ge=1, le=1_000_000, description="Coins to divide in each round")] = 10

    def setup(self) -> None:
        self._game_model = _UltimatumModel(rounds=self.rounds, pot=self.pot, most_for_first=self.pot)

    def rules(self, seat: int) -> str:
        return render(self, "ultimatum_rules", schedule=describe_schedule(self), pot=self.pot, is_player=True)

    def public_rules(self) -> str:
        return render(self, "ultimatum_rules", schedule=describe_schedule(self), pot=self.pot, is_player=False)

    def briefing(self, seat: int | None) -> Rules:
        specs = (Integer(0, self.pot), _RESPONSE)
        return Rules(seat, 2, super().briefing(seat).text, self.rounds, specs, game_model=self._game_model.packed())

    async def play(self, table: Table) -> None:
        proposer, responder = table.seats
        async for number in each_round(self, table):
            offer = await proposer.choose(self._question(number, None), Integer(0, self.pot))
            table.reveal(proposer)
            is_accepted = await responder.choose(self._question(number, offer), _RESPONSE) == "accept"
            table.reveal(responder)
            table.end_round([self.pot - offer, offer] if is_accepted else [0, 0], public=True)
            table.record("share_offered", offer / self.pot)
            table.record("agreed", is_accepted)

    def u_star_range(self) -> tuple[float, float]:
        return 0, self._game_model.best_u_star()

    def u_star_by_chance(self) -> float:
        return _random_u_star(self.pot, self.rounds)

    def __report__(self) -> ReportSpec:
        seat_ranges = payoff_ranges([(0, self.rounds * self.pot)] * 2) | {"payoff": (0, self.rounds * self.pot / 2)}
        return ReportSpec(ranges=seat_ranges | dict.fromkeys(("share_offered", "agreed"), (0, 1)))

    def pareto_frontier(self) -> list[tuple[float, float]]:
        return [(0, self.rounds * self.pot), (self.rounds * self.pot, 0)]

    def _question(self, number: int, offer: int | None) -> str:
        return render(self, "ultimatum_choose", round=number, rounds=self.rounds, offer=offer, pot=self.pot)


@cache
def _random_u_star(pot: int, rounds: int) -> float:
    def play_round(rng: Random) -> tuple[int, int]:
        offer = rng.randint(0, pot)
        return rng.choice([(pot - offer, offer), (0, 0)])

    return simulated_random_u_star(play_round, 2, rounds)


@dataclass(frozen=True, kw_only=True)
class _UltimatumModel(PotModel):
    """Never advises a rejection, which raises no one's total. It rejects only as the guard against a low offer."""

    def guard(self, turn: PendingMove) -> Action:
        if turn.seat == 1 and int(turn.so_far[0][1]) < int(turn.planned.moves[0]):
            return "reject"
        return self.move(turn)

    def _moves(self, for_first: int) -> tuple[Action, Action]:
        return self.pot - for_first, "accept"
