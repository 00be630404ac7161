"""The outside libraries that are installed as extras."""

import importlib
import importlib.metadata
import re
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Annotated, Any, NamedTuple

from msgspec import Meta

from actors import InputError
from actors.base.errors import describe_unknown

LibraryVersion = Annotated[str, Meta(description="The library's version, which is part of each episode's id")]
INSTALLED = "installed"


class Library(NamedTuple):
    title: str
    distribution: str
    extra: str

    @property
    def version(self) -> str:
        if not (version := _installed_version(self.distribution)):
            raise self._missing(self.title)
        return version

    def module(self, name: str) -> Any:
        """Import one of the library's modules. This is put off until it is needed, since it is slow."""
        self.check_version(INSTALLED)
        try:
            return importlib.import_module(name)
        except ModuleNotFoundError as error:
            raise self._missing(f"{error.name}, which {self.title} needs,") from None

    def check_version(self, wanted: str) -> None:
        if wanted not in (self.version, INSTALLED):
            raise InputError(f"library_version is {wanted}, but {self.title} {self.version} is installed here.")

    def resolved(self, wanted: str) -> Mapping[str, str]:
        """Return `resolved_settings` for a class with the setting `library_version`."""
        self.check_version(wanted)
        return {"library_version": self.version}

    def _missing(self, what: str) -> InputError:
        return InputError(
            f"{what} is not installed. Install it with `pip install 'mindmeet[{self.extra}]'`, or in a clone with "
            f"`uv sync --extra {self.extra}`."
        )


OPENSPIEL = Library("OpenSpiel", "open-spiel", "openspiel")
TEXTARENA = Library("TextArena", "textarena", "textarena")
PETTINGZOO = Library("PettingZoo", "pettingzoo", "pettingzoo")
AXELROD = Library("Axelrod", "axelrod", "axelrod")


def spelt_like(given: str, names: Iterable[str]) -> str | None:
    """Return the name that is `given`, or else the only one that differs from it in case and separators."""
    names = list(names)
    matches = [name for name in names if name == given] or [name for name in names if _plain(name) == _plain(given)]
    return matches[0] if len(matches) == 1 else None


def unknown(prefix: str, given: str, names: Iterable[str]) -> InputError:
    message = describe_unknown("name", prefix + given, [prefix + name for name in names])
    hint = message if "Did you mean" in message else f"unknown name {prefix + given!r}."
    return InputError(f"{hint} `mindmeet list {prefix[:-1]}` shows them all.")


def _plain(name: str) -> str:
    return re.sub(r"[\s_-]", "", name).casefold()


@cache
def _installed_version(distribution: str) -> str | None:
    return next((found.version for found in importlib.metadata.distributions(name=distribution)), None)
