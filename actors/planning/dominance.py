"""Which of a seat's moves make sense, given its private values, whatever the others do."""

import operator
from collections.abc import Callable, Sequence

from actors.core.messages import Action
from actors.planning.game_model import Moves, with_move

# Of a longer range of numbers, this many are tried.
GRID = 21


def spread(legal: Sequence[Action]) -> Sequence[Action]:
    """Return the legal moves or, of a long range of numbers, some that are evenly spaced."""
    if not isinstance(legal, range) or len(legal) <= GRID:
        return legal
    return [legal[round(place * (len(legal) - 1) / (GRID - 1))] for place in range(GRID)]


def undominated_moves(seat: int, actions: Sequence[Sequence[Action]], pay: Callable[[Moves], float]) -> list[Action]:
    """Return those of the seat's `spread` moves that no other beats once without ever doing worse.

    The other seats are tried with the moves at each place in their lists, all at the same place.
    """
    places = (place / (GRID - 1) for place in range(GRID))
    rivals = dict.fromkeys(tuple(legal[round(place * (len(legal) - 1))] for legal in actions) for place in places)
    paid = {move: [pay(with_move(moves, seat, move)) for moves in rivals] for move in spread(actions[seat])}
    return [
        move
        for move, own in paid.items()
        if not any(other != own and all(map(operator.ge, other, own)) for other in paid.values())
    ]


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
