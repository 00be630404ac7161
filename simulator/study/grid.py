"""Expands a study into one flat table of values for each arm."""

import functools
import itertools
import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from actors.base.errors import InputError, describe_unknown
from simulator.study.loading.components import Component, Kind, component, registered_agents
from simulator.study.loading.fingerprint import file_digest
from simulator.study.loading.providers import GivenProviders
from simulator.study.loading.tool_sources import ToolSources
from simulator.study.loading.user_files import UserFiles
from simulator.study.setting_keys import (
    MAX_ARMS,
    MODEL,
    GivenValue,
    KnownSettings,
    split_components,
    split_flag,
    split_names,
    text_warning,
)
from simulator.study.study import COMPONENT_KEYS, Flag, PlayerFlags, Study, require_table, with_dotted_keys

NO_SCENARIO = "no scenario is given. `mindmeet list` shows the built-in ones."
_TOP_KEYS = (*COMPONENT_KEYS, "model")
_ARM_KEYS = ("name", *_TOP_KEYS, "set")


class Persona(NamedTuple):
    group: str
    seat: int
    text: str

    @property
    def key(self) -> str:
        return f"seat{self.seat}.persona"


@dataclass(frozen=True)
class Cell:
    """One point of the grid: the values given for one arm."""

    name: str | None
    values: Mapping[str, GivenValue]
    # The keys that are swept over more than one value.
    axes: Sequence[str]
    # The keys that any of the named arms sets.
    arm_keys: Collection[str]
    persona: Persona | None


