"""Hypothetical Minds with a body: theory of mind after each interaction or delivery, then a strategy, then subgoals."""

from functools import partial
from typing import Any

from actors import Action, Ask, Belief, Choice, Event, InputError, Spec, Told, agent_context, render
from actors.answers import Statement
from actors.minds import Interaction, RuleTheoryOfMind
from actors.players import HypotheticalMinds
from scenarios.meltingpot import prompts
from scenarios.meltingpot.plans import PlanSpec
from scenarios.meltingpot.players.embodied import Embodied
from scenarios.meltingpot.resource_game import two_player_rules
from scenarios.meltingpot.situation import Outcome

_PREDICTION_WORDS = 20
_VERDICTS = Choice("yes", "no", "unclear")


class EmbodiedHypotheticalMinds(Embodied, HypotheticalMinds):
    _style = "vmp"

    async def start(self) -> None:
        await Embodied.start(self)
        self._loop = self.hypothesis_loop(two_player_rules(self.rules))
        if not self._game.resources:
            self._loop.theory.focus = render(self, "melting_partner")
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
        context, self._loop.theory.clock = agent_context(self), ask.question
        context.round = ask.round
        if met := [seat for seat in self._loop.targets if seat in self._newly_met]:
            self._newly_met, self._predicted_from = set(), ask.spec.situation.step
            self._beliefs |= await self._loop.think({seat: self._prediction_request(seat, ask) for seat in met})
            # A strategy is chosen on one hypothesis about each seat: the one that has predicted better.
            for seat, belief in self._loop.second_order.items():
                if seat not in self._beliefs or belief.value > self._beliefs[seat].value:
                    self._beliefs[seat] = belief
        context.belief = "\n".join(_describe_belief(target, belief) for target, belief in self._beliefs.items()) or None
        if (own_strategy := self._beliefs.get(self._seat)) and own_strategy.prediction is not None:
            return self._describe_strategy({"resource": own_strategy.prediction})
        return await self._ask_for_strategy(ask, {n: belief for n, belief in self._beliefs.items() if n != self._seat})

    def check_for_scenario(self, scenario: Any) -> None:
        if self.variant == "he-hr" and not scenario.resources:
            raise InputError("the variant he-hr chooses among resources, and a kitchen has none. Use another variant.")

    def _should_reflect(self, spec: PlanSpec) -> bool:
        return spec.situation.has_failed

    def _prediction_request(self, seat: int, ask: Ask, own: str | None = None) -> tuple[Spec[Any], str]:
        resources, is_own = self._game.resources, seat == self._seat
        question = render(self, "melting_next", target=seat, kitchen=not resources, own=is_own, situation=ask.question)
        return Choice(*resources) if resources else Statement("prediction", _PREDICTION_WORDS), question

    async def _learn(self) -> None:
        pending, self._pending_outcomes = self._pending_outcomes, []
        for told, outcome in pending:
            agent_context(self).round, theory = told.round, self._loop.theory
            if self._game.resources:
                theirs, own = await self._infer_their_play(told, outcome), self._game.play(outcome.inventory)
                seen = Interaction(outcome.met, theirs, own=own, payoff=outcome.reward)
            else:
                seen = Interaction(1 - self._seat, judge=partial(self._judge, outcome))
            if (target := await self._loop.learn(seen)) is None:
                continue
            self._newly_met.add(target)
            if isinstance(theory, RuleTheoryOfMind) and self._game.resources:
                theory.add_target(target, two_player_rules(self.rules), 0, 1)
                theory.add_round(target, told.round, seen.own, seen.theirs)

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
        actions = prompts.tally(action for action in delivery.deeds if action.after >= self._predicted_from)
        evidence = render(self, "melting_deeds", deeds=actions, start=self._predicted_from, end=delivery.step)
        question = f"{evidence}\n{render(self, 'melting_judge', prediction=prediction)}"
        verdict = await agent_context(self).ask(question, _VERDICTS, "judge", target=1 - self._seat, only=())
        return None if verdict == "unclear" else verdict == "yes"


def _describe_belief(target: int, belief: Belief) -> str:
    return f"Player {target} ({belief.value:.2f}{', validated' if belief.validated else ''}): {belief.hypothesis}"
