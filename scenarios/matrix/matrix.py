"""A two-player game in normal form, with its equilibria and its efficient and fair outcomes."""

import math
import operator
from collections.abc import Sequence
from fractions import Fraction
from functools import cached_property
from itertools import combinations, product
from typing import Any

from actors import InputError
from actors.planning.matrix_model import fairest_counts

Cell = tuple[int, int]
Payoffs = tuple[tuple[tuple[float, float], ...], ...]
Strategy = tuple[Fraction, ...]
Grid = list[list[Fraction]]

MAX_ACTIONS = 20
PAYOFFS_HELP = "Rows of [seat 0's, seat 1's] pairs, as in [[[3, 3], [0, 5]], [[5, 0], [1, 1]]]"
# Linear systems for each player: enough for 8 by 8, or 4 by 20.
_MAX_SYSTEMS = 13_000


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
        return [pair for pair in _extreme_equilibria(first, second) if not all(1 in strategy for strategy in pair)]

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
        """Return how often to play each cell for leximin totals, or None if the search is too large."""
        cells = self.pareto()
        counts = fairest_counts(tuple(self._exact[cell] for cell in cells), operator.index(rounds))
        return None if counts is None else {cell: n for cell, n in zip(cells, counts, strict=True) if n}

    def best_u_star(self, rounds: int) -> float | None:
        """Return the highest U* (twice the lower total) over `rounds`, or None if the search is too large."""
        if (schedule := self.fairest_schedule(rounds)) is None:
            return None
        totals = [sum(self._exact[cell][seat] * n for cell, n in schedule.items()) for seat in (0, 1)]
        return float(2 * min(totals))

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


def _extreme_equilibria(first: Grid, second: Grid) -> list[tuple[Strategy, Strategy]]:
    """Enumerate vertices, exactly, so that ties and degenerate games come out right.

    Each grid holds a player's payoffs, with a row for each of its own actions.
    """
    if math.comb(len(first) + len(second), len(first)) > _MAX_SYSTEMS:
        raise ValueError(f"a {len(first)} by {len(second)} game is too large to list its mixed equilibria")
    against_first, against_second = _best_reply_vertices(first), _best_reply_vertices(second)
    found = []
    for (x, replies_to_x), (y, replies_to_y) in product(against_second.items(), against_first.items()):
        if _support(x) <= replies_to_y and _support(y) <= replies_to_x:
            found.append((x, y))
    return sorted(found, reverse=True)


def _support(strategy: Strategy) -> set[int]:
    return {action for action, probability in enumerate(strategy) if probability}


def _best_reply_vertices(payoffs: Grid) -> dict[Strategy, set[int]]:
    """Map the opponent's strategies at the vertices of the best-reply regions to the best replies."""
    lowest = min(map(min, payoffs))
    positive = [[payoff - lowest + 1 for payoff in row] for row in payoffs]
    own, theirs = range(len(positive)), range(len(positive[0]))
    vertices = {}
    for size in range(1, min(len(own), len(theirs)) + 1):
        for played, tied in product(combinations(theirs, size), combinations(own, size)):
            weights = _solve_for_ones([[positive[i][j] for j in played] for i in tied])
            if weights is None or min(weights) < 0:
                continue
            values = [sum(row[j] * w for j, w in zip(played, weights, strict=True)) for row in positive]
            if max(values) == 1:
                shares = {j: w / sum(weights) for j, w in zip(played, weights, strict=True)}
                vertices[tuple(shares.get(j, Fraction(0)) for j in theirs)] = {i for i in own if values[i] == 1}
    return vertices


def _solve_for_ones(square: Grid) -> list[Fraction] | None:
    """Solve `square @ x = 1` by Gauss-Jordan elimination. Return None if the matrix is singular."""
    rows = [[*row, Fraction(1)] for row in square]
    for column in range(len(rows)):
        pivot_row = next((index for index in range(column, len(rows)) if rows[index][column]), None)
        if pivot_row is None:
            return None
        pivot = [value / rows[pivot_row][column] for value in rows[pivot_row]]
        rows[pivot_row] = rows[column]
        rows = [[value - row[column] * p for value, p in zip(row, pivot, strict=True)] for row in rows]
        rows[column] = pivot
    return [row[-1] for row in rows]
