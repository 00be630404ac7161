"""Hypothetical Minds as a player (arXiv 2407.07086). Its ablations are settings."""

import contextlib
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal

from msgspec import Meta

from actors.answers.specs import SeatChoice, Spec
from actors.base.errors import InputError, InvalidAnswer
from actors.base.templates import render
from actors.core.agent import agent_context
from actors.core.messages import Action, Ask, Assigned, Eliminated, Event, Observed, Rules, Said, Scored, Told
from actors.minds.hypothesis_loop import HypothesisLoop, Interaction, Variant
from actors.minds.move_inference import infer_move, prediction_spec
from actors.minds.priors import NO_PRIOR, PriorSetting, lined_up_prior
from actors.minds.rule_theory_of_mind import MAX_RULE_ACTIONS, can_have_rules, game_as_shown
from actors.minds.theory_of_mind import Belief
from actors.players.llm import ReasoningPlayer

_ROUNDS_TO_SEE_A_MOVE = 3
_SEEDS_WITH_A_PRIOR = 3
_RULE_SETTINGS = ("rules", "seed_rules", "prior")
_SCORING_SETTINGS = ("alpha", "threshold", "top_k", "lead")
_TARGET_SETTINGS = ("max_targets", "max_role_targets", "infer", "depth")
_UNUSED_BY_VARIANT = {
    "vmp": (*_RULE_SETTINGS, *_SCORING_SETTINGS, *_TARGET_SETTINGS, "hypothesis_words"),
    "mmp": (*_RULE_SETTINGS, *_SCORING_SETTINGS),
    "he-hr": (*_RULE_SETTINGS, *_TARGET_SETTINGS),
}


