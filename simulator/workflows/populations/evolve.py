"""Evolves populations of players by selection on their payoffs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

import pyarrow as pa

from actors.base.type_checks import type_checked
from simulator.analysis.reading.episode import Episode
from simulator.results import load
from simulator.runtime.options import Options, options_from
from simulator.store.lineage import LINEAGE, mark_as_population, write_lineage
from simulator.study.arm import notice_for
from simulator.study.plan import Plan, models_of
from simulator.study.study import Study, parse_seeds
from simulator.ui.paths import expand_user
from simulator.ui.terminal import log, printable
from simulator.workflows.populations.habitat import Batch, Habitat, Record, habitats
from simulator.workflows.populations.population import Member, Population, read_design
from simulator.workflows.populations.shares import describe_shares, shares_of
from simulator.workflows.running import RunStopped
from simulator.workflows.session import Session, rewritten

_STRATEGIES = "strategies"
# A parent is reminded of this many games, each cut to its opening and its end.
_GAMES_RECALLED = 3
_OPENING_CHARACTERS, _END_CHARACTERS = 3000, 3000


@dataclass(frozen=True)
class Evolution:
    """The result of `evolve`. Print it for a summary.

    Attributes:
        folder: The run folder, which holds the games and the table `lineage`.
        lineage: A row for each member of each generation, with its parent, its strategy and its mean payoff.
        shares: Each kind's mean share over the seeds, by arm and generation.
        notice: What must be said with these if the practice model took part, and otherwise "".
    """

    folder: Path
    lineage: pa.Table = field(repr=False)
    shares: pa.Table = field(repr=False)
    notice: str = ""

    def __str__(self) -> str:
        parts = [describe_shares(self.shares), self.notice, f"Lineage (Parquet): {self.folder / 'lineage'}"]
        return printable("\n\n".join(filter(None, parts)))


@type_checked
def evolve(study: Study, out: str | PathLike[str], **options: Any) -> Evolution:
    """Play generations of the study's `population`, in which those who earn more have more children.

    Each seed of each arm is a population of its own.

    Args:
        study: The game and its settings, with a `population` in place of `players`.
        out: The run folder. Evolving into it again resumes, or adds generations and seeds.
        **options: The options of running, as in `Options`.

    Returns:
        The lineage, and the shares of the kinds.

    Raises:
        InputError: If the study or its population is invalid.
        RunStopped: If episodes are left unfinished or have failed.

    Example:
        ```python
        population = {"members": {"tit-for-tat": 3, "always-defect": 3}, "generations": 20}
        print(evolve(Study(scenario="prisoners-dilemma", seeds=10, population=population), "runs/moran"))
        ```
    """
    return _Breeder(study, expand_user(out), options_from(options)).evolve()


def estimate_evolve(study: Study, out: Path, **options: Any) -> str:
    """Return the size of a whole run, projected from its first generation. Nothing is played."""
    return _Breeder(study, out, options_from(options)).estimate()


class _Breeder:
    """Advances the populations of one arm in step, so that a generation of all of them is one run."""

    def __init__(self, study: Study, out: Path, options: Options) -> None:
        self._out = out
        self._design, self._kinds = read_design(study.population)
        found = habitats(study, self._design, self._kinds)
        for warning in dict.fromkeys(warning for habitat in found for warning in habitat.warnings):
            log.warning(warning)
        seeds = parse_seeds(study.seeds)
        self._populations: dict[Habitat, list[Population]] = {}
        for habitat in found:
            self._populations[habitat] = [Population(habitat.name, seed, self._design, self._kinds) for seed in seeds]
        samples = [arm for habitat in found for arm in habitat.samples.values()]
        self._session = Session(options, [out, out / _STRATEGIES], samples)
        self._lineage: list[pa.Table] = []

    def estimate(self) -> str:
        design, handovers = self._design, 0
        for habitat, populations in self._populations.items():
            if design.handover and any(map(habitat.uses_model, habitat.samples)):
                parents = 1 if design.selection == "moran" else len(populations[0].members)
                handovers += parents * len(populations) * (design.generations - 1)
        games, calls, cost = self._session.estimate(self._first_generations(), design.generations)
        text = f"At most {games:,} games. If every generation is like the first, they take {calls:,} calls, {cost}."
        if handovers:
            text += f" Writing strategies adds up to {handovers:,} calls, and lengthens prompts."
        return text

    def evolve(self) -> Evolution:
        self._session.check(self._first_generations(), self._design.generations)
        try:
            with self._session:
                for habitat, populations in self._populations.items():
                    self._evolve_arm(habitat, populations)
                    self._session.runtime.stop_actors()  # The next arm may need their memory for another model.
        except (RunStopped, KeyboardInterrupt):
            if self._lineage:
                write_lineage(self._out, pa.concat_tables(self._lineage))
            raise
        lineage = pa.concat_tables(self._lineage).combine_chunks()
        write_lineage(self._out, lineage)
        notice = notice_for(arm.settings for habitat in self._populations for arm in habitat.samples.values())
        return Evolution(self._out, lineage, shares_of(lineage, [kind.name for kind in self._kinds]), notice)

    def _first_generations(self) -> Iterator[Plan]:
        return (_games(habitat, populations)[1].plan for habitat, populations in self._populations.items())

    def _evolve_arm(self, habitat: Habitat, living: list[Population]) -> None:
        last = self._design.generations - 1
        for generation in range(last + 1):
            playing = [population for population in living if not self._is_settled(habitat, population)]
            if playing:
                if self._session.options.progress:
                    log.info(f"generation {generation} of 0..{last}: {len(playing):,} populations play")
                self._play_games(habitat, playing)
            rows = [row for population in living for row in population.rows()]
            self._lineage.append(pa.Table.from_pylist(rows, LINEAGE))
            living = playing
            if not living or generation == last:
                return
            self._breed(habitat, living)

    def _is_settled(self, habitat: Habitat, population: Population) -> bool:
        """Return whether one kind of bot has taken over for good, so that there is nothing more to play."""
        kind, *others = {member.genome.kind for member in population.members}
        return bool(population.generation) and not (others or self._design.mutation or habitat.uses_model(kind))

    def _play_games(self, habitat: Habitat, populations: Sequence[Population]) -> None:
        tables, batch = _games(habitat, populations)
        for members, episodes in zip(tables, self._play(batch, self._out), strict=True):
            for seat, member in enumerate(members):
                member.played += [(episode, seat) for episode in episodes]
        mark_as_population(self._out)

    def _breed(self, habitat: Habitat, populations: Sequence[Population]) -> None:
        """Select, let each parent that has a model write one strategy for its children, and start a generation."""
        requests, families = [], list[list[Member]]()
        for population in populations:
            heirs: dict[int, list[Member]] = {}
            for child, parent in population.breed():
                if not (self._design.handover and habitat.uses_model(parent.genome.kind)):
                    continue
                if parent.number not in heirs:
                    seed = population.episode_seed("handover", parent.number)
                    requests.append((parent.genome, _recalled_games(habitat, population, parent), seed))
                heirs.setdefault(parent.number, []).append(child)
            families += heirs.values()
            population.generation += 1
        written = self._play(habitat.handovers(requests), self._out / _STRATEGIES) if requests else []
        for children, (episode,) in zip(families, written, strict=True):
            for child in children:
                child.genome = child.genome._replace(strategy=rewritten(episode))
                child.written_in = episode.episode

    def _play(self, batch: Batch, folder: Path) -> list[list[Episode]]:
        played = self._session.play(batch.plan, folder, progress=bool(models_of(batch.plan.arms)))
        # To select without a failed game would favour whoever was about to lose it.
        if errors := [episode.error for episode in played.values() if episode.error]:
            cause = " ".join(errors[0].split()).rstrip(".")
            raise RunStopped(
                f"selection needs every episode, and {len(errors)} in {folder} failed, as in: {cause}. "
                "Add --retry-failed to play those again.",
                load(folder),
            )
        return [[played[place] for place in places] for places in batch.episodes]


def _games(habitat: Habitat, populations: Sequence[Population]) -> tuple[list[list[Member]], Batch]:
    """Return the members at each table of the current generation, and the plan of their games."""
    games = [game for population in populations for game in population.games(habitat.seats)]
    requests = [(tuple(member.genome for member in members), seed) for members, seed in games]
    return [members for members, _ in games], habitat.games(requests)


def _recalled_games(habitat: Habitat, population: Population, parent: Member) -> list[Record]:
    rng = population.stream(f"recollection {parent.number}")
    return [
        (habitat.total_as_shown(episode.payoffs[seat]), _recollection(episode, seat))
        for episode, seat in rng.sample(parent.played, min(len(parent.played), _GAMES_RECALLED))
    ]


def _recollection(episode: Episode, seat: int) -> str:
    """Return a seat's last prompt and reply in a game. Made of nothing else, it holds only what the seat knew."""
    calls = [c for c in episode.calls if (c.seat, c.role, c.attempt) == (seat, "player", episode.attempt)]
    if not calls:
        return ""
    last = max(calls, key=lambda call: (call.round, len(call.prompt)))
    text = "\n\n".join([*(message["text"] for message in last.messages), last.reply])
    if len(text) <= _OPENING_CHARACTERS + _END_CHARACTERS:
        return text
    return f"{text[:_OPENING_CHARACTERS]}\n[...]\n{text[-_END_CHARACTERS:]}"
