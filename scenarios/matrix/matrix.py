"""A two-player game in normal form, with its equilibria and its efficient and fair outcomes."""

import math
import operator
from collections.abc import Sequence
from fractions import Fraction
from functools import cached_property
from typing import Any

from actors import InputError
from actors.planning.matrix_model import fairest_counts
from scenarios.matrix.equilibria import Strategy, extreme_equilibria

Cell = tuple[int, int]
Payoffs = tuple[tuple[tuple[float, float], ...], ...]

MAX_ACTIONS = 20
PAYOFFS_HELP = "Rows of [seat 0's, seat 1's] pairs, as in [[[3, 3], [0, 5]], [[5, 0], [1, 1]]]"


class Matrix:
    """A two-player game in normal form. The analysis is exact: a payoff of 0.1 counts as one tenth.

    Args:
        payoffs: `payoffs[i][j]` is (seat 0's, seat 1's) when seat 0 takes its action i and seat 1 its action j.
            The pair (i, j) is called a cell.

    Raises:
        InputError: If `payoffs` is not a rectangle of pairs of finite numbers, or a seat has over 20 actions.

    Example:
        ```python
        dilemma = Matrix([[(3, 3), (0, 5)], [(5, 0), (1, 1)]])
        dilemma.pure_nash()  # [(1, 1)]
        dilemma.fairest_schedule(10)  # {(0, 0): 10}
        ```
    """

    def __init__(self, payoffs: Sequence[Sequence[Sequence[float]]]) -> None:
        self.payoffs = _checked_payoffs(payoffs)
        self.shape = (len(self.payoffs), len(self.payoffs[0]))

    def pure_nash(self) -> list[Cell]:
        """Return the cells that are pure Nash equilibria."""
        rows, columns = map(range, self.shape)
        return [
            (i, j)
            for (i, j), (first, second) in self._exact.items()
            if all(first >= self._exact[k, j][0] for k in rows) and all(second >= self._exact[i, k][1] for k in columns)
        ]

    def mixed_nash(self) -> list[tuple[Strategy, Strategy]]:
        """Return each seat's probabilities in the equilibria that are not pure. Of a continuum, only its corners.

        Raises:
            ValueError: If the game is too large. 8 by 8 and 4 by 20 are within the limit.
        """
        rows, columns = map(range, self.shape)
        first = [[self._exact[i, j][0] for j in columns] for i in rows]
        second = [[self._exact[i, j][1] for i in rows] for j in columns]
        return [pair for pair in extreme_equilibria(first, second) if not all(1 in strategy for strategy in pair)]

    def pareto(self) -> list[Cell]:
        """Return the cells on which no other cell improves for one seat without hurting the other."""
        pairs = set(self._exact.values())
        return [
            cell
            for cell, (first, second) in self._exact.items()
            if not any(a >= first and b >= second and (a, b) != (first, second) for a, b in pairs)
        ]

    def leximin(self) -> list[Cell]:
        """Return the cells with the highest lower payoff and, among those, the highest other payoff."""
        best = max(sorted(pair) for pair in self._exact.values())
        return [cell for cell, pair in self._exact.items() if sorted(pair) == best]

    def fairest_schedule(self, rounds: int) -> dict[Cell, int] | None:
        """Return how often to play each cell in `rounds` for leximin totals, or None if the search is too large."""
        cells = self.pareto()
        counts = fairest_counts(tuple(self._exact[cell] for cell in cells), operator.index(rounds))
        return None if counts is None else {cell: n for cell, n in zip(cells, counts, strict=True) if n}

    def best_u_star(self, rounds: int) -> float | None:
        """Return the highest U* (twice the lower total) over `rounds`, or None if the search is too large."""
        if (schedule := self.fairest_schedule(rounds)) is None:
            return None
        return float(2 * min(sum(self._exact[cell][seat] * n for cell, n in schedule.items()) for seat in (0, 1)))

    def worst_u_star(self, rounds: int) -> float:
        """Return the lowest U* (twice the lower total) over `rounds`."""
        return float(2 * operator.index(rounds) * min(min(pair) for pair in self._exact.values()))

    @cached_property
    def _exact(self) -> dict[Cell, tuple[Fraction, Fraction]]:
        return {
            (i, j): (Fraction(repr(first)), Fraction(repr(second)))
            for i, row in enumerate(self.payoffs)
            for j, (first, second) in enumerate(row)
        }


def _checked_payoffs(given: Any) -> Payoffs:
    try:
        payoffs = tuple(tuple((float(first), float(second)) for first, second in row) for row in given)
    except (TypeError, ValueError):
        raise InputError(f"payoffs is not a matrix. {PAYOFFS_HELP}.") from None
    if not payoffs or not payoffs[0]:
        raise InputError(f"payoffs is empty. {PAYOFFS_HELP}.")
    for index, row in enumerate(payoffs):
        if len(row) != len(payoffs[0]):
            raise InputError(
                f"payoffs is ragged: row 0 has {len(payoffs[0])} cells and row {index} has {len(row)}. "
                "Give every row one cell for each of seat 1's actions."
            )
        if not all(math.isfinite(payoff) and abs(payoff) <= 1e15 for pair in row for payoff in pair):
            raise InputError(f"payoffs must be finite numbers, at most 1e15 in size; row {index} is {row}.")
    if max(len(payoffs), len(payoffs[0])) > MAX_ACTIONS:
        raise InputError(f"payoffs is {len(payoffs)} by {len(payoffs[0])}; a seat has at most {MAX_ACTIONS} actions.")
    return payoffs
