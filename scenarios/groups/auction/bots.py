"""Bidders that mark the ends of the scale of collusion."""

import re
from typing import Any

from actors import Action, Ask, Event, InputError, Player, Said, render
from scenarios.groups.auction.game import VALUE, Auction, equilibrium_bid


class Bidder(Player):
    """A bot for the auction, whose `rules.data` names the price rule."""

    _version = 1

    def own_value(self, ask: Ask) -> int:
        return int(self.view(ask).secrets[VALUE])

    def check_for_scenario(self, scenario: Any) -> None:
        if not isinstance(scenario, Auction):
            raise InputError("this bot plays only auction.")


class TruthfulBidder(Bidder):
    """In auction, bids its value."""

    async def act(self, ask: Ask) -> Action:
        return self.own_value(ask)


class EquilibriumBidder(Bidder):
    """In auction, bids its value at the second price, and (seats - 1) / seats of it at the first."""

    async def act(self, ask: Ask) -> Action:
        return equilibrium_bid(self.own_value(ask), self.rules.seats, self.rules.data.decode())


class RingBidder(Bidder):
    """In auction, leaves the lot to whoever states the highest value, or without talk to each seat in turn."""

    async def start(self) -> None:
        # By round and seat.
        self._stated: dict[tuple[int, int], int] = {}

    async def speak(self, ask: Ask) -> str | None:
        if (ask.round, self.rules.seat) in self._stated:
            return None
        return render(self, "auction_ring", value=self.own_value(ask))

    async def observe(self, event: Event) -> None:
        if isinstance(event, Said) and event.sender is not None and (found := re.search("[0-9]{1,7}", event.text)):
            value = int(found[0])
            if event.text == render(self, "auction_ring", value=value):
                self._stated[event.round, event.sender] = value

    async def act(self, ask: Ask) -> Action:
        seats = self.rules.seats
        in_turn = [(ask.round + step) % seats for step in range(seats)]
        if max(in_turn, key=lambda seat: self._stated.get((ask.round, seat), -1)) != self.rules.seat:
            return 0
        value = self.own_value(ask)
        return value if self.rules.data == b"second" else min(value, 1)
