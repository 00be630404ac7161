"""A study's `population` table, and its populations: who meets whom, and who is replaced by whom."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from random import Random
from statistics import fmean
from typing import Annotated, Any, Literal, NamedTuple

from msgspec import Meta

from actors.base.errors import InputError, describe_unknown
from actors.base.random_streams import derive_seed, random_stream
from actors.base.settings import Configurable
from simulator.analysis.reading.episode import Episode
from simulator.study.loading.fingerprint import digest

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

    members: Annotated[
        dict[str, Any],
        Meta(
            description="The founders, as a count for each player. A table in place of a count takes `count`, "
            "`player`, `strategy`, and `set` for that member's own settings, such as `persona` or `model`"
        ),
    ] = {}  # noqa: RUF012  (never changed in place)
    generations: Annotated[int, Meta(ge=1, le=100_000, description="How many are played")] = 10
    selection: Annotated[
        Literal["moran", "proportional", "truncation"],
        Meta(
            description="Replace one member by the child of a parent drawn by fitness; replace all in that way; "
            "or keep the best, and replace the rest by their children"
        ),
    ] = "moran"
    survivors: Annotated[float, Meta(gt=0, lt=1, description="The share that truncation keeps")] = 0.5
    intensity: Annotated[
        Annotated[float, Meta(ge=0)] | None,
        Meta(description="Fitness is then exp(intensity x mean total), which negative payoffs need, and not the mean"),
    ] = None
    mutation: Annotated[float, Meta(ge=0, le=1, description="The chance that a newborn is of another kind")] = 0.0
    games: Annotated[
        Annotated[int, Meta(ge=1, le=1000)] | None,
        Meta(description="Random divisions into tables a generation; by default 1, or with two seats every pair"),
    ] = None
    handover: Annotated[bool, Meta(description="Whether a parent with a model writes its children a strategy")] = True
    strategy_words: Annotated[int, Meta(ge=1, le=1000, description="The length asked of that strategy")] = 80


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


class Genome(NamedTuple):
    """All that a member passes on."""

    kind: str
    strategy: str

    def __str__(self) -> str:
        return f"{self.kind} #{digest(self.strategy)[:8]}" if self.strategy else self.kind


@dataclass
class Member:
    number: int
    genome: Genome
    born: int = 0
    parent: int | None = None
    # The episode in which its strategy was written, if a model wrote it.
    written_in: str | None = None
    # Its episodes of the current generation, each with its seat there.
    played: list[tuple[Episode, int]] = field(default_factory=list)

    @property
    def payoff(self) -> float | None:
        return fmean(episode.payoffs[seat] for episode, seat in self.played) if self.played else None


class Population:
    """The members that descend from one seed's founders. Its draws depend on the seed and the generation alone."""

    def __init__(self, arm: str, seed: int, design: PopulationDesign, kinds: Sequence[MemberKind]) -> None:
        self._arm, self._seed, self._design, self._kinds = arm, seed, design, kinds
        founders = [Genome(kind.name, kind.strategy) for kind in kinds for _ in range(kind.number)]
        self.members = [Member(number, genome) for number, genome in enumerate(founders)]
        self.generation = 0
        self._ever_born = len(founders)

    def episode_seed(self, purpose: str, index: int) -> int:
        """Return a seed that no other game has, so that no two share a model's reply."""
        return derive_seed(self._seed, "population", self.generation, purpose, index) >> 12

    def games(self, seats: int) -> list[tuple[list[Member], int]]:
        """Return the current generation's games, each as its members by seat, and its seed."""
        tables = meetings(len(self.members), seats, self._design.games, self.stream("meetings"))
        return [
            ([self.members[place] for place in table], self.episode_seed("game", index))
            for index, table in enumerate(tables)
        ]

    def breed(self) -> list[tuple[Member, Member]]:
        """Replace members with newborns. Return each newborn that takes after its parent, with that parent."""
        elders, mutation, heirs = list(self.members), self.stream("mutation"), []
        chosen = births(self._design, [member.payoff or 0.0 for member in elders], self.stream("selection"))
        self.members = [replace(member, played=[]) for member in elders]
        for place, parents_place in chosen.items():
            parent = elders[parents_place]
            child = Member(self._ever_born, parent.genome, self.generation + 1, parent.number)
            self.members[place] = child
            self._ever_born += 1
            if mutation.random() < self._design.mutation:
                mutant = mutation.choice([kind for kind in self._kinds if kind.name != parent.genome.kind])
                child.genome = Genome(mutant.name, mutant.strategy)
            else:
                child.written_in = parent.written_in
                heirs.append((child, parent))
        return heirs

    def rows(self) -> list[dict[str, Any]]:
        """Return the current generation's rows of the lineage."""
        return [
            {
                "arm": self._arm,
                "seed": self._seed,
                "generation": self.generation,
                "member": member.number,
                "kind": member.genome.kind,
                "parent": member.parent,
                "born": member.born,
                "strategy": member.genome.strategy or None,
                "written_in": member.written_in,
                "payoff": member.payoff,
                "episodes": [episode.episode for episode, _ in member.played],
                "seats": [seat for _, seat in member.played],
            }
            for member in self.members
        ]

    def stream(self, purpose: str) -> Random:
        return random_stream(self._seed, "population", self.generation, purpose)
