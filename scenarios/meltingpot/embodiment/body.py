"""One player's perception, memory and action planner. It is given only that player's observation."""

from collections.abc import Sequence

from scenarios.meltingpot.embodiment.action_planner import ActionPlanner, ActionStream, SubgoalError
from scenarios.meltingpot.embodiment.memory import Memory, Outcome, PartnerTracker, Situation
from scenarios.meltingpot.embodiment.perception import FLOOR, Atlas
from scenarios.meltingpot.engine.engine import NOOP, Observation
from scenarios.meltingpot.geometry import Cell, Layout, beside, manhattan
from scenarios.meltingpot.plans import Subgoal

_PLACES_TO_EXPLORE = 3


class Body:
    """Perceives and walks for one player. `beam` is the length and radius of its interaction beam."""

    def __init__(self, slot: int, layout: Layout, atlas: Atlas, beam: tuple[int, int]) -> None:
        self.memory = Memory(layout, slot)
        self.is_on_the_map = True
        # How the last plan ended.
        self.report, self.has_failed = "", False
        self._atlas = atlas
        self._reach = beam[0]
        self._planner = ActionPlanner(self.memory, slot, beam)
        self._actions: ActionStream | None = None
        self._partner = PartnerTracker()
        self._played_inventory: tuple[int, ...] = ()
        self._opponent: int | None = None
        # The players who were seen in an interaction in the last frame.
        self._busy: dict[int, Cell] = {}
        self._pending_reward = 0.0

    @property
    def is_free(self) -> bool:
        """Whether the player can act: it is on the map and not in an interaction."""
        return self.is_on_the_map and self.memory.me.cap != "busy"

    def observe(self, step: int, observation: Observation) -> Outcome | None:
        """Take in a frame. Return the outcome of an interaction or a delivery, when it is paid."""
        memory, sights = self.memory, self._atlas.read(observation.pixels)
        was_on_the_map, self.is_on_the_map = self.is_on_the_map, sights.count(FLOOR) < len(sights)
        self._pending_reward += observation.reward
        if not self.is_on_the_map:  # The frame is all black.
            return self._end_interaction() if was_on_the_map else None
        was_busy = memory.me.cap == "busy"
        memory.update(step, observation, sights)
        if not memory.inventory:  # Only a kitchen has no inventories.
            return self._partner.update(memory, observation.reward)
        # The engine resets a winner's inventory as it fires, before it is paid.
        if sum(memory.inventory) > len(memory.inventory):
            self._played_inventory = memory.inventory
        # The partner is whoever's cap changes in the same frame as its own. Any other is in another interaction.
        busy = {n: seen.cell for n, seen in memory.players_in_view().items() if seen.sight.cap == "busy"}
        if memory.me.cap == "busy" and not was_busy:
            near = [n for n in busy.keys() - self._busy if manhattan(busy[n], memory.cell) <= self._reach]
            self._opponent = near[0] if len(near) == 1 else None
        self._busy = busy
        return None

    def start_plan(self, plan: Sequence[Subgoal]) -> None:
        self._actions = self._carry_out(plan)
        self.report, self.has_failed = "It was cut short by the end of the game.", False

    def next_action(self) -> int | None:
        """Return the plan's next action, or None if no plan is left. An interaction ends the plan."""
        if self.is_free:
            action = next(self._actions, None) if self._actions else None
        else:
            action = NOOP
            if self._actions:
                self.report = "It ended in an interaction."
        if not self.is_free or action is None:
            self._actions = None
        self._planner.last_action = action or NOOP
        return action

    def situation(self) -> Situation:
        """Return what the player knows, for choosing its next plan."""
        memory, layout = self.memory, self.memory.layout
        here, steps = memory.cell, layout.distances(memory.cell)
        things = [seen for cell, seen in memory.things.items() if cell not in memory.gone]
        stations = [] if memory.inventory else layout.within_reach(here)
        to_stations = {cell: steps[layout.standing_cell(cell, here)] for cell in stations}
        distances = to_stations or {seen.cell: steps[seen.cell] for seen in things}
        things.sort(key=lambda seen: (distances.get(seen.cell, len(steps)), seen.cell))
        other_side = layout.floor - steps.keys()
        return Situation(
            step=memory.step,
            cell=here,
            facing=memory.facing,
            inventory=memory.inventory,
            holding=memory.me.item,
            things=tuple(things),
            distances=distances,
            players=dict(sorted(memory.players.items())),
            least_known=tuple(memory.least_known(here)[:_PLACES_TO_EXPLORE]) if memory.inventory else (),
            centre=layout.centre,
            report=self.report,
            has_failed=self.has_failed,
            shared=tuple(cell for cell in stations if not other_side.isdisjoint(beside(cell))),
        )

    def _carry_out(self, plan: Sequence[Subgoal]) -> ActionStream:
        for subgoal in plan:
            try:
                yield from self._planner.do(subgoal)
            except SubgoalError as failure:
                self.report, self.has_failed = f"It stopped at {subgoal}: {failure}.", True
                return
        self.report = "It was carried out."

    def _end_interaction(self) -> Outcome:
        outcome = Outcome(self._pending_reward, self._played_inventory, self._opponent)
        self._pending_reward, self._opponent = 0.0, None
        self.memory.reset_after_interaction()
        return outcome
