"""The loop of Hypothetical Minds, for any game: score the predictions, then hypothesise and predict."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any, Literal, NamedTuple

from actors.answers.specs import Integer, Spec
from actors.base.templates import render
from actors.core.agent import Agent, agent_context
from actors.core.messages import Action, Rules
from actors.core.model_client import gather_all
from actors.minds.closeness import closeness
from actors.minds.hindsight import HindsightTheoryOfMind
from actors.minds.move_inference import is_move, payoff_table
from actors.minds.theory_of_mind import Belief, TheoryOfMind

Variant = Literal["full", "vmp", "mmp", "mmp-he", "he-hr"]

_ANY_PAYOFF = Integer(-(10**9), 10**9)


class Interaction(NamedTuple):
    """What an agent knows of one interaction with the seat `target`. Whatever is unknown is None."""

    target: int | None
    theirs: Action | None = None
    # How their move was shown, if not by its name.
    label: str | None = None
    own: Action | None = None
    payoff: float = 0.0
    # The agent's legal moves. Without a payoff table, the model is asked what another would have paid.
    own_spec: Spec[Any] | None = None
    # Judges a prediction where there is no move to compare it with.
    judge: Callable[[Action], Awaitable[bool | None]] | None = None
    # The width of their move's range, if a number is to be scored by how near it came.
    span: float = 0


# By seat, the spec and the question for a prediction, or None to update its hypotheses without predicting.
Questions = Mapping[int, tuple[Spec[Any], str] | None]


class HypothesisLoop:
    """Runs Hypothetical Minds for an agent. Call `learn` after each interaction, and `think` before a move.

    `rules` are those of one interaction, and `settings` those of `RuleTheoryOfMind`. The first `max_targets`
    players seen are modelled. At `depth` 2, a second theory is about what they believe of the agent.
    """

    def __init__(
        self, agent: Agent, rules: Rules, variant: Variant, max_targets: int, depth: int, **settings: Any
    ) -> None:
        self._agent, self._rules, self._variant, self._max_targets = agent, rules, variant, max_targets
        self._seat, self._payoffs = agent.rules.seat or 0, payoff_table(rules)
        self._largest_payoff = 0.0
        # The distinct moves seen of each modelled seat. Under he-hr it holds only the agent's own seat.
        self.targets: dict[int, set[Action]] = {}
        if variant == "mmp":
            settings["top_k"] = 0
        settings |= {"refine": variant in ("full", "he-hr"), "judge": self._score, "is_scoring": variant != "mmp"}
        self.theory = HindsightTheoryOfMind(agent, **settings)
        self._theories = [self.theory]
        if depth == 2 and variant != "he-hr":
            self._theories.append(HindsightTheoryOfMind(agent, depth=2, **settings))
        # At depth 2, the second theory's leading belief about each seat, as of the last `think`.
        self.second_order: dict[int, Belief] = {}

    def may_model(self, seat: int) -> bool:
        """Return whether `seat` is another player that is modelled, or that there is room for."""
        return seat != self._seat and (seat in self.targets or len(self.targets) < self._max_targets)

    def add_target(self, seen: Interaction) -> int | None:
        """Add the other player and its move to `targets`. Returns the seat whose hypotheses `seen` tests."""
        if self._variant == "he-hr":
            target = self._seat
        elif self._variant != "vmp" and seen.target is not None and self.may_model(seen.target):
            target = seen.target
        else:
            return None
        moves = self.targets.setdefault(target, set())
        if seen.theirs is not None:
            moves.add(seen.theirs)
        return target

    async def learn(self, seen: Interaction) -> int | None:
        """Score the pending predictions against `seen`, and return the seat that they were about."""
        if (target := self.add_target(seen)) is not None:
            if self.theory.is_behind(target):
                await self.theory.catch_up()
            self._largest_payoff = max(self._largest_payoff, abs(seen.payoff))
            for theory in self._theories:
                await theory.score(target, seen)
        return target

    def note(self, target: int, evidence: str) -> None:
        """Keep evidence about a seat that no prediction was made for. It is weighed at the next `think`."""
        self.theory.note(target, evidence)
        for theory in self._theories[1:]:
            theory.reconsider(target)

    def score_rules(
        self, target: int, number: int, own: Action | None, theirs: Action | None, is_answering: bool = False
    ) -> None:
        """Score the rules about `target` on a round's moves, if the agent keeps rules."""
        self.theory.score_rules(target, number, (own, theirs), self._rules, is_answering=is_answering)

    def discard(self, target: int) -> None:
        for theory in self._theories:
            theory.discard(target)

    async def think(self, questions: Questions) -> dict[int, Belief]:
        """Update the hypotheses about some seats, and return the leading belief about each that has one."""
        await self.theory.catch_up()
        first, *second = await gather_all(self._think_in(theory, questions) for theory in self._theories)
        self.second_order = second[0] if second else {}
        return first

    async def _think_in(self, theory: TheoryOfMind, questions: Questions) -> dict[int, Belief]:
        theory.focus, theory.clock = self.theory.focus, self.theory.clock
        beliefs = await gather_all(
            theory.predict(seat, asked[0], question=asked[1]) if asked else theory.hypothesise(seat)
            for seat, asked in questions.items()
        )
        return {seat: belief for seat, belief in zip(questions, beliefs, strict=True) if belief}

    async def _score(self, prediction: Action, seen: Interaction) -> bool | float | None:
        if self._variant == "he-hr":
            return await self._score_strategy(prediction, seen)
        if self._variant == "mmp":
            return None
        if seen.judge:
            return await seen.judge(prediction)
        if seen.theirs is None:
            return None
        label = seen.label or str(seen.theirs)
        nearness = closeness(prediction, seen.theirs, label, seen.span)
        return is_move(prediction, seen.theirs, label) if nearness is None else nearness

    async def _score_strategy(self, proposed: Action, seen: Interaction) -> float | None:
        """Return what the move earned or would have earned, from -1 at the worst payoff to 1 at the best."""
        table, earned = self._payoffs, seen.payoff
        if proposed != seen.own and table and seen.theirs is not None:
            earned = table[proposed, seen.theirs][0]
        elif proposed != seen.own:
            if seen.own_spec is None:
                return None
            question = render(self._agent, "hm_counterfactual", label=seen.own_spec.label(proposed))
            earned = await agent_context(self._agent).ask(question, _ANY_PAYOFF, "counterfactual")
        if not table:
            return earned / max(self._largest_payoff, abs(earned)) if earned else 0.0
        lowest, highest = min(mine for mine, _ in table.values()), max(mine for mine, _ in table.values())
        return max(-1, min(2 * (earned - lowest) / (highest - lowest) - 1, 1)) if highest > lowest else 0.0
