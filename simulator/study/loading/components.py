"""Resolves a registered name, a FILE.py:name, a trained FILE.toml, a clone/DIR or an object into a component."""

import contextlib
import hashlib
import inspect
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any, Literal

from actors.base import plugins
from actors.base.errors import InputError, describe_error, describe_unknown, is_built_in
from actors.base.settings import Configurable, Factory, Setting, settings_of
from actors.core.agent import PROMPTS_VERSION, Agent
from actors.core.moderator import Moderator
from actors.core.player import Player
from actors.moderators.talkers import TrainedModerator
from actors.players.classic_bots import BOTS, ClassicBot, FunctionPlayer
from actors.players.clones import CLONE, Clone
from scenarios.framework.scenario import Catalogue, Scenario
from scenarios.framework.text_files import read_toml
from scenarios.mechanisms.any_game import MECHANISM_SETTINGS, with_mechanisms
from simulator.study.loading.class_checks import USE_SETTINGS, check_class, uses_any_name
from simulator.study.loading.fingerprint import code_fingerprint
from simulator.study.loading.fits import read_fit
from simulator.study.loading.user_files import UserFiles, names_a_file
from simulator.ui.paths import expand_user, written_aside
from simulator.ui.terminal import log, one_line

Kind = Literal["scenario", "player", "moderator"]
KINDS: tuple[Kind, ...] = ("scenario", "player", "moderator")
BASES: Mapping[Kind, type[Configurable]] = {"scenario": Scenario, "player": Player, "moderator": Moderator}


@dataclass(frozen=True, eq=False)
class Component:
    """A scenario, player or moderator that a study names."""

    kind: Kind
    name: str
    cls: Any
    # The settings that an object was made with.
    preset: Mapping[str, Any] = field(default_factory=dict)
    bot: Callable[..., Any] | None = None
    # The name or FILE.py:name that gives it again, from any folder.
    reference: str | None = None
    # Shown in arm names instead of its name and settings.
    title: str | None = None
    # The user's files that it is made of. Working out `identity` adds those of its code.
    files: set[Path] = field(default_factory=set)
    # For a clone, the contents of its file. They travel with the arm, so no worker reads the file.
    fit: bytes = field(default=b"", repr=False)

    @cached_property
    def full_cls(self) -> Any:
        """The class, with the settings of a mechanism if it is a game that offers a model of itself."""
        has_model = self.kind == "scenario" and self.cls.__game_model__ is not Scenario.__game_model__
        return with_mechanisms(self.cls) if has_model and not uses_any_name(self.cls, MECHANISM_SETTINGS) else self.cls

    @cached_property
    def settings(self) -> dict[str, Setting]:
        declared = settings_of(self.full_cls)
        if self.kind == "scenario" or self.cls.uses_model:
            return declared
        # The base classes' settings all concern a model.
        classes = [cls for cls in self.cls.__mro__ if cls not in (Agent, Player)]
        own = {name for cls in classes for name in inspect.get_annotations(cls)}
        return {name: setting for name, setting in declared.items() if name in own}

    @cached_property
    def versions(self) -> list[int]:
        """The versions of the built-in classes that it is made of, and of the prompts if it uses a model."""
        own = [vars(cls)["_version"] for cls in self.cls.__mro__ if is_built_in(cls) and "_version" in vars(cls)]
        return [*own, PROMPTS_VERSION] if self.kind != "scenario" and self.cls.uses_model else own

    @cached_property
    def identity(self) -> object:
        code = code_fingerprint(self.bot or self.cls, self.files) if self.is_users else None
        return self.name, self.versions, hashlib.sha256(self.fit).hexdigest() if self.fit else code

    @property
    def is_users(self) -> bool:
        return not is_built_in(self.bot or self.cls)

    @property
    def label(self) -> str:
        settings = ", ".join(f"{name}={value}" for name, value in self.preset.items())
        return self.title or (f"{self.name}({settings})" if settings else self.name)


def component(kind: Kind, given: Any, files: UserFiles, folder: Path) -> Component:
    """Load and check a component. Relative paths start at `folder`."""
    if isinstance(given, Component):
        return given
    name = reference = None
    if isinstance(given, str):
        given = given.strip()
        if kind == "moderator" and given.lower().endswith(".toml"):
            path = (folder / expand_user(given)).resolve()
            preset = {"guidance": _read_guidance(path)}
            return Component(kind, "trained", TrainedModerator, preset, reference=str(path), title=given, files={path})
        if kind == "player" and given.partition("/")[0] == CLONE:
            path, fit = read_fit(given.partition("/")[2], folder)
            return Component(kind, CLONE, Clone, reference=f"{CLONE}/{path}", title=given, files={path}, fit=fit)
        if ".py:" not in given and given not in registered(kind) and (catalogue := catalogue_of(kind, given)):
            given = catalogue.load(given.partition("/")[2], partial(files.module, folder=folder))
            name, reference = given.__name__, vars(given).get("_reference", given.__name__)
        elif names_a_file(given):
            file, _, name = given.rpartition(":")
            given = files.get(given, folder)
            reference = f"{(folder / expand_user(file)).resolve()}:{name}"
        elif given in registered(kind):
            given = registered(kind)[given]
        else:
            known = [*registered(kind), "none"] if kind == "moderator" else list(registered(kind))
            raise InputError(describe_unknown(kind, given, known))
    return _checked(kind, given, name, reference)


