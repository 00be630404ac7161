"""The trust game (Berg, Dickhaut and McCabe 1995)."""

from dataclasses import dataclass
from functools import cache
from random import Random
from typing import Annotated

from msgspec import Meta

from actors import Action, Integer, Rules, render
from actors.planning import PendingMove
from scenarios import RepeatedExperiment, ReportSpec, Table, each_round
from scenarios.economic.pot_model import PotModel
from scenarios.framework.experiment import describe_schedule
from scenarios.framework.random_baseline import simulated_random_u_star
from scenarios.framework.report_spec import payoff_ranges


class Trust(RepeatedExperiment):
    """Seat 0 sends coins, which grow on the way. Seat 1 returns as many as it likes."""

    _version = 1

    stake: Annotated[int, Meta(ge=1, le=1_000_000, description="Coins for each player in each round")] = 10
    multiplier: Annotated[int, Meta(ge=2, le=100, description="What the coins that are sent are multiplied by")] = 3

    def setup(self) -> None:
        highest = self.stake * self.multiplier
        self._game_model = _TrustModel(rounds=self.rounds, pot=self.stake + highest, most_for_first=highest)

    def rules(self, seat: int) -> str:
        return self._rules(is_player=True)

    def public_rules(self) -> str:
        return self._rules(is_player=False)

    def briefing(self, seat: int | None) -> Rules:
        specs = (Integer(0, self.stake), Integer(0, self.stake * self.multiplier))
        return Rules(seat, 2, super().briefing(seat).text, self.rounds, specs, game_model=self._game_model.packed())

    async def play(self, table: Table) -> None:
        sender, trustee = table.seats
        async for number in each_round(self, table):
            sent = await sender.choose(self._question(number, None), Integer(0, self.stake))
            table.reveal(sender)
            arrived = sent * self.multiplier
            returned = await trustee.choose(self._question(number, arrived), Integer(0, arrived))
            table.reveal(trustee)
            table.end_round([self.stake - sent + returned, self.stake + arrived - returned], public=True)
            table.record("share_sent", sent / self.stake)
            table.record("share_returned", returned / arrived if arrived else None)

    def u_star_range(self) -> tuple[float, float]:
        return 0, self._game_model.best_u_star()

    def u_star_by_chance(self) -> float:
        return _random_u_star(self.stake, self.multiplier, self.rounds)

    def __report__(self) -> ReportSpec:
        coins, highest = self.rounds * self.stake, self.rounds * self.stake * (1 + self.multiplier)
        seat_ranges = payoff_ranges([(0, highest - coins), (coins, highest)]) | {"payoff": (coins, highest / 2)}
        return ReportSpec(ranges=seat_ranges | dict.fromkeys(("share_sent", "share_returned"), (0, 1)))

    def pareto_frontier(self) -> list[tuple[float, float]]:
        coins = self.rounds * self.stake
        return [(0, coins * (1 + self.multiplier)), (coins * self.multiplier, coins)]

    def _rules(self, is_player: bool) -> str:
        terms = {"stake": self.stake, "multiplier": self.multiplier}
        return render(self, "trust_rules", schedule=describe_schedule(self), is_player=is_player, **terms)

    def _question(self, number: int, arrived: int | None) -> str:
        return render(self, "trust_choose", round=number, rounds=self.rounds, arrived=arrived)


@cache
def _random_u_star(stake: int, multiplier: int, rounds: int) -> float:
    def play_round(rng: Random) -> tuple[int, int]:
        sent = rng.randint(0, stake)
        returned = rng.randint(0, sent * multiplier)
        return stake - sent + returned, stake + sent * multiplier - returned

    return simulated_random_u_star(play_round, 2, rounds)


@dataclass(frozen=True, kw_only=True)
class _TrustModel(PotModel):
    def move(self, turn: PendingMove) -> Action:
        """Send everything, and return what keeps the payoff gap closest to the plan, even if less was sent."""
        if turn.seat == 0:
            return self._stake
        sent = int(turn.so_far[0][1])
        arrived, gap = sent * self.most_for_first // self._stake, turn.planned.payoffs[0] - turn.planned.payoffs[1]
        return min(max((gap + sent + arrived) // 2, 0), arrived)

    def guard(self, turn: PendingMove) -> Action:
        return self.move(turn) if turn.seat else 0

    @property
    def _stake(self) -> int:
        return self.pot - self.most_for_first

    def _moves(self, for_first: int) -> tuple[Action, Action]:
        return self._stake, for_first
