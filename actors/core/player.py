"""The base class of every player."""

import random
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Annotated, Any

from msgspec import Meta

from actors.answers.forms import Scores
from actors.base.templates import render
from actors.base.type_checks import type_checked
from actors.core.agent import Agent, agent_context
from actors.core.messages import Action, Ask
from actors.core.view import View


class Player(Agent, ABC):
    """The base class of players. Subclass it and write `act`.

    With `uses_model = True` a player also talks and rates through its model. Without, it is a silent bot.

    Example:
        ```python
        class Copycat(Player):
            async def act(self, ask):
                view = self.view(ask)
                return view.theirs[-1] if view.theirs else view.actions[0]
        ```
    """

    persona: Annotated[str, Meta(description="Who the player is, added to its system prompt")] = ""

    @abstractmethod
    async def act(self, ask: Ask) -> Action:
        """Return the player's move, which must fit `ask.spec`."""

    @type_checked
    async def speak(self, ask: Ask) -> str | None:
        """Return a message, or None to stay silent."""
        if not self.uses_model:
            return None
        message: str = await agent_context(self).ask(ask.question, ask.spec, "talk", remember=True)
        return message

    @type_checked
    async def rate(self, ask: Ask) -> Mapping[str, int | None] | None:
        """Return a score from 1 to 10 for each quality of the seat `ask.target`, or None to give none."""
        if not self.uses_model:
            return None
        scores: Scores = await agent_context(self).ask(ask.question, ask.spec, "rate", target=ask.target)
        return scores

    @type_checked
    async def report(self, ask: Ask) -> Mapping[str, int] | None:
        """Return the private values to tell a moderator that asks, or None to withhold them. A bot tells the truth."""
        if not self.uses_model:
            return self.rules.values
        values: Mapping[str, int] = await agent_context(self).ask(ask.question, ask.spec, "report", remember=True)
        return values

    @type_checked
    async def delegate(self, ask: Ask) -> bool:
        """Return whether to hand this round's moves to a moderator that offers to make them. A bot does not."""
        if not self.uses_model:
            return False
        return bool(await agent_context(self).ask(ask.question, ask.spec, "delegate", remember=True))

    @type_checked
    async def believe(self, ask: Ask) -> Any:
        """Return a belief that the script asks for, or None to give none. A bot gives none."""
        return await agent_context(self).ask_aside(ask.question, ask.spec, ask.target) if self.uses_model else None

    @type_checked
    async def answer_poll(self, ask: Ask) -> Any:
        """Return a private decision that is no move, such as accepting a contract, or None to abstain as a bot does."""
        if not self.uses_model:
            return None
        return await agent_context(self).ask(ask.question, ask.spec, "poll", remember=True)

    def instructions(self) -> str:
        return render(self, "player", rules=self.rules, persona=self.persona)

    @type_checked
    def view(self, ask: Ask) -> View:
        """Return the game so far as plain lists, with the actions that are legal for `ask`."""
        state = agent_context(self)
        moves = dict(enumerate(map(list.copy, state.moves)))
        mine = moves.pop(state.rules.seat or 0)
        actions = getattr(ask.spec, "actions", ())
        rng = self.rng if isinstance(self.rng, random.Random) else state.rng
        view = object.__new__(View)  # Its own constructor checks each field, which takes as long as a bot's move.
        vars(view).update(
            actions=actions,
            mine=mine,
            others=moves,
            payoffs=list(state.payoffs),
            round=ask.round,
            rules=state.rules,
            rng=rng,
            advice=state.advice,
            spec=ask.spec,
            name=ask.name,
            roles=dict(state.roles),
            alive=list(state.alive),
        )
        return view
