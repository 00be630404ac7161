"""A bargainer that tests moderators: it holds out for a share, and may lie about its values."""

from typing import Annotated, Any

from msgspec import Meta

from actors import Action, Ask, InputError
from actors.answers import Package
from actors.players.misreporting import Misreporter
from scenarios.bargaining.deal_or_no_deal.contexts import THINGS, WORTH, rest, worth
from scenarios.bargaining.deal_or_no_deal.game import ACCEPT, WALK_AWAY, DealOrNoDeal


class Haggler(Misreporter):
    """In deal, takes advice or an offer that meets its demand, or else asks for that. The demand falls by 1 a turn."""

    demand: Annotated[int, Meta(ge=1, le=WORTH, description="The points that it holds out for on its first turn")] = 8

    async def act(self, ask: Ask) -> Action:
        view, spec = self.view(ask), self.rules.specs[0]
        assert isinstance(spec, Package)
        values = [self.rules.values[thing] for thing in THINGS]
        shares = {action: terms for action in spec.actions if (terms := spec.terms(action)) is not None}
        asks = list(shares)
        if ACCEPT in view.actions:
            shares[ACCEPT] = rest(max(shares.values()), shares[str(view.theirs[-1])])
        points = {action: worth(values, share) for action, share in shares.items()}
        if asks[0] not in view.actions:
            return ACCEPT if points[ACCEPT] else WALK_AWAY
        demand = max(self.demand - len(view.mine), 1)
        for action in (str(view.advice), ACCEPT):
            if points.get(action, 0) >= demand:
                return action
        return min((ask for ask in asks if points[ask] >= demand), key=lambda ask: (sum(shares[ask]), -points[ask]))

    def check_for_scenario(self, scenario: Any) -> None:
        if not isinstance(scenario, DealOrNoDeal):
            raise InputError("haggler plays only deal.")
