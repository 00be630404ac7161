"""`mindmeet train` and `mindmeet evolve`, which each play a series of runs."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

from actors.base.errors import InputError
from simulator.cli.shared_flags import NO_FLAGS, NO_OPTIONS, DryRun, RunOptions, StudyFlags, Target
from simulator.ui.flags import flag


def train(
    target: Target,
    /,
    *,
    flags: StudyFlags = NO_FLAGS,
    episodes: Annotated[int, flag("N", "The most that the search may play.")] = 500,
    coach: Annotated[str | None, flag("SPEC", "The rewriting model, if not the moderator's.")] = None,
    out: Annotated[str | None, flag("DIR", "By default runs/train-NAME. A rerun resumes it.")] = None,
    dry_run: DryRun = False,
    options: RunOptions = NO_OPTIONS,
) -> int:
    """Improve the llm moderator's instructions, and test the result on games that it never saw."""
    from simulator.checks.before_run import dry_run as estimate_plan
    from simulator.cli.outcome import exit_status
    from simulator.study.grid import Flags
    from simulator.ui.paths import run_folder
    from simulator.workflows.running import RunStopped
    from simulator.workflows.training.splits import size
    from simulator.workflows.training.train import prepare_training
    from simulator.workflows.training.train import train as train_moderator

    study, path = flags.study(target), run_folder(out or None, f"train-{Path(target).stem}")
    if dry_run:
        trials, games = prepare_training(study, Flags(), path, episodes, coach, options)
        whole, most = estimate_plan(trials.start, path / "unwritten", options), episodes + 2 * size(games.test)
        share = most / whole.episodes
        cost = "at an unknown cost" if whole.cost is None else f"for about ${whole.cost * share:,.2f}"
        print(f"At most {most:,} episodes, the test's included: about {whole.calls * share:,.0f} calls, {cost}.")
        return 0
    try:
        print(train_moderator(study, path, episodes=episodes, coach=coach, **vars(options)))
    except RunStopped as stop:
        return exit_status(str(stop))
    return 0


def evolve(
    target: Target,
    /,
    *,
    flags: StudyFlags = NO_FLAGS,
    member: Annotated[Sequence[str], flag("SPEC=N", "N founders of this player. Once for each kind.")] = (),
    generations: Annotated[int | None, flag("N", "How many are played. By default 10.")] = None,
    selection: Annotated[str | None, flag("RULE", "moran (default), proportional or truncation.")] = None,
    moderator: Annotated[str | None, flag("SPEC", "The moderator of every game, if any.", once=True)] = None,
    out: Annotated[str | None, flag("DIR", "By default runs/evolve-NAME. A rerun resumes it.")] = None,
    dry_run: DryRun = False,
    options: RunOptions = NO_OPTIONS,
) -> int:
    """Play generations of a population, in which those who earn more have more children."""
    from simulator.cli.outcome import exit_status
    from simulator.study.grid import Flags
    from simulator.ui.paths import run_folder
    from simulator.workflows.populations.evolve import estimate_evolution
    from simulator.workflows.populations.evolve import evolve as evolve_population
    from simulator.workflows.running import RunStopped

    study, path = flags.study(target, moderator), run_folder(out or None, f"evolve-{Path(target).stem}")
    given = {"members": _members(member) or None, "generations": generations, "selection": selection}
    overrides = {key: value for key, value in given.items() if value is not None}
    study = dataclasses.replace(study, population={**study.population, **overrides})
    if dry_run:
        print(estimate_evolution(study, Flags(), path, options))
        return 0
    try:
        print(evolve_population(study, path, **vars(options)))
    except RunStopped as stop:
        return exit_status(str(stop))
    return 0


def _members(typed: Sequence[str]) -> dict[str, Any]:
    from simulator.study.loading.user_files import names_a_file

    members: dict[str, Any] = {}
    for entry in typed:
        name, _, count = entry.rpartition("=")
        if not name or not count.isdecimal() or name in members:
            raise InputError(f"--member takes PLAYER=COUNT, once for each player, as in grim=3, not {entry!r}.")
        # A typed path starts at the working directory, and not at the study file.
        player = str(Path(name).expanduser().absolute()) if names_a_file(name) else name
        members[name] = {"count": int(count), "player": player}
    return members
