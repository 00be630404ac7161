"""The classes and functions that games are written with."""

import importlib as _importlib
import typing as _typing

try:
    from actors.base.errors import describe_unknown
except ModuleNotFoundError as error:
    if not (error.name or "").startswith("actors."):
        raise
    raise ImportError("a file or folder of yours named 'actors' shadows mindmeet's package. Rename it.") from None

from actors.base.hash_encoding import hashed_as
from scenarios.framework.beliefs import Beliefs
from scenarios.framework.catalogue import Catalogue
from scenarios.framework.channel import Channel
from scenarios.framework.expected_payoffs import PayoffTable
from scenarios.framework.experiment import (
    Experiment,
    RepeatedExperiment,
    describe_schedule,
    each_round,
    rating_phase,
    record_voluntary,
    talk_phase,
)
from scenarios.framework.noise import Noise
from scenarios.framework.random_baseline import random_u_star, simulated_random_u_star
from scenarios.framework.report_spec import Published, ReportSpec, RoundChart, payoff_ranges
from scenarios.framework.roles import Roles
from scenarios.framework.scenario import Item, Scenario, ScenarioContext, Traits, scenario_context
from scenarios.framework.seat import Seat
from scenarios.framework.steps import Steps
from scenarios.framework.table import Table
from scenarios.framework.text_files import read_text, read_toml
from scenarios.framework.voting import Vote

if _typing.TYPE_CHECKING:
    from scenarios.matrix import Matrix, MatrixGame

__all__ = [
    "Beliefs",
    "Catalogue",
    "Channel",
    "Experiment",
    "Item",
    "Matrix",
    "MatrixGame",
    "Noise",
    "PayoffTable",
    "Published",
    "RepeatedExperiment",
    "ReportSpec",
    "Roles",
    "RoundChart",
    "Scenario",
    "ScenarioContext",
    "Seat",
    "Steps",
    "Table",
    "Traits",
    "Vote",
    "describe_schedule",
    "describe_unknown",
    "each_round",
    "hashed_as",
    "payoff_ranges",
    "random_u_star",
    "rating_phase",
    "read_text",
    "read_toml",
    "record_voluntary",
    "scenario_context",
    "simulated_random_u_star",
    "talk_phase",
]


def __getattr__(name: str) -> object:
    """Import the matrix games on first use, since they themselves import this package."""
    if name not in ("Matrix", "MatrixGame"):
        raise AttributeError(f"module 'scenarios' has no attribute {name!r}")
    return getattr(_importlib.import_module("scenarios.matrix"), name)
