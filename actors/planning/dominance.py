"""Which of a seat's moves make sense, given its private values, whatever the others do."""

import operator
from collections.abc import Callable, Hashable, Sequence

from actors.core.messages import Action
from actors.planning.game_model import Moves, with_move

# Of a longer range of numbers, this many are tried.
GRID = 21


def spread(legal: Sequence[Action]) -> Sequence[Action]:
    """Return the legal moves or, of a long range of numbers, some that are evenly spaced."""
    if not isinstance(legal, range) or len(legal) <= GRID:
        return legal
    return [legal[round(place * (len(legal) - 1) / (GRID - 1))] for place in range(GRID)]


def undominated_moves(
    seat: int, actions: Sequence[Sequence[Action]], outcome: Callable[[Moves], tuple[float, Hashable]]
) -> list[Action]:
    """Return those of the seat's `spread` moves that no other beats once without ever doing worse.

    `outcome` gives the seat's payoff and what follows. Only moves after which the same follows can be compared.
    The other seats are tried with the moves at each place in their lists, all at the same place.
    """
    places = (place / (GRID - 1) for place in range(GRID))
    rivals = dict.fromkeys(tuple(legal[round(place * (len(legal) - 1))] for legal in actions) for place in places)
    paid, futures = {}, {}
    for move in spread(actions[seat]):
        paid[move], futures[move] = zip(*(outcome(with_move(moves, seat, move)) for moves in rivals), strict=True)

    def beats(other: Action, move: Action) -> bool:
        is_better = paid[other] != paid[move] and all(map(operator.ge, paid[other], paid[move]))
        return is_better and futures[other] == futures[move]

    return [move for move in paid if not any(beats(other, move) for other in paid)]


def odds_among(move: Action, sensible: Sequence[Action], legal: Sequence[Action]) -> float:
    """Return how much likelier `move` is if drawn from the `sensible` moves than from all.

    In a long range, each of those stands for the numbers up to its neighbours in the `spread`, and a little beyond.
    """
    tried = spread(legal)
    if len(tried) == len(legal):
        return (move in sensible) * len(legal) / len(sensible)
    near = {tried.index(each) + step for each in sensible for step in (-1, 0, 1)} & set(range(GRID))
    return (round(legal.index(move) * (GRID - 1) / (len(legal) - 1)) in near) * GRID / len(near)


def is_least_best_reply(
    move: Action, seat: int, advice: Moves, legal: Sequence[Action], pay: Callable[[Moves], float]
) -> bool:
    """Whether `move` pays most if the others follow, and is the closest to the advice of the moves that do."""
    at, advised = legal.index(move), legal.index(advice[seat])

    is_range = isinstance(legal, range)

    def rank(each: Action) -> tuple[float, int]:
        distance = abs(legal.index(each) - advised) if is_range else int(each != advice[seat])
        return pay(with_move(advice, seat, each)), -distance

    return rank(move) >= max(map(rank, [advice[seat], *legal[max(at - 1, 0) : at + 2], *spread(legal)]))
