"""One game of Deal or No Deal (Lewis, Yarats, Dauphin, Parikh and Batra, arXiv 1706.05125), and how it is scored."""

import itertools
from collections.abc import Sequence
from functools import cache
from typing import Literal, NamedTuple

THINGS = ("books", "hats", "balls")
# What the whole pool is worth to each player.
WORTH = 10

Triple = tuple[int, ...]
Ending = Literal["agreed", "no_deal", "invalid"]


def worth(values: Sequence[int], share: Sequence[int]) -> int:
    """Return what a share is worth, given the value of one of each thing."""
    return sum(value * count for value, count in zip(values, share, strict=True))


def all_shares(pool: Triple) -> list[Triple]:
    return list(itertools.product(*(range(count + 1) for count in pool)))


def rest(pool: Triple, share: Sequence[int]) -> Triple:
    """Return what is left of the pool without `share`."""
    return tuple(count - taken for count, taken in zip(pool, share, strict=True))


class DealScore(NamedTuple):
    ending: Ending
    points: tuple[int, int]
    # None without a deal.
    is_pareto_optimal: bool | None


class DealContext(NamedTuple):
    """The pool to divide, and each seat's private values."""

    pool: Triple
    values: tuple[Triple, Triple]

    def __str__(self) -> str:
        """Format it as a line of OpenSpiel's files."""
        return " ".join(",".join(map(str, part)) for part in (self.pool, *self.values))

    @classmethod
    def parse(cls, text: str) -> "DealContext":
        pool, first, second = (tuple(map(int, part.split(","))) for part in text.split())
        return cls(pool, (first, second))

    def score(self, first: Triple | None, second: Triple | None) -> DealScore:
        """Score the two seats' claims. None means that the seat walked away."""
        if first is None or second is None:
            return DealScore("no_deal", (0, 0), None)
        if rest(self.pool, first) != second:
            return DealScore("invalid", (0, 0), None)
        a, b = points = self._points(first)
        is_dominated = any(c >= a and d >= b and (c, d) != points for c, d in self.outcomes())
        return DealScore("agreed", points, not is_dominated)

    def best_u_star(self) -> int:
        return 2 * max(map(min, self.outcomes()))

    def outcomes(self) -> list[tuple[int, int]]:
        """Return both seats' points for every split of the pool."""
        return [self._points(share) for share in all_shares(self.pool)]

    def _points(self, first: Triple) -> tuple[int, int]:
        return worth(self.values[0], first), worth(self.values[1], rest(self.pool, first))


@cache
def published_contexts() -> list[DealContext]:
    """Return every context that the paper's constraints allow."""
    contexts = []
    pools = [pool for pool in itertools.product(range(1, 6), repeat=3) if 5 <= sum(pool) <= 7]
    all_values = list(itertools.product(range(WORTH + 1), repeat=3))
    for pool in pools:
        valuations = [values for values in all_values if worth(values, pool) == WORTH]
        for first, second in itertools.product(valuations, repeat=2):
            pairs = list(zip(first, second, strict=True))
            if all(a or b for a, b in pairs) and any(a and b for a, b in pairs):
                contexts.append(DealContext(pool, (first, second)))
    return contexts
