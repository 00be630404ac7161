"""Expands a study, and the flags that override it, into one flat table of values for each arm."""

import functools
import itertools
import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from actors.base.errors import InputError, describe_unknown
from simulator.study.component_loader import Component, component, registered_agents
from simulator.study.fingerprint import file_digest
from simulator.study.registry import Kind
from simulator.study.setting_keys import (
    LANGUAGE,
    MAX_ARMS,
    GivenValue,
    KnownSettings,
    is_free_text,
    looks_like_a_sweep,
    split_flag,
    split_names,
    split_scenarios,
    sweep_hint,
)
from simulator.study.study import COMPONENT_KEYS as COMPONENT_KEYS
from simulator.study.study import Flag, PlayerFlags, Study, require_table

NO_SCENARIO = "no scenario is given. `mindmeet list` shows the built-in ones."
_ARM_KEYS = ("name", *COMPONENT_KEYS, "model", "set")


@dataclass(frozen=True)
class Flags:
    """The values typed on the command line. They override the study's."""

    scenario: str | None = None
    players: Sequence[str] = ()
    moderator: str | None = None
    settings: Mapping[str, str] = field(default_factory=dict)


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

    def __init__(self, study: Study, *rest: Any) -> None:
        files = rest[-1]
        if len(rest) > 1:
            study = study.with_flags(**vars(rest[0]))
        typed = {key: value for key, value in study.sweep.items() if isinstance(value, Flag | PlayerFlags)}
        study = replace(study, sweep={k: [None] if k in typed else v for k, v in study.sweep.items()})
        seats = typed.pop("players", PlayerFlags(()))
        texts = {key: flag.text for key, flag in typed.items() if isinstance(flag, Flag)}
        flags = Flags(texts.pop("scenario", None), getattr(seats, "seats", ()), texts.pop("moderator", None), texts)
        self.warnings: list[str] = []
        self._files = files
        self._cwd = Path.cwd()
        self.base_folder = study.base_folder or self._cwd
        self._resolved: dict[tuple[Kind, object], tuple[object, Component]] = {}
        self.file_digest = functools.cache(file_digest)
        self._with_class: dict[tuple[Component, Any], Component] = {}

        # The scenario, players and moderator come first, because they decide which settings exist.
        from_flags = dict(self._components_from_flags(flags, study.round_robin))
        tables = [_merged_values({key: getattr(study, key) for key in (*COMPONENT_KEYS, "model")}, study.set)]
        tables += [self._arm_table(arm) for arm in study.arms]
        for table in tables:
            for key in COMPONENT_KEYS:
                if key in table:
                    table[key] = None if key in from_flags else self._resolve(key, table[key], self.base_folder)
        sweep = _merged_values({}, study.sweep)
        for key in COMPONENT_KEYS:
            if key in sweep and key not in from_flags:
                sweep[key] = [self._resolve(key, value, self.base_folder) for value in _axis(key, sweep[key])]
        sweep |= from_flags
        if not any(kind == "scenario" for kind, _ in self._resolved):
            raise InputError(NO_SCENARIO)

        agents = [found for _, found in self._resolved.values() if found.kind != "scenario"]
        self.agent_settings = {name: agent.name for agent in agents for name in agent.settings}
        games = [found for _, found in self._resolved.values() if found.kind == "scenario"]
        self.game_settings = {name for game in games for name in game.settings}
        self.flags_name_agents = bool(from_flags.keys() & {"players", "moderator"})
        self.known_settings = KnownSettings([*registered_agents(), *(found for _, found in self._resolved.values())])
        self._base, *arms = [{key: self._given(key, v) for key, v in self._flatten(table)} for table in tables]
        self._arms = list(zip(_arm_names(study.arms), arms, strict=True)) or [(None, {})]
        self._axes = {key: [self._given(key, v) for v in _axis(key, values)] for key, values in self._flatten(sweep)}
        for (name, arm), key in itertools.product(self._arms, self._axes):
            if key in arm and key not in from_flags and key not in flags.settings:
                raise InputError(f"{key} is set both in the arm {name!r} and in the sweep. Remove one.")
        self._add_flag_axes(flags.settings)
        self.round_robin, self.is_model_round_robin = study.round_robin, False
        if study.round_robin:
            self._add_round_robin_axes()
        self._personas: list[Persona | None] = [
            Persona(f"{trait}: {group}", seat, text)
            for trait, groups in study.personas.items()
            for group, text in groups.items()
            for seat in (0, 1)
        ] or [None]
        keys = [*self._base, *self._axes, *(key for _, arm in self._arms for key in arm)]
        if study.personas and (clash := next((key for key in keys if key.endswith("persona")), None)):
            raise InputError(f"{clash} is set beside [personas], which holds all else equal. Remove one.")
        if (count := len(self._personas) * len(self._arms) * math.prod(map(len, self._axes.values()))) > MAX_ARMS:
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
        if key not in self._resolved:
            self._resolved[key] = (given, component(kind, given, self._files, folder or self.base_folder))
        return self._resolved[key][1]

    def with_class(self, player: Component, cls: Any) -> Component:
        """Return the player with another class. It is cached, since fingerprinting a user's bot is slow."""
        if cls is not player.cls and (player, cls) not in self._with_class:
            self._with_class[player, cls] = replace(player, cls=cls)
        return self._with_class.get((player, cls), player)

    def _add_flag_axes(self, settings: Mapping[str, str]) -> None:
        for key, text in settings.items():
            if key in COMPONENT_KEYS or key == "seeds":
                raise InputError(f"{key} is not a setting: see `mindmeet run --help` for how to give it.")
            setting = self.known_settings.require(key)
            texts = split_names(text) if setting is LANGUAGE else split_flag(key, text, setting)
            if texts == [text] and is_free_text(setting) and looks_like_a_sweep(text):
                self.warnings.append(f"{key} is the one value {text[:60]!r}. {sweep_hint(key)}")
            self._axes[key] = [GivenValue(value, self._cwd, typed=True) for value in texts]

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
        tables = [self._base | arm | {key: axis[0] for key, axis in self._axes.items()} for _, arm in self._arms]
        for key in ("players", "model") if models else ("players",):
            if any(key in arm for _, arm in self._arms):
                raise InputError(f"a round robin chooses the {key} of each arm. Remove {key} from [[arms]].")
        if models:
            self._base.pop("model", None)
            names = [f"{player.name}.model" for player in players] or ["llm.model"]
            for key in ("seat0.model", "seat1.model", *names):
                if any(key in table for table in tables):
                    raise InputError(f"a round robin of models chooses each seat's model. Remove {key}.")
        if players:
            pairs = itertools.product(players, repeat=2)
            self._axes["players"] = [GivenValue(list(pair), self._cwd) for pair in pairs]
        if models:
            self._axes |= {"seat0.model": models, "seat1.model": models}
            self.is_model_round_robin = True

    def _components_from_flags(self, flags: Flags, round_robin: bool) -> Iterator[tuple[str, list[Any]]]:
        seats = [",".join(flags.players)] if round_robin else flags.players
        lineups = itertools.product(*map(split_names, seats)) if flags.players else ()
        typed: dict[str, list[Any]] = {
            "scenario": [] if flags.scenario is None else split_scenarios(flags.scenario),
            "players": list(itertools.islice(lineups, MAX_ARMS + 1)),
            "moderator": [] if flags.moderator is None else split_names(flags.moderator),
        }
        for key, values in typed.items():
            if values:
                yield key, [self._resolve(key, value, self._cwd) for value in values]

    def _resolve(self, key: str, value: Any, folder: Path) -> Any:
        """Load the scenario, the players or the moderator that a value names. No moderator is `()`."""
        if key == "players":
            lineup = value if isinstance(value, list | tuple) else [value]
            return [self.component("player", player, folder) for player in lineup]
        if isinstance(value, list | tuple):
            raise InputError(f"{key} takes one value. To compare several, list them under [sweep].")
        if key == "moderator":
            return () if value in (None, "none") else self.component("moderator", value, folder)
        return self.component("scenario", value, folder)

    def _arm_table(self, arm: Mapping[str, Any]) -> dict[str, Any]:
        for key in arm:
            if key not in _ARM_KEYS:
                unknown = describe_unknown("key", str(key), _ARM_KEYS)
                raise InputError(f"in an arm: {unknown} Settings go under its `set`.")
        require_table("an arm's set", arm.get("set", {}))
        named = {key: arm[key] for key in (*COMPONENT_KEYS, "model") if key in arm}
        if "moderator" in named:
            named["moderator"] = named["moderator"] or "none"
        return _merged_values(named, arm.get("set", {}))

    def _flatten(self, table: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
        for key, value in self.known_settings.flattened(table):
            if value is not None or key not in COMPONENT_KEYS:
                yield key, value

    def _given(self, key: str, value: Any) -> GivenValue:
        if key == "seeds":
            raise InputError("seeds belongs at the top of the study, above every [table].")
        if key not in COMPONENT_KEYS:
            self.known_settings.require(key)
        return value if isinstance(value, GivenValue) else GivenValue(value, self.base_folder)


def _merged_values(top: Mapping[str, Any], settings: Mapping[str, Any]) -> dict[str, Any]:
    """Merge a study's or an arm's top-level values with its settings."""
    values: dict[str, Any] = {}
    given = [(key, value) for key, value in top.items() if value is not None]
    for key, value in [*given, *settings.items()]:
        # TOML reads an unquoted `moderator.model` as a table, which is settings and not a moderator.
        if key in ("moderator", "model") and isinstance(value, Mapping):
            values |= {f"{key}.{name}": inner for name, inner in value.items()}
        else:
            values[key] = value
    return values


def _axis(key: str, values: Any) -> Sequence[Any]:
    values = values.tolist() if hasattr(values, "tolist") else values
    if not isinstance(values, list | tuple | range) or not 0 < len(values) <= MAX_ARMS:
        raise InputError(f"the sweep over {key} must be a list of 1 to {MAX_ARMS:,} values, not {values!r}.")
    return values


def _arm_names(arms: Sequence[Mapping[str, Any]]) -> list[str | None]:
    names = [arm.get("name") for arm in arms]
    if not all(isinstance(name, str) and name.strip() for name in names) or len(set(names)) < len(names):
        raise InputError(f"every arm needs a name of its own, but they are {names}.")
    return names
