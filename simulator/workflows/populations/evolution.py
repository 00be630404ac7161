"""Evolves populations of players by selection on their payoffs."""

import contextlib
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from actors.base.type_checks import type_checked
from simulator.checks.estimating.forecast import dry_run
from simulator.checks.estimating.spending import cost_to_approve, require_budget
from simulator.runtime.allowance import Allowance
from simulator.runtime.launch import check_runnable
from simulator.runtime.on_ray.joined_cluster import cluster_address
from simulator.runtime.on_ray.local_cluster import local_cluster
from simulator.runtime.options import Options, options_from
from simulator.store.lineage import LINEAGE, describe_shares, mark_as_population, shares_of, write_lineage
from simulator.study.grid import Flags
from simulator.study.plan import models_of
from simulator.study.stored.backlog import Backlog
from simulator.study.study import Study, parse_seeds
from simulator.ui.paths import expand_user
from simulator.ui.terminal import log, printable
from simulator.workflows.populations.design import MemberKind, PopulationDesign, read_design
from simulator.workflows.populations.habitat import Habitat, habitats
from simulator.workflows.populations.population import Population
from simulator.workflows.populations.runner import STRATEGIES, GenerationRunner
from simulator.workflows.running import RunSeries, RunStopped


@dataclass(frozen=True)
class Evolution:
    """The result of `evolve`. Print it for a summary.

    Attributes:
        folder: The run folder, which holds the games and the table `lineage`.
        lineage: A row for each member of each generation, with its parent, its strategy and its mean payoff.
        shares: Each kind's mean share over the seeds, by arm and generation.
    """

    folder: Path
    lineage: pa.Table = field(repr=False)
    shares: pa.Table = field(repr=False)

    def __str__(self) -> str:
        return printable(f"{describe_shares(self.shares)}\n\nLineage (Parquet): {self.folder / 'lineage'}")


class _Prepared(NamedTuple):
    design: PopulationDesign
    kinds: list[MemberKind]
    # Each arm, with a population for each seed.
    arms: list[tuple[Habitat, list[Population]]]


@type_checked
def evolve(study: Study, out: str | PathLike[str], **options: Any) -> Evolution:
    """Play generations of the study's `population`, in which those who earn more have more children.

    Each seed of each arm is a population of its own.

    Args:
        study: The game and its settings, with a `population` in place of `players`.
        out: The run folder. Evolving into it again resumes, or adds generations and seeds.
        **options: The options of `run`.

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
    return evolve_with(study, Flags(), expand_user(out), options_from(options))


def evolve_with(study: Study, flags: Flags, out: Path, options: Options) -> Evolution:
    design, kinds, arms = prepared = _prepare(study, flags)
    check_runnable([arm for habitat, _ in arms for arm in habitat.samples.values()], options)
    series = RunSeries(Allowance(out))
    runners = [GenerationRunner(habitat, design, out, options, series) for habitat, _ in arms]
    _require_budget(runners, prepared, out, options)
    tables: list[pa.Table] = []
    # One cluster serves every arm, which would otherwise each start their own.
    with local_cluster() if options.on_ray and not cluster_address(options.address) else contextlib.nullcontext():
        try:
            for runner, (_, populations) in zip(runners, arms, strict=True):
                with runner.runtime:
                    _evolve_arm(runner, populations, design, tables, out, options)
        except (RunStopped, KeyboardInterrupt):
            if tables:
                write_lineage(out, pa.concat_tables(tables))
            raise
    lineage = pa.concat_tables(tables).combine_chunks()
    write_lineage(out, lineage)
    return Evolution(out, lineage, shares_of(lineage, [kind.name for kind in kinds]))


def estimate_evolution(study: Study, flags: Flags, out: Path, options: Options) -> str:
    """Return the size of a whole run, projected from its first generation. Nothing is played."""
    design, kinds, arms = _prepare(study, flags)
    firsts, handovers = [], 0
    for habitat, populations in arms:
        batch, _ = GenerationRunner(habitat, design, out, options, RunSeries(Allowance(out))).games(populations)
        firsts.append(dry_run(batch.plan, out / "unwritten", options))
        if design.handover and any(habitat.uses_model(kind.name) for kind in kinds):
            parents = 1 if design.selection == "moran" else len(populations[0].members)
            handovers += parents * len(populations) * (design.generations - 1)
    episodes, calls = (design.generations * sum(getattr(each, n) for each in firsts) for n in ("episodes", "calls"))
    dollars = design.generations * sum(each.cost or 0 for each in firsts)
    cost = "at an unknown cost" if any(each.cost is None for each in firsts) else f"for about ${dollars:,.2f}"
    text = f"At most {episodes:,} games. If every generation is like the first, they take {calls:,} calls, {cost}."
    return text + (f" Writing strategies adds up to {handovers:,} calls, and lengthens prompts." if handovers else "")


def _require_budget(runners: list[GenerationRunner], prepared: _Prepared, out: Path, options: Options) -> None:
    """Raise InputError if the run needs a budget, supposing that every generation is like the first."""
    samples = [arm for habitat, _ in prepared.arms for arm in habitat.samples.values()]
    if options.budget is None and models_of(samples):
        firsts = [runner.games(living)[0].plan for runner, (_, living) in zip(runners, prepared.arms, strict=True)]
        # Each arm is estimated as if all were like it, so that many small ones are not each taken for harmless.
        times = prepared.design.generations * len(firsts)
        costs = [
            cost_to_approve(each, Backlog(each, None, False), out / "unwritten", options, times) for each in firsts
        ]
        require_budget(sum(costs) / len(costs), samples, [out, out / STRATEGIES])


def _prepare(study: Study, flags: Flags) -> _Prepared:
    design, kinds = read_design(study.population)
    found = habitats(study, flags, design, kinds)
    for warning in dict.fromkeys(warning for habitat in found for warning in habitat.warnings):
        log.warning(warning)
    seeds = parse_seeds(study.seeds)
    return _Prepared(design, kinds, [(h, [Population(h.name, seed, design, kinds) for seed in seeds]) for h in found])


def _evolve_arm(
    runner: GenerationRunner,
    living: list[Population],
    design: PopulationDesign,
    tables: list[pa.Table],
    out: Path,
    options: Options,
) -> None:
    """Play an arm's generations, and add each one's rows to `tables`."""
    for generation in range(design.generations):
        playing = [population for population in living if not runner.is_settled(population)]
        if playing:
            if options.progress:
                log.info(f"generation {generation} of 0..{design.generations - 1}: {len(playing):,} populations play")
            runner.play(playing)
            mark_as_population(out)
        tables.append(pa.Table.from_pylist([row for population in living for row in population.rows()], LINEAGE))
        if not (living := playing) or generation + 1 == design.generations:
            return
        runner.breed(living)
