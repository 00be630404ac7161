"""Players without a model, which act through the same body as those with one."""

import inspect
from typing import Any

from actors import Action, Ask, Event, HypothesisRow, Player, View, agent_context
from actors.players import FunctionPlayer, RuleMind
from scenarios.meltingpot.plans import KitchenPlanSpec, PlanSpec, format_plan
from scenarios.meltingpot.players import scripted_plans
from scenarios.meltingpot.resource_game import ResourceGame, two_player_rules
from scenarios.meltingpot.situation import Outcome

# How many more of the chosen resource a bot collects than of any other. Upstream's bots go for 5.
_LEAD = 6


class EmbodiedBot(FunctionPlayer):
    """Lets a bot of the plain matrix games choose the resource for each interaction."""

    _version = 1

    async def start(self) -> None:
        self._game = ResourceGame.from_rules(self.rules)
        self._chosen: Action | None = None
        self._mine: list[Action] = []
        self._theirs: list[Action] = []
        self._payoffs: list[float] = []

    async def observe(self, event: Event) -> None:
        if outcome := Outcome.from_event(event):
            # A bot needs a move for each side, so one that cannot be inferred is taken to repeat the last.
            mine = self._game.play(outcome.inventory) or self._chosen or self._game.resources[0]
            theirs = self._game.infer_play(outcome.inventory, outcome.reward)
            self._theirs.append(theirs or (self._theirs[-1] if self._theirs else self._game.resources[0]))
            self._mine.append(mine)
            self._payoffs.append(outcome.reward)
            self._chosen = None

    async def act(self, ask: Ask) -> Action:
        assert isinstance(ask.spec, PlanSpec)
        if self._chosen is None:
            rules = two_player_rules(self.rules)
            history = (list(self._mine), {1: list(self._theirs)}, list(self._payoffs), len(self._mine))
            chosen = self.bot(View(list(self._game.resources), *history, rules, self.rng))
            self._chosen = rules.specs[0].check(await chosen if inspect.isawaitable(chosen) else chosen)
        resource = self._game.resources.index(str(self._chosen))
        return format_plan(scripted_plans.play(ask.spec.situation, resource, _LEAD))


class EmbodiedRuleMind(EmbodiedBot, RuleMind):
    """The rule learner with a body. In an arena it looks for one rule for all opponents."""

    _version = 1

    async def start(self) -> None:
        await EmbodiedBot.start(self)
        await RuleMind.start(self)
        self.bot = self._choose_move

    def check_for_scenario(self, scenario: Any) -> None:
        """Check nothing, since `embodied_class` has already refused a kitchen."""

    def _record(self, row: HypothesisRow) -> None:
        validated = ", validated" if row.validated else ""
        agent_context(self).belief = f"the others ({row.value:.2f}{validated}): {row.text}"
        if len(self.rules.specs) == 2:  # Only there is each round an interaction of its own, with the one other player.
            super()._record(row._replace(seat=self.rules.seat, target=1 - (self.rules.seat or 0)))


class Cook(Player):
    """Makes soup in Melting Pot's kitchens, as far as it can by itself."""

    _version = 1

    async def act(self, ask: Ask) -> Action:
        if not isinstance(ask.spec, KitchenPlanSpec):
            raise TypeError("cook plays only Melting Pot's kitchens")
        return format_plan(scripted_plans.cook(ask.spec.situation))