class Grid:
    """Crosses a study's named arms, personas and sweeps, and loads the components that they name."""

    def __init__(self, study: Study, files: UserFiles) -> None:
        self.warnings: list[str] = []
        self.cwd = Path.cwd()
        self.base_folder = study.base_folder or self.cwd
        self.round_robin, self.is_model_round_robin = study.round_robin, False
        self.file_digest = functools.cache(file_digest)
        self._files = files
        self.tool_sources = ToolSources(files)
        self._loaded: dict[tuple[Kind, object], tuple[object, Component]] = {}
        self._with_class: dict[tuple[Component, Any], Component] = {}

        sweep = with_dotted_keys(study.sweep)
        flags = {key: axis for key, axis in sweep.items() if isinstance(axis, Flag | PlayerFlags)}
        self.flags_name_agents = "players" in flags or "moderator" in flags
        tables = [_merged(vars(study), study.set), *map(_arm_table, study.arms)]
        # The scenario, players and moderator come first, because they decide which settings exist.
        self._load_components(tables, sweep, flags)
        loaded = [found for _, found in self._loaded.values()]
        if not any(each.kind == "scenario" for each in loaded):
            raise InputError(NO_SCENARIO)
        self.game_settings = {name for each in loaded if each.kind == "scenario" for name in each.settings}
        self.agent_settings = {name for each in loaded if each.kind != "scenario" for name in each.settings}
        self.known_settings = KnownSettings([*registered_agents(), *loaded])
        # So do the study's own providers.
        self.providers = GivenProviders(files)
        self._load_providers(tables, sweep, study.models)
        if self.providers.loaded:
            self.known_settings = KnownSettings([*registered_agents(), *loaded], self.providers.loaded)

        self._base, *arms = map(self._given_values, tables)
        self._arms = list(zip(_arm_names(study.arms), arms, strict=True)) or [(None, {})]
        self._axes = {key: self._axis(key, values) for key, values in self.known_settings.flattened(sweep)}
        for (name, arm), key in itertools.product(self._arms, self._axes):
            if key in arm and key not in flags:
                raise InputError(f"{key} is set both in the arm {name!r} and in the sweep. Remove one.")
        if study.round_robin:
            self._add_round_robin_axes()
        self._personas = self._seated_personas(study.personas)
        count = len(self._personas) * len(self._arms) * math.prod(map(len, self._axes.values()))
        if count > MAX_ARMS:
            raise InputError(f"this study has {count:,} arms; the most is {MAX_ARMS:,}. Split it.")

    def cells(self) -> Iterator[Cell]:
        varied = [key for key, values in self._axes.items() if len(values) > 1]
        arm_keys = {key for _, arm in self._arms for key in arm} - self._axes.keys()
        for (name, arm), persona in itertools.product(self._arms, self._personas):
            seated = {persona.key: GivenValue(persona.text, self.base_folder)} if persona else {}
            for point in itertools.product(*self._axes.values()):
                values = self._base | arm | seated | dict(zip(self._axes, point, strict=True))
                yield Cell(name, values, varied, arm_keys, persona)

    def component(self, kind: Kind, given: Any, folder: Path | None = None) -> Component:
        key = (kind, (given, folder) if isinstance(given, str) else id(given))
        if key not in self._loaded:
            self._loaded[key] = (given, component(kind, given, self._files, folder or self.base_folder))
        return self._loaded[key][1]

    def with_class(self, player: Component, cls: Any) -> Component:
        """Return the player with another class. It is cached, since fingerprinting a user's bot is slow."""
        if cls is not player.cls and (player, cls) not in self._with_class:
            self._with_class[player, cls] = replace(player, cls=cls)
        return self._with_class.get((player, cls), player)

    def _load_components(self, tables: list[dict[str, Any]], sweep: dict[str, Any], flags: Mapping[str, Any]) -> None:
        """Put components in place of their names. What a flag overrides is dropped, and never loaded."""
        for key in (key for key in COMPONENT_KEYS if key in flags):
            names = split_components(key, flags[key], self.round_robin)
            sweep[key] = [self._load(key, name, self.cwd) for name in names]
        for table, key in itertools.product(tables, COMPONENT_KEYS):
            if key in flags:
                table.pop(key, None)
            elif key in table:
                table[key] = self._load(key, table[key], self.base_folder)
        for key in COMPONENT_KEYS:
            if key in sweep and key not in flags:
                sweep[key] = [self._load(key, name, self.base_folder) for name in _listed(key, sweep[key])]

    def _load_providers(
        self, tables: list[dict[str, Any]], sweep: Mapping[str, Any], models: Mapping[str, Mapping[str, Any]]
    ) -> None:
        known = self.known_settings
        axes = dict(known.flattened(sweep))
        given = {key: axis if isinstance(axis, list | tuple) else [] for key, axis in axes.items()}
        given |= {key: self._flag_values(axis) for key, axis in axes.items() if isinstance(axis, Flag)}
        pairs = [(key, value) for table in tables for key, value in known.flattened(table) if key not in axes]
        pairs += [(key, value) for key, values in given.items() for value in values]
        pairs += [("model", entry.get("spec")) for entry in models.values()]
        for key, value in pairs:
            if known.find(key) is MODEL:
                model = self._given(key, value)
                self.providers.load(model.value, model.folder)

    def _flag_values(self, flag: Flag) -> list[GivenValue]:
        return [GivenValue(text, self.cwd, typed=True) for text in split_names(flag.text)]

    def _load(self, key: str, value: Any, folder: Path) -> Any:
        """Load the scenario, the players or the moderator that a value names. No moderator is `()`."""
        if key == "players":
            lineup = value if isinstance(value, list | tuple) else [value]
            return [self.component("player", player, folder) for player in lineup]
        if isinstance(value, list | tuple):
            raise InputError(f"{key} takes one value. To compare several, list them under [sweep].")
        if key == "moderator":
            return () if value in (None, "none") else self.component("moderator", value, folder)
        return self.component("scenario", value, folder)

    def _given_values(self, table: Mapping[str, Any]) -> dict[str, GivenValue]:
        return {key: self._given(key, value) for key, value in self.known_settings.flattened(table)}

    def _given(self, key: str, value: Any) -> GivenValue:
        if key == "seeds":
            raise InputError("seeds belongs at the top of the study, above every [table].")
        if key not in COMPONENT_KEYS:
            self.known_settings.require(key)
        return value if isinstance(value, GivenValue) else GivenValue(value, self.base_folder)

    def _axis(self, key: str, values: Any) -> list[GivenValue]:
        if not isinstance(values, Flag):
            return [self._given(key, value) for value in _listed(key, values)]
        setting = self.known_settings.require(key)
        self.warnings += text_warning(key, values.text, setting)
        return [GivenValue(text, self.cwd, typed=True) for text in split_flag(key, values.text, setting)]

    def _seated_personas(self, personas: Mapping[str, Mapping[str, str]]) -> Sequence[Persona | None]:
        if not personas:
            return [None]
        for key in itertools.chain(self._base, self._axes, *(arm for _, arm in self._arms)):
            if key.endswith("persona"):
                raise InputError(f"{key} is set beside [personas], which holds all else equal. Remove one.")
        return [
            Persona(f"{trait}: {group}", seat, text)
            for trait, groups in personas.items()
            for group, text in groups.items()
            for seat in (0, 1)
        ]

    def _add_round_robin_axes(self) -> None:
        """Give each seat an axis of all the entrants. A player that takes no model makes the same arm with each."""
        lineups = self._axes.pop("players", None) or ([self._base["players"]] if "players" in self._base else [])
        players = list(dict.fromkeys(player for lineup in lineups for player in lineup.value))
        models = self._axes.pop("model") if len(self._axes.get("model", ())) > 1 else []
        if models and players and not any(player.cls.uses_model for player in players):
            self._axes["model"], models = models, []
        if len(players) < 2 and not models:
            raise InputError("a round robin needs two or more players or models, as in --player llm,hm,grim.")
        if len(players) ** 2 > MAX_ARMS:
            raise InputError(f"a round robin of {len(players)} players has more than {MAX_ARMS:,} arms. Split it.")
        arm_keys = {key for _, arm in self._arms for key in arm}
        for key in ("players", "model") if models else ("players",):
            if key in arm_keys:
                raise InputError(f"a round robin chooses the {key} of each arm. Remove {key} from [[arms]].")
        if players:
            pairs = itertools.product(players, repeat=2)
            self._axes["players"] = [GivenValue(list(pair), self.cwd) for pair in pairs]
        if models:
            self._base.pop("model", None)
            names = [f"{player.name}.model" for player in players] or ["llm.model"]
            for key in ("seat0.model", "seat1.model", *names):
                if key in (*self._base, *self._axes, *arm_keys):
                    raise InputError(f"a round robin of models chooses each seat's model. Remove {key}.")
            self._axes |= {"seat0.model": models, "seat1.model": models}
            self.is_model_round_robin = True


