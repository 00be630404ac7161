"""One player, as a scenario's script sees it."""

from typing import TypeVar

from actors.answers.specs import Spec
from scenarios.awaiting import must_be_awaited
from scenarios.floor import Floor

Value = TypeVar("Value")


class Seat:
    def __init__(self, index: int, floor: Floor) -> None:
        self.index = index
        self._floor = floor

    def __index__(self) -> int:
        return self.index

    def __str__(self) -> str:
        return f"Player {self.index}"

    @must_be_awaited
    async def choose(self, question: str, spec: Spec[Value]) -> Value:
        """Ask for a move. No one else learns it until the table reveals it."""
        actions: list[Value] = await self._floor.choose([self.index], [question], [spec])
        return actions[0]

    @must_be_awaited
    async def say(self, question: str, *, words: int = 40) -> str | None:
        """Ask for a message, which everyone hears. None if the player stays silent."""
        return await self._floor.speak(self._floor.players[self.index], question, words)

    def tell(self, text: str) -> None:
        """Tell this seat alone something, in the game's own voice."""
        self._floor.tell(text, self.index)
