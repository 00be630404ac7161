"""One arm of a study: who plays what, with every setting decided."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from actors.chance import derive
from actors.errors import InputError, explain
from actors.models.config import ACCESS_SETTINGS, DEFAULT_MODEL, ModelConfig
from actors.moderators.base import Powers
from actors.players.opponents.parts import Opponent
from actors.prompts.library import Replacements
from actors.runtime.protocol import FORMER_MODERATOR, Episode
from actors.runtime.sitting import Casting, NumberedModel
from actors.runtime.stopwatch import NO_TICKET
from actors.settings import Blueprint, Setting, settings_of
from scenarios.base import Item
from scenarios.host import Staging
from simulator.paths import expanded
from simulator.study.components import Component
from simulator.study.design import Choice, Recipe
from simulator.study.fingerprint import digest, setting_fingerprint
from simulator.study.grid import NO_SCENARIO, Cell, Grid
from simulator.study.keys import TEMPLATES, Given, scope_of
from simulator.study.model_table import ModelTable, stored_name, stored_settings
from simulator.study.replacements import in_use, read_replacements

MOST_SEATS = 1000


class Origin(NamedTuple):
    """The episode that a branch forks from, and what its random streams started from."""

    episode: str
    attempt: int
    draw: int


@dataclass(frozen=True)
class Arm:
    """Where every seed plays several items, each item is an Arm of its own, and they share a name and a treatment."""

    name: str
    # A hash of all that defines an episode but its seed.
    condition: str
    scenario: str
    staging: Staging
    players: Sequence[Casting]
    moderator: Casting | None
    # Effective values, as the `episodes` table stores them.
    settings: Mapping[str, str]
    # The condition less the item.
    treatment: str
    choices: Mapping[str, Choice]
    recipe: Recipe
    item: str | None = None
    item_version: str = ""
    origin: Origin | None = None
    # The moderator that a branch starts under, if it swaps it.
    former: Casting | None = None

    @cached_property
    def shift(self) -> int:
        return derive(self.item) >> 16 if self.item else 0

    @property
    def castings(self) -> dict[int | None, Casting]:
        seated: dict[int | None, Casting] = dict(enumerate(self.players))
        chairs = {None: self.moderator, FORMER_MODERATOR: self.former}
        return seated | {place: casting for place, casting in chairs.items() if casting}

    def episode(self, seed: int, attempt: int, index: int) -> Episode:
        """`index` is the arm's own, in its plan. A branch's seeds count its repeats."""
        shift, origin = (self.origin.draw - seed, self.origin[:2]) if self.origin else (self.shift, None)
        episode = hashlib.sha256(f"{self.condition} {seed}".encode()).hexdigest()[:16]
        return Episode(NO_TICKET, episode, attempt, index, seed, shift, origin)


class _Decision(NamedTuple):
    key: str | None
    text: str
    value: Any
    default: Any


class ArmBuilder:
    """Hands each of a cell's values to whoever it is meant for. The most specific key wins."""

    def __init__(self, cell: Cell, grid: Grid, models: ModelTable) -> None:
        self._cell = cell
        self._grid = grid
        self._models = models
        self._settings: dict[str, str] = {}
        # The keys that took effect, each with its value as an arm's name shows it.
        self.used: dict[str, str] = {}
        self.warnings: list[str] = []
        self._choices: dict[str, Choice] = {}
        self._recipe = Recipe(None, [], None, {}, {})

    def build(self, seeds: Sequence[int]) -> list[Arm]:
        game = self._cast("scenario")
        if not game:
            raise InputError(NO_SCENARIO)
        given = len(self._cast("players") or ())
        if game.cls._seats_follow_players and given > 1 and "seats" not in game.preset:
            self._cell = replace(self._cell, values={"seats": Given(given, Path.cwd()), **self._cell.values})
        blueprint, game_identity = self._blueprint(game, scopes=[""], stored_as="")
        scenario = blueprint.build()
        players = self._lineup(game, scenario.seats)
        self._recipe.players = players
        players = [self._grid.recast(player, scenario._player_for(player.cls)) for player in players]
        moderator = self._cast("moderator") or None
        self._note_cast(game, players, moderator)
        replacements = self._replacements(players, moderator)
        seated = [self._casting(player, f"seat{seat}", game, replacements) for seat, player in enumerate(players)]
        chair = self._casting(moderator, "moderator", game, replacements) if moderator else (None, None)
        identity = (game_identity, [identity for _, identity in seated], chair[1], replacements)
        parts = [f"{key}={self.used[key]}" for key in self._cell.axes if key in self.used]
        if persona := self._cell.persona:
            if not self._choices.pop(persona.key, None):
                raise InputError(
                    f"[personas] needs a player with a model in seats 0 and 1, and seat {persona.seat} has none."
                )
            self._choices |= {
                "persona": Choice(persona.group, digest(persona.text)[:8]),
                "persona_seat": Choice(str(persona.seat)),
            }
            parts.insert(0, f"{persona.group} in seat {persona.seat}")
        name = ", ".join([self._cell.name, *parts] if self._cell.name else parts) or game.name
        chairing: Any = chair[0].blueprint.build() if chair[0] else None
        staging = Staging(blueprint, replacements, chairing._powers() if chairing else Powers())
        if chairing and not (staging.powers.advises or getattr(scenario, "_has_talk", True)):
            self.warnings.append(f"{game.name} is set to have no talk, so its moderator never speaks. Set talk_rounds")
        self.warnings += filter(None, [scenario._warning_for(seeds)])
        treatment = digest(identity)[:16]
        named = {"arm": Choice(self._cell.name)} if self._cell.name else {}
        choices = named | {
            key: self._choices[key] for key in (*self._cell.axes, *self._choices) if key in self._choices
        }
        cast = ([casting for casting, _ in seated], chair[0])
        whole = Arm(name, treatment, game.name, staging, *cast, self._settings, treatment, choices, self._recipe)
        arms = [_for_item(whole, item, game) for item in scenario._items()] or [whole]
        for arm in arms:
            _check_opponents(players, game, arm.staging.blueprint.build())
        for casting in whole.castings.values():
            casting.blueprint.build()._check_for(arms[0].staging.blueprint.build())
        return arms

    def _note(self, key: str, text: str, version: object = None, decides: str | None = None) -> None:
        """Record that a key took effect."""
        self.used[key] = text
        choice = Choice(text, "" if version is None else digest(version)[:8], [], key in self._cell.by_arms)
        self._choices.setdefault(key, choice).decides.extend([decides] if decides else [])

    def _note_cast(self, game: Component, players: Sequence[Component], moderator: Component | None) -> None:
        self._recipe.scenario, self._recipe.moderator = game, moderator
        self._note("scenario", game.label, game.identity)
        given = self._cast("players") or players
        # However many times the one player of all seats was named, it is the same line-up.
        lineup = given[:1] if len({player.label for player in given}) == 1 else given
        self._note("players", "+".join(player.label for player in lineup), [player.identity for player in lineup])
        self.used["players"] = "+".join(player.label for player in given)
        self._note("moderator", moderator.label if moderator else "none", moderator.identity if moderator else None)
        for seat, player in enumerate(self._recipe.players if len(players) == 2 else ()):
            self._note(f"player{seat}", player.label, player.identity)

    def _cast(self, key: str) -> Any:
        return self._cell.values[key].value if key in self._cell.values else None

    def _lineup(self, game: Component, seats: object) -> list[Component]:
        if type(seats) is not int or not 1 <= seats <= MOST_SEATS:
            raise InputError(f"{game.name}'s seats must be a whole number from 1 to {MOST_SEATS}, not {seats!r}.")
        if self._grid.round_robin and seats != 2:
            raise InputError(
                f"a round robin plays pairs, and {game.name} has {seats} seats. Sweep the players instead."
            )
        players = self._cast("players") or [self._grid.component("player", game.cls.default_player)]
        if len(players) not in (1, seats):
            raise InputError(
                f"{game.name} has {seats} seats, but {len(players)} players are given. Give {seats}, or one for all."
            )
        return list(players * seats if len(players) == 1 else players)

    def _replacements(self, players: Sequence[Component], moderator: Component | None) -> Replacements:
        if "templates" not in self._cell.values:
            return ()
        given = self._cell.values["templates"]
        folder = _existing(given.converted(TEMPLATES, "templates"), given.folder, "templates")
        replacements = in_use(read_replacements(folder), [agent.cls for agent in (*players, moderator) if agent])
        if replacements:
            self._settings["templates"] = str(given.value)
            self._note("templates", str(given.value))
        for name, text in replacements:
            self._note(name, "replaced", text)
        self._recipe.settings["templates"] = folder
        return replacements

    def _casting(
        self, agent: Component, place: str, game: Component, replacements: Replacements
    ) -> tuple[Casting, object]:
        scopes = [f"{place}.", f"{scope_of(agent)}.", ""]
        blueprint, identity = self._blueprint(agent, scopes, stored_as=f"{place}.", taken=game.settings)
        built = blueprint.build()
        needs_predictors = built._needs_predictors()
        model = self._model(scopes, place) if built._needs_model() else None
        model_identity = self._models.identity(model.config) if model else None
        return Casting(agent.name, blueprint, model, replacements, needs_predictors), (identity, model_identity)

    def _blueprint(
        self, component: Component, scopes: Sequence[str], stored_as: str, taken: Mapping[str, object] = {}
    ) -> tuple[Blueprint[Any], object]:
        """`taken` holds the scenario's settings, whose bare names do not reach an agent."""
        decided = {
            name: self._decide(component, setting, scopes, bare_is_taken=name in taken)
            for name, setting in sorted(component.settings.items())
        }
        hidden = {"_bot": component.bot} if component.bot else {}
        values = {name: decision.value for name, decision in decided.items()}
        built = self._checked(component, Blueprint(component.cls, values | hidden))
        unused = built._unused_settings()
        for name, value in built._resolved_settings().items():
            values[name], decided[name] = value, decided[name]._replace(text=as_text(value), value=value)
        changed = []
        for name, (key, text, value, default) in decided.items():
            if name in unused:
                values[name] = default
                continue
            # A path counts by its contents, so even the default one is hashed.
            is_chooser = name in getattr(built, "_choosers", ())
            fingerprint = None if is_chooser else setting_fingerprint(value)
            if key or name in component.preset:
                self._recipe.settings[stored_as + name] = value
            if key and (key in self._cell.axes or not is_chooser):
                self._note(key, text, fingerprint if isinstance(value, Path) else None, stored_as + name)
            elif key:
                self.used[key] = text
            if not is_chooser:
                self._settings[stored_as + name] = text
                changed += [(name, fingerprint)] if fingerprint != _as_declared(default) else []
        return Blueprint(component.cls, values | hidden), (component.identity, changed)

    def _decide(self, component: Component, setting: Setting, scopes: Sequence[str], bare_is_taken: bool) -> _Decision:
        name, default = setting.name, setting.default
        bare_is_ours = component.kind == "scenario" or not (bare_is_taken or name in component.preset)
        key = self._first([scope + name for scope in scopes if scope or bare_is_ours])
        if default is not msgspec.NODEFAULT:
            default = setting.convert(default, shown_as=f"the default of {component.name}.{name}")
        if key:
            value, folder = self._cell.values[key].converted(setting, key), self._cell.values[key].folder
        else:
            value, folder = setting.convert(component.preset[name]) if name in component.preset else default, Path.cwd()
        if value is msgspec.NODEFAULT:
            raise InputError(f"{component.name} needs the setting {name}. {setting.description}".strip())
        return _Decision(key, as_text(value), _existing(value, folder, key or name), default)

    def _model(self, scopes: Sequence[str], place: str) -> NumberedModel:
        key = self._first([f"{scope}model" for scope in scopes])
        if place == "moderator" and self._grid.has_rival_models and key != "moderator.model":
            raise InputError("in a round robin of models, the moderator needs one of its own. Set moderator.model.")
        given = self._cell.values[key] if key else Given(DEFAULT_MODEL, Path.cwd())
        settings = self._models.settings_for(given)
        if key:
            self._note(key, given.value, self._models.version(settings), f"{place}.model")
        for name, setting in settings_of(ModelConfig).items():
            key = self._first([f"{scope}model.{name}" for scope in scopes])
            if key and not (key == "model.base_url" and settings["spec"].startswith(("local/", "vllm/"))):
                settings[name] = self._cell.values[key].converted(setting, key)
                self.used[key] = _shown(name, settings[name])
                if name not in ACCESS_SETTINGS:
                    self._note(key, self.used[key], decides=f"{place}.model.{name}")
        self._recipe.models[place] = settings
        model = self._models.numbered(settings)
        self._settings[f"{place}.model"] = stored_name(model.config)
        self._settings |= {f"{place}.model.{k}": as_text(v) for k, v in stored_settings(model.config).items()}
        return model

    def _first(self, keys: Sequence[str]) -> str | None:
        return next((key for key in keys if key in self._cell.values), None)

    @staticmethod
    def _checked(component: Component, blueprint: Blueprint[Any]) -> Any:
        try:
            built = blueprint.build()
            built.check()
        except Exception as error:
            plain = isinstance(error, InputError)
            raise InputError(f"{component.name}: {error if plain else explain(error)}") from None
        return built


