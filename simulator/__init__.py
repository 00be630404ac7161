"""What a researcher calls: describe a study, run it, read the results."""

import importlib as _importlib
import typing as _typing

try:
    from actors.errors import InputError
except ModuleNotFoundError as error:
    if not (error.name or "").startswith("actors."):
        raise
    raise ImportError("a file or folder of yours named 'actors' shadows mindmeet's package. Rename it.") from None

if _typing.TYPE_CHECKING:
    from simulator.conformance import Conformance, check
    from simulator.estimating import Estimate, estimate
    from simulator.forking import fork
    from simulator.results.episode import Episode
    from simulator.results.results import Results, load
    from simulator.running import RunStopped, run
    from simulator.study.study import Study
    from simulator.training.training import Training, train

__all__ = [
    "Conformance",
    "Episode",
    "Estimate",
    "InputError",
    "Results",
    "RunStopped",
    "Study",
    "Training",
    "check",
    "estimate",
    "fork",
    "load",
    "run",
    "train",
]

# Imported on first use, so that neither `mindmeet --help` nor a Ray actor pays for Arrow.
_HOMES = {
    "Conformance": "conformance",
    "check": "conformance",
    "Episode": "results.episode",
    "Estimate": "estimating",
    "estimate": "estimating",
    "fork": "forking",
    "Results": "results.results",
    "load": "results.results",
    "RunStopped": "running",
    "run": "running",
    "Training": "training.training",
    "train": "training.training",
    "Study": "study.study",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'simulator' has no attribute {name!r}")
    return getattr(_importlib.import_module(f"simulator.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
