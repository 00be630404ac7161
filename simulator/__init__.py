"""What a researcher calls: describe a study, run it, read the results."""

import importlib as _importlib
import typing as _typing

try:
    from actors.base.errors import InputError
except ModuleNotFoundError as error:
    if not (error.name or "").startswith("actors."):
        raise
    raise ImportError("a file or folder of yours named 'actors' shadows mindmeet's package. Rename it.") from None

if _typing.TYPE_CHECKING:
    from simulator.analysis.leaderboard import Leaderboard
    from simulator.analysis.reading.episode import Episode
    from simulator.checks.estimating.forecast import Estimate, estimate
    from simulator.checks.scenario.checking import check
    from simulator.checks.scenario.findings import Conformance
    from simulator.results import Results, load
    from simulator.study.study import Study
    from simulator.workflows.environments.factory import parallel_env
    from simulator.workflows.exporting.exporting import export
    from simulator.workflows.exporting.replay import replay
    from simulator.workflows.forking import fork
    from simulator.workflows.judging.judging import judge
    from simulator.workflows.pilot import pilot
    from simulator.workflows.populations.evolution import Evolution, evolve
    from simulator.workflows.running import RunStopped, run
    from simulator.workflows.training.training import Training, train

__all__ = [
    "Conformance",
    "Episode",
    "Estimate",
    "Evolution",
    "InputError",
    "Leaderboard",
    "Results",
    "RunStopped",
    "Study",
    "Training",
    "check",
    "estimate",
    "evolve",
    "export",
    "fork",
    "judge",
    "load",
    "parallel_env",
    "pilot",
    "replay",
    "run",
    "train",
]

# Imported on first use, so that neither `mindmeet --help` nor a Ray actor pays for Arrow.
_MODULE_OF = {
    "Conformance": "checks.scenario.findings",
    "check": "checks.scenario.checking",
    "Episode": "analysis.reading.episode",
    "Estimate": "checks.estimating.forecast",
    "estimate": "checks.estimating.forecast",
    "pilot": "workflows.pilot",
    "fork": "workflows.forking",
    "Evolution": "workflows.populations.evolution",
    "evolve": "workflows.populations.evolution",
    "export": "workflows.exporting.exporting",
    "replay": "workflows.exporting.replay",
    "judge": "workflows.judging.judging",
    "Leaderboard": "analysis.leaderboard",
    "parallel_env": "workflows.environments.factory",
    "Results": "results",
    "load": "results",
    "RunStopped": "workflows.running",
    "run": "workflows.running",
    "Training": "workflows.training.training",
    "train": "workflows.training.training",
    "Study": "study.study",
}


def __getattr__(name: str) -> object:
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'simulator' has no attribute {name!r}")
    return getattr(_importlib.import_module(f"simulator.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return __all__
