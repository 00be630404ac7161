"""One population: its members, and the rows of its lineage."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from random import Random
from statistics import fmean
from typing import Any, NamedTuple

from actors.base.random_streams import derive_seed, random_stream
from simulator.analysis.reading.episode import Episode
from simulator.study.loading.fingerprint import digest
from simulator.workflows.populations.design import MemberKind, PopulationDesign, births, meetings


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
