"""What the built-in games share: talk before and between the moves, and ratings."""

from collections.abc import AsyncIterator
from typing import Annotated, Literal

from msgspec import Meta

from scenarios.base import Scenario
from scenarios.table import Table


class Experiment(Scenario):
    talk_rounds: Annotated[int, Meta(ge=0, le=1000, description="Rounds of talk before the first decision")] = 3
    talk_between: Annotated[int, Meta(ge=0, le=1000, description="Rounds of talk between decisions")] = 0
    message_words: Annotated[int, Meta(ge=1, le=1000, description="Length that a message is asked to keep to")] = 40
    ratings: Annotated[Literal["end", "every-round", "none"], Meta(description="When the players rate each other")] = (
        "end"
    )

    @property
    def _has_talk(self) -> bool:
        return bool(self.talk_rounds or self.talk_between)

    def _unused_settings(self) -> tuple[str, ...]:
        return () if self._has_talk else ("message_words",)

    async def _talk(self, table: Table, is_first: bool) -> None:
        await table.talk(self.talk_rounds if is_first else self.talk_between, words=self.message_words)

    async def _rate(self, table: Table, is_last: bool = True) -> None:
        if self.ratings == "every-round" or (self.ratings == "end" and is_last):
            await table.rate(others=self._others_rated)

    @property
    def _others_rated(self) -> int | None:
        return None


class Repeated(Experiment):
    rounds: Annotated[int, Meta(ge=1, le=100_000, description="Rounds of decisions")] = 10

    @property
    def _has_talk(self) -> bool:
        return bool(self.talk_rounds or (self.talk_between and self.rounds > 1))

    async def _each_round(self, table: Table) -> AsyncIterator[int]:
        """Counts from 1, with the talk that comes before each round and the ratings that follow it."""
        for number in range(1, self.rounds + 1):
            await self._talk(table, is_first=number == 1)
            yield number
            await self._rate(table, is_last=number == self.rounds)

    def _schedule(self) -> str:
        return self._templates.render(
            "schedule", rounds=self.rounds, talk_rounds=self.talk_rounds, talk_between=self.talk_between
        )
