"""What the games and players of all outside libraries share: versions, names and chance."""

import contextlib
import difflib
import importlib
import importlib.metadata
import random
import re
import threading
import tomllib
from abc import abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Annotated, Any, ClassVar, NamedTuple

from msgspec import Meta

from actors import InputError
from actors.base.settings import Configurable
from scenarios import Catalogue

_RANDOM_LOCK = threading.RLock()


class Library(NamedTuple):
    """A library that is installed as one of our extras."""

    title: str
    distribution: str
    extra: str

    def version(self) -> str:
        """Return the version that is installed, or raise InputError."""
        if not (version := _installed_version(self.distribution)):
            raise self._missing(self.title)
        return version

    def module(self, name: str) -> Any:
        """Import one of the library's modules. This is put off until it is needed, since it is slow."""
        self.version()
        try:
            return importlib.import_module(name)
        except ModuleNotFoundError as error:
            raise self._missing(f"{error.name}, which {self.title} needs,") from None

    def _missing(self, what: str) -> InputError:
        return InputError(
            f"{what} is not installed. Install it with `pip install 'mindmeet[{self.extra}]'`, or in a clone "
            f"with `uv sync --extra {self.extra}`."
        )


OPENSPIEL = Library("OpenSpiel", "open-spiel", "openspiel")
TEXTARENA = Library("TextArena", "textarena", "textarena")
PETTINGZOO = Library("PettingZoo", "pettingzoo", "pettingzoo")
AXELROD = Library("Axelrod", "axelrod", "axelrod")


@cache
def _installed_version(distribution: str) -> str | None:
    return next((found.version for found in importlib.metadata.distributions(name=distribution)), None)


class FromLibrary(Configurable):
    """A game or a player that an outside library runs."""

    _library: ClassVar[Library]

    library_version: Annotated[str, Meta(description="The library's version, which is part of each episode's id")] = (
        "installed"
    )

    def resolved_settings(self) -> Mapping[str, Any]:
        wanted, version = self.library_version, self._library.version()
        if wanted not in (version, "installed"):
            raise InputError(f"library_version is {wanted}, but {self._library.title} {version} is installed here.")
        return {"library_version": version}


class LibraryCatalogue(Catalogue):
    """Finds an entry however its name is spelt, and makes its class once."""

    prefix: ClassVar[str]

    def __init__(self) -> None:
        self._class_for = cache(self.new_class)

    def load(self, name: str, load_file: Callable[[str], ModuleType]) -> type:
        if found := self.find(name):
            return self._class_for(found)
        names = [f"{self.prefix}/{known}" for known in self.names()]
        nearest = difflib.get_close_matches(f"{self.prefix}/{name}", names, n=1)
        hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
        raise InputError(f"unknown name '{self.prefix}/{name}'.{hint} `mindmeet list {self.prefix}` shows them all.")

    def find(self, name: str) -> str | None:
        """Return the entry that a name means, if any. Raise InputError if that one is not offered."""
        return spelt_like(name, self.names())

    @abstractmethod
    def new_class(self, name: str) -> type:
        """Return the class of an entry, made with `subclass`."""

    def subclass(self, name: str, base: type, summary: str | None, /, **members: Any) -> type:
        return type(f"{self.prefix}/{name}", (base,), {"__module__": base.__module__, "__doc__": summary} | members)

    def refuse(self, name: str, otherwise: str | None = None) -> None:
        """Raise InputError if refused.toml, or else `otherwise`, gives a cause not to offer a game."""
        if cause := _refused().get(self.prefix, {}).get(re.sub(r"[-_]v\d.*", "", name), otherwise):
            raise InputError(f"{self.prefix}/{name} is not offered, because {cause}.")


@cache
def _refused() -> dict[str, dict[str, str]]:
    return tomllib.loads(Path(__file__).with_name("refused.toml").read_text(encoding="utf-8"))


def spelt_like(given: str, names: Collection[str]) -> str | None:
    """Return the name that is `given`, or else the only one that differs from it in case and separators."""
    matches = [given] if given in names else [name for name in names if _plain(name) == _plain(given)]
    return matches[0] if len(matches) == 1 else None


def _plain(name: str) -> str:
    return re.sub(r"[\s_-]", "", name).casefold()


@contextlib.contextmanager
def global_random(rng: random.Random) -> Iterator[None]:
    """Make the module `random`, which some libraries use, draw from `rng`. Nothing may be awaited inside."""
    with _RANDOM_LOCK:
        outer = random.getstate()
        random.setstate(rng.getstate())
        try:
            yield
        finally:
            rng.setstate(random.getstate())
            random.setstate(outer)


class GlobalGenerators:
    """A context in which both `random` and `numpy.random` go on from where this episode left them."""

    def __init__(self, rng: random.Random, seed: int) -> None:
        import numpy as np  # Slow to import, and rarely needed.

        rng.seed(seed)
        self._rng, self._numpy_state = rng, np.random.RandomState(seed).get_state()

    @contextlib.contextmanager
    def own(self) -> Iterator[None]:
        import numpy as np

        with global_random(self._rng):
            outer = np.random.get_state()
            np.random.set_state(self._numpy_state)
            try:
                yield
            finally:
                self._numpy_state = np.random.get_state()
                np.random.set_state(outer)
