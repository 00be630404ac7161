"""The scenarios, players and moderators that installed packages register, by name."""

from collections.abc import Mapping
from functools import cache
from typing import Any, Literal

from actors.base.errors import describe_error
from actors.base.plugins import is_built_in, plugins
from scenarios.framework.catalogue import Catalogue
from simulator.ui.terminal import log

Kind = Literal["scenario", "player", "moderator"]
KINDS: tuple[Kind, ...] = ("scenario", "player", "moderator")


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
    for plugin in plugins(f"{kind}s"):
        try:
            loaded = plugin.load()
        except Exception as error:  # One broken package must not stop the studies that do not use it.
            if is_built_in(plugin):
                raise
            log.warning(f"the {kind} {plugin.name!r} cannot be loaded from {plugin.value}: {describe_error(error)}")
            continue
        for name, entry in loaded.items() if isinstance(loaded, Mapping) else [(plugin.name, loaded)]:
            if found.setdefault(name, entry) is not entry:
                log.warning(f"{plugin.value} is ignored for the {kind} {name!r}, since that name is taken")
    return found
