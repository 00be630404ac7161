"""`mindmeet evolve`."""

import argparse
import dataclasses
from pathlib import Path
from typing import Any

from actors.base.errors import InputError
from simulator.cli.run import exit_status, run_options, study_and_flags
from simulator.study.user_files import names_a_file
from simulator.ui.paths import run_folder
from simulator.workflows.populations.evolution import estimate_evolution, evolve_with
from simulator.workflows.running import RunStopped


def command(args: argparse.Namespace) -> int:
    out = run_folder(args.out or None, f"evolve-{Path(args.target).stem}")
    (study, flags), options = study_and_flags(args), run_options(args)
    given = {"members": _members(args.member) or None, "generations": args.generations, "selection": args.selection}
    population = {**study.population, **{key: value for key, value in given.items() if value is not None}}
    job = (dataclasses.replace(study, population=population), flags, out, options)
    try:
        print(estimate_evolution(*job) if args.dry_run else evolve_with(*job))
    except RunStopped as stop:
        return exit_status(str(stop), failures=())
    return 0


def _members(typed: list[str]) -> dict[str, Any]:
    members: dict[str, Any] = {}
    for entry in typed:
        name, _, count = entry.rpartition("=")
        if not name or not count.isdecimal() or name in members:
            raise InputError(f"--member takes PLAYER=COUNT, once for each player, as in grim=3, not {entry!r}.")
        # A typed path starts at the working directory, and not at the study file.
        members[name] = {
            "count": int(count),
            "player": str(Path(name).expanduser().absolute()) if names_a_file(name) else name,
        }
    return members
