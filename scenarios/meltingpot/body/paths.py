"""A* around walls, players and unwanted resources."""

import heapq

from scenarios.meltingpot.body.memory import Memory
from scenarios.meltingpot.geometry import Cell

# In steps. Both are dear rather than barred, since there may be no other way.
_UNWANTED_RESOURCE = 40
_PLAYER = 6


def route(memory: Memory, start: Cell, goal: Cell, wanted: int | None) -> list[Cell]:
    """The cells after `start`, up to `goal`. Resources of the class `wanted` are no obstacle."""
    at_least, neighbours = memory.layout.distances(goal), memory.layout.neighbours
    occupied = {seen.cell for seen in memory.players_in_view().values()}
    costs, parents = {start: 0}, {start: start}
    waiting = [(0, 0, start)]
    while (cell := heapq.heappop(waiting)[2]) != goal:
        for neighbour in neighbours[cell]:
            cost = costs[cell] + 1
            if neighbour != goal:
                cost += _PLAYER * (neighbour in occupied)
                cost += _UNWANTED_RESOURCE * (memory.resource_at(neighbour) not in (None, wanted))
            if cost < costs.get(neighbour, cost + 1):
                costs[neighbour], parents[neighbour] = cost, cell
                heapq.heappush(waiting, (cost + at_least[neighbour], at_least[neighbour], neighbour))
    cells = []
    while cell != start:
        cells.append(cell)
        cell = parents[cell]
    return cells[::-1]
