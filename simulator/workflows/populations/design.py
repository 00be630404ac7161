"""A study's `population` table: who is in it, how they meet, and how they are selected."""

import itertools
import math
from collections.abc import Mapping, Sequence
from random import Random
from typing import Annotated, Any, Literal, NamedTuple

from msgspec import Meta

from actors.base.errors import InputError, describe_unknown
from actors.base.settings import Configurable

MAX_MEMBERS = 1000
_MEMBER_KEYS = ("count", "player", "set", "strategy")
_MEMBERS_HELP = "as in members = {tit-for-tat = 3, always-defect = 3}, or --member tit-for-tat=3"
NEGATIVE_PAYOFFS = (
    "selection in proportion to payoff needs payoffs of at least 0, and this game pays less. "
    "Set the population's intensity, or use truncation selection."
)


class MemberKind(NamedTuple):
    """One entry of `members`."""

    name: str
    number: int
    player: Any
    # The player's own settings, such as its persona or model.
    settings: Mapping[str, Any]
    strategy: str


class PopulationDesign(Configurable):
    """The keys of a study's `population`."""

    members: dict[str, Any] = {}  # noqa: RUF012  (never changed in place)
    generations: Annotated[int, Meta(ge=1, le=100_000)] = 10
    selection: Literal["moran", "proportional", "truncation"] = "moran"
    survivors: Annotated[float, Meta(gt=0, lt=1)] = 0.5
    intensity: Annotated[float, Meta(ge=0)] | None = None
    mutation: Annotated[float, Meta(ge=0, le=1)] = 0.0
    games: Annotated[int, Meta(ge=1, le=1000)] | None = None
    handover: bool = True
    strategy_words: Annotated[int, Meta(ge=1, le=1000)] = 80


def read_design(table: Mapping[str, Any]) -> tuple[PopulationDesign, list[MemberKind]]:
    """Check a `population` table, and return it with its kinds of member."""
    design = PopulationDesign(**table)
    kinds = [_read_kind(name, given) for name, given in design.members.items()]
    if not 2 <= (size := sum(kind.number for kind in kinds)) <= MAX_MEMBERS:
        raise InputError(f"a population needs 2 to {MAX_MEMBERS:,} members, not {size:,}. List them, {_MEMBERS_HELP}.")
    if design.mutation and len(kinds) < 2:
        raise InputError("mutation turns a newborn into another kind, and there is only one. Add one, of count 0.")
    unused = "intensity" if design.selection == "truncation" else "survivors"
    if unused in table:
        raise InputError(f"{design.selection} selection does not use {unused}. Remove it.")
    return design, kinds


def _read_kind(name: str, given: Any) -> MemberKind:
    table = given if isinstance(given, Mapping) else {"count": given}
    for key in table:
        if key not in _MEMBER_KEYS:
            raise InputError(f"in the member {name}: {describe_unknown('key', str(key), _MEMBER_KEYS)}")
    count, settings, strategy = table.get("count", 1), table.get("set", {}), table.get("strategy", "")
    if type(count) is not int or count < 0:
        raise InputError(f"the count of {name} must be a whole number from 0 up, not {count!r}, {_MEMBERS_HELP}.")
    if not isinstance(settings, Mapping) or not isinstance(strategy, str):
        raise InputError(f"in the member {name}, set must be a table of settings, and strategy must be text.")
    return MemberKind(name, count, table.get("player", name), settings, strategy.strip())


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
