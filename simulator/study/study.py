"""A study as the user describes it, in Python or in a TOML file."""

import dataclasses
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any, Self

from actors.base.errors import InputError, describe_unknown
from scenarios.framework.text_files import read_toml

_LARGEST_SEED = 2**53
_MAX_SEEDS = 10_000_000
COMPONENT_KEYS = ("scenario", "players", "moderator")


@dataclass(frozen=True)
class Flag:
    """An axis as it was typed on the command line. It overrides the study's values, even those of its named arms."""

    text: str


@dataclass(frozen=True)
class PlayerFlags:
    """The text of each --player."""

    seats: Sequence[str]


@dataclass(frozen=True, kw_only=True)
class Study:
    """Describes an experiment: what is played, by whom, on which seeds, and what varies between its arms.

    Scenarios, players and moderators are given as names, as "FILE.py:name", or as objects.

    Attributes:
        scenario: The game to play.
        players: One player for each seat, in order, or one for all. By default, the scenario's default player.
        moderator: The moderator, if there is one.
        model: The agents' model, as PROVIDER/NAME, a name from `models`, or a `Provider` as "FILE.py:name",
            a class or an object.
        seeds: A count, "A..B", a range or a list.
        set: The settings that all arms share.
        sweep: The values to try for each key. Every combination is an arm.
        arms: Named arms. Each has a `name`, and any of `scenario`, `players`, `moderator`, `model` and `set`.
        models: Model settings by name. Each needs a `spec`.
        measures: Further measures, as named functions of an `Episode` or as "FILE.py:function".
        round_robin: Play every ordered pairing of the players, or of the models, instead of seating them in order.
        personas: Persona texts, by trait and then group. Each takes seats 0 and 1 in turn, crossed with everything
            else.
        contrasts: Planned comparisons, such as "moderator: llm - placebo", or weights by axis and value.
        margin: The difference in the main measure that counts as no effect, or such differences by measure.
        population: The members, generations and selection, for `evolve`.
        base_folder: Where relative paths start. By default the working directory, or the study file's folder.

    Raises:
        InputError: If a field has the wrong form. Names and settings are checked when the study is run or estimated.

    Example:
        ```python
        study = Study(scenario="prisoners-dilemma", players=["llm", "grim"], seeds=20, sweep={"rounds": [5, 10]})
        ```
    """

    scenario: Any = None
    players: Any = None
    moderator: Any = None
    model: Any = None
    seeds: int | str | Sequence[int] = 1
    set: Mapping[str, Any] = field(default_factory=dict)
    sweep: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    arms: Sequence[Mapping[str, Any]] = ()
    models: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    measures: Sequence[str | Callable[..., Any]] = ()
    round_robin: bool = False
    personas: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    contrasts: Sequence[str | Mapping[str, Mapping[Any, float]]] = ()
    margin: float | Mapping[str, float] | None = None
    base_folder: Path | None = field(default=None, repr=False, compare=False)
    population: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name in ("set", "sweep", "models", "personas", "population"):
            require_table(name, getattr(self, name))
        for name, settings in self.models.items():
            require_table(f"models.{name}", settings)
        for trait, groups in self.personas.items():
            texts = groups.values() if isinstance(groups, Mapping) else ()
            if not texts or not all(isinstance(text, str) and text.strip() for text in texts):
                raise InputError(
                    f'personas.{trait} must be a table of groups, as in woman = "A woman.", not {groups!r}.'
                )
        if not isinstance(self.arms, list | tuple) or not all(isinstance(arm, Mapping) for arm in self.arms):
            raise InputError("arms must be a list of tables: in a file, start each with [[arms]].")
        if not isinstance(self.measures, list | tuple):
            raise InputError('measures must be a list, such as ["measures.py:regret"].')
        if not isinstance(self.round_robin, bool):
            raise InputError("round_robin is true or false. List the entrants as the players, or sweep the model.")
        if not isinstance(self.base_folder, Path | None):
            raise InputError(f"base_folder must be a pathlib.Path, not {self.base_folder!r}.")
        parse_seeds(self.seeds)

    @classmethod
    def from_file(cls, path: str | PathLike[str]) -> Self:
        """Read a study from a TOML file, whose keys are the fields of `Study`. Relative paths start at its folder.

        Raises:
            InputError: If the file cannot be read, or has an unknown or malformed key.
        """
        path = Path(path)
        content = read_toml(path)
        known = [entry.name for entry in dataclasses.fields(cls) if entry.name != "base_folder"]
        for key in content:
            if key not in known:
                raise InputError(f"{path}: {describe_unknown('key', key, known)} Settings go under [set].")
        return cls(**content, base_folder=path.resolve().parent)

    def with_flags(
        self,
        scenario: str | None = None,
        players: Sequence[str] = (),
        moderator: str | None = None,
        settings: Mapping[str, str] = {},
    ) -> Self:
        """Return the study as the text of SCENARIO, --player, --moderator and --set changes it.

        Commas and ranges in them make axes of the sweep.
        """
        sweep = with_dotted_keys(self.sweep)
        if scenario is not None:
            sweep["scenario"] = Flag(scenario)
        if players:
            sweep["players"] = PlayerFlags(players)
        if moderator is not None:
            sweep["moderator"] = Flag(moderator)
        for key, text in settings.items():
            if key in (*COMPONENT_KEYS, "seeds"):
                raise InputError(f"{key} is not a setting: see `mindmeet run --help` for how to give it.")
            sweep[key] = Flag(text)
        return dataclasses.replace(self, sweep=sweep)


def with_dotted_keys(table: Mapping[str, Any]) -> dict[str, Any]:
    """TOML reads an unquoted `moderator.model` as a table, which is settings and not a moderator."""
    values: dict[str, Any] = {}
    for key, value in table.items():
        if key in ("moderator", "model") and isinstance(value, Mapping):
            values |= {f"{key}.{name}": inner for name, inner in value.items()}
        else:
            values[key] = value
    return values


def require_table(name: str, value: object) -> None:
    if not isinstance(value, Mapping) or not all(isinstance(key, str) for key in value):
        raise InputError(f"{name} must be a table of names and values, not {value!r}.")


def parse_seeds(given: Any) -> Sequence[int]:
    """Return the distinct seeds that a count, "A..B", a range or a list stands for."""
    seeds: Sequence[Any] = ()
    given = given.tolist() if hasattr(given, "tolist") else given
    if isinstance(given, str) and (match := re.fullmatch(r"\s*(\d{1,16})(?:\.\.(\d{1,16}))?\s*", given)):
        seeds = range(int(match[1]), int(match[2]) + 1) if match[2] else range(int(match[1]))
    elif type(given) is int:
        seeds = range(min(given, _LARGEST_SEED))
    elif isinstance(given, range):
        seeds = given
    elif isinstance(given, list | tuple):
        seeds = [seed.item() if hasattr(seed, "item") else seed for seed in given]
    if len(seeds) > _MAX_SEEDS:
        raise InputError(f"seeds gives {len(seeds):,} seeds; a study has at most {_MAX_SEEDS:,}.")
    checked = (seeds[0], seeds[-1]) if seeds and isinstance(seeds, range) else seeds
    if not seeds or not all(type(seed) is int and 0 <= seed <= _LARGEST_SEED for seed in checked):
        raise InputError(f"seeds must be a count of at least 1, or a range such as 10..19, not {given!r}.")
    return seeds if isinstance(seeds, range) else list(dict.fromkeys(seeds))
