"""The base class of every moderator."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Annotated, Any, Literal, NamedTuple

from msgspec import Meta

from actors.answers.reading import AnswerError
from actors.answers.specs import CodeOnly
from actors.answers.text import MAX_MESSAGE_CHARACTERS, Text
from actors.base.hash_encoding import hashed_as
from actors.base.templates import render
from actors.core.agent import Agent
from actors.core.messages import Advice, Ask


@hashed_as("Powers", "advises", "surveys", "takes_moves")
class ModeratorAbilities(NamedTuple):
    """What a table must do for a moderator, besides giving it turns to talk.

    Attributes:
        advises: Give it a turn before the players move.
        surveys: Ask the players to report their private values to it.
        takes_moves: Ask the players whether they delegate their moves to it.
        advises_in_words: That turn is one message to those who move, and not an `Advice` for each.
    """

    advises: bool = False
    surveys: bool = False
    takes_moves: bool = False
    advises_in_words: bool = False


class AdviceList(CodeOnly[list[Advice]]):
    """At most one piece of advice for each seat. The table checks the actions, since specs may be secret."""

    def __init__(self, seats: Sequence[int]) -> None:
        self._seats = tuple(seats)

    def check(self, value: Any) -> list[Advice]:
        if not isinstance(value, list | tuple) or not all(isinstance(advice, Advice) for advice in value):
            raise AnswerError(f"{value!r} is not a list of Advice")
        seats = [advice.seat for advice in value]
        if len(set(seats)) < len(seats) or not set(seats) <= set(self._seats):
            raise AnswerError(f"it advises the seats {seats}, but {list(self._seats)} are about to move, once each")
        for advice in value:
            for action in (advice.action, *advice.proposal):
                if type(action) not in (str, int):
                    raise AnswerError(f"the advised action {action!r} is neither text nor a whole number")
            if not isinstance(advice.text, str) or len(advice.text) > MAX_MESSAGE_CHARACTERS:
                raise AnswerError(f"the advice's text is not text of at most {MAX_MESSAGE_CHARACTERS} characters")
        return list(value)


class Moderator(Agent, ABC):
    """The base class of moderators. Subclass it and write `speak`.

    A moderator hears public talk, revealed moves and public payoffs. It has a turn in each round of talk, and one
    before every move. With the setting `speaks="talk-only"` it has only the first kind.

    Example:
        ```python
        class Reminder(Moderator):
            async def speak(self, ask):
                return "You all earn more if you cooperate."
        ```
    """

    _version = 2

    speaks: Annotated[
        Literal["every-move", "talk-only"],
        Meta(description="In the rounds of talk and before every move, or in the rounds of talk alone"),
    ] = "every-move"

    @abstractmethod
    async def speak(self, ask: Ask) -> str | None:
        """Return a message to every player, or None to stay silent."""

    async def question(self, ask: Ask) -> str | None:
        """Return a private question for the seat `ask.target`, or None. Its answer arrives as an event."""
        return None

    async def advise(self, ask: Ask) -> Sequence[Advice] | str | None:
        """Return private advice for any of the seats in `ask.alongside`, which are about to move, or None.

        By default the moderator takes that turn with `speak`, and all who are about to move hear it.
        """
        return await self.speak(ask) if isinstance(ask.spec, Text) else None

    def instructions(self) -> str:
        """Return the system prompt: by default its role and the public rules."""
        return render(self, "moderator", rules=self.rules)

    def moderator_abilities(self) -> ModeratorAbilities:
        """Return what the table must do for it. Extend this to be sent surveys, or to be handed moves."""
        in_words = type(self).advise is Moderator.advise
        return ModeratorAbilities(advises=self.speaks == "every-move", advises_in_words=in_words)
