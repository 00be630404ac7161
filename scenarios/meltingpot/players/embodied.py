"""The agents with a model, as they play with a body: a strategy, subgoals, and reflection on a plan."""

from collections.abc import Awaitable, Mapping
from functools import partial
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
    Player,
    Said,
    Scored,
    Spec,
    Told,
    agent_context,
    render,
)
from actors.answers import Form, Statement
from actors.minds.hypothesis_loop import Interaction
from actors.players import Follower, HypotheticalMinds, LLMPlayer, PlanReAct, ReAct, Reflexion, RuleMind
from actors.players.classic_bots import ClassicBot, FunctionPlayer
from actors.players.llm import ReasoningPlayer
from actors.players.strategic_bots import Opportunist, Reciprocator, Stubborn
from scenarios.meltingpot.embodiment.memory import Outcome, tally
from scenarios.meltingpot.plans import PlanSpec
from scenarios.meltingpot.players.bots import EmbodiedBot, EmbodiedRuleMind
from scenarios.meltingpot.resource_game import ResourceGame, two_player_rules

_STATEMENT_WORDS = 60
_MAX_AMOUNT = 15

Value = TypeVar("Value")
_PREDICTION_WORDS = 20
_VERDICTS = Choice("yes", "no", "unclear")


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


class EmbodiedHypotheticalMinds(Embodied, HypotheticalMinds):
    """Theory of mind after each interaction or delivery, then a strategy, then subgoals."""

    _style = "vmp"

    async def start(self) -> None:
        await Embodied.start(self)
        self._own_seat = self.rules.seat or 0
        self._hypotheses = self.hypothesis_loop(two_player_rules(self.rules))
        if not self._game.resources:
            self._hypotheses.theory.focus = render(self, "melting_partner")
        self._pending_outcomes: list[tuple[Told, Outcome]] = []
        self._beliefs: dict[int, Belief] = {}
        # The seats that were met since the last predictions, and the step at which those were made.
        self._newly_met: set[int] = set()
        self._predicted_from = 0

    async def observe(self, event: Event) -> None:
        await Embodied.observe(self, event)
        if isinstance(event, Told) and (outcome := Outcome.from_event(event)) and self.variant != "vmp":
            self._pending_outcomes.append((event, outcome))
            if self.infer == "arithmetic" and self._game.resources:  # Other ways need model calls, so they wait.
                await self._learn()

    async def _new_strategy(self, ask: Ask) -> str:
        if self.variant == "vmp":
            return ""
        await self._learn()
        assert isinstance(ask.spec, PlanSpec)
        self._hypotheses.theory.clock = ask.question
        context = agent_context(self)
        context.round = ask.round
        if met := [seat for seat in self._hypotheses.targets if seat in self._newly_met]:
            self._newly_met, self._predicted_from = set(), ask.spec.situation.step
            self._beliefs |= await self._hypotheses.think({seat: self._what_to_predict(seat, ask) for seat in met})
            # A strategy is chosen on one hypothesis about each seat: the one that has predicted better.
            for seat, belief in self._hypotheses.second_order.items():
                if seat not in self._beliefs or belief.value > self._beliefs[seat].value:
                    self._beliefs[seat] = belief
        context.belief = "\n".join(map(_describe_belief, self._beliefs, self._beliefs.values())) or None
        if (own_strategy := self._beliefs.get(self._own_seat)) and own_strategy.prediction is not None:
            return self._describe_strategy({"resource": own_strategy.prediction})
        about_others = {seat: belief for seat, belief in self._beliefs.items() if seat != self._own_seat}
        return await self._ask_for_strategy(ask, about_others)

    def check_for_scenario(self, scenario: Any) -> None:
        if self.variant == "he-hr" and scenario.is_kitchen:
            raise InputError("the variant he-hr chooses among resources, and a kitchen has none. Use another variant.")

    def _should_reflect(self, spec: PlanSpec) -> bool:
        return spec.situation.has_failed

    def _what_to_predict(self, seat: int, ask: Ask) -> tuple[Spec[Any], str]:
        resources, is_own = self._game.resources, seat == self._own_seat
        question = render(self, "melting_next", target=seat, kitchen=not resources, own=is_own, situation=ask.question)
        return Choice(*resources) if resources else Statement("prediction", _PREDICTION_WORDS), question

    async def _learn(self) -> None:
        pending, self._pending_outcomes = self._pending_outcomes, []
        for told, outcome in pending:
            agent_context(self).round = told.round
            if self._game.resources:
                theirs, own = await self._infer_their_play(told, outcome), self._game.play(outcome.inventory)
                seen = Interaction(outcome.met, theirs, own=own, payoff=outcome.reward)
            else:
                seen = Interaction(1 - self._own_seat, judge=partial(self._judge, outcome))
            if (target := await self._hypotheses.learn(seen)) is not None:
                self._newly_met.add(target)
                self._hypotheses.score_rules(target, told.round, seen.own, seen.theirs)

    async def _infer_their_play(self, told: Told, outcome: Outcome) -> Action | None:
        play: Action | None = self._game.infer_play(outcome.inventory, outcome.reward)
        context, spec = agent_context(self), Choice(*self._game.resources)
        if self.infer == "model":
            asking = context.ask(render(self, "melting_infer"), spec, "infer", target=outcome.met, only=[told])
            play = await self._unless_invalid(asking)
        if play is not None and self.variant != "he-hr":
            context.narrate(Told(told.round, render(self, "melting_inferred", target=outcome.met, play=play)))
        return play

    async def _judge(self, delivery: Outcome, prediction: Action) -> bool | None:
        """Have the model judge a prediction about the partner, on what the partner did after it was made."""
        actions = tally(action for action in delivery.deeds if action.after >= self._predicted_from)
        evidence = render(self, "melting_deeds", deeds=actions, start=self._predicted_from, end=delivery.step)
        question = f"{evidence}\n{render(self, 'melting_judge', prediction=prediction)}"
        verdict = await agent_context(self).ask(question, _VERDICTS, "judge", target=1 - self._own_seat, only=())
        return None if verdict == "unclear" else verdict == "yes"


def _describe_belief(target: int, belief: Belief) -> str:
    return f"Player {target} ({belief.value:.2f}{', validated' if belief.validated else ''}): {belief.hypothesis}"


_EMBODIED: dict[type[Player], type[Player]] = {
    HypotheticalMinds: EmbodiedHypotheticalMinds,
    ReAct: EmbodiedReAct,
    Reflexion: EmbodiedReflexion,
    PlanReAct: EmbodiedPlanReAct,
    FunctionPlayer: EmbodiedBot,
    ClassicBot: EmbodiedBot,
    RuleMind: EmbodiedRuleMind,
}


def embodied_class(player: type[Player], is_kitchen: bool) -> type[Player]:
    """Return the class that plays in place of `player`. Raise `InputError` if it cannot play here."""
    if player.is_person:
        raise InputError("a person can play only text games. In Melting Pot, human can be the moderator.")
    if player is LLMPlayer:
        raise InputError("llm would keep every situation in its prompt. In Melting Pot, use react.")
    if player in (FunctionPlayer, ClassicBot, RuleMind) and is_kitchen:
        raise InputError("a bot chooses a resource, and a kitchen has none. For a scripted player, use cook.")
    if player in (Follower, Stubborn, Opportunist, Reciprocator):
        raise InputError(
            "this bot plays by advice, and no moderator gives any in Melting Pot. Use a bot such as random."
        )
    return _EMBODIED.get(player, player)
