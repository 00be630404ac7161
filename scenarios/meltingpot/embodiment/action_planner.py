"""Turns one subgoal into primitive actions, using only the player's own memory."""

import contextlib
import heapq
import itertools
import random
from collections.abc import Generator, Iterator

from scenarios.meltingpot.embodiment.memory import Memory
from scenarios.meltingpot.engine import engine
from scenarios.meltingpot.geometry import Cell, direction_to, manhattan, moved
from scenarios.meltingpot.plans import HUNT_STEPS, POT_WAIT_STEPS, WAIT_STEPS, Subgoal

# Yields one action for each step, and is resumed once the next frame has been seen.
ActionStream = Generator[int, None, None]

# The action that moves each way, by quarter turns from the player's facing.
_MOVES = (engine.FORWARD, engine.STEP_RIGHT, engine.BACKWARD, engine.STEP_LEFT)
# Stepping sideways is as fast as forwards, so a turn is worth its step only to see far ahead.
_MIN_STRAIGHT_TO_TURN = 4
# How far a hunter follows a player who has left its view, before it looks round.
_TRAIL_STEPS = 12
# What a route pays, in steps, to cross these. They are not barred, since there may be no other way.
_UNWANTED_RESOURCE_COST = 40
_PLAYER_COST = 6


class SubgoalError(Exception):
    """A subgoal could not be met. The message is for the player."""


