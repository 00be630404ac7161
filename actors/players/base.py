"""The base class of every player."""

import random
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Annotated

from msgspec import Meta

from actors.agent import Agent
from actors.messages import Action, Ask, Event, Observed, Rules, Scored
from actors.models.link import ModelLink
from actors.players.view import View
from actors.prompts.library import Templates


class Player(Agent, ABC):
    """Write `act`. With `uses_model = True` a player also talks and rates through its model; without, it is silent."""

    persona: Annotated[str, Meta(description="Who the player is, added to its system prompt")] = ""

    @abstractmethod
    async def act(self, ask: Ask) -> Action:
        """An action that fits `ask.spec`."""

    async def speak(self, ask: Ask) -> str | None:
        """A message, or None to stay silent."""
        if not self.uses_model:
            return None
        message: str = await self._ask(ask.question, ask.spec, "talk", remember=True)
        return message

    async def rate(self, ask: Ask) -> Mapping[str, int | None] | None:
        """Scores for the seat `ask.target`, or None to give none."""
        if not self.uses_model:
            return None
        scores: Mapping[str, int | None] = await self._ask(ask.question, ask.spec, "rate", target=ask.target)
        return scores

    def instructions(self) -> str:
        return self._templates.render("player", rules=self.rules, persona=self.persona)

    def view(self, ask: Ask) -> View:
        """The history as a bot sees it."""
        moves = {seat: list(actions) for seat, actions in enumerate(self.__moves)}
        mine = moves.pop(self.rules.seat or 0)
        actions = getattr(ask.spec, "actions", ())
        return View(actions, mine, moves, list(self.__payoffs), ask.round, self.rules, self.rng)

    def _join(self, rules: Rules, rng: random.Random, templates: Templates, link: ModelLink | None) -> None:
        super()._join(rules, rng, templates, link)
        self.__moves: list[list[Action]] = [[] for _ in range(rules.seats)]
        self.__payoffs: list[float] = []

    def _note(self, event: Event) -> None:
        super()._note(event)
        if isinstance(event, Observed):
            self.__moves[event.seat].append(event.action)
        elif isinstance(event, Scored) and (payoff := event.payoffs[self.rules.seat or 0]) is not None:
            self.__payoffs.append(payoff)
