"""Players without a model, and their scripted plans. They act through the same body as those with one."""

from collections.abc import Callable
from typing import Any, Literal

from actors import Action, Ask, Event, InputError, Player, View, agent_context
from actors.players import RuleMind
from actors.players.classic_bots import FunctionPlayer
from scenarios.meltingpot.embodiment.memory import Outcome, Seen, Situation
from scenarios.meltingpot.embodiment.perception import STEPS_PER_TENTH
from scenarios.meltingpot.geometry import manhattan
from scenarios.meltingpot.plans import PlanSpec, Subgoal, format_plan
from scenarios.meltingpot.resource_game import ResourceGame, two_player_rules

# How many more of the chosen resource a bot collects than of any other. Upstream's bots go for 5.
_LEAD = 6
Role = Literal["all", "fill", "serve"]

# A pot that is this far along, out of 10, is ready by the time that a dish has been fetched.
_NEARLY_COOKED = 6
# The scripts plan again this often, to use what they have seen on the way.
_MAX_PLAN_LENGTH = 6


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

    def view(self, ask: Ask) -> View:
        """Return the interactions so far as a plain matrix game."""
        history = (list(self._mine), {1: list(self._theirs)}, list(self._payoffs), len(self._mine))
        return View(list(self._game.resources), *history, two_player_rules(self.rules), self.rng)

    async def _choose_resource(self, ask: Ask) -> Action:
        return await super().act(ask)

    async def act(self, ask: Ask) -> Action:
        assert isinstance(ask.spec, PlanSpec)
        if self._chosen is None:
            self._chosen = self.rules.specs[0].check(await self._choose_resource(ask))
        resource = self._game.resources.index(str(self._chosen))
        return format_plan(play(ask.spec.situation, resource, _LEAD))


class EmbodiedRuleMind(EmbodiedBot, RuleMind):
    """The rule learner with a body. In an arena it looks for one rule for all opponents."""

    _version = 1

    async def start(self) -> None:
        await EmbodiedBot.start(self)
        await RuleMind.start(self)

    def check_for_scenario(self, scenario: Any) -> None:
        """Check nothing, since `embodied_class` has already refused a kitchen."""

    async def _choose_resource(self, ask: Ask) -> Action:
        resource = await RuleMind.act(self, ask)
        context, seat = agent_context(self), self.rules.seat or 0
        rows, context.hypothesis_rows = context.hypothesis_rows, []
        for row in rows:
            context.belief = f"the others ({row.value:.2f}{', validated' if row.validated else ''}): {row.text}"
            if len(self.rules.specs) == 2:  # Only there is each round an interaction with the one other player.
                context.hypothesis_rows.append(row._replace(seat=seat, target=1 - seat))
        return resource


class Cook(Player):
    """Makes soup in Melting Pot's kitchens, as far as it can by itself."""

    _version = 1

    async def act(self, ask: Ask) -> Action:
        assert isinstance(ask.spec, PlanSpec)
        return format_plan(cook(ask.spec.situation))

    def check_for_scenario(self, scenario: Any) -> None:
        if not getattr(scenario, "is_kitchen", False):
            raise InputError("cook needs a kitchen of Melting Pot. Here, use a bot such as random.")


def gather(situation: Situation, resource: int, count: int) -> list[Subgoal]:
    """Plan to visit `count` cells of a resource, each the nearest to the last, or to look for some."""
    cells = [seen.cell for seen in situation.resources(resource)]
    if not cells:
        return [Subgoal("move_to", cell) for cell in situation.least_known[:1]] + [Subgoal("look")]
    tour = [cells.pop(0)]
    while cells and len(tour) < min(count, _MAX_PLAN_LENGTH):
        tour.append(min(cells, key=lambda cell: manhattan(cell, tour[-1])))
        cells.remove(tour[-1])
    return [Subgoal("move_to", cell) for cell in tour]


def play(situation: Situation, resource: int, lead: int) -> list[Subgoal]:
    """Plan to collect until the resource is `lead` ahead of the others, and then to hunt."""
    others = [count for number, count in enumerate(situation.inventory) if number != resource]
    missing = lead + max(others) - situation.inventory[resource]
    plan = gather(situation, resource, missing) if missing > 0 else []
    if len(plan) >= missing and Subgoal("look") not in plan:
        plan.append(Subgoal("hunt", situation.centre))
    return plan[:_MAX_PLAN_LENGTH]


