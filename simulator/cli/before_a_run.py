"""The commands that prepare for a run: `list`, `check`, `bench` and `install`."""

import sys
from collections.abc import Sequence
from typing import Annotated, Literal

from cyclopts import Parameter

from actors.base.errors import InputError
from simulator.cli.shared_flags import BaseUrl, argument, typed_settings
from simulator.ui.flags import flag


def list_names(
    name: Annotated[str | None, argument("NAME", "A scenario, player or moderator, or `model`.")] = None, /
) -> None:
    """List the built-in names, or one's settings."""
    from simulator.cli.listing import details, overview

    print("\n".join(overview() if name is None else details(name)).rstrip())


def check(
    target: Annotated[str | None, argument("SCENARIO", "FILE.py:Class, or a built-in name.")] = None,
    /,
    *,
    model: Annotated[str | None, flag("SPEC", "A model to check, instead of a scenario.")] = None,
    base_url: BaseUrl = None,
    set: Annotated[Sequence[str], flag("KEY=VALUE", "A setting of the scenario or the model.")] = (),
    seeds: Annotated[str | None, flag("N|A..B", "The scenario's seeds to play. By default 8.")] = None,
) -> int:
    """Check a scenario or a model before you pay for a study of it.

    Does the scenario play, repeat, keep its secrets and pay as it declares? That calls no model.

    What does the model's server support, and does it understand games? That takes about 45 short calls.
    """
    from simulator.checks.model_check import check_model
    from simulator.checks.scenario.conformance import SEEDS, check_study
    from simulator.study.study import Study

    if bool(target) == bool(model):
        raise InputError("check takes either a scenario or --model SPEC. See `mindmeet check --help`.")
    if model:
        if seeds:
            raise InputError("--seeds is for checking a scenario. A model is always asked the same questions.")
        print(check_model(typed_settings(set, model, base_url)))
        return 0
    if base_url:
        raise InputError("--base-url is for checking a model. Checking a scenario calls no server.")
    study = Study(seeds=SEEDS if seeds is None else seeds).with_flags(target, settings=typed_settings(set))
    found = check_study(study)
    print(found)
    return 1 if found.faults else 0


def bench(
    *,
    model: Annotated[str, flag("vllm/REPO_OR_DIR", "The model, which is loaded twice in turn.", once=True)],
    set: Annotated[Sequence[str], flag("model.KEY=VALUE", "A setting of the model.")] = (),
    episodes: Annotated[int | None, flag("N", "Of 31 calls each. By default 4 times max_num_seqs, or 512.")] = None,
) -> int:
    """Measure tokens a second on this machine's GPU, beside bare vLLM's."""
    from simulator.ui.terminal import printable
    from simulator.workflows.benchmarking.comparison import BenchStopped, compare_with_bare_engine

    try:
        print(printable(compare_with_bare_engine(typed_settings(set, model), episodes)))
    except BenchStopped as stop:
        print(printable(f"mindmeet: stopped early: {stop}"), file=sys.stderr)
        return 1
    return 0


def install(what: Annotated[Literal["meltingpot"], Parameter(help="What to install.")], /) -> None:
    """Install Melting Pot's engine, without TensorFlow."""
    from scenarios.meltingpot.engine.upstream import install

    print(f"Installed Melting Pot, without TensorFlow or the trained bots, in {install()}")
