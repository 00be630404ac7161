"""Reads a substrate from upstream's own configuration, and runs it on DeepMind Lab2D."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple

from scenarios.meltingpot.engine.upstream import module
from scenarios.meltingpot.geometry import Cell, Layout

_SOLID_LAYER = "upperPhysical"
# In a map, the empty space round a kitchen.
_OUTSIDE = "x"
NOOP, FORWARD, BACKWARD, STEP_LEFT, STEP_RIGHT, TURN_LEFT, TURN_RIGHT, INTERACT = range(8)


class Substrate:
    """A substrate's map, rules and engine settings."""

    def __init__(self, name: str, players: int) -> None:
        self.name, self.players = name, players
        self.config = module("meltingpot.configs.substrates").get_config(name)
        builder = module("meltingpot.utils.substrates.builder")
        definition = self.config.lab2d_settings_builder(roles=("default",) * players, config=self.config)
        self._simulation = definition["simulation"]
        self.sprite_size: int = definition["spriteSize"]
        self.max_steps: int = definition["maxEpisodeLengthFrames"]
        self._avatars = [entity for entity in self._simulation["gameObjects"] if _component(entity, "Avatar")]
        for avatar in self._avatars:
            observer = {"objectIsAvatar": True, "alsoReportOrientation": True}
            avatar["components"].append({"component": "LocationObserver", "kwargs": observer})
        settings = module("ml_collections.config_dict").ConfigDict(definition).unlock()
        builder.apply_prefab_overrides(settings)
        builder.maybe_build_and_add_avatar_objects(settings)
        builder.locate_and_overwrite_level_directory(settings)
        flat: dict[str, str] = builder.parse_python_settings_for_dmlab2d(settings)
        self.settings = flat | {
            "wrappedLevel": str(Path(flat["levelDirectory"], flat["levelName"])),
            "levelName": str(Path(__file__).with_name("level.lua")),
        }

    @cached_property
    def layout(self) -> Layout:
        prefabs, rows = self._simulation["prefabs"], self._simulation["map"].strip("\n").split("\n")
        solid = {
            character
            for character, name in self._simulation["charPrefabMap"].items()
            if isinstance(name, str) and any(state.get("layer") == _SOLID_LAYER for state in _states(prefabs[name]))
        }
        solid.add(_OUTSIDE)
        floor = frozenset((x, y) for y, row in enumerate(rows) for x, mark in enumerate(row) if mark not in solid)
        view = self.setting("Avatar")["view"]
        return Layout(len(rows[0]), len(rows), floor, (view["forward"], view["backward"], view["left"]))

    def setting(self, component: str) -> Mapping[str, Any]:
        """Return the arguments of the first component of that name."""
        return next((found for entity in self._objects() if (found := _component(entity, component))), {})

    def sprites(self) -> dict[str, set[str]]:
        """Return the names of the sprites that any player may be shown, by layer."""
        maps = [_component(avatar, "Avatar")["spriteMap"] for avatar in self._avatars]
        found: dict[str, set[str]] = {}
        for state in (state for entity in self._objects() for state in _states(entity) if "sprite" in state):
            sprite = state["sprite"]
            found.setdefault(state["layer"], set()).update(shown.get(sprite, sprite) for shown in maps)
        return found

    def _objects(self) -> Iterator[Any]:
        yield from (*self._simulation["gameObjects"], *self._simulation["prefabs"].values())
        if "scene" in self._simulation:
            yield self._simulation["scene"]


load_substrate = cache(Substrate)


def _component(entity: Any, name: str) -> Mapping[str, Any]:
    return next((part.get("kwargs", {}) for part in entity["components"] if part["component"] == name), {})


def _states(entity: Any) -> list[Mapping[str, Any]]:
    return list(_component(entity, "StateManager").get("stateConfigs", ()))


class Observation(NamedTuple):
    """All that a seat is given. Upstream's collective reward would give the partner's away."""

    pixels: Any
    cell: Cell
    facing: int
    inventory: tuple[int, ...]
    reward: float
    can_fire: bool

    def as_arrays(self) -> dict[str, Any]:
        """Return what a trained policy observes, under upstream's names."""
        import numpy as np  # Slow to import, and rarely needed.

        arrays: dict[str, Any] = {"RGB": np.array(self.pixels, np.uint8)}
        if self.inventory:
            arrays["INVENTORY"] = np.array(self.inventory, np.float32)
            arrays["READY_TO_SHOOT"] = np.array([self.can_fire], np.float32)
        return arrays


class Engine:
    """Runs one episode."""

    def __init__(self, substrate: Substrate, seed: int, **settings: str) -> None:
        lab, self._numpy = module("dmlab2d"), module("numpy")
        root = module("dmlab2d.runfiles_helper").find()
        self.substrate = substrate
        self.step = 0
        self.is_over = False
        self._running = lab.RUNNING
        self._lab = lab.Lab2d(root, substrate.settings | {"env_seed": str(seed)} | settings)
        self._lab.start(0, seed=seed)
        self._has_inventories = "1.INVENTORY" in self._lab.observation_names()
        parts = [name.split(".") for name in self._lab.action_discrete_names()]
        # For each of the engine's controls: the player's slot, and the control's value under each action.
        self._controls = [
            (int(player) - 1, [action[control] for action in substrate.config.action_set]) for player, control in parts
        ]

    def advance(self, actions: Sequence[int]) -> None:
        controls = [values[actions[slot]] for slot, values in self._controls]
        self._lab.act_discrete(self._numpy.array(controls, "int32"))
        self.is_over = self._lab.advance()[0] != self._running
        self.step += 1

    def observation(self, slot: int) -> Observation:
        read, prefix = self._lab.observation, f"{slot + 1}."
        x, y = read(prefix + "POSITION").tolist()
        return Observation(
            read(prefix + "RGB"),
            (x, y),
            int(read(prefix + "ORIENTATION")),
            tuple(map(int, read(prefix + "INVENTORY").tolist())) if self._has_inventories else (),
            float(read(prefix + "REWARD")),
            not self._has_inventories or read(prefix + "READY_TO_SHOOT") >= 1,
        )

    def read(self, name: str) -> Any:
        """Return any observation. It is for the scenario and the background players, never for a seat."""
        return self._lab.observation(name)

    def events(self, name: str) -> list[dict[str, Any]]:
        """Return the events of this name that the engine reported in the last step."""
        found = [values[1:] for kind, values in self._lab.events() if kind == name]
        return [{key.decode(): value for key, value in zip(pairs[::2], pairs[1::2], strict=True)} for pairs in found]

    def draw(self, stacks: Sequence[Sequence[int]]) -> Any:
        """Draw a row of cells with these sprite numbers, bottom first. Needs the setting stackCells."""
        self._lab.write_property("STACKS", ";".join(" ".join(map(str, stack or [0])) for stack in stacks))
        return self._lab.observation("STACKS")
