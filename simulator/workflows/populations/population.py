"""One population: its members, and the rows of its lineage."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from random import Random
from statistics import fmean
from typing import Any, NamedTuple

from actors.base.random_streams import derive_seed, random_stream
from simulator.workflows.populations.design import MemberKind, PopulationDesign
from simulator.workflows.populations.habitat import Genome
from simulator.workflows.populations.selection import births, meetings


class Played(NamedTuple):
    """A member's part in one episode."""

    episode: str
    seat: int
    total: float


@dataclass
class Member:
    number: int
    genome: Genome
    born: int = 0
    parent: int | None = None
    # The episode in which its strategy was written, if a model wrote it.
    written_in: str | None = None
    # In the current generation.
    played: list[Played] = field(default_factory=list)

    @property
    def payoff(self) -> float | None:
        return fmean(each.total for each in self.played) if self.played else None


class Birth(NamedTuple):
    parent: Member
    # The kind that the newborn mutates into, if it does.
    mutant: MemberKind | None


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

    def tables(self, seats: int) -> list[list[Member]]:
        places = meetings(len(self.members), seats, self._design.games, self.stream("meetings"))
        return [[self.members[place] for place in table] for table in places]

    def select(self) -> dict[int, Birth]:
        """Return the birth that fills each place whose member is replaced."""
        parents = births(self._design, [member.payoff or 0.0 for member in self.members], self.stream("selection"))
        rng, chosen = self.stream("mutation"), {}
        for place, parent in parents.items():
            others = [kind for kind in self._kinds if kind.name != self.members[parent].genome.kind]
            mutant = rng.choice(others) if rng.random() < self._design.mutation else None
            chosen[place] = Birth(self.members[parent], mutant)
        return chosen

    def advance(self, chosen: Mapping[int, Birth], written: Mapping[int, tuple[str, str]]) -> None:
        """Start the next generation. `written` has, by parent's number, a new strategy and the episode it came from."""
        self.generation += 1
        for place, (parent, mutant) in chosen.items():
            strategy, episode = written.get(parent.number, (parent.genome.strategy, parent.written_in))
            genome = Genome(mutant.name, mutant.strategy) if mutant else Genome(parent.genome.kind, strategy)
            source = None if mutant else episode
            self.members[place] = Member(self._ever_born, genome, self.generation, parent.number, source)
            self._ever_born += 1
        for member in self.members:
            member.played = []

    def rows(self) -> list[dict[str, Any]]:
        """Return the current generation's rows of the lineage."""
        shared = {"arm": self._arm, "seed": self._seed, "generation": self.generation}
        return [
            shared
            | {"member": member.number, "kind": member.genome.kind, "parent": member.parent, "born": member.born}
            | {"strategy": member.genome.strategy or None, "written_in": member.written_in, "payoff": member.payoff}
            | {"episodes": [each.episode for each in member.played], "seats": [each.seat for each in member.played]}
            for member in self.members
        ]

    def stream(self, purpose: str) -> Random:
        return random_stream(self._seed, "population", self.generation, purpose)