def _merged(top: Mapping[str, Any], settings: Mapping[str, Any]) -> dict[str, Any]:
    """Merge a study's or an arm's top-level values with its settings."""
    given = {key: top[key] for key in _TOP_KEYS if top.get(key) is not None}
    return with_dotted_keys(given) | with_dotted_keys(settings)


def _arm_table(arm: Mapping[str, Any]) -> dict[str, Any]:
    for key in arm:
        if key not in _ARM_KEYS:
            raise InputError(f"in an arm: {describe_unknown('key', str(key), _ARM_KEYS)} Settings go under its `set`.")
    require_table("an arm's set", arm.get("set", {}))
    if "moderator" in arm and not arm["moderator"]:
        arm = {**arm, "moderator": "none"}
    return _merged(arm, arm.get("set", {}))


def _listed(key: str, values: Any) -> Sequence[Any]:
    values = values.tolist() if hasattr(values, "tolist") else values
    if not isinstance(values, list | tuple | range) or not 0 < len(values) <= MAX_ARMS:
        raise InputError(f"the sweep over {key} must be a list of 1 to {MAX_ARMS:,} values, not {values!r}.")
    return values


def _arm_names(arms: Sequence[Mapping[str, Any]]) -> list[str | None]:
    names = [arm.get("name") for arm in arms]
    if not all(isinstance(name, str) and name.strip() for name in names) or len(set(names)) < len(names):
        raise InputError(f"every arm needs a name of its own, but they are {names}.")
    return names