class HypotheticalMinds(ReasoningPlayer):
    """Writes hypotheses about the other players, tests them on their moves, and acts on the one that leads."""

    _version = 2
    uses_predictors = True

    variant: Annotated[
        Variant,
        Meta(
            description="The whole agent, or an ablation: vmp has no hypotheses, mmp never scores them, mmp-he "
            "never refines them, and he-hr tests its own strategies instead"
        ),
    ] = "full"
    alpha: Annotated[float, Meta(gt=0, le=1, description="How far one score moves a hypothesis's value")] = 0.3
    threshold: Annotated[float, Meta(gt=0, le=1, description="The value at which a hypothesis is validated")] = 0.7
    top_k: Annotated[int, Meta(ge=0, le=100, description="Older hypotheses that predict beside the newest")] = 5
    lead: Annotated[Literal["newest", "best"], Meta(description="Which hypothesis leads until one is validated")] = (
        "newest"
    )
    max_targets: Annotated[int, Meta(ge=1, description="Most agents modelled: the first whose moves are seen")] = 7
    hypothesis_words: Annotated[int, Meta(ge=1, le=1000, description="Most words in a hypothesis")] = 50
    infer: Annotated[
        Literal["arithmetic", "model"], Meta(description="Work out a hidden move from the payoffs, or by a call")
    ] = "arithmetic"
    runs_rules: Annotated[bool, Meta(description="A hypothesis may carry a rule, which is tested with no calls")] = (
        False
    )
    seed_rules: Annotated[
        int,
        Meta(ge=0, le=20, description="With rules=true, how many rules a search adds to the model's; 3 with a prior"),
    ] = 0
    prior: PriorSetting = NO_PRIOR
    depth: Annotated[int, Meta(ge=1, le=2, description="2 adds hypotheses about what the others believe of it")] = 1
    max_role_targets: Annotated[int, Meta(ge=1, description="Replaces max_targets where roles are hidden")] = 11
    setting_attributes: ClassVar[Mapping[str, str]] = {"rules": "runs_rules"}

    async def start(self) -> None:
        self._loop = self.hypothesis_loop(self.rules)
        self._last_moves: dict[int, Observed] = {}
        self._last_ask: Ask | None = None
        # Where roles are hidden, talk is evidence. It is weighed before a move, and not after each message.
        self._have_spoken: set[int | None] = set()
        # The step at which each target's pending predictions were made.
        self._predicted_at: dict[int, int] = {}
        self._last_scored: Scored | None = None
        # The latest round of each target that its rules have been scored on.
        self._rules_scored_to: dict[int, int] = {}
        self._moves_by_round: dict[tuple[int, int], list[Observed]] = {}

    async def observe(self, event: Event) -> None:
        if isinstance(event, Observed):
            await self._observe_move(event)
        elif isinstance(event, Said) and self.rules.roles and self.variant != "he-hr":
            self._have_spoken.add(self._loop.add_target(Interaction(event.sender)))
        elif isinstance(event, Assigned) and event.role and self.rules.roles and event.seat in self._loop.targets:
            self._loop.theory.reconsider(event.seat, forget=event.seat != self._seat)
        elif isinstance(event, Eliminated):
            self._loop.targets.pop(event.seat, None)
        elif isinstance(event, Scored) and self.variant != "vmp":
            self._last_scored = event
            if self.infer == "arithmetic":
                await self._infer_moves(event)
            self._score_rules(event.round, is_last_chance=False)
            if self.variant == "he-hr":
                await self._loop.learn(self._round_interaction(event))

    async def act(self, ask: Ask) -> Action:
        loop, context = self._loop, agent_context(self)
        # Not sooner, since a move may still be revealed after its round ends.
        if self.infer == "model" and self._last_scored:
            context.round, scored, self._last_scored = self._last_scored.round, self._last_scored, None
            await self._infer_moves(scored)
            context.round = ask.round
        self._score_rules(ask.round - 1, is_last_chance=True)
        self._last_ask = ask
        await self._state_beliefs(ask)
        if self._seat in loop.targets:
            strategy = (await loop.think({self._seat: (ask.spec, ask.question)})).get(self._seat)
            if strategy and strategy.prediction is not None:
                return strategy.prediction
        others = [seat for seat in loop.targets if seat != self._seat]
        if not loop.targets and ask.round == _ROUNDS_TO_SEE_A_MOVE and self.variant != "he-hr" and self.rules.seats > 1:
            context.warn("hm has been shown no other seat's move in this game, so it holds no hypothesis")
        for seat in others:
            if seat in self._have_spoken:
                loop.theory.reconsider(seat)
        self._have_spoken.clear()
        requests = {seat: self._prediction_request(seat, ask) for seat in others if seat in ask.alongside}
        beliefs = await loop.think(dict.fromkeys(others) | requests)
        question = self._with_beliefs("hm_one_call" if self.variant == "vmp" else "hm_act", ask, beliefs)
        action: Action = await self.ask_model(question, ask.spec, purpose="act")
        if self.rules.roles:  # What a seat does next depends on its role, and may never be shown.
            return action
        # A seat that moves later may be answering this very move, so it is predicted only now.
        own = ask.spec.label(action)
        await loop.think({seat: self._prediction_request(seat, ask, own) for seat in others if seat not in requests})
        return action

    async def speak(self, ask: Ask) -> str | None:
        """Where roles are hidden, it talks with its hypotheses in mind."""
        if self.rules.roles and (others := [seat for seat in self._loop.targets if seat != self._seat]):
            question = self._with_beliefs("hm_talk", ask, await self._loop.think(dict.fromkeys(others)))
            message: str = await self.ask_model(question, ask.spec, purpose="talk")
            return message
        return await super().speak(ask)

    def _with_beliefs(self, template: str, ask: Ask, beliefs: Mapping[int, Belief]) -> str:
        """Return the question, after the leading beliefs and any of the second order."""
        question = ask.question
        if second_order := self._shown(self._loop.second_order, ask):
            question = render(self, "hm_second", question=question, beliefs=second_order)
        return render(self, template, question=question, beliefs=self._shown(beliefs, ask))

    def _shown(self, beliefs: Mapping[int, Belief], ask: Ask) -> list[dict[str, Any]]:
        shown = []
        for seat, belief in beliefs.items():
            label = None if belief.prediction is None else self._spec_of(seat, ask).label(belief.prediction)
            shown.append({"seat": seat, "hypothesis": belief.hypothesis, "validated": belief.validated, "label": label})
        return shown

    def hypothesis_loop(self, rules: Rules) -> HypothesisLoop:
        """Build the loop with this player's settings, for interactions that are played by `rules`."""
        settings = {name: getattr(self, name) for name in _SCORING_SETTINGS}
        seeds = self.seed_rules or (0 if self.prior == NO_PRIOR else _SEEDS_WITH_A_PRIOR)
        settings |= {"words": self.hypothesis_words, "seeds": seeds if self.runs_rules else None, "prior": self.prior}
        max_targets = self.max_role_targets if rules.roles else self.max_targets
        return HypothesisLoop(self, rules, self.variant, max_targets, self.depth, **settings)

    @property
    def _seat(self) -> int:
        return self.rules.seat or 0

    def unused_settings(self) -> tuple[str, ...]:
        return _UNUSED_BY_VARIANT.get(self.variant, ()) + (() if self.runs_rules else ("seed_rules", "prior"))

    def revision_in_force(self) -> int:
        """The sentences of rules have been reworded."""
        return int(self.runs_rules and "rules" not in self.unused_settings())

    def check_for_scenario(self, scenario: Any) -> None:
        if self.variant == "he-hr" and scenario.traits().hides_payoffs:
            raise InputError("hm's variant he-hr scores strategies by their payoffs, which this game never shows.")
        if self.runs_rules and not all(map(can_have_rules, scenario.sample_briefing(0).specs or [None])):
            raise InputError(
                f"hm.rules needs each seat's actions as a fixed list of at most {MAX_RULE_ACTIONS:,}, "
                "and this game gives none. In a game of your own, put them in `briefing` as `specs`."
            )
        if self.runs_rules:
            rules = scenario.sample_briefing(0)
            lined_up_prior(self.prior, game_as_shown(rules, [rules.specs[0], rules.specs[-1]]))

    def needs_predictors(self) -> bool:
        return self.variant != "vmp"

    async def _observe_move(self, move: Observed) -> None:
        self._last_moves[move.seat] = move
        if self.runs_rules:
            self._moves_by_round.setdefault((move.round, move.seat), []).append(move)
        seen = Interaction(move.seat, move.action, move.label)
        if self.variant == "he-hr" or self._loop.add_target(seen) is None:
            return
        predicted_at = self._predicted_at.get(move.seat, move.step)
        if move.step < predicted_at:
            return  # It was revealed late, and the pending predictions are for a later move.
        if move.previous_step >= predicted_at:
            self._loop.discard(move.seat)  # The move that they predicted was never shown.
        await self._loop.learn(seen)

    def _round_interaction(self, scored: Scored) -> Interaction:
        own, theirs = self._last_moves.get(self._seat), self._last_moves.get(1 - self._seat)
        return Interaction(
            target=None,
            theirs=theirs.action if theirs and theirs.round == scored.round else None,
            own=own.action if own else None,
            payoff=scored.payoffs[self._seat] or 0.0,
            own_spec=self._last_ask.spec if self._last_ask else None,
        )

    def _score_rules(self, number: int, is_last_chance: bool) -> None:
        """Score rules on the rounds up to `number`. A move that may yet be revealed is waited for."""
        for seat in self._loop.targets:
            if not (self.runs_rules and (last := self._last_moves.get(seat))):
                continue
            is_answering = last.step > self._last_moves.get(self._seat, last).step
            # A seat that was first seen late is scored on the earlier rounds too, so that rules count them.
            for past in range(self._rules_scored_to.get(seat, -1) + 1, number + 1):
                own, theirs = self._moves_in(past, seat)
                if theirs is not None or is_last_chance or past < number:
                    self._rules_scored_to[seat] = past
                    self._loop.score_rules(seat, past, own, theirs, is_answering)

    def _moves_in(self, number: int, seat: int) -> tuple[Action | None, Action | None]:
        """Return its own move and the seat's in a round. Of several, it takes the one made with theirs."""
        own, theirs = (self._moves_by_round.get((number, mover), []) for mover in (self._seat, seat))
        together = [move for move in own if theirs and move.step == theirs[-1].step]
        own = together or own
        return own[-1].action if own else None, theirs[-1].action if theirs else None

    def _prediction_request(self, seat: int, ask: Ask, own: str | None = None) -> tuple[Spec[Any], str]:
        """Return the spec and question for predicting a seat's move. `own` is the move that it answers."""
        self._predicted_at[seat] = ask.step
        shared = ask.question if (ask.common or isinstance(ask.spec, SeatChoice)) and own is None else None
        clock = {"round": ask.round + 1, "rounds": self.rules.rounds}
        return self._spec_of(seat, ask), render(self, "hm_next", target=seat, shared=shared, own=own, **clock)

    def _spec_of(self, seat: int, ask: Ask) -> Spec[Any]:
        return prediction_spec(seat, self._loop.targets.get(seat, ()), self.rules, ask)

    async def _infer_moves(self, scored: Scored) -> None:
        """Work out the moves of a finished round that were not revealed, and treat them as seen."""
        ask, own = self._last_ask, self._last_moves.get(self._seat)
        if not ask or not own or own.round != scored.round:
            return
        for seat in ask.alongside or ([1 - self._seat] if self.rules.seats == 2 else []):
            was_seen = seat in self._last_moves and self._last_moves[seat].round >= scored.round
            if was_seen or not self._loop.may_model(seat):
                continue
            spec, action = self._spec_of(seat, ask), infer_move(self.rules, own, scored)
            if self.infer == "model":
                question = render(self, "hm_infer", target=seat, round=scored.round + 1)
                with contextlib.suppress(InvalidAnswer):
                    action = await agent_context(self).ask(question, spec, "infer", target=seat)
            if action is not None:
                move = Observed(scored.round, seat, action, spec.label(action), ask.step)
                if not ask.alongside:  # Whether it came before or after the predictions cannot be told.
                    self._loop.discard(seat)
                if self.variant != "he-hr":
                    agent_context(self).narrate(Told(scored.round, render(self, "hm_inferred", move=move)))
                await self._observe_move(move)
