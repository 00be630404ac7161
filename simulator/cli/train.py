"""`mindmeet train`."""

from pathlib import Path
from typing import Annotated

from simulator.cli.shared_flags import NO_FLAGS, NO_OPTIONS, DryRun, RunOptions, StudyFlags, Target
from simulator.ui.defaults import TRAINING_EPISODES
from simulator.ui.flags import flag


def train(
    target: Target,
    /,
    *,
    flags: StudyFlags = NO_FLAGS,
    episodes: Annotated[int, flag("N", "The most that the search may play.")] = TRAINING_EPISODES,
    coach: Annotated[str | None, flag("SPEC", "The rewriting model, if not the moderator's.")] = None,
    out: Annotated[str | None, flag("DIR", "By default runs/train-NAME. A rerun resumes it.")] = None,
    dry_run: DryRun = False,
    options: RunOptions = NO_OPTIONS,
) -> None:
    """Improve the llm moderator's instructions, and test the result on games that it never saw."""
    from simulator.ui.paths import run_folder
    from simulator.workflows.training.train import estimate_train, train

    path = run_folder(out or None, f"train-{Path(target).stem}")
    workflow = estimate_train if dry_run else train
    print(workflow(flags.study(target), path, episodes=episodes, coach=coach, **vars(options)))
