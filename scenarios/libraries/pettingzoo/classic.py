"""PettingZoo's classic games, each with its observations in words."""

from collections.abc import Iterable
from typing import Any, ClassVar

from scenarios.libraries.library import PETTINGZOO
from scenarios.libraries.pettingzoo.game import PettingZooGame

_RESULTS = " A win pays 1, a draw 0 and a loss -1."
_BOARD = " Your pieces are shown as X, and the other's as O."


class _Classic(PettingZooGame):
    public_moves = True
    _id: ClassVar[str]

    def make_env(self) -> Any:
        return PETTINGZOO.module("pettingzoo").make("aec", f"classic/{self._id}", **self.options)


def _board(rows: Iterable[Iterable[Any]], mine: int = 0, theirs: int = 1) -> str:
    return "\n".join(" ".join("X" if at[mine] else "O" if at[theirs] else "." for at in row) for row in rows)


class TicTacToe(_Classic):
    """Three in a row."""

    _id = "tictactoe_v3"

    def public_rules(self) -> str:
        return (
            f"This is tic-tac-toe. Three in a row wins, and a full board without one is a draw. "
            f"The squares are 0 to 8, row by row.{_BOARD}{_RESULTS}"
        )

    def describe(self, seat: int, observation: Any) -> str:
        return _board(observation["observation"])


class ConnectFour(_Classic):
    """Four in a row."""

    _id = "connect_four_v3"

    def public_rules(self) -> str:
        return (
            f"This is Connect Four. Choose a column, from 0 at the left. Four in a row wins, "
            f"and a full board without one is a draw.{_BOARD}{_RESULTS}"
        )

    def describe(self, seat: int, observation: Any) -> str:
        return _board(observation["observation"])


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
