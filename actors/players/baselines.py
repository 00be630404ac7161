"""The baselines that Hypothetical Minds was published against."""

from typing import Annotated

from msgspec import Meta

from actors import Action, Ask, Event, InvalidAnswer, Observed, Scored, agent_context, render
from actors.answers import Statement
from actors.players.reasoning_player import ReasoningPlayer

_THOUGHT_WORDS = 60


class ReAct(ReasoningPlayer):
    """One call a move, from its own past moves and payoffs."""

    _version = 1

    sees_others: Annotated[
        bool, Meta(description="Keep the others' past moves and payoffs in the history; as published, it has neither")
    ] = False

    async def start(self) -> None:
        # Moves revealed earlier in this round are its view of the present, and are shown with the question.
        self._in_view: list[Observed] = []
        # The events around its last move, which Reflexion judges.
        self._last_step: list[Event] | None = None

    def instructions(self) -> str:
        return super().instructions() + ("" if self.sees_others else f"\n{render(self, 'react_rules')}")

    async def act(self, ask: Ask) -> Action:
        await self._state_beliefs(ask)
        try:
            note = await self._think(ask)
        except InvalidAnswer:
            if self.on_invalid == "fail":
                raise
            note = ""
        self._last_step = list(self._moves_in_view(ask))
        question = render(self, "react_act", seen=self._moves_in_view(ask), note=note, question=ask.question)
        action: Action = await self.ask_model(question, ask.spec, purpose="act")
        return action

    async def _think(self, ask: Ask) -> str:
        """Return extra text for the move's prompt, from a separate call. It is used once and not kept."""
        return ""

    def _moves_in_view(self, ask: Ask) -> list[Observed]:
        self._in_view = [move for move in self._in_view if move.round == ask.round]
        return self._in_view

    def shown_event(self, event: Event) -> Event | None:
        seat = self.rules.seat
        if not self.sees_others and isinstance(event, Observed) and event.seat != seat:
            self._in_view.append(event)
            return None
        if not self.sees_others and isinstance(event, Scored):
            event = event.seen_by(seat or 0)
        if self._last_step is not None:
            self._last_step.append(event)
        return event


class Reflexion(ReAct):
    """ReAct, told an evaluator's verdict on its last move alone."""

    _version = 1

    async def _think(self, ask: Ask) -> str:
        if self._last_step is None:
            return ""
        context = agent_context(self)
        question = render(self, "react_reflect", clock=context.clock())
        reflection = await context.ask(
            question, Statement("reflection", _THOUGHT_WORDS), "reflect", only=self._last_step
        )
        return render(self, "react_reflected", reflection=reflection)


class PlanReAct(ReAct):
    """ReAct, with a plan made afresh before each move."""

    _version = 1

    async def _think(self, ask: Ask) -> str:
        question = render(self, "react_plan", seen=self._moves_in_view(ask), question=ask.question)
        plan = await agent_context(self).ask(question, Statement("plan", _THOUGHT_WORDS), "plan")
        return render(self, "react_planned", plan=plan)
