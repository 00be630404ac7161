"""The scenarios `pettingzoo/MODULE`."""

import importlib
import re
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, ClassVar

from actors import InputError, render
from scenarios import Catalogue
from scenarios.libraries.game import Seats
from scenarios.libraries.library import PETTINGZOO, spelt_like
from scenarios.libraries.pettingzoo.classic import GAMES
from scenarios.libraries.pettingzoo.game import PettingZooGame, new_env
from scenarios.libraries.pettingzoo.turns import turn_based_env

# The classic games that are not put into words, and OpenSpiel's version of each.
_BETTER_IN_OPENSPIEL = {
    "chess": "chess",
    "gin_rummy": "gin_rummy",
    "go": "go",
    "hanabi": "hanabi",
    "texas_holdem": "universal_poker",
    "texas_holdem_no_limit": "universal_poker",
}


class ModuleGame(PettingZooGame):
    """The environment of a module, worded by that module's `RULES`, `describe` and `action_name`, if it has them."""

    _source: ClassVar[Any]

    def make_env(self) -> Any:
        return (getattr(self._source, "parallel_env", None) or self._source.env)(**self.options)

    def public_rules(self) -> str:
        return str(getattr(self._source, "RULES", ""))

    def rules(self, seat: int) -> str:
        return f"{super().rules(seat)}\n{render(self, 'pettingzoo_agent', agent=str(self._agents[seat]))}"

    def describe(self, seat: int, observation: Any) -> str:
        own = getattr(self._source, "describe", None)
        return str(own(self._agents[seat], observation)) if own else super().describe(seat, observation)

    def action_name(self, seat: int, action: int) -> str:
        own = getattr(self._source, "action_name", None)
        return str(own(self._agents[seat], action) if own else action)

    def warning_for_seeds(self, seeds: Any) -> str | None:
        if missing := [name for name in ("RULES", "describe") if not hasattr(self._source, name)]:
            return f"{type(self).__name__} has no {' and no '.join(missing)}, so a model would not know what it plays"
        return None


class WrappedTurnsGame(ModuleGame):
    """A module's turn-based environment behind the parallel API. In version 1 the waiting seats were asked too."""

    _version = 2


class PettingZooGames(Catalogue):
    """PettingZoo's classic games. Any module or file with `env()` or `parallel_env()` can be named too."""

    def names(self) -> Mapping[str, str]:
        return {name: str(game.__doc__) for name, game in GAMES.items()}

    def load(self, name: str, load_file: Callable[[str], ModuleType]) -> type:
        PETTINGZOO.module("pettingzoo")
        short = re.sub(r"^(pettingzoo\.)?classic[./]", "", name)
        if found := spelt_like(short, GAMES):
            return _classic(found)
        if other := _BETTER_IN_OPENSPIEL.get(short.rpartition("_v")[0]):
            raise InputError(
                f"pettingzoo/{short} is not offered, because its observations are arrays that are not put into words. "
                f"Use openspiel/{other}, or subclass PettingZooGame."
            )
        module = load_file(name) if name.endswith(".py") else _imported(name, load_file)
        if not (hasattr(module, "env") or hasattr(module, "parallel_env")):
            raise InputError(f"pettingzoo/{name} must define `env()` or `parallel_env()`.")
        return _of_module(name, module)


@cache
def _classic(name: str) -> type:
    members = {"__module__": __name__, "__doc__": GAMES[name].__doc__}
    return type(f"pettingzoo/{name}", (GAMES[name],), members)


def _imported(name: str, load_file: Callable[[str], ModuleType]) -> ModuleType:
    try:
        return importlib.import_module(name)
    except (ImportError, TypeError, ValueError) as error:
        try:
            return load_file(f"{name}.py")
        except InputError as other:
            if "cannot read" not in str(other):
                raise
        raise InputError(
            f"pettingzoo/{name} is not one of {', '.join(GAMES)}, nor a file, nor a module that imports ({error})."
        ) from None


def _of_module(name: str, module: ModuleType) -> type:
    is_file = module.__spec__ is None
    members = {
        # Not a built-in, so that the id hashes the module's source.
        "__module__": module.__name__,
        "__doc__": module.__doc__ or "A PettingZoo environment.",
        "_reference": f"pettingzoo/{module.__file__ if is_file else name}",
        "__annotations__": {"seats": Seats},
        "_source": module,
        "public_moves": bool(getattr(module, "PUBLIC_MOVES", False)),
    }
    title = f"pettingzoo/{Path(name).stem if is_file else name}"
    env = new_env(type(title, (ModuleGame,), members)())
    base = ModuleGame if turn_based_env(env) is None else WrappedTurnsGame
    return type(title, (base,), members | {"seats": len(env.possible_agents)})
