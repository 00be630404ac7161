"""The scenarios `openspiel/GAME`."""

from collections.abc import Callable, Mapping
from functools import cache
from types import ModuleType

from actors import InputError
from scenarios import Catalogue
from scenarios.libraries.game import game_class
from scenarios.libraries.library import OPENSPIEL, spelt_like, unknown
from scenarios.libraries.openspiel.game import OpenSpielGame
from scenarios.libraries.openspiel.loading import listed_games, load_game, parameters_of

_PLAYERS = ("players", "num_players", "numPlayers")
_SEEDS = ("seed", "rng_seed")
_REFUSED = {
    "coop_box_pushing": "a seat sees one word, from which no player could tell where it is",
    "cursor_go": "it is `go` played with a cursor. Use openspiel/go",
    "dark_hex_ir": "it is meant for players that forget. Use openspiel/dark_hex",
    "liars_dice_ir": "it is meant for players that forget. Use openspiel/liars_dice",
    "phantom_ttt_ir": "it is meant for players that forget. Use openspiel/phantom_ttt",
    "repeated_leduc_poker": "its observation shows both players' cards after a hand. Use openspiel/leduc_poker",
    "latent_ttt": "it is a variant of phantom_ttt. Use openspiel/phantom_ttt",
    "tarok": "a seat's cards are given only as numbers",
    "go_fish": "its account of the last turns names seats and ranks that do not exist",
    "maedn": "its moves name fields that its board does not number",
    "chinese_checkers": "its moves name holes that its board does not number",
}


class OpenSpielGames(Catalogue):
    """OpenSpiel's board, card and bargaining games."""

    def names(self) -> Mapping[str, str]:
        return {name: _summary(name) for name in listed_games()}

    def load(self, name: str, load_file: Callable[[str], ModuleType]) -> type:
        if found := spelt_like(name, listed_games()):
            return _scenario(found)
        if "(" in name:
            raise InputError(f"parameters are settings. `mindmeet list openspiel/{name.split('(')[0]}` shows them.")
        kinds = {kind.short_name: kind for kind in OPENSPIEL.module("pyspiel").registered_games()}
        if not (kind := kinds.get(name)):
            raise unknown("openspiel/", name, listed_games())
        if (
            kind.max_num_players < 2
            or kind.dynamics.name == "MEAN_FIELD"
            or name in ("coop_to_1p", "crossword", "pathfinding")
        ):
            cause = "it is a game for one player, or for a mean field"
        elif not kind.default_loadable:
            cause = "it is built from another game or from a file, so it has no rules of its own to tell a player"
        else:
            cause = _REFUSED.get(name, "its rules have not been written out, and OpenSpiel gives none to tell a player")
        raise InputError(f"openspiel/{name} is not offered, because {cause}.")


def _summary(name: str) -> str:
    return listed_games()[name].rules.strip().partition(". ")[0].removeprefix("This is ").rstrip(".") + "."


@cache
def _scenario(name: str) -> type:
    game = load_game(name)
    defaults = parameters_of(game)
    players, seed = (next((key for key in keys if key in defaults), None) for keys in (_PLAYERS, _SEEDS))
    own = {key: value for key, value in defaults.items() if key not in (players, seed)}
    members = {"_name": name, "_players_parameter": players, "_seed_parameter": seed}
    seats = game.num_players()
    if not players:
        members["seats"] = seats
    return game_class(f"openspiel/{name}", OpenSpielGame, _summary(name), own, seats if players else None, **members)