class ActionPlanner:
    """`beam` is the length and radius of the player's interaction beam."""

    def __init__(self, memory: Memory, slot: int, beam: tuple[int, int]) -> None:
        self.last_action = engine.NOOP
        self._memory, self._layout = memory, memory.layout
        self._rng = random.Random(slot)
        self._beam = beam

    def do(self, subgoal: Subgoal) -> ActionStream:
        """Return the actions that carry out a subgoal. The stream raises `SubgoalError` if it fails."""
        match subgoal.verb:
            case "move_to":
                return self._move_to(subgoal.cell)
            case "hunt":
                return self._hunt(subgoal.cell, subgoal.player)
            case "interact":
                return self._interact(subgoal.cell)
            case "wait":
                return self._wait(subgoal.cell)
            case _:
                return self._look()

    def _move_to(self, goal: Cell) -> ActionStream:
        expected, before = self._memory.resource_at(goal), self._memory.inventory
        was_empty = goal not in self._memory.things
        for action in self._walk(goal, expected):
            if was_empty and goal in self._memory.things:
                return  # It was exploring, and would otherwise pick up whatever turned out to lie there.
            if expected is not None and self._memory.resource_at(goal) is None:
                raise SubgoalError("the resource there was gone")
            yield action
        if expected is not None and self._memory.inventory == before:
            raise SubgoalError("the resource there was gone")

    def _look(self) -> ActionStream:
        for _ in range(3):
            yield engine.TURN_RIGHT

    def _walk(self, goal: Cell, wanted: int | None, looks_ahead: bool = True) -> ActionStream:
        """Walk to `goal`. The next cell is always in view, so it never steps on anything unawares."""
        memory = self._memory
        path: list[Cell] = []
        accepted: set[Cell] = set()
        blocked = False
        for _ in range(4 * self._layout.distances(goal)[memory.cell] + 20):
            if memory.cell == goal:
                return
            path = path[1:] if path and path[0] == memory.cell else path
            has_new_obstacle = path and path[0] not in accepted and memory.resource_at(path[0]) not in (None, wanted)
            if not path or blocked or has_new_obstacle or manhattan(path[0], memory.cell) != 1:
                path = self._route(goal, wanted)
                accepted = {cell for cell in path if memory.resource_at(cell) is not None}
            heading, start = direction_to(memory.cell, path[0]), memory.cell
            is_long = path[_MIN_STRAIGHT_TO_TURN - 1 :][:1] == [moved(start, heading, _MIN_STRAIGHT_TO_TURN)]
            if looks_ahead and is_long and heading != memory.facing:
                yield self._turn_to(heading)
                continue
            yield self._step_to(path[0])
            blocked = memory.cell == start
            if blocked and self._rng.random() < 0.5:  # Two who make way in step with each other would never pass.
                free = [cell for cell in self._layout.neighbours[start] if memory.resource_at(cell) in (None, wanted)]
                yield self._step_to(self._rng.choice(free or path[:1]))
        raise SubgoalError("another player was in the way")

    def _route(self, goal: Cell, wanted: int | None) -> list[Cell]:
        """Return the cells up to `goal`, by A*. It avoids players, and resources other than `wanted`."""
        memory, start = self._memory, self._memory.cell
        heuristic, neighbours = memory.layout.distances(goal), memory.layout.neighbours
        occupied = {seen.cell for seen in memory.players_in_view().values()}
        costs, parents = {start: 0}, {start: start}
        frontier = [(0, 0, start)]
        while (cell := heapq.heappop(frontier)[2]) != goal:
            for neighbour in neighbours[cell]:
                cost = costs[cell] + 1
                if neighbour != goal and neighbour in occupied:
                    cost += _PLAYER_COST
                if neighbour != goal and memory.resource_at(neighbour) not in (None, wanted):
                    cost += _UNWANTED_RESOURCE_COST
                if neighbour not in costs or cost < costs[neighbour]:
                    costs[neighbour], parents[neighbour] = cost, cell
                    heapq.heappush(frontier, (cost + heuristic[neighbour], heuristic[neighbour], neighbour))
        cells = []
        while cell != start:
            cells.append(cell)
            cell = parents[cell]
        return cells[::-1]

    def _step_to(self, cell: Cell) -> int:
        return _MOVES[(direction_to(self._memory.cell, cell) - self._memory.facing) % 4]

    def _turn_to(self, facing: int) -> int:
        return engine.TURN_LEFT if (facing - self._memory.facing) % 4 == 3 else engine.TURN_RIGHT

    def _hunt(self, place: Cell, wanted: int | None) -> ActionStream:
        memory = self._memory
        if sum(memory.inventory) == len(memory.inventory):
            raise SubgoalError("you had collected nothing, so your beam would do nothing")
        search = self._search(place)
        for _ in range(HUNT_STEPS):
            others = memory.players_in_view()
            targets = [seen.cell for n, seen in others.items() if wanted in (None, n) and seen.sight.cap == "ready"]
            if targets:
                nearest = min(targets, key=self._layout.distances(memory.cell).__getitem__)
                search = self._search(nearest, is_trailing=True)
                yield self._attack(nearest)
            else:
                yield next(search)
        yield engine.NOOP  # A hit shows one step later.
        raise SubgoalError(f"no interaction came of it in {HUNT_STEPS} steps")

    def _search(self, place: Cell, is_trailing: bool = False) -> ActionStream:
        """Go to `place` and look round, then to whatever near it has gone unseen the longest, without end."""
        place = min(self._layout.distances(self._memory.cell), key=lambda cell: manhattan(cell, place))
        goal = place
        while True:
            walk = self._walk(goal, self._main_resource())
            with contextlib.suppress(SubgoalError):
                for action in itertools.islice(walk, _TRAIL_STEPS if is_trailing else None):
                    if manhattan(self._memory.cell, goal) <= 1:
                        break
                    yield action
            yield from self._look()
            goal, is_trailing = self._memory.least_known(place, empty_only=False)[0], False

    def _attack(self, target: Cell) -> int:
        """Return the action that fires at, turns to or closes in on the player at `target`."""
        memory = self._memory
        if target in self._beam_cells(memory.facing):
            return engine.INTERACT if memory.can_fire else engine.NOOP
        facing = direction_to(memory.cell, target)
        is_behind = direction_to(target, memory.cell) == memory.facing
        if facing != memory.facing and (is_behind or target in self._beam_cells(facing)):
            return self._turn_to(facing)
        return self._step_to(self._route(target, self._main_resource())[0])

    def _beam_cells(self, facing: int) -> Iterator[Cell]:
        """Yield the cells hit: a line ahead, and a shorter one on each side. Walls and resources stop them."""
        length, radius = self._beam
        for offset in range(-radius, radius + 1):
            for ahead in range(0 if offset else 1, length - abs(offset) + 1):
                cell = moved(self._memory.cell, facing, ahead, offset)
                if cell not in self._layout.floor or self._memory.resource_at(cell) is not None:
                    break
                yield cell

    def _main_resource(self) -> int:
        """Return the resource that the player holds most of. More of it does not change its move."""
        return self._memory.inventory.index(max(self._memory.inventory))

    def _approach(self, station: Cell) -> ActionStream:
        """Walk up to a station and face it."""
        yield from self._walk(self._layout.standing_cell(station, self._memory.cell), None, looks_ahead=False)
        while (facing := direction_to(self._memory.cell, station)) != self._memory.facing:
            yield self._turn_to(facing)

    def _interact(self, station: Cell) -> ActionStream:
        yield from self._approach(station)
        held = self._memory.me.item
        if self.last_action == engine.INTERACT:
            yield engine.NOOP  # The engine takes one every other step.
        yield engine.INTERACT
        if self._memory.me.item == held:
            raise SubgoalError(f"nothing happened, and you still held {f'the {held}' if held else 'nothing'}")

    def _wait(self, place: Cell) -> ActionStream:
        things = self._memory.things
        if place not in things and not self._memory.inventory and place in self._layout.within_reach(self._memory.cell):
            yield from self._approach(place)  # It may be a pot that has not been seen yet.
        if place not in things or things[place].sight.kind != "pot":
            yield from [engine.NOOP] * WAIT_STEPS
            return
        yield from self._approach(place)
        unchanged = 0
        while not (pot := things[place].sight).is_cooked:
            if unchanged == POT_WAIT_STEPS:
                raise SubgoalError(f"the pot stayed at {pot.number} of 3 tomatoes for {POT_WAIT_STEPS} steps")
            yield engine.NOOP
            unchanged = unchanged + 1 if things[place].sight == pot else 0
