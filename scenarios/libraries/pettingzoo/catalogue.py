"""The scenarios `pettingzoo/NAME`: four classic games in words, and any module with an environment."""

import importlib
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any, ClassVar

from actors import InputError, render
from scenarios.libraries.game import Seats
from scenarios.libraries.library import PETTINGZOO, LibraryCatalogue
from scenarios.libraries.pettingzoo.game import PettingZooGame, new_env, turn_based_env

_RESULTS = " A win pays 1, a draw 0 and a loss -1."
_BOARD = " Your pieces are shown as X, and the other's as O."


class _Classic(PettingZooGame):
    public_moves = True
    _id: ClassVar[str]

    def make_env(self) -> Any:
        return PETTINGZOO.module("pettingzoo").make("aec", f"classic/{self._id}", **self.options)


class _BoardGame(_Classic):
    def describe(self, seat: int, observation: Any) -> str:
        mine, theirs = observation["observation"].transpose(2, 0, 1)
        return "\n".join(" ".join(".XO"[mark] for mark in row) for row in mine + 2 * theirs)


class TicTacToe(_BoardGame):
    """Three in a row."""

    _id = "tictactoe_v3"

    def public_rules(self) -> str:
        return (
            f"This is tic-tac-toe. Three in a row wins, and a full board without one is a draw. "
            f"The squares are 0 to 8, row by row.{_BOARD}{_RESULTS}"
        )


class ConnectFour(_BoardGame):
    """Four in a row."""

    _id = "connect_four_v3"

    def public_rules(self) -> str:
        return (
            f"This is Connect Four. Choose a column, from 0 at the left. Four in a row wins, "
            f"and a full board without one is a draw.{_BOARD}{_RESULTS}"
        )


class ClassicRockPaperScissors(_Classic):
    """Rock-paper-scissors, 15 times."""

    _id = "rps_v2"
    _throws = ("rock", "paper", "scissors")

    def make_env(self) -> Any:
        if self.options.get("num_actions", 3) != 3:
            raise ValueError("only three actions are put into words")
        return PETTINGZOO.module("pettingzoo").make("parallel", f"classic/{self._id}", **self.options)

    def public_rules(self) -> str:
        rounds = self.options.get("max_cycles", 15)
        return f"This is rock-paper-scissors, played {rounds} times.{_RESULTS} You are paid the sum over all throws."

    def describe(self, seat: int, observation: Any) -> str:
        return "No throws yet." if observation == 3 else f"Their last throw was {self._throws[observation]}."

    def action_name(self, seat: int, action: int) -> str:
        return self._throws[action]


class LeducHoldem(_Classic):
    """Poker with six cards."""

    _id = "leduc_holdem_v4"

    def public_rules(self) -> str:
        return (
            "This is Leduc hold'em. The deck has two jacks, two queens and two kings. The blinds are 1 and 2 chips, "
            "and each player gets one secret card. There is a betting stage with raises of 2, then a public card, and "
            "then a stage with raises of 4. A stage has at most two raises. A pair with the public card wins, and "
            "otherwise the higher card. Equal cards split the pot. Your payoff is half the chips that you win or lose."
        )

    def describe(self, seat: int, observation: Any) -> str:
        cells, ranks = observation["observation"], ("a jack", "a queen", "a king")
        public = ranks[cells[3:6].argmax()] if cells[3:6].any() else "not dealt yet"
        return (
            f"Your card is {ranks[cells[:3].argmax()]}. The public card is {public}. "
            f"You have put in {cells[6:21].argmax()} chips, and the other {cells[21:].argmax()}."
        )

    def action_name(self, seat: int, action: int) -> str:
        return ("call", "raise", "fold", "check")[action]


GAMES = {
    "connect_four_v3": ConnectFour,
    "leduc_holdem_v4": LeducHoldem,
    "rps_v2": ClassicRockPaperScissors,
    "tictactoe_v3": TicTacToe,
}


class ModuleGame(PettingZooGame):
    """A module's environment, worded by its `RULES`, `describe` and `action_name`, if it has them."""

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
    """A module's turn-based environment behind the parallel API. Version 1 asked waiting seats too."""

    _version = 2


class PettingZooGames(LibraryCatalogue):
    """PettingZoo's classic games. Any module or file with `env()` or `parallel_env()` can be named too."""

    prefix = "pettingzoo"

    def names(self) -> Mapping[str, str]:
        return {name: str(game.__doc__) for name, game in GAMES.items()}

    def load(self, name: str, load_file: Callable[[str], ModuleType]) -> type:
        PETTINGZOO.module("pettingzoo")
        short = re.sub(r"^(pettingzoo\.)?classic[./]", "", name)
        if self.find(short):
            return super().load(short, load_file)
        if re.fullmatch(r"\w+_v\d+", short):
            self.refuse(short)
        module = load_file(name) if name.endswith(".py") else _imported(name, load_file)
        if not (hasattr(module, "env") or hasattr(module, "parallel_env")):
            raise InputError(f"pettingzoo/{name} must define `env()` or `parallel_env()`.")
        return _of_module(name, module)

    def new_class(self, name: str) -> type:
        return self.subclass(name, GAMES[name], GAMES[name].__doc__)


def _imported(name: str, load_file: Callable[[str], ModuleType]) -> ModuleType:
    try:
        return importlib.import_module(name)
    except (ImportError, TypeError, ValueError) as error:
        try:
            return load_file(f"{name}.py")
        except InputError as other:
            raise InputError(
                f"pettingzoo/{name} is not one of {', '.join(GAMES)}, nor a module that imports ({error}), "
                f"nor a file that loads: {other}"
            ) from None


def _of_module(name: str, module: ModuleType) -> type:
    members = {
        # Not a built-in, so that the id hashes the module's source, and these members with their names.
        "__module__": module.__name__,
        "__doc__": module.__doc__ or "A PettingZoo environment.",
        "__annotations__": {"seats": Seats},
        "_source": module,
        "public_moves": bool(getattr(module, "PUBLIC_MOVES", False)),
    }
    if module.__spec__ is None:  # A file, whose members are not hashed.
        members["_reference"] = f"pettingzoo/{module.__file__}"
        name = Path(name).stem
    env = new_env(type(f"pettingzoo/{name}", (ModuleGame,), members)())
    base = ModuleGame if turn_based_env(env) is None else WrappedTurnsGame
    return type(f"pettingzoo/{name}", (base,), members | {"seats": len(env.possible_agents)})
