"""What a player has seen, where and when."""

from typing import NamedTuple

from scenarios.meltingpot.body.sights import FLOOR, OTHER, SELF, Sight
from scenarios.meltingpot.geometry import Cell, Layout

_LONG_AGO = 500
_FORGOTTEN = ("wall", "beam", "unreadable")


class Seen(NamedTuple):
    cell: Cell
    sight: Sight
    step: int


class Memory:
    def __init__(self, layout: Layout, slot: int) -> None:
        self.layout = layout
        self.step = -1
        self.seen_at: dict[Cell, int] = {}
        # Resources and stations, as last seen. A resource grows again in its cell, so one that is gone stays here.
        self.things: dict[Cell, Seen] = {}
        self.gone: set[Cell] = set()
        self.players: dict[int, Seen] = {}
        self.me = Sight("player", SELF)
        self._slot = slot

    def note(self, step: int, cell: Cell, facing: int, sights: list[Sight]) -> None:
        self.step = step
        window = self.layout.window(cell, facing)
        self.seen_at.update(dict.fromkeys(window, step))
        things = self.things
        for place, sight in zip(window, sights, strict=True):
            if sight == FLOOR or sight.kind == "player":
                if place in things:
                    self.gone.add(place)
                if sight.number == SELF:
                    self.me = sight
                elif sight.kind == "player":
                    number = 1 - self._slot if sight.number == OTHER else sight.number
                    self.players[number] = Seen(place, sight._replace(facing=(facing + sight.facing) % 4), step)
            elif sight.kind not in _FORGOTTEN:
                things[place] = Seen(place, sight, step)
                self.gone.discard(place)

    def start_afresh(self) -> None:
        """After an interaction, others have moved on and resources have had time to grow."""
        self.gone.clear()
        self.players.clear()

    def resource_at(self, cell: Cell) -> int | None:
        seen = self.things.get(cell)
        return seen.sight.number if seen and seen.sight.kind == "resource" and cell not in self.gone else None

    def players_in_view(self) -> dict[int, Seen]:
        return {number: seen for number, seen in self.players.items() if seen.step == self.step}

    def least_known(self, start: Cell, bare: bool = True) -> list[Cell]:
        """Lookouts, those near something long unseen first, and among those the near ones."""
        steps, ages = self.layout.distances(start), {}
        for lookout, around in self.layout.lookouts.items():
            if lookout in steps and not (bare and lookout in self.things):
                ages[lookout] = min(self.step - min(self.seen_at.get(cell, -_LONG_AGO) for cell in around), _LONG_AGO)
        return sorted(ages, key=lambda cell: -ages[cell] / (steps[cell] + 8))
