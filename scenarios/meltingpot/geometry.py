"""Cells, facings, and the walls of a map. x runs east and y south, from the top left."""

from collections import deque
from dataclasses import dataclass, field
from functools import cache, cached_property

Cell = tuple[int, int]

FACINGS = ("north", "east", "south", "west")
_AHEAD = ((0, -1), (1, 0), (0, 1), (-1, 0))


def moved(cell: Cell, facing: int, ahead: int = 1, right: int = 0) -> Cell:
    dx, dy = _AHEAD[facing]
    return cell[0] + dx * ahead - dy * right, cell[1] + dy * ahead + dx * right


def beside(cell: Cell) -> list[Cell]:
    return [moved(cell, facing) for facing in range(4)]


def direction_to(cell: Cell, other: Cell) -> int:
    """Return the facing that points most nearly from `cell` to `other`."""
    dx, dy = other[0] - cell[0], other[1] - cell[1]
    if abs(dx) > abs(dy):
        return 1 if dx > 0 else 3
    return 2 if dy > 0 else 0


def manhattan(cell: Cell, other: Cell) -> int:
    return abs(cell[0] - other[0]) + abs(cell[1] - other[1])


@dataclass(eq=False)
class Layout:
    """All that a player knows of a map beforehand: where it can walk, and how far it sees."""

    width: int
    height: int
    floor: frozenset[Cell]
    # Cells ahead, behind and to each side.
    sight: tuple[int, int, int]
    # One tuple for each cell, or the arena's windows would take 15 MB.
    _interned: dict[Cell, Cell] = field(default_factory=dict, repr=False)

    @cached_property
    def neighbours(self) -> dict[Cell, list[Cell]]:
        return {cell: [other for other in beside(cell) if other in self.floor] for cell in self.floor}

    @cache  # noqa: B019 (A layout lives as long as the process.)
    def distances(self, start: Cell) -> dict[Cell, int]:
        """Return the steps from `start` to every cell that can be reached, nearest first."""
        found, frontier = {start: 0}, deque([start])
        while frontier:
            cell = frontier.popleft()
            for neighbour in self.neighbours[cell]:
                if neighbour not in found:
                    found[neighbour] = found[cell] + 1
                    frontier.append(neighbour)
        return found

    @cache  # noqa: B019
    def window(self, cell: Cell, facing: int) -> list[Cell]:
        """Return the cells of a frame, in reading order. The frame turns with the player."""
        ahead, behind, side = self.sight
        rows, columns = range(ahead, -behind - 1, -1), range(-side, side + 1)
        cells = [moved(cell, facing, row, column) for row in rows for column in columns]
        return [self._interned.setdefault(seen, seen) for seen in cells]

    def standing_cell(self, station: Cell, start: Cell) -> Cell:
        """Return the floor cell beside `station` that is the shortest walk from `start`."""
        steps = self.distances(start)
        return min((cell for cell in beside(station) if cell in steps), key=steps.__getitem__)

    def within_reach(self, start: Cell) -> list[Cell]:
        """Return the counters, pots and the like that a player at `start` can walk up to."""
        return sorted({other for cell in self.distances(start) for other in beside(cell)} - self.floor)

    @cached_property
    def centre(self) -> Cell:
        return min(sorted(self.floor), key=lambda cell: manhattan(cell, (self.width // 2, self.height // 2)))

    @cached_property
    def lookouts(self) -> dict[Cell, list[Cell]]:
        """A thin grid of floor cells, each with the floor around it. Every floor cell is around one of them."""
        reach = max(self.sight[2] // 2, 1)
        gap, offsets = 2 * reach + 1, range(-reach, reach + 1)
        found: dict[Cell, list[Cell]] = {}
        covered: set[Cell] = set()
        # Where a wall stands on the grid, the cells that it leaves out become lookouts themselves.
        for x, y in sorted(self.floor, key=lambda cell: (not cell[0] % gap == cell[1] % gap == reach + 1, cell)):
            if (x, y) not in covered:
                around = [(x + dx, y + dy) for dx in offsets for dy in offsets]
                found[x, y] = [cell for cell in around if cell in self.floor]
                covered.update(found[x, y])
        return found
