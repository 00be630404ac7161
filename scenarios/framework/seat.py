"""One seat of a table."""

from collections.abc import Callable
from typing import SupportsIndex, TypeVar

from actors.answers.specs import Spec
from actors.base.type_checks import type_checked
from scenarios.framework.await_check import must_be_awaited
from scenarios.framework.episode_state import EpisodeState
from scenarios.framework.roster import Audience
from scenarios.framework.talk import say

Value = TypeVar("Value")


class Seat:
    """One player of an episode, from `Table.seats`. It prints as "Player 0", and can be used as a list index.

    Attributes:
        index: The seat's number, from 0.
    """

    def __init__(self, index: int, state: EpisodeState) -> None:
        self.index = index
        self._state = state

    def __index__(self) -> int:
        return self.index

    def __str__(self) -> str:
        return f"Player {self.index}"

    @property
    def role(self) -> str | None:
        """The role that `table.roles.assign` gave it, if any."""
        return self._state.roster.roles[self.index]

    @property
    def team(self) -> str | None:
        """The team that `table.roles.assign` gave it, if any."""
        return self._state.roster.teams[self.index]

    @property
    def is_alive(self) -> bool:
        """Whether it is still in the game."""
        return self.index not in self._state.roster.eliminated

    @must_be_awaited
    @type_checked
    async def choose(
        self,
        question: str,
        spec: Spec[Value],
        *,
        name: str = "",
        secret: bool = False,
        referee: Callable[[Value], Value] | None = None,
    ) -> Value:
        """Ask this seat for a move, and return it. No one else learns it until the table reveals it.

        `referee` judges a move by what only the script knows. It returns the move to store, or raises `AnswerError`,
        and the seat is then asked again with that reason. The other arguments are those of `Table.choose`.
        """
        asked = ([self.index], [question], [spec], False, name, bool(secret))
        actions: list[Value] = await self._state.choose(*asked, referee=referee)
        return actions[0]

    @must_be_awaited
    @type_checked
    async def say(self, question: str, *, words: int = 40) -> str | None:
        """Ask this seat for a message of about `words` words, which everyone hears.

        Returns:
            The message, or None if the player stays silent.
        """
        return await say(self._state, self.index, question, words, None)

    @must_be_awaited
    @type_checked
    async def whisper(self, to: SupportsIndex, question: str, *, words: int = 40) -> str | None:
        """Ask this seat for a message that only the seat `to` hears. No one else learns of it, nor the moderator.

        Returns:
            The message, or None if the player stays silent.
        """
        audience = Audience(tuple(self._state.roster.numbers([self.index, to])))
        return await say(self._state, self.index, question, words, audience)

    @type_checked
    def tell(self, text: str, *, data: bytes = b"", lasting: bool = True) -> None:
        """Tell this seat alone `text`, in the game's own voice. `data` reaches its code as `Told.data`.

        It may be a secret, so it is never cut from a long prompt. For a round's news, pass `lasting=False`.
        """
        self._state.tell(text, Audience((self.index,)), data, lasting)
