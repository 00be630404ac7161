"""The players `roshambo/NAME`: the bots of the International RoShamBo Programming Competition, from OpenSpiel."""

import ctypes
from collections.abc import Callable, Mapping
from functools import cache
from types import ModuleType
from typing import Any, ClassVar

from actors import Action, Ask, InputError, Player
from actors.minds.move_inference import listed_actions
from scenarios import Catalogue
from scenarios.libraries.library import INSTALLED, OPENSPIEL, LibraryVersion, spelt_like, unknown
from scenarios.libraries.openspiel.loading import load_game

THROWS = ("rock", "paper", "scissors")
# Some bots keep the history in arrays of this length.
MAX_ROUNDS = 1000


class RoshamboPlayer(Player):
    _version = 1
    _bot: ClassVar[str]

    library_version: LibraryVersion = INSTALLED

    async def start(self) -> None:
        game = load_game(f"repeated_game(stage_game=matrix_rps(),num_repetitions={MAX_ROUNDS})")
        self._state, self._rounds = game.new_initial_state(), 0
        self._seed_c_library()
        self._own = OPENSPIEL.module("pyspiel").make_roshambo_bot(0, self._bot, MAX_ROUNDS)

    async def act(self, ask: Ask) -> Action:
        view = self.view(ask)
        for moves in zip(view.mine[self._rounds :], view.theirs[self._rounds :], strict=False):
            self._state.apply_actions([THROWS.index(str(move).lower()) for move in moves])
            self._rounds += 1
        self._seed_c_library()
        throw = THROWS[self._own.step(self._state)]
        return next(action for action in view.actions if str(action).lower() == throw)

    def _seed_c_library(self) -> None:
        """The bots draw from C's one generator, so it is seeded from this seat's stream before every call."""
        _c_library().srandom(self.rng.getrandbits(31))

    def resolved_settings(self) -> Mapping[str, Any]:
        return OPENSPIEL.resolved(self.library_version)

    def check_for_scenario(self, scenario: Any) -> None:
        rules = scenario.sample_briefing(0)
        actions = [{str(action).lower() for action in listed_actions(spec)} for spec in rules.specs]
        if rules.seats != 2 or actions != [set(THROWS)] * 2 or not rules.rounds or rules.rounds > MAX_ROUNDS:
            raise InputError(f"{type(self).__name__} plays only rock-paper-scissors, of at most {MAX_ROUNDS:,} rounds.")


class RoshamboPlayers(Catalogue):
    """The 43 bots of the RoShamBo competition, for rock-paper-scissors."""

    def names(self) -> Mapping[str, str]:
        return dict.fromkeys(sorted(OPENSPIEL.module("pyspiel").roshambo_bot_names()), "")

    def load(self, name: str, load_file: Callable[[str], ModuleType]) -> type:
        if not (found := spelt_like(name, self.names())):
            raise unknown("roshambo/", name, self.names())
        return _player(found)


@cache
def _player(name: str) -> type:
    members = {"__module__": __name__, "__doc__": f"The RoShamBo competition's {name}.", "_bot": name}
    return type(f"roshambo/{name}", (RoshamboPlayer,), members)


@cache
def _c_library() -> ctypes.CDLL:
    return ctypes.CDLL(None)
