"""The base class of every moderator."""

from abc import ABC, abstractmethod

from actors.agent import Agent
from actors.messages import Ask


class Moderator(Agent, ABC):
    """Write `speak`. A moderator hears public talk, revealed moves and public payoffs."""

    @abstractmethod
    async def speak(self, ask: Ask) -> str | None:
        """A message to every player, or None to stay silent."""

    async def question(self, ask: Ask) -> str | None:
        """A private question for the seat `ask.target`, or None. Its answer arrives as an event."""
        return None

    def instructions(self) -> str:
        return self._templates.render("moderator", rules=self.rules)
