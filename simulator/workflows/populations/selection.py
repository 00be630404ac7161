"""Who meets whom in a generation, and who is replaced by whose child after it."""

import itertools
import math
from collections.abc import Sequence
from random import Random

from actors.base.errors import InputError
from simulator.workflows.populations.design import PopulationDesign

NEGATIVE_PAYOFFS = (
    "selection in proportion to payoff needs payoffs of at least 0, and this game pays less. "
    "Set the population's intensity, or use truncation selection."
)


def meetings(size: int, seats: int, games: int | None, rng: Random) -> list[tuple[int, ...]]:
    """Return each game's members by seat: every pair once, or else `games` random divisions into tables."""
    if games is None and seats == 2:
        return [tuple(rng.sample(pair, 2)) for pair in itertools.combinations(range(size), 2)]
    orders = [rng.sample(range(size), size) for _ in range(games or 1)]
    return [tuple(order[start : start + seats]) for order in orders for start in range(0, size, seats)]


def births(design: PopulationDesign, payoffs: Sequence[float], rng: Random) -> dict[int, int]:
    """Return the parent of the newborn for each place whose member is replaced."""
    places = range(len(payoffs))
    if design.selection == "truncation":
        # Shuffled first, so that chance settles a tie.
        ranked = sorted(rng.sample(places, len(places)), key=lambda place: -payoffs[place])
        kept = min(max(round(design.survivors * len(places)), 1), len(places) - 1)
        return {place: rng.choice(ranked[:kept]) for place in sorted(ranked[kept:])}
    # As in Nowak et al. (2004) and Axelrod's library, the one that dies may be the parent itself.
    replaced = [rng.choice(places)] if design.selection == "moran" else places
    return dict(zip(replaced, rng.choices(places, _fitness(design, payoffs), k=len(replaced)), strict=True))


def _fitness(design: PopulationDesign, payoffs: Sequence[float]) -> Sequence[float]:
    if design.intensity is not None:
        best = max(payoffs)
        return [math.exp(design.intensity * (payoff - best)) for payoff in payoffs]
    if min(payoffs) < 0:
        raise InputError(NEGATIVE_PAYOFFS)
    return payoffs if any(payoffs) else [1.0] * len(payoffs)
