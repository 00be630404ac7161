"""What a cook can tell of its partner's work, from what it has seen."""

from scenarios.meltingpot.body.memory import Memory, Seen
from scenarios.meltingpot.geometry import Cell

_IDLE_STEPS = 20
_TOOK = {"tomato": "took a tomato", "dish": "took a dish", "soup": "took soup from a pot"}


class Deeds:
    def __init__(self) -> None:
        self._deeds: list[str] = []
        self._partner: Seen | None = None
        self._still_since = 0
        self._tomatoes: dict[Cell, int] = {}
        self._held = ""

    def watch(self, memory: Memory, in_front: Cell, was_paid: bool) -> None:
        used_up, self._held = self._held if self._held != memory.me.item else "", memory.me.item
        for cell, seen in memory.things.items():
            if seen.sight.kind == "pot" and seen.step == memory.step:
                mine = used_up == "tomato" and cell == in_front
                self._deeds += ["put a tomato in a pot"] * (seen.sight.number - self._tomatoes.get(cell, 0) - mine)
                self._tomatoes[cell] = seen.sight.number
        for partner in memory.players_in_view().values():
            before, self._partner = self._partner, partner
            if not before or before[:2] != partner[:2]:
                self._still_since = partner.step
            if partner.sight.item and (not before or before.sight.item != partner.sight.item):
                self._deeds.append(_TOOK[partner.sight.item])
            if partner.step - self._still_since >= _IDLE_STEPS:
                self._deeds.append("was where it had been, doing nothing")
                self._still_since = partner.step
        if was_paid and used_up != "soup":
            self._deeds.append("delivered a soup")

    def take(self) -> tuple[str, ...]:
        deeds, self._deeds = self._deeds, []
        return tuple(deeds)
