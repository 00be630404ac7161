"""The independent unit of an estimate: a seed, a story, a context, a population or a distinct game."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from simulator.analysis.intervals import Ints

if TYPE_CHECKING:
    from simulator.analysis.frame import Frame

DISTINCT_GAME = "distinct game"


class Units(NamedTuple):
    # A number for each row, which the rows of one unit share.
    numbers: Ints
    name: str


def units_of(frame: "Frame", rows: Ints) -> Units:
    """Return the unit of each row of episodes. A row is one episode, or several that are compared, the control last."""
    if not len(rows):
        return Units(np.zeros(0, np.int64), "seed")
    drawn = drawn_units(frame, rows[:, -1])
    numbers = np.unique(drawn.numbers, return_inverse=True)[1]
    if drawn.name == "seed" and frame.copies.are_one_game(rows.ravel()):
        joined = np.zeros_like(numbers)
    else:
        joined = _joined(numbers, rows, frame.copies.original[rows])
    return Units(joined, DISTINCT_GAME) if joined.max() < numbers.max() else drawn


def drawn_units(frame: "Frame", among: Ints) -> Units:
    """Return each episode's unit as the study drew it, before copies are joined."""
    item, seed, population = frame.item[among], frame.seed[among], frame.population[among]
    if (population >= 0).any():
        return Units(np.where(population >= 0, -1 - population, seed), "population")
    if len(np.unique(item[item >= 0])) < 2:
        return Units(seed, "seed")
    kind = next(iter(frame.item_keys), "item") if frame.has_item[among].any() else "context"
    return Units(np.where(item >= 0, -1 - item, seed), kind if (item >= 0).all() else f"{kind} or seed")


def _joined(numbers: Ints, rows: Ints, originals: Ints) -> Ints:
    """Join the units that hold copies of one game. Every row stays, so a game weighs as often as it was played."""
    if (originals == rows).all():
        return numbers
    # Slow to import, and rarely needed.
    from scipy import sparse

    count = int(numbers.max()) + 1
    games = count + np.unique(originals.ravel(), return_inverse=True)[1]
    size = int(games.max()) + 1
    links = sparse.coo_array((np.ones(len(games)), (np.repeat(numbers, rows.shape[1]), games)), shape=(size, size))
    joined: Ints = sparse.csgraph.connected_components(links, directed=False)[1][numbers].astype(np.int64)
    return joined
