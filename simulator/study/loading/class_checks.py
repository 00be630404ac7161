"""Refuses, as it is loaded, a user's class that could not be built or that takes one of the framework's names."""

import dis
import inspect
import itertools
from collections import ChainMap
from collections.abc import Callable, Collection, Iterator
from functools import cache
from types import CodeType
from typing import Any

from actors.base.errors import InputError, is_built_in
from actors.base.settings import Configurable, settings_of
from actors.core.agent import Agent
from scenarios.framework.scenario import Scenario, Traits

# No setting may take the name of a study's key, or of an attribute that mindmeet sets.
_RESERVED_SETTINGS = {
    Configurable: ("scenario", "players", "moderator", "model", "templates", "seeds", "wording", "language"),
    Scenario: ("seed", "rng"),
    Agent: ("rules", "rng", "uses_model", "uses_predictors", "is_person"),
}
# The hooks that once had double underscores around another word than today's name.
_RENAMED = {
    "abilities": "moderator_abilities",
    "attributes": "setting_attributes",
    "check_for": "check_for_scenario",
    "choosers": "item_settings",
    "frontier": "pareto_frontier",
    "has_own_matrix": "first_action",
    "items": "list_items",
    "pay": "pay_round",
    "payoff_table": "expected_payoff_table",
    "readers": "setting_readers",
    "record": "record_measures",
    "replay": "replay_frames",
    "revision": "revision_in_force",
    "shown": "shown_event",
    "warning_for": "warning_for_seeds",
}
USE_SETTINGS = (
    "{name} is built anew for each episode, from its settings alone. "
    "Declare what varies as annotated attributes (`pot: int = 10`), not as arguments of __init__."
)


def reserved_names(cls: type) -> set[str]:
    return {name for base in cls.__mro__ for name in vars(base).get("reserved_names", ())}


def uses_any_name(cls: type, names: Collection[str]) -> bool:
    """Return whether a class defines, annotates or assigns on `self` one of these names."""
    owned = ((*vars(own), *inspect.get_annotations(own), *_assigned_attributes(own)) for own in cls.__mro__[:-1])
    return any(name in names for name in itertools.chain.from_iterable(owned))


def check_class(cls: type[Configurable]) -> None:
    name = cls.__name__
    if missing := sorted(getattr(cls, "__abstractmethods__", ())):
        raise InputError(f"{name} must define {' and '.join(missing)}.")
    if is_built_in(cls):
        return
    hooks = ChainMap(*(_hooks_of(base) for base in cls.__mro__ if is_built_in(base)))
    reserved = [word for owner, words in _RESERVED_SETTINGS.items() if issubclass(cls, owner) for word in words]
    for setting in settings_of(cls).keys() - cls.setting_attributes.keys():
        if setting in reserved or setting in hooks:
            fix = "Drop its annotation" if setting.startswith("uses_") else "Rename it"
            raise InputError(f"{name} cannot have a setting called {setting!r}, which mindmeet uses. {fix}.")
    for key, hook in hooks.items():
        _check_override(cls, key, hook)
    taken = {*hooks, *reserved_names(cls)}
    for own in itertools.filterfalse(is_built_in, cls.__mro__[:-1]):
        not_hooks = vars(own).keys() - hooks.keys()
        for attribute in (*not_hooks, *inspect.get_annotations(own), *_assigned_attributes(own)):
            if attribute in taken:
                raise InputError(f"{name} has its own `{attribute}`, a name that mindmeet uses. Rename it.")
        _check_spelling(own, [*hooks, *dir(Configurable), *Traits._fields, "is_person"])
    if not _accepts(cls.__init__, 1):
        raise InputError(USE_SETTINGS.format(name=name))


def wrong_result(game: Scenario, hook: str, wanted: str) -> InputError:
    """Return the error for a method that has a hook's name and arguments, but does not give what the hook must."""
    return InputError(
        f"mindmeet calls {type(game).__name__}.{hook}, which must return {wanted}. If it is your own helper, rename it."
    )


def checked_traits(game: Scenario) -> Traits:
    if not isinstance(traits := game.traits(), Traits):
        raise wrong_result(game, "traits", "Traits")
    return traits


@cache
def _hooks_of(base: type) -> dict[str, Callable[..., Any]]:
    members = {key: getattr(member, "__func__", member) for key, member in vars(base).items()}
    return {key: member for key, member in members.items() if inspect.isfunction(member) and key[0] != "_"}


def _check_override(cls: type, key: str, hook: Callable[..., Any]) -> None:
    name, own = f"{cls.__name__}.{key}", inspect.getattr_static(cls, key)
    function = getattr(own, "__func__", None) or getattr(cls, key)
    if function is hook:
        return
    arguments = [each for each in inspect.signature(hook).parameters.values() if each.default is each.empty]
    takes_self = hasattr(own, "__get__") and not isinstance(own, staticmethod)
    if not callable(function) or not _accepts(function, len(arguments) - 1 + takes_self):
        wanted = ", ".join(each.name for each in arguments)
        raise InputError(f"{name} hides mindmeet's method {key}({wanted}). Rename it, or define it so.")
    if inspect.iscoroutinefunction(function) != (is_async := inspect.iscoroutinefunction(hook)):
        raise InputError(f"{name} must be defined with `{'async def' if is_async else 'def'}`.")


def _accepts(function: Callable[..., Any], count: int) -> bool:
    try:
        inspect.signature(function).bind(*[None] * count)
    except TypeError:
        return False
    except ValueError:  # A function in C may have no signature.
        pass
    return True


def _assigned_attributes(cls: type) -> Iterator[str]:
    """Yield each NAME for which a method of the class has `self.NAME = ...`."""
    for member in filter(inspect.isroutine, vars(cls).values()):
        if inspect.isfunction(method := inspect.unwrap(member)):
            yield from _assigned_in(method.__code__)


def _assigned_in(code: CodeType) -> Iterator[str]:
    for before, step in itertools.pairwise(dis.get_instructions(code)):
        # From Python 3.13 on, one instruction may load two variables.
        loaded = before.argval[-1:] if isinstance(before.argval, tuple) else (before.argval,)
        if step.opname == "STORE_ATTR" and loaded == ("self",):
            yield step.argval
    for inner in code.co_consts:
        if isinstance(inner, CodeType) and "self" in inner.co_freevars:
            yield from _assigned_in(inner)


def _check_spelling(cls: type, known: list[str]) -> None:
    """Refuse a hook or a trait that is spelt as `__report__` is, since it would be passed over in silence."""
    for key in vars(cls):
        word = key.strip("_")
        meant = _RENAMED.get(word, word)
        if key == f"__{word}__" and meant in known:
            fix = f"Return {meant} from `traits`" if meant in Traits._fields else f"Call it {meant}"
            raise InputError(f"mindmeet does not use {cls.__name__}.{key}. {fix}.")
