"""Tells whether planning a stored arm would run code that its folder names. Only commands that play may do that."""

import json
from collections.abc import Iterator
from typing import Any

from simulator.study.prompt_variants import shipped_languages
from simulator.study.registry import Kind, catalogue_of, registered
from simulator.study.stored_arm import Recipe
from simulator.study.study import COMPONENT_KEYS


def names_code(recipe: Recipe) -> bool:
    """Whether the recipe names more than what is installed. A template counts, since it can call Python."""
    if ".py" in json.dumps([recipe.settings, recipe.models]):
        return True
    if not all(is_installed(kind, name) for kind, name in components_of(recipe)):
        return True
    for key, value in recipe.settings.items():
        name = key.strip().rpartition(".")[2]
        if name in (*COMPONENT_KEYS, "templates") or (name == "language" and value not in list(shipped_languages())):
            return True
    return False


def components_of(recipe: Recipe) -> Iterator[tuple[Kind, Any]]:
    yield "scenario", recipe.scenario
    for player in recipe.players:
        yield "player", player
    if recipe.moderator:
        yield "moderator", recipe.moderator


def is_installed(kind: Kind, name: object) -> bool:
    if not isinstance(name, str):
        return False
    if name in registered(kind) or (kind == "moderator" and name.endswith(".toml")):
        return True
    # A catalogue may take any module's name, besides those that it lists.
    catalogue = catalogue_of(kind, name)
    return catalogue is not None and name.partition("/")[2] in catalogue.names()
