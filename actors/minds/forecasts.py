"""Simple ways in which a player might forecast the other's move, and level-k reasoning on top of them."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Literal

from msgspec import structs

from actors.core.messages import Action, Rules
from actors.minds.move_inference import listed_actions, own_payoffs

# Weights for a seat's next move. They need not add up to 1.
Weights = Mapping[Action, float]


class MoveForecast:
    """Forecasts either seat's next move in a two-seat game from what it did before.

    The kind "last" repeats its last move. "own" counts what followed its own moves of the last `memory` rounds,
    and "both" what followed those of both seats. With no memory, all of its moves are counted.
    """

    def __init__(self, kind: Literal["last", "own", "both"], memory: int = 0) -> None:
        self._kind, self._memory = kind, memory
        self._rounds: list[Sequence[Action]] = []
        self._counts: dict[object, Counter[Action]] = defaultdict(Counter)

    def __str__(self) -> str:
        if self._kind == "last" or not self._memory:
            return "the last move" if self._kind == "last" else "how often each move was made"
        rounds = "round" if self._memory == 1 else f"{self._memory} rounds"
        whose = "a player's own" if self._kind == "own" else "both players'"
        return f"what followed {whose} moves of the last {rounds} before"

    def add_round(self, moves: Sequence[Action]) -> None:
        """Learn from a round's moves, by seat."""
        for seat, move in enumerate(moves):
            self._counts[self._context(seat)][move] += 1
        self._rounds.append(moves)

    def weights(self, seat: int) -> Weights:
        """Return weights for the seat's next move. They are empty if there is nothing to go by."""
        if self._kind == "last":
            return {self._rounds[-1][seat]: 1} if self._rounds else {}
        return self._counts.get(self._context(seat), {})

    def _context(self, seat: int) -> object:
        recent = self._rounds[-self._memory :] if self._memory else []
        return seat, *(moves[seat] if self._kind == "own" else tuple(moves) for moves in recent)


class LevelReasoning:
    """Best replies in a two-seat game whose `rules` give both seats' payoffs."""

    def __init__(self, rules: Rules) -> None:
        self._actions = [listed_actions(spec) for spec in rules.specs]
        # By seat, its payoff for its own move and the other's.
        self._payoffs = [own_payoffs(structs.replace(rules, seat=seat)) for seat in (0, 1)]
        self._safest = [self._safest_moves(seat) for seat in (0, 1)]

    def best_replies(self, seat: int, other: Weights) -> Weights:
        """Return the seat's best moves against these weights for the other's move, each with the weight 1."""
        own = self._payoffs[seat]
        return self._best(seat, [sum(own[move, b] * w for b, w in other.items()) for move in self._actions[seat]])

    def at_level(self, seat: int, level: int, forecast: MoveForecast) -> Weights:
        """Return the seat's moves at a level of reasoning.

        Level 0 moves as `forecast` expects or, with nothing to go by, makes the move whose worst payoff is highest.
        Each further level is a best reply to the level below.
        """
        if not level:
            return forecast.weights(seat) or self._safest[seat]
        return self.best_replies(seat, self.at_level(1 - seat, level - 1, forecast))

    def _safest_moves(self, seat: int) -> Weights:
        own, others = self._payoffs[seat], self._actions[1 - seat]
        return self._best(seat, [min(own[move, b] for b in others) for move in self._actions[seat]])

    def _best(self, seat: int, values: Sequence[float]) -> Weights:
        best = max(values)
        return {move: 1 for move, value in zip(self._actions[seat], values, strict=True) if value == best}
