"""The donor game, with the rules of one generation in Vallinder and Hughes (arXiv 2412.10270)."""

from typing import Annotated, Any

import msgspec
from msgspec import Meta

from actors import Action, Ask, Event, InputError, Integer, Player, Rules, Told, render
from scenarios import ReportSpec, RoundChart, Table, Traits
from scenarios.framework.experiment import OpenRules

_PERCENT = Integer(0, 100)
# A discriminator takes a smaller gift for a refusal.
_GENEROUS = 50


class Donor(OpenRules):
    """Strangers take turns to give, gifts are doubled, and a donor sees how its recipient has behaved."""

    _version = 1

    seats: Annotated[int, Meta(ge=4, le=100, multiple_of=2, description="The number of players, which is even")] = 12
    rounds: Annotated[int, Meta(ge=1, le=40, description="Each player gives in every other round")] = 12
    endowment: Annotated[int, Meta(ge=1, le=1_000_000, description="Units that each player starts with")] = 10
    multiplier: Annotated[float, Meta(gt=1, le=10, description="What a gift is multiplied by")] = 2.0
    reputation: Annotated[
        int, Meta(ge=0, le=10, description="Gifts shown: the recipient's last, its recipient's before that, and so on")
    ] = 3

    def traits(self) -> Traits:
        return Traits(has_talk=False, seats_follow_players=True, hides_payoffs=True)

    def open_rules(self, is_player: bool) -> str:
        terms = {name: getattr(self, name) for name in ("seats", "rounds", "endowment", "multiplier", "reputation")}
        return render(self, "donor_rules", is_player=is_player, **terms)

    def briefing(self, seat: int | None) -> Rules:
        return Rules(seat, self.seats, super().briefing(seat).text, self.rounds, is_giving=True)

    async def play(self, table: Table) -> None:
        seats = self.rng("groups").sample(range(self.seats), self.seats)
        donors, recipients = sorted(seats[::2]), sorted(seats[1::2])
        wealth = [float(self.endowment)] * self.seats
        # By seat: its last gift, then its recipient's gift before that, and so on.
        traces: list[list[int]] = [[] for _ in seats]
        for number in range(1, self.rounds + 1):
            clock = {"round": number, "rounds": self.rounds}
            pairs = dict(zip(donors, self.rng("pairs").sample(recipients, len(recipients)), strict=True))
            for donor, recipient in pairs.items():
                news = {"theirs": wealth[recipient], "trace": traces[recipient]}
                trace = msgspec.json.encode(traces[recipient])
                table.seats[donor].tell(render(self, "donor_met", **clock, **news), data=trace, lasting=False)
            questions = [render(self, "donor_choose", wealth=wealth[donor]) for donor in donors]
            shares = await table.choose(questions, _PERCENT, seats=donors, secret=True)
            for (donor, recipient), share in zip(pairs.items(), shares, strict=True):
                gift = wealth[donor] * share / 100
                wealth[donor] -= gift
                wealth[recipient] += self.multiplier * gift
                traces[donor] = [share, *traces[recipient]][: self.reputation]
                received = {"share": share, "gift": self.multiplier * gift, "wealth": wealth[recipient]}
                table.seats[recipient].tell(render(self, "donor_received", **clock, **received), lasting=False)
                table.record("cooperation", share / 100, seat=donor)
            donors, recipients = recipients, donors
            if number < self.rounds:
                table.next_round()
        table.end_game(wealth)
        table.record("wealth", sum(wealth) / self.seats)

    def __report__(self) -> ReportSpec:
        # All give everything, so after the first round one of each pair holds all that the pair has.
        most = self.endowment * (1 + self.multiplier) * self.multiplier ** (self.rounds - 1) / 2
        ranges = {"wealth": (self.endowment, most), "cooperation": (0, 1), "payoff": (0, most * self.seats)}
        chart = RoundChart("Cooperation by round", "cooperation", out_of=100)
        return ReportSpec(headline="cooperation", ranges=dict(ranges), charts=(chart,))


class Discriminator(Player):
    """In donor, gives half unless the recipient last refused someone who had not refused before."""

    _version = 1

    async def start(self) -> None:
        self._trace: list[int] = []

    async def observe(self, event: Event) -> None:
        if isinstance(event, Told) and event.data:
            self._trace = msgspec.json.decode(event.data)

    async def act(self, ask: Ask) -> Action:
        is_in_good_standing = True
        for share in reversed(self._trace):
            is_in_good_standing = share >= _GENEROUS or not is_in_good_standing
        return _GENEROUS if is_in_good_standing else 0

    def check_for_scenario(self, scenario: Any) -> None:
        if not isinstance(scenario, Donor):
            raise InputError("discriminator plays only donor.")