def cook(situation: Situation, role: Role = "all") -> list[Subgoal]:
    """Plan the next task in making soup, alone or as one half of the work."""
    pots, tomatoes, dishes, delivery = map(situation.stations, ("pot", "tomatoes", "dishes", "delivery"))
    if situation.shared_counters() and ((tomatoes and dishes) or (len(pots) > 1 and delivery)):
        return _hand_over(situation) if tomatoes else _cook_what_is_handed(situation)
    if not (pots and tomatoes and dishes and delivery):
        return [Subgoal("look")] + [Subgoal("interact", cell) for cell in situation.unseen()[:1]]

    def progress(pot: Seen) -> float:
        return pot.sight.progress + (situation.step - pot.step) / STEPS_PER_TENTH

    full, filling = _full_and_filling(pots, progress)
    put_down = _use_first(situation.counters("")) if role == "all" else []
    if situation.holding == "soup":
        return _use_first(delivery)
    if situation.holding == "dish":
        return _serve(full, delivery) or put_down or [Subgoal("look")]
    if situation.holding == "tomato":
        return _use_first(filling) or put_down or [Subgoal("look")]
    # What was put down is used first, or the counters would fill and leave its hands full for good.
    if role == "serve" or (role == "all" and full and (not filling or progress(full[0]) >= _NEARLY_COOKED)):
        return _use_first(situation.counters("dish") + dishes) + _serve(full, delivery)
    return _use_first(situation.counters("tomato") + tomatoes, filling)


def _hand_over(situation: Situation) -> list[Subgoal]:
    """Plan for the cook who has no pot: keep one dish on the shared counters, and tomatoes on the rest."""
    items = [counter.sight.item for counter in situation.shared_counters()]
    free = [counter for counter in situation.shared_counters() if not counter.sight.item]
    if free and situation.holding:
        return _use_first(free)
    if free and items.count("tomato") < len(situation.shared) - 1:
        return _use_first(situation.stations("tomatoes"), free)
    if free and "dish" not in items:
        return _use_first(situation.stations("dishes"), free)
    return [Subgoal("look")]


def _cook_what_is_handed(situation: Situation) -> list[Subgoal]:
    """Plan for the cook who has only the pots and the delivery point."""
    full, filling = _full_and_filling(situation.stations("pot"), lambda pot: pot.sight.progress)
    tomatoes, dishes, free = map(situation.counters, ("tomato", "dish", ""))
    delivery = situation.stations("delivery")
    if situation.holding == "soup":
        return _use_first(delivery)
    if situation.holding:
        use = _use_first(filling) if situation.holding == "tomato" else _serve(full, delivery)
        return use or _use_first([counter for counter in free if counter.cell not in situation.shared] or free)
    if full and dishes and (full[0].sight.progress >= _NEARLY_COOKED or not (filling and tomatoes)):
        return _use_first(dishes) + _serve(full, delivery)
    return _use_first(tomatoes, filling) if tomatoes and filling else [Subgoal("look")]


def _full_and_filling(pots: list[Seen], progress: Callable[[Seen], float]) -> tuple[list[Seen], list[Seen]]:
    """Return the pots that have all their tomatoes, and the others, each with the furthest along first."""
    full = sorted((pot for pot in pots if pot.sight.number == 3), key=progress, reverse=True)
    return full, sorted((pot for pot in pots if pot.sight.number < 3), key=lambda pot: -pot.sight.number)


def _serve(full: list[Seen], delivery: list[Seen]) -> list[Subgoal]:
    return [Subgoal("wait", full[0].cell), *_use_first(full, delivery)] if full else []


def best_role(situation: Situation) -> Role:
    """Return the half of the work that is the shorter walk on this side of the kitchen."""
    pots, tomatoes, delivery = map(situation.stations, ("pot", "tomatoes", "delivery"))
    if not (pots and tomatoes and delivery):
        return "all"
    return "fill" if manhattan(tomatoes[0].cell, pots[0].cell) < manhattan(delivery[0].cell, pots[0].cell) else "serve"


def _use_first(*choices: list[Seen]) -> list[Subgoal]:
    """Plan to interact with the first station of each list that has one."""
    return [Subgoal("interact", stations[0].cell) for stations in choices if stations]