def _for_item(arm: Arm, item: Item, game: Component) -> Arm:
    """The item travels whole, so no worker reads the files that it came from."""
    defaults = {name: game.settings[name].default for name in game.cls._choosers}
    blueprint = Blueprint(game.cls, {**arm.staging.blueprint.settings, **defaults, "_content": item.content})
    return replace(
        arm,
        condition=digest((arm.treatment, item.name, item.content))[:16],
        staging=replace(arm.staging, blueprint=blueprint),
        settings={**arm.settings, **item.tags},
        item=item.name,
        item_version=digest((item.name, item.content))[:12],
        recipe=msgspec.structs.replace(arm.recipe, settings=arm.recipe.settings | {game.cls._choosers[0]: item.name}),
    )


def _shown(name: str, value: Any) -> str:
    """A model's setting as an arm's name may show it."""
    if name == "engine":
        return as_text({key: item for key, item in value.items() if key != "hf_token"})
    return "(hidden)" if name == "base_url" else as_text(value)


def _check_opponents(players: Sequence[Component], game: Component, scenario: object) -> None:
    for player, actions in zip(players, getattr(scenario, "action_names", ()), strict=False):
        if isinstance(player.bot, Opponent) and not set(player.bot.needs) <= set(actions):
            raise InputError(f"{player.name} plays {', '.join(player.bot.needs)}, which {game.name} does not have.")


def as_text(value: object) -> str:
    if isinstance(value, str | Path):
        return str(value)
    order: Any = "deterministic" if isinstance(value, set | frozenset) else None
    try:
        plain = msgspec.to_builtins(value, enc_hook=_name_of, str_keys=True, order=order)
    except TypeError:  # Such as a dict keyed by tuples.
        return repr(value)
    return plain if isinstance(plain, str) else json.dumps(plain, ensure_ascii=False)


def _name_of(value: object) -> str:
    return str(value) if isinstance(value, Path) else getattr(value, "__name__", type(value).__name__)


def _as_declared(default: object) -> object:
    return default if default is msgspec.NODEFAULT else setting_fingerprint(default, read_paths=False)


def _existing(value: Any, folder: Path, key: str) -> Any:
    """The value with each of its paths made absolute, for workers that start elsewhere."""
    if type(value) in (list, tuple):
        return type(value)(_existing(item, folder, key) for item in value)
    if type(value) is dict:
        return {name: _existing(item, folder, key) for name, item in value.items()}
    if not isinstance(value, Path):
        return value
    path = (folder / expanded(value)).resolve()
    if not path.exists():
        raise InputError(f"{key} names {path}, which does not exist.")
    return path
