"""Plays generations. Every game and strategy is a stored episode, so a run that starts again replays for free."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from simulator.analysis.reading.episode import Episode
from simulator.runtime.calls.budget import spent_so_far
from simulator.runtime.kept_runtime import KeptRuntime
from simulator.runtime.options import Options
from simulator.store.folder import is_run_folder
from simulator.study.plan import models_of
from simulator.workflows.populations.design import PopulationDesign
from simulator.workflows.populations.habitat import Batch, Genome, Habitat
from simulator.workflows.populations.handover import GAMES_RECALLED, recollection
from simulator.workflows.populations.population import Birth, Member, Played, Population
from simulator.workflows.running import RunSeries, execute, results_or_raise

STRATEGIES = "strategies"


class GenerationRunner:
    """Advances the populations of one habitat in step, so that a generation of all of them is one batch."""

    def __init__(
        self, habitat: Habitat, design: PopulationDesign, out: Path, options: Options, series: RunSeries
    ) -> None:
        self._habitat, self._design, self._out, self._options = habitat, design, out, options
        self._series = series
        self._models = list(models_of(habitat.samples.values()).values())
        # Play within its block, which holds the cluster and the loaded models from one generation to the next.
        self.runtime = KeptRuntime()
        # The current generation's games, by id.
        self._episodes: dict[str, Episode] = {}

    def is_settled(self, population: Population) -> bool:
        """Return whether one kind of bot has taken over for good, so that there is nothing more to play."""
        kind, *others = {member.genome.kind for member in population.members}
        return bool(population.generation) and not (others or self._design.mutation or self._habitat.uses_model(kind))

    def games(self, populations: Sequence[Population]) -> tuple[Batch, list[tuple[list[Member], int]]]:
        """Plan the current generation. Returns the batch, and each game's members and seed."""
        tables = [
            (members, population.episode_seed("game", index))
            for population in populations
            for index, members in enumerate(population.tables(self._habitat.seats))
        ]
        return self._habitat.games([(tuple(m.genome for m in members), seed) for members, seed in tables]), tables

    def play(self, populations: Sequence[Population]) -> None:
        """Play the current generation, and credit each member with its games."""
        batch, tables = self.games(populations)
        episodes, self._episodes = self._execute(batch, self._out), {}
        for (members, seed), conditions in zip(tables, batch.conditions, strict=True):
            for episode in (episodes[condition, seed] for condition in conditions):
                self._episodes[episode.episode] = episode
                for seat, member in enumerate(members):
                    member.played.append(Played(episode.episode, seat, episode.payoffs[seat]))

    def breed(self, populations: Sequence[Population]) -> None:
        """Select, let each parent that has a model write one strategy for its children, and start a generation."""
        chosen = [population.select() for population in populations]
        writers = [
            (index, parent, population.episode_seed("handover", parent.number))
            for index, population in enumerate(populations)
            for parent in self._writers(list(chosen[index].values()))
        ]
        written: list[dict[int, tuple[str, str]]] = [{} for _ in populations]
        if writers:
            requests = [self._request(populations[index], parent, seed) for index, parent, seed in writers]
            batch = self._habitat.handovers(requests)
            episodes = self._execute(batch, self._out / STRATEGIES)
            for (index, parent, seed), (condition,) in zip(writers, batch.conditions, strict=True):
                episode = episodes[condition, seed]
                written[index][parent.number] = (" ".join(episode.moves[0].action.split()), episode.episode)
        for population, births, strategies in zip(populations, chosen, written, strict=True):
            population.advance(births, strategies)

    def _writers(self, births: Sequence[Birth]) -> list[Member]:
        parents = {birth.parent.number: birth.parent for birth in births if not birth.mutant and self._design.handover}
        return [parent for parent in parents.values() if self._habitat.uses_model(parent.genome.kind)]

    def _request(self, population: Population, parent: Member, seed: int) -> tuple[Genome, Sequence[Any], int]:
        rng = population.stream(f"recollection {parent.number}")
        records = [
            (self._habitat.total_as_shown(total), recollection(self._episodes[episode], seat))
            for episode, seat, total in rng.sample(parent.played, min(len(parent.played), GAMES_RECALLED))
        ]
        return parent.genome, records, seed

    def _execute(self, batch: Batch, folder: Path) -> dict[tuple[str, int], Episode]:
        options = dataclasses.replace(self._options, progress=self._options.progress and bool(self._models))
        other = self._out / STRATEGIES if folder == self._out else self._out
        if options.budget is not None and is_run_folder(other):  # One budget covers both folders.
            options = dataclasses.replace(options, budget=max(options.budget - spent_so_far(other, self._models), 0))
        outcome = execute(batch.plan, folder, options, self.runtime, self._series)
        # To select without a failed game would favour whoever was about to lose it.
        if not outcome.stopped and (errors := outcome.data.episodes["error"].drop_null()):
            outcome = outcome._replace(
                stopped=f"selection needs every episode, and {len(errors)} in {folder} failed, as in: "
                f"{' '.join(errors[0].as_py().split()).rstrip('.')}. Add --retry-failed to play those again."
            )
        planned_as = {
            now.condition: arm.condition for now, arm in zip(outcome.planned.arms, batch.plan.arms, strict=True)
        }
        return {(planned_as[episode.condition], episode.seed): episode for episode in results_or_raise(outcome)}
