"""The classes and functions that games are written with."""

try:
    import actors.base  # noqa: F401
except ModuleNotFoundError as error:
    if not (error.name or "").startswith("actors."):
        raise
    raise ImportError("a file or folder of yours named 'actors' shadows mindmeet's package. Rename it.") from None

from scenarios.framework.beliefs import Beliefs
from scenarios.framework.catalogue import Catalogue
from scenarios.framework.channel import Channel
from scenarios.framework.expected_payoffs import PayoffTable
from scenarios.framework.experiment import (
    Experiment,
    RepeatedExperiment,
    each_round,
    rating_phase,
    record_voluntary,
    talk_phase,
)
from scenarios.framework.noise import Noise
from scenarios.framework.report_spec import Published, ReportSpec, RoundChart
from scenarios.framework.roles import Roles
from scenarios.framework.scenario import Item, Scenario, ScenarioContext, Traits, scenario_context
from scenarios.framework.seat import Seat
from scenarios.framework.steps import Steps
from scenarios.framework.table import Table
from scenarios.framework.voting import Vote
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
    "each_round",
    "rating_phase",
    "record_voluntary",
    "scenario_context",
    "talk_phase",
]
