"""Terms that read the game's payoffs and length, so that one rule can play differently in different games."""

from collections.abc import Callable
from typing import Any, ClassVar

from actors.minds.rule_language.terms import MoveTerm, PastOutcome, RoundMoves, RuleGame, Side, Term

# What each aim picks a side's move by. `own` and `both` hold the move's payoffs against each of the other's moves.
AIMS: dict[str, tuple[Callable[[list[float], list[float]], float], str]] = {
    "favourite": (lambda own, both: max(own), "{whose} part of the outcome that pays {whom} most"),
    "joint": (lambda own, both: max(both), "{whose} part of the outcome that pays the two players most in all"),
    "safest": (lambda own, both: min(own), "{whose} move with the highest worst payoff"),
    "richest": (lambda own, both: sum(own), "{whose} move with the highest average payoff"),
}


class Aim(MoveTerm, frozen=True):
    """A side's move that the payoffs single out. It is unknown if they single out none."""

    kind: str
    move: int | None

    @staticmethod
    def for_game(game: RuleGame, side: Side, kind: str) -> "Aim":
        by_move = game.payoffs if side == "mine" else zip(*game.payoffs, strict=True)
        worth_of, place = AIMS[kind][0], int(side == "theirs")
        worth = [worth_of([cell[place] for cell in row], [a + b for a, b in row]) for row in by_move]
        return Aim(side, kind, worth.index(max(worth)) if worth.count(max(worth)) == 1 else None)

    def read(self, state: Any, now: RoundMoves) -> int | None:
        return self.move

    def source(self, game: RuleGame) -> str:
        return f"{self.kind}({self.side})"

    def words(self, game: RuleGame) -> str:
        who = game.who(self.side)
        return AIMS[self.kind][1].format(whose=game.whose(self.side), whom={"they": "them", "I": "me"}.get(who, who))


class PastPayoff(PastOutcome, frozen=True):
    """Whether their payoff `lag` rounds ago was above the average of all that the game can pay them."""

    @staticmethod
    def for_game(game: RuleGame, lag: int) -> "PastPayoff":
        return PastPayoff(lag, tuple(tuple(int(gain > 0) for gain in row) for row in their_gains(game)))

    def names(self, game: RuleGame) -> tuple[str, ...]:
        return "low", "high"

    def source(self, game: RuleGame) -> str:
        return f"payoff({self.lag})"

    def words(self, game: RuleGame) -> str:
        return super().words(game).replace("result", "payoff")

    def equals_in_words(self, game: RuleGame, value: int) -> str:
        return f"{self.words(game)} was {'above' if value else 'not above'} the game's average"


class RoundsLeft(Term, frozen=True):
    """The number of rounds left, this one included. It is unknown where the players do not know the length."""

    start: ClassVar[int] = 0
    rounds: int | None

    def after(self, state: Any, played: RoundMoves) -> Any:
        return state + 1

    def read(self, state: Any, now: RoundMoves) -> int | None:
        return self.rounds - state if self.rounds else None

    def source(self, game: RuleGame) -> str:
        return "left"

    def words(self, game: RuleGame) -> str:
        return "the number of rounds left"

    def equals_in_words(self, game: RuleGame, value: int) -> str | None:
        return "it is the last round" if value == 1 else None


def their_gains(game: RuleGame) -> tuple[tuple[float, ...], ...]:
    """Return their payoffs less the average of them, by my move and theirs."""
    payoffs = [theirs for row in game.payoffs for _, theirs in row]
    average = sum(payoffs) / len(payoffs)
    return tuple(tuple(round(theirs - average, 12) for _, theirs in row) for row in game.payoffs)
