"""The scenarios `textarena/ENV`."""

import re
import sys
from collections.abc import Callable, Mapping
from functools import cache
from types import ModuleType
from typing import Any

from actors import InputError
from scenarios import Catalogue
from scenarios.libraries.game import game_class
from scenarios.libraries.library import TEXTARENA, spelt_like, unknown
from scenarios.libraries.textarena.game import TextArenaGame
from scenarios.libraries.textarena.mends import MENDS
from scenarios.libraries.textarena.notation import NOTATIONS

_NEEDS_PYTHON_3_12 = ("Checkers", "Chess", "IteratedStagHunt", "ReverseTicTacToe")
# These are refused by name alone, since even importing some of them would reach out to the network.
_REFUSED = {
    "it calls a model of its own on OpenRouter": ("Debate", "ScenarioPlanning", "GuessWho", "TwentyQuestions"),
    "it downloads word lists": ("Codenames", "DontSayIt", "LetterAuction", "SpellingBee", "WordChains"),
    "its data files are missing from the library": ("ScorableGames", "UsedCarNegotiation", "UsedCar"),
    "the library raises an error in the course of it": ("CharacterConclave", "Stratego", "Tak"),
    "it can reach a position from which it never ends": ("SpiteAndMalice",),
    "its moves are numbers in a menu, which cannot be checked before they are made": ("SettlersOfCatan",),
    "it pays pots wrongly, having no side pots, and skips seats' turns. Use openspiel/universal_poker": ("Poker",),
}
# The games that play otherwise than they first did.
_SECOND_VERSIONS = {*MENDS, "Breakthrough", "Othello"}
# Arguments that the library takes and never looks at.
_IGNORED = {"Chess": "max_turns", "MarketEntryGame": "default_num_players", "PublicGoodsGame": "num_players"}


class TextArenaGames(Catalogue):
    """TextArena's board, card and negotiation games."""

    def names(self) -> Mapping[str, str]:
        hidden = _NEEDS_PYTHON_3_12 if sys.version_info < (3, 12) else ()
        return {f"{game}-v0": notation.summary for game, notation in NOTATIONS.items() if game not in hidden}

    def load(self, name: str, load_file: Callable[[str], ModuleType]) -> type:
        ids = [key for key in _registry() if f"{key}-raw" in _registry()]
        plain = re.sub(r"-(raw|train)$", "", name)
        if not (found := spelt_like(plain, ids) or spelt_like(f"{plain}-v0", ids)):
            raise unknown("textarena/", name, self.names())
        game = found.partition("-v0")[0]
        if game in _NEEDS_PYTHON_3_12 and sys.version_info < (3, 12):
            raise InputError(f"textarena/{found} needs Python 3.12 or later, whose syntax its code uses.")
        if game not in NOTATIONS:
            causes = (cause for cause, games in _REFUSED.items() if game in games)
            raise InputError(
                f"textarena/{found} is not offered, because {next(causes, 'it is a game for one player')}."
            )
        return _scenario(found)


def _registry() -> Mapping[str, Any]:
    registry: Mapping[str, Any] = TEXTARENA.module("textarena.envs.registration").ENV_REGISTRY
    return registry


@cache
def _scenario(name: str) -> type:
    game = name.partition("-v0")[0]
    fewest, usual, most = NOTATIONS[game].seats
    defaults = {key: value for key, value in _registry()[name].kwargs.items() if key != _IGNORED.get(game)}
    members = {"_game": game, "_id": name, "seats": usual}
    if game in _SECOND_VERSIONS:
        members["_version"] = 2
    seats = usual if most > fewest else None
    return game_class(f"textarena/{name}", TextArenaGame, NOTATIONS[game].summary, defaults, seats, **members)
