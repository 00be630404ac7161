"""Reads what is in each cell of a frame, by matching its pixels to patches that the engine draws itself."""

import itertools
import re
from functools import cache
from typing import Any, NamedTuple

from scenarios.meltingpot.engine.engine import Engine, Substrate

SELF, OTHER = -1, -2
# A pot's bar fills in tenths, each of which takes this many steps.
STEPS_PER_TENTH = 2
_CELLS_PER_BATCH = 512
_STATIONS = {
    "Wall": "wall",
    "counter": "counter",
    "tomato_dispenser": "tomatoes",
    "dish_dispenser": "dishes",
    "delivery_location": "delivery",
}

# Sprites with their orientations, bottom first.
Stack = tuple[tuple[str, int], ...]


class Sight(NamedTuple):
    """What one cell shows. A result cap's colour hints at a reward, so only its presence is kept."""

    kind: str = "floor"  # or wall, beam, resource, player, counter, tomatoes, dishes, delivery, pot
    # Of a resource, its class. Of a player, its number, SELF or OTHER. Of a pot, its tomatoes.
    number: int = 0
    # Of a player, in quarter turns from the viewer's own facing.
    facing: int = 0
    # Of a player: "ready" once it has collected something, and "busy" during an interaction.
    cap: str = ""
    # Held by a player, or lying on a counter.
    item: str = ""
    # Of a pot, from 0 to 10.
    progress: int = 0

    @property
    def is_cooked(self) -> bool:
        """Whether a pot holds soup. The bar alone stays full for a step after soup is taken."""
        return self.number == 3 and self.progress == 10

    @property
    def steps_to_cook(self) -> int:
        return (10 - self.progress) * STEPS_PER_TENTH


FLOOR = Sight()
_UNREADABLE = Sight("unreadable")


class Atlas:
    """Maps the pixels of every cell that a substrate can show to a `Sight`."""

    def __init__(self, substrate: Substrate) -> None:
        self._size = substrate.sprite_size
        engine = Engine(substrate, 1, stackCells=str(_CELLS_PER_BATCH))
        numbers = {name: number for number, name in enumerate(engine.read("SPRITES").decode().split(" "))}
        names = [name.rpartition(".")[0] for name in numbers]
        stacks = _possible_stacks(substrate, engine.read("LAYERS").decode().split(), names)
        self._sights: dict[bytes, Sight] = {}
        for start in range(0, len(stacks), _CELLS_PER_BATCH):
            batch = stacks[start : start + _CELLS_PER_BATCH]
            drawn = engine.draw([[numbers[f"{name}.{'NESW'[turn]}"] for name, turn in stack] for stack, _ in batch])
            for patch, (_, sight) in zip(self._patches(drawn), batch, strict=False):
                self._sights.setdefault(patch, sight)

    def read(self, pixels: Any) -> list[Sight]:
        """Return a frame's cells, in reading order."""
        return list(map(self._sights.get, self._patches(pixels), itertools.repeat(_UNREADABLE)))

    def _patches(self, pixels: Any) -> list[bytes]:
        size, (height, width, colours) = self._size, pixels.shape
        cells = pixels.reshape(height // size, size, width // size, size * colours).swapaxes(1, 2).copy()
        patches: list[bytes] = cells.reshape(-1).view(f"V{size * size * colours}").tolist()
        return patches


atlas = cache(Atlas)


def _possible_stacks(substrate: Substrate, layers: list[str], names: list[str]) -> list[tuple[Stack, Sight]]:
    """Return every stack of sprites with its meaning. The simplest come first, and win where two look alike."""
    by_layer = substrate.sprites()
    for layer in layers:  # A beam has no object, and is named after its layer.
        by_layer.setdefault(layer, set()).update(name for name in names if name.lower() == layer.lower())
    stacks: list[tuple[Stack, Sight]] = [((), FLOOR)]
    for layer in layers:
        sprites = itertools.product(sorted(by_layer[layer]), range(4))
        for (stack, below), sprite in itertools.product(list(stacks), sprites):
            if sight := _add_sprite(below, *sprite):
                stacks.append(((*stack, sprite), sight))
    return sorted(stacks, key=lambda entry: len(entry[0]))


def _add_sprite(sight: Sight, sprite: str, orientation: int) -> Sight | None:
    """Return what `sight` becomes under one more sprite, or None if the game never draws them together."""
    number = int(digits[0]) if (digits := re.search(r"\d+", sprite)) else 0
    if sprite.startswith("Beam"):
        return Sight("beam")  # It is opaque.
    if sprite.startswith("interact_"):
        return sight  # A cook's reach, drawn as a frame around the cell.
    if sprite.startswith("resource_class"):
        return Sight("resource", number - 1)
    if sprite in _STATIONS:
        return Sight(_STATIONS[sprite]) if sight.kind == "floor" else None
    if sprite in ("Self", "Other") or sprite.startswith("Avatar"):
        return Sight("player", {"Self": SELF, "Other": OTHER}.get(sprite, number - 1), orientation)
    if sprite.startswith("CookingPot"):
        contents = sprite.split("_")[1:]
        is_in_order = contents == sorted(contents, reverse=True)
        return Sight("pot", 3 if contents == ["cooked"] else contents.count("tomato")) if is_in_order else None
    if sprite.startswith("loading_bar"):
        return sight._replace(progress=number) if sight.kind == "pot" else None
    if sprite == "Ready" or sprite.startswith("ResultIndicator"):
        return sight._replace(cap="ready" if sprite == "Ready" else "busy") if sight.kind == "player" else None
    item, is_held = sprite.removesuffix("_offset"), sprite.endswith("_offset")
    if item not in ("empty", "tomato", "dish", "soup"):
        raise ValueError(f"the sprite {sprite!r} is unknown")
    if item == "empty" or (not is_held and sight.kind in ("tomatoes", "dishes")):
        return sight
    return sight._replace(item=item) if sight.kind == ("player" if is_held else "counter") else None
