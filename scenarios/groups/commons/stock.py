"""How the stock of the commons is shared out and regrows, and the best way to harvest it."""

import random
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from actors.planning import Option, Response, Schedule, Simulation, Totals
from actors.planning.game_model import add_payoffs

COLLAPSE_BELOW = 5


def allot(asked: Sequence[int], stock: int, order: Iterable[int]) -> list[int]:
    """Hand out the stock one unit at a time, to the seats in turn, until each has what it asked for or none is left."""
    if sum(asked) <= stock:
        return list(asked)
    left, level = stock, 0
    for served, units in enumerate(sorted(asked)):
        level = left // (len(asked) - served)
        if units > level:
            break
        left -= units
    taken = [min(units, level) for units in asked]
    for seat in [seat for seat in order if asked[seat] > level][: stock - sum(taken)]:
        taken[seat] += 1
    return taken


def regrown(left: int, capacity: int) -> int:
    """Return the next round's stock, which is 0 once it has collapsed."""
    return min(2 * left, capacity) if left >= COLLAPSE_BELOW else 0


def harvest(capacity: int, stock: int, asked: Sequence[Any]) -> tuple[list[int], int]:
    """Play one round, with the seats served in the order of their numbers."""
    taken = allot(asked, stock, range(len(asked)))
    return taken, regrown(stock - sum(taken), capacity)


def best_harvest(capacity: int, rounds: int) -> int:
    """Return the most that can be taken in all: what regrows in each round, and everything in the last."""
    return (rounds - 1) * (capacity // 2) + capacity


@dataclass(frozen=True, kw_only=True)
class CommonsModel(Simulation):
    capacity: int
    state: int

    def plan(
        self, totals: Totals, start: int, rounds: int, rng: random.Random, responses: Mapping[int, Response]
    ) -> Schedule:
        """If all follow, the best plan is known: leave half of the capacity, and give the rest to those behind."""
        if responses:
            return super().plan(totals, start, rounds, rng, responses)
        stock, options = self.state, []
        for left in range(rounds, 0, -1):
            kept = 0 if left == 1 else min(stock, self.capacity - self.capacity // 2)
            units = [0] * len(totals)
            for _ in range(stock - kept):
                reached = [total + now for total, now in zip(totals, units, strict=True)]
                units[reached.index(min(reached))] += 1
            options.append(Option(tuple(units), tuple(map(Fraction, units))))
            totals, stock = add_payoffs(totals, options[-1]), regrown(kept, self.capacity)
        return Schedule.in_order(options, start, is_fairest=True)
