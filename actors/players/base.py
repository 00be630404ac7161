"""The base class of every player."""

import random
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Annotated

from msgspec import Meta

from actors.agent import Agent
from actors.messages import Action, Advice, Ask, Event, Observed, Rules, Scored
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

    async def report(self, ask: Ask) -> Mapping[str, int] | None:
        """Its private values, as told to a moderator that asks, or None to withhold them. A bot tells the truth."""
        if not self.uses_model:
            return self.rules.values
        values: Mapping[str, int] = await self._ask(ask.question, ask.spec, "report", remember=True)
        return values

    async def delegate(self, ask: Ask) -> bool:
        """Whether it hands this round's moves to a moderator that offers to make them. A bot does not."""
        return self.uses_model and bool(await self._ask(ask.question, ask.spec, "delegate", remember=True))

    def instructions(self) -> str:
        return self._templates.render("player", rules=self.rules, persona=self.persona)

    def view(self, ask: Ask) -> View:
        """The history as a bot sees it."""
        moves = {seat: list(actions) for seat, actions in enumerate(self.__moves)}
        mine = moves.pop(self.rules.seat or 0)
        actions = getattr(ask.spec, "actions", ())
        return View(actions, mine, moves, list(self.__payoffs), ask.round, self.rules, self.rng, self._advice)

    def _join(self, rules: Rules, rng: random.Random, templates: Templates, link: ModelLink | None) -> None:
        super()._join(rules, rng, templates, link)
        self.__moves: list[list[Action]] = [[] for _ in range(rules.seats)]
        self.__payoffs: list[float] = []
        self._advice: Action | None = None

    def _note(self, event: Event) -> None:
        super()._note(event)
        if isinstance(event, Observed):
            self.__moves[event.seat].append(event.action)
            self._advice = None if event.seat == self.rules.seat else self._advice
        elif isinstance(event, Advice):
            self._advice = event.action
        elif isinstance(event, Scored) and (payoff := event.payoffs[self.rules.seat or 0]) is not None:
            self.__payoffs.append(payoff)
