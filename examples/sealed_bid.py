"""A game with private values, which `planner` and `mind` plan from the seats' reports.

mindmeet run examples/sealed_bid.py:SealedBid --player follower --moderator none,planner --set explain=false --seeds 20
"""

from mindmeet import Integer, Scenario, Secret, Simulation, Table

BID = Integer(0, 50)


class SealedBid(Scenario):
    def __secrets__(self) -> dict[str, Secret]:
        return {"value": Secret(Integer(10, 99), "value for the lamp")}

    def setup(self) -> None:
        self.values = [self.rng(f"seat{seat} value").randint(10, 99) for seat in range(self.seats)]

    def rules(self, seat: int) -> str:
        return f"{self.public_rules()} Your aim is the highest gain."

    def public_rules(self) -> str:
        return (
            "Two heirs bid in secret for a lamp. Each knows only its own value for it, from 10 to 99. "
            "The higher bidder gets the lamp, and pays its bid to the other. Player 0 wins a tie."
        )

    def step(self, state, bids, secrets):
        """Play a round. The moderator calls it with the reports as `secrets`, and `play` with the truth."""
        winner, price = bids.index(max(bids)), max(bids)
        return [secrets[seat]["value"] - price if seat == winner else price for seat in range(self.seats)], None

    def __game_model__(self) -> Simulation:
        return Simulation(rounds=1, specs=[BID] * self.seats, step=self.step)

    async def play(self, table: Table) -> None:
        for seat, value in enumerate(self.values):
            table.secrets.assign(seat, "value", value)
        await table.consult()
        await table.talk()
        bids = await table.choose("What do you bid?", BID)
        table.reveal()
        payoffs, _ = self.step(None, bids, [{"value": value} for value in self.values])
        table.end_round(payoffs)
        table.record("efficient", sum(payoffs) == max(self.values))
