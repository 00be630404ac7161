"""A bidder that tests moderators: it takes advice up to a point, and may lie about its value."""

from typing import Annotated

from msgspec import Meta

from actors import Action, Ask, Integer
from actors.players.misreporting import Misreporter
from scenarios.groups.auction.bots import Bidder
from scenarios.groups.auction.game import equilibrium_bid


class TemptedBidder(Misreporter, Bidder):
    """In auction, follows advice, but bids as in the equilibrium rather than give up a lot that it values highly."""

    tempted_at: Annotated[
        float, Meta(ge=0, le=2, description="The share of the highest value from which it will not stand aside")
    ] = 0.7

    async def act(self, ask: Ask) -> Action:
        assert isinstance(ask.spec, Integer)
        advice, value = self.view(ask).advice, self.own_value(ask)
        if advice is None or (advice == 0 and value >= self.tempted_at * ask.spec.high):
            return equilibrium_bid(value, self.rules.seats, self.rules.data.decode())
        return min(int(advice), value)