@cache
def registered_agents() -> list[Component]:
    """Return those that can be loaded. Another package's faulty agent is refused only in a study that names it."""
    agents = []
    for kind in ("player", "moderator"):
        for entry in registered(kind).values():
            with contextlib.suppress(InputError):
                agents.append(_checked(kind, entry))
    return agents


def _checked(kind: Kind, given: Any, name: str | None = None, reference: str | None = None) -> Component:
    base = BASES[kind]
    cls = type(given) if isinstance(given, Configurable) else given
    built_in = next((key for key, value in registered(kind).items() if value is cls), None)
    name = built_in or name or getattr(cls, "__name__", type(cls).__name__)
    if kind == "player" and callable(cls) and not isinstance(cls, type):
        _check_bot(name, cls)
        wrapper = ClassicBot if built_in in BOTS and built_in != "random" else FunctionPlayer
        return Component(kind, name, wrapper, bot=cls, reference=built_in or reference)
    if not (isinstance(cls, type) and issubclass(cls, base)):
        also = " or a function of one argument" if kind == "player" else ""
        raise InputError(f"{given!r} is no {kind}: give a built-in name, or a subclass of {base.__name__}{also}.")
    check_class(cls)
    preset = {} if given is cls else _settings_of_instance(given)
    return Component(kind, name, cls, preset, reference=built_in or reference)


def _check_bot(name: str, bot: Callable[..., Any]) -> None:
    try:
        inspect.signature(bot).bind(None)
    except (TypeError, ValueError):
        raise InputError(f"the bot {name} must take one argument, the view: def {name}(view).") from None


def _settings_of_instance(given: Configurable) -> dict[str, Any]:
    """Return the settings that an object was made with, and check that they rebuild it."""
    settings = settings_of(type(given))
    names = {given.setting_attributes.get(name, name): name for name in settings}
    preset = {names[attribute]: value for attribute, value in vars(given).items() if attribute in names}
    try:
        rebuilt = Factory(type(given), preset).build()
    except Exception:
        rebuilt = None
    # Anything else that the object holds would be lost silently.
    if rebuilt is None or _state_digest(rebuilt) != _state_digest(given):
        raise InputError(USE_SETTINGS.format(name=type(given).__name__))
    return preset


def _state_digest(instance: object) -> object:
    return code_fingerprint(sorted(vars(instance).items()))


@cache
def registered(kind: Kind) -> Mapping[str, Any]:
    """Return the registered components of one kind, by name."""
    return {name: entry for name, entry in _entries(kind).items() if not isinstance(entry, Catalogue)}


@cache
def catalogues(kind: Kind) -> Mapping[str, Catalogue]:
    """Return the registered catalogues of one kind, by prefix."""
    return {name.rstrip("/"): entry for name, entry in _entries(kind).items() if isinstance(entry, Catalogue)}


def catalogue_of(kind: Kind, name: str) -> Catalogue | None:
    prefix, slash, _ = name.partition("/")
    return catalogues(kind).get(prefix) if slash else None


@cache
def _entries(kind: Kind) -> Mapping[str, Any]:
    """An entry point names one class, bot or catalogue, or a dict of many. The first package to use a name keeps it."""
    found: dict[str, Any] = {}
    for plugin in plugins.plugins(f"{kind}s"):
        try:
            loaded = plugin.load()
        except Exception as error:  # One broken package must not stop the studies that do not use it.
            if plugins.is_built_in(plugin):
                raise
            log.warning(f"the {kind} {plugin.name!r} cannot be loaded from {plugin.value}: {describe_error(error)}")
            continue
        for name, entry in loaded.items() if isinstance(loaded, Mapping) else [(plugin.name, loaded)]:
            if found.setdefault(name, entry) is not entry:
                log.warning(f"{plugin.value} is ignored for the {kind} {name!r}, since that name is taken")
    return found


def _read_guidance(path: Path) -> str:
    """Read the file that `mindmeet train` writes and --moderator accepts. It is data: nothing in it is run."""
    content = read_toml(path)
    if list(content) != ["guidance"] or not isinstance(content["guidance"], str):
        raise InputError(
            f'{path} is no moderator. It must hold one key, guidance = "TEXT", as `mindmeet train` writes.'
        )
    return " ".join(content["guidance"].split())


def write_guidance(path: Path, guidance: str, notes: Sequence[str]) -> None:
    quoted = json.dumps(guidance, ensure_ascii=False).replace("\x7f", "\\u007f")
    comments = "".join(f"# {one_line(note)}\n" for note in notes)
    with written_aside(path) as draft:
        draft.write_text(f"{comments}guidance = {quoted}\n", encoding="utf-8")
