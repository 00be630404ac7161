"""The fairest correlated equilibrium (Aumann 1974): a lottery whose private advice no seat gains by defying."""

import itertools
from collections.abc import Sequence

from actors.planning.agenda import Option

_NEGLIGIBLE = 1e-7


def fairest_lottery(options: Sequence[Option]) -> dict[Option, float]:
    """It has the highest lower expected payoff and, given that, the highest sum. `options` is a whole two-seat grid."""
    from scipy.optimize import linprog  # Slow to import, and most runs never need it.

    scale = max(abs(payoff) for option in options for payoff in option.payoffs) or 1
    worth = {option.moves: [float(payoff / scale) for payoff in option.payoffs] for option in options}
    # The variables are each cell's probability, and then the lower expected payoff. Each row must be at most 0.
    rows = [[-pair[seat] for pair in worth.values()] + [1.0] for seat in (0, 1)]
    for seat in (0, 1):
        for told, instead in itertools.permutations(dict.fromkeys(moves[seat] for moves in worth), 2):
            gains = [
                worth[(*moves[:seat], instead, *moves[seat + 1 :])][seat] - pair[seat] if moves[seat] == told else 0.0
                for moves, pair in worth.items()
            ]
            rows.append([*gains, 0.0])

    def solve(costs: list[float], floor: float | None) -> list[float]:
        bounds = [*[(0.0, None)] * len(worth), (floor, None)]
        found = linprog(costs, rows, [0.0] * len(rows), [[1.0] * len(worth) + [0.0]], [1.0], bounds)
        return [float(value) for value in found.x]

    lowest = solve([0.0] * len(worth) + [-1.0], None)[-1]
    chances = solve([-sum(pair) for pair in worth.values()] + [0.0], lowest - _NEGLIGIBLE / 100)[:-1]
    return {option: chance for option, chance in zip(options, chances, strict=True) if chance > _NEGLIGIBLE}
