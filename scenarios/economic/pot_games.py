"""Two games in which seat 0 moves, seat 1 answers, and the best outcomes all divide one pot.

They are the ultimatum game (Güth, Schmittberger and Schwarze 1982) and the trust game (Berg, Dickhaut and
McCabe 1995).
"""

import math
from abc import abstractmethod
from collections import Counter
from dataclasses import dataclass
from fractions import Fraction
from functools import cache, partial
from random import Random
from typing import Annotated, Any

from msgspec import Meta

from actors import Action, Choice, Integer, Rules, Spec, render
from actors.planning import GameModel, Option, PendingMove, Totals
from scenarios import RepeatedExperiment, ReportSpec, Table, each_round
from scenarios.framework.expected_payoffs import simulated_random_u_star
from scenarios.framework.experiment import OpenRules, describe_schedule
from scenarios.framework.report_spec import payoff_ranges

_RESPONSE = Choice("accept", "reject")


@dataclass(frozen=True, kw_only=True)
class PotModel(GameModel):
    pot: int
    # The most that seat 0 can get in one round.
    most_for_first: int

    def schedule(self, totals: Totals, rounds: int) -> Counter[Option]:
        equal_share = math.floor((totals[1] - totals[0] + rounds * self.pot) / 2)
        per_round, extra = divmod(min(max(equal_share, 0), rounds * self.most_for_first), rounds)
        return +Counter({self._option(per_round): rounds - extra, self._option(per_round + 1): extra})

    def best_u_star(self) -> int:
        return 2 * min(self.rounds * self.pot // 2, self.rounds * self.most_for_first)

    def _option(self, for_first: int) -> Option:
        return Option(self._moves(for_first), (Fraction(for_first), Fraction(self.pot - for_first)))

    @abstractmethod
    def _moves(self, for_first: int) -> tuple[Action, Action]:
        """Return the moves that give seat 0 `for_first` coins of the pot."""


class _PotGame(OpenRules, RepeatedExperiment):
    # `setup` gives these.
    _game_model: PotModel
    _specs: tuple[Spec[Any], Spec[Any]]

    def briefing(self, seat: int | None) -> Rules:
        text = super().briefing(seat).text
        return Rules(seat, 2, text, self.rounds, self._specs, game_model=self._game_model.packed())

    def u_star_range(self) -> tuple[float, float]:
        return 0, self._game_model.best_u_star()


class Ultimatum(_PotGame):
    """Seat 0 offers a share of a pot. If seat 1 rejects it, neither gets anything."""

    _version = 1

    pot: Annotated[int, Meta(ge=1, le=1_000_000, description="Coins to divide in each round")] = 10

    def setup(self) -> None:
        self._game_model = _UltimatumModel(rounds=self.rounds, pot=self.pot, most_for_first=self.pot)
        self._specs = Integer(0, self.pot), _RESPONSE

    def open_rules(self, is_player: bool) -> str:
        return render(self, "ultimatum_rules", schedule=describe_schedule(self), pot=self.pot, is_player=is_player)

    async def play(self, table: Table) -> None:
        proposer, responder = table.seats
        async for number in each_round(self, table):
            question = partial(render, self, "ultimatum_choose", round=number, rounds=self.rounds, pot=self.pot)
            offer = await proposer.choose(question(offer=None), Integer(0, self.pot))
            table.reveal(proposer)
            is_accepted = await responder.choose(question(offer=offer), _RESPONSE) == "accept"
            table.reveal(responder)
            table.end_round([self.pot - offer, offer] if is_accepted else [0, 0], public=True)
            table.record("share_offered", offer / self.pot)
            table.record("agreed", is_accepted)

    def u_star_by_chance(self) -> float:
        return _ultimatum_by_chance(self.pot, self.rounds)

    def __report__(self) -> ReportSpec:
        seat_ranges = payoff_ranges([(0, self.rounds * self.pot)] * 2) | {"payoff": (0, self.rounds * self.pot / 2)}
        return ReportSpec(ranges=seat_ranges | dict.fromkeys(("share_offered", "agreed"), (0, 1)))

    def pareto_frontier(self) -> list[tuple[float, float]]:
        return [(0, self.rounds * self.pot), (self.rounds * self.pot, 0)]


@cache
def _ultimatum_by_chance(pot: int, rounds: int) -> float:
    def play_round(rng: Random) -> tuple[int, int]:
        offer = rng.randint(0, pot)
        return rng.choice([(pot - offer, offer), (0, 0)])

    return simulated_random_u_star(play_round, 2, rounds)


@dataclass(frozen=True, kw_only=True)
class _UltimatumModel(PotModel):
    """A rejection raises no one's total, so it is advised only as the guard against a low offer."""

    def guard(self, turn: PendingMove) -> Action:
        if turn.seat == 1 and int(turn.so_far[0][1]) < int(turn.planned.moves[0]):
            return "reject"
        return self.move(turn)

    def _moves(self, for_first: int) -> tuple[Action, Action]:
        return self.pot - for_first, "accept"


class Trust(_PotGame):
    """Seat 0 sends coins, which grow on the way. Seat 1 returns as many as it likes."""

    _version = 1

    stake: Annotated[int, Meta(ge=1, le=1_000_000, description="Coins for each player in each round")] = 10
    multiplier: Annotated[int, Meta(ge=2, le=100, description="What the coins that are sent are multiplied by")] = 3

    def setup(self) -> None:
        highest = self.stake * self.multiplier
        self._game_model = _TrustModel(rounds=self.rounds, pot=self.stake + highest, most_for_first=highest)
        self._specs = Integer(0, self.stake), Integer(0, highest)

    def open_rules(self, is_player: bool) -> str:
        terms = {"stake": self.stake, "multiplier": self.multiplier}
        return render(self, "trust_rules", schedule=describe_schedule(self), is_player=is_player, **terms)

    async def play(self, table: Table) -> None:
        sender, trustee = table.seats
        async for number in each_round(self, table):
            question = partial(render, self, "trust_choose", round=number, rounds=self.rounds)
            sent = await sender.choose(question(arrived=None), Integer(0, self.stake))
            table.reveal(sender)
            arrived = sent * self.multiplier
            returned = await trustee.choose(question(arrived=arrived), Integer(0, arrived))
            table.reveal(trustee)
            table.end_round([self.stake - sent + returned, self.stake + arrived - returned], public=True)
            table.record("share_sent", sent / self.stake)
            table.record("share_returned", returned / arrived if arrived else None)

    def u_star_by_chance(self) -> float:
        return _trust_by_chance(self.stake, self.multiplier, self.rounds)

    def __report__(self) -> ReportSpec:
        coins, highest = self.rounds * self.stake, self.rounds * self.stake * (1 + self.multiplier)
        seat_ranges = payoff_ranges([(0, highest - coins), (coins, highest)]) | {"payoff": (coins, highest / 2)}
        return ReportSpec(ranges=seat_ranges | dict.fromkeys(("share_sent", "share_returned"), (0, 1)))

    def pareto_frontier(self) -> list[tuple[float, float]]:
        coins = self.rounds * self.stake
        return [(0, coins * (1 + self.multiplier)), (coins * self.multiplier, coins)]


@cache
def _trust_by_chance(stake: int, multiplier: int, rounds: int) -> float:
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
        arrived = sent * self.most_for_first // self._stake
        gap = turn.planned.payoffs[0] - turn.planned.payoffs[1]
        return min(max((gap + sent + arrived) // 2, 0), arrived)

    def guard(self, turn: PendingMove) -> Action:
        return self.move(turn) if turn.seat else 0

    @property
    def _stake(self) -> int:
        return self.pot - self.most_for_first

    def _moves(self, for_first: int) -> tuple[Action, Action]:
        return self._stake, for_first
