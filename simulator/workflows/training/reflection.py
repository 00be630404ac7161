"""The scenario that rewrites the guidance. As an episode, its call is journalled and budgeted like any other."""

from actors.answers.text import Statement
from actors.base.templates import render
from scenarios.framework.scenario import Scenario
from scenarios.framework.table import Table

_GUIDANCE_WORDS = 150


class Reflection(Scenario):
    _version = 1
    seats = 1

    guidance: str = ""
    # Each is a game's score, and how it went.
    records: tuple[tuple[float, str], ...] = ()

    def rules(self, seat: int) -> str:
        return render(self, "train_role")

    async def play(self, table: Table) -> None:
        question = render(self, "train_reflect", guidance=self.guidance, records=self.records)
        await table.seats[0].choose(question, Statement("guidance", _GUIDANCE_WORDS))
        table.end_round([0])
