"""What the embodied agents share: the subgoal module, a strategy above it, and reflection on a plan."""

from collections.abc import Awaitable, Mapping
from typing import Any, ClassVar, TypeVar

from actors import (
    Action,
    Ask,
    Belief,
    Choice,
    Event,
    InputError,
    Integer,
    InvalidAnswer,
    Said,
    Scored,
    Spec,
    Told,
    agent_context,
    render,
)
from actors.answers import Form, Statement
from actors.players import PlanReAct, ReAct, ReasoningPlayer, Reflexion
from scenarios.meltingpot.plans import PlanSpec
from scenarios.meltingpot.resource_game import ResourceGame
from scenarios.meltingpot.situation import Outcome

_STATEMENT_WORDS = 60
_MAX_AMOUNT = 15

Value = TypeVar("Value")


class Embodied(ReasoningPlayer):
    _version = 2
    # How it is asked for a plan when it has no strategy to follow.
    _style: ClassVar[str] = "react"

    def check(self) -> None:
        if self.beliefs:
            raise InputError("beliefs needs moves that seats make at once, and Melting Pot has plans. Remove it.")

    async def start(self) -> None:
        self._game = ResourceGame.from_rules(self.rules)
        self._strategy_text = ""
        self._needs_strategy = True
        # The last question, and the plan that answered it.
        self._last_plan: tuple[str, str] | None = None

    async def observe(self, event: Event) -> None:
        if isinstance(event, Said) or Outcome.from_event(event):
            self._needs_strategy = True

    def instructions(self) -> str:
        return ReasoningPlayer.instructions(self)

    async def act(self, ask: Ask) -> Action:
        assert isinstance(ask.spec, PlanSpec)
        now = ask.spec.situation
        # In a kitchen, a strategy would be a guess until what the cooks share has been seen.
        if self._needs_strategy and (self._game.resources or now.stations("pot") or now.shared_counters()):
            self._needs_strategy = False
            self._strategy_text = await self._unless_invalid(self._new_strategy(ask)) or ""
        notes = [self._strategy_text] if self._strategy_text else []
        last, self._last_plan = self._last_plan, None
        if last and self._should_reflect(ask.spec):
            reflection = await self._unless_invalid(self._reflect_on_plan(*last, ask.question, notes))
            if reflection:
                notes.append(reflection)
        style = "" if self._strategy_text else self._style
        question = render(self, "melting_subgoals", notes=notes, question=ask.question, style=style)
        # A strategy replaces the history, which would otherwise be resent with every plan.
        history = () if self._strategy_text else None
        plan: str = await agent_context(self).ask(question, ask.spec, "subgoals", only=history)
        self._last_plan = (ask.question, plan)
        return plan

    async def _new_strategy(self, ask: Ask) -> str:
        """Return the strategy to follow, or "". Called at the start and after each interaction, delivery or talk."""
        return ""

    def _should_reflect(self, spec: PlanSpec) -> bool:
        return False

    async def _ask_for_strategy(self, ask: Ask, beliefs: Mapping[int, Belief]) -> str:
        others = [str(number) for number in range(len(self.rules.specs)) if number != self.rules.seat]
        spec: Spec[Any] = Statement("strategy", _STATEMENT_WORDS)
        if self._game.resources:
            seek = {"seek": Choice("any", *others)} if len(others) > 1 else {}
            spec = Form(resource=Choice(*self._game.resources), amount=Integer(1, _MAX_AMOUNT), **seek)
        setting = {"kitchen": not self._game.resources, "crowd": len(others) > 1}
        question = render(self, "melting_strategy", beliefs=beliefs, situation=ask.question, **setting)
        return self._describe_strategy(await agent_context(self).ask(question, spec, "strategy"))

    def _describe_strategy(self, strategy: str | dict[str, Any]) -> str:
        aim = strategy if isinstance(strategy, str) else {"amount": 0, "seek": ""} | strategy
        return render(self, "melting_aim", aim=aim)

    async def _reflect_on_plan(self, before: str, plan: str, after: str, notes: list[str]) -> str:
        question = render(self, "melting_reflect", notes=notes, before=before, plan=plan, after=after)
        latest = [event for event in self.history[-3:] if Outcome.from_event(event)]
        spec = Statement("reflection", _STATEMENT_WORDS)
        reflection = await agent_context(self).ask(question, spec, "reflect", only=latest[-1:])
        return render(self, "react_reflected", reflection=reflection)

    async def _unless_invalid(self, call: Awaitable[Value]) -> Value | None:
        """Return a model call's answer, or None if it is invalid and `on_invalid` allows that."""
        try:
            return await call
        except InvalidAnswer:
            if self.on_invalid == "fail":
                raise
            return None

    def shown_event(self, event: Event) -> Event | None:
        return None if isinstance(event, Scored) else event  # The outcome's text already gives the reward, rounded.


class EmbodiedReAct(Embodied, ReAct):
    def shown_event(self, event: Event) -> Event | None:
        """Hide a cooking partner's actions, as in the paper. They follow the outcome's first line."""
        if isinstance(event, Told) and event.data and not self.sees_others:
            event = Told(event.round, event.text.partition("\n")[0], event.data, event.lasting)
        return super().shown_event(event)


class EmbodiedReflexion(EmbodiedReAct, Reflexion):
    def _should_reflect(self, spec: PlanSpec) -> bool:
        return True


class EmbodiedPlanReAct(Embodied, PlanReAct):
    async def _new_strategy(self, ask: Ask) -> str:
        return await self._ask_for_strategy(ask, {})

    def unused_settings(self) -> tuple[str, ...]:
        return ("sees_others",)
