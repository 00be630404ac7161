"""What a player has seen, and the reports of it that are all that its agent is sent about the world."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import msgspec

from actors import Event, Told
from scenarios.meltingpot.embodiment.perception import FLOOR, OTHER, SELF, Sight
from scenarios.meltingpot.engine.engine import Observation
from scenarios.meltingpot.geometry import Cell, Layout, moved

_MAX_AGE = 500
_IGNORED_KINDS = ("wall", "beam", "unreadable")
_IDLE_STEPS = 20
_PICKUP_TEXTS = {"tomato": "took a tomato", "dish": "took a dish", "soup": "took soup from a pot"}


class Seen(NamedTuple):
    cell: Cell
    sight: Sight
    step: int


class Memory:
    """A player's own state, and what it has seen, where and when."""

    def __init__(self, layout: Layout, slot: int) -> None:
        self.layout = layout
        self.step = -1
        self.cell, self.facing = (0, 0), 0
        self.inventory: tuple[int, ...] = ()
        self.can_fire = False
        self.seen_at: dict[Cell, int] = {}
        # Resources and stations, as last seen. One that is gone stays here, since it grows again.
        self.things: dict[Cell, Seen] = {}
        self.gone: set[Cell] = set()
        self.players: dict[int, Seen] = {}
        self.me = Sight("player", SELF)
        self._slot = slot

    def update(self, step: int, observation: Observation, sights: list[Sight]) -> None:
        """Store what one frame shows."""
        self.step = step
        _, self.cell, self.facing, self.inventory, _, self.can_fire = observation
        window = self.layout.window(self.cell, self.facing)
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
                    facing = (self.facing + sight.facing) % 4
                    self.players[number] = Seen(place, sight._replace(facing=facing), step)
            elif sight.kind not in _IGNORED_KINDS:
                things[place] = Seen(place, sight, step)
                self.gone.discard(place)

    def reset_after_interaction(self) -> None:
        """Forget where players were and which resources were gone, since both have had time to change."""
        self.gone.clear()
        self.players.clear()

    def resource_at(self, cell: Cell) -> int | None:
        seen = self.things.get(cell)
        return seen.sight.number if seen and seen.sight.kind == "resource" and cell not in self.gone else None

    def players_in_view(self) -> dict[int, Seen]:
        return {number: seen for number, seen in self.players.items() if seen.step == self.step}

    def least_known(self, start: Cell, empty_only: bool = True) -> list[Cell]:
        """Return the lookouts to explore, best first: those near something long unseen, and close to `start`."""
        steps, ages = self.layout.distances(start), {}
        for lookout, around in self.layout.lookouts.items():
            if lookout in steps and not (empty_only and lookout in self.things):
                ages[lookout] = min(self.step - min(self.seen_at.get(cell, -_MAX_AGE) for cell in around), _MAX_AGE)
        return sorted(ages, key=lambda cell: -ages[cell] / (steps[cell] + 8))


class PartnerAction(NamedTuple):
    text: str
    # It is noticed only when its result comes into view, so it happened some time after this step.
    after: int


def tally(actions: Iterable[PartnerAction]) -> list[tuple[str, int]]:
    return list(Counter(action.text for action in actions).items())


class Outcome(NamedTuple):
    """An interaction or a delivery, as one player saw it."""

    reward: float
    inventory: tuple[int, ...] = ()
    # The other player's number, or None if it was out of view.
    met: int | None = None
    # What a cook's partner was seen to do since the last delivery.
    deeds: tuple[PartnerAction, ...] = ()
    # Whether this cook made the delivery.
    is_own: bool = False
    step: int = 0

    @staticmethod
    def from_event(event: Event) -> "Outcome | None":
        return msgspec.msgpack.decode(event.data, type=Outcome) if isinstance(event, Told) and event.data else None


class Situation(NamedTuple):
    """What a player knows when it is asked for a plan."""

    step: int
    cell: Cell
    facing: int
    inventory: tuple[int, ...]
    holding: str
    # Resources or stations, nearest first.
    things: tuple[Seen, ...]
    # Steps to each resource, or to beside each station within reach.
    distances: dict[Cell, int]
    players: dict[int, Seen]
    least_known: tuple[Cell, ...]
    centre: Cell
    # How the last plan ended.
    report: str
    has_failed: bool
    # The counters and pots that a cook on the other side can reach too.
    shared: tuple[Cell, ...] = ()

    def resources(self, number: int) -> list[Seen]:
        return [seen for seen in self.things if seen.sight[:2] == ("resource", number)]

    def unseen(self) -> list[Cell]:
        """Return the stations within reach that have not been seen yet."""
        known = {seen.cell for seen in self.things}
        return [cell for cell in self.distances if cell not in known]

    def counters(self, item: str) -> list[Seen]:
        return [seen for seen in self.stations("counter") if seen.sight.item == item]

    def shared_counters(self) -> list[Seen]:
        return [seen for seen in self.stations("counter") if seen.cell in self.shared]

    def stations(self, kind: str) -> list[Seen]:
        return [seen for seen in self.things if seen.sight.kind == kind and seen.cell in self.distances]


class PartnerTracker:
    """Infers what a cook's partner has done from what the cook has seen."""

    def __init__(self) -> None:
        self._actions: list[PartnerAction] = []
        self._partner: Seen | None = None
        self._still_since = 0
        # Each pot as it was last seen.
        self._pots: dict[Cell, Seen] = {}
        self._held = ""

    def update(self, memory: Memory, reward: float) -> Outcome | None:
        """Record what the latest frame shows the partner to have done. A reward is a delivery's outcome."""
        used_up = self._held if self._held != memory.me.item else ""
        self._held = memory.me.item
        for cell, seen in memory.things.items():
            if seen.sight.kind == "pot" and seen.step == memory.step:
                earlier, self._pots[cell] = self._pots.get(cell), seen
                had, since = (earlier.sight.number, earlier.step) if earlier else (0, 0)
                added_itself = 1 if used_up == "tomato" and cell == moved(memory.cell, memory.facing) else 0
                added = seen.sight.number - had - added_itself
                self._actions.extend(PartnerAction("put a tomato in a pot", since) for _ in range(added))
        for partner in memory.players_in_view().values():
            before, self._partner = self._partner, partner
            if not before or (before.cell, before.sight) != (partner.cell, partner.sight):
                self._still_since = partner.step
            if partner.sight.item and (not before or before.sight.item != partner.sight.item):
                self._actions.append(PartnerAction(_PICKUP_TEXTS[partner.sight.item], before.step if before else 0))
            if partner.step - self._still_since >= _IDLE_STEPS:
                self._actions.append(PartnerAction("stood idle", self._still_since))
                self._still_since = partner.step
        if not reward:
            return None
        if used_up != "soup":
            self._actions.append(PartnerAction("delivered a soup", memory.step - 1))
        deeds, self._actions = tuple(self._actions), []
        return Outcome(reward, deeds=deeds, is_own=used_up == "soup")
