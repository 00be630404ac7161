"""`mindmeet train`."""

import argparse
from pathlib import Path

from simulator.checks.estimating.forecast import dry_run
from simulator.cli.run import exit_status, run_options, study_and_flags
from simulator.ui.paths import run_folder
from simulator.workflows.running import RunStopped
from simulator.workflows.training.search import size
from simulator.workflows.training.training import prepare_training, train_with


def command(args: argparse.Namespace) -> int:
    out = run_folder(args.out or None, f"train-{Path(args.target).stem}")
    (study, flags), options = study_and_flags(args), run_options(args)
    job = (study, flags, out, args.episodes, args.coach, options)
    if args.dry_run:
        trials, games = prepare_training(*job)
        whole, most = dry_run(trials.start, out / "unwritten", options), args.episodes + 2 * size(games.test)
        share = most / whole.episodes
        cost = "at an unknown cost" if whole.cost is None else f"for about ${whole.cost * share:,.2f}"
        print(f"At most {most:,} episodes, the test's included: about {whole.calls * share:,.0f} calls, {cost}.")
        return 0
    try:
        print(train_with(*job))
    except RunStopped as stop:
        return exit_status(str(stop), failures=())
    return 0
