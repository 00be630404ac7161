"""The classes and functions that games are written with."""

try:
    import actors.base  # noqa: F401
except ModuleNotFoundError as error:
    if not (error.name or "").startswith("actors."):
        raise
    raise ImportError("a file or folder of yours named 'actors' shadows mindmeet's package. Rename it.") from None

from scenarios.framework.expected_payoffs import PayoffTable
from scenarios.framework.experiment import (
    Experiment,
    RepeatedExperiment,
    each_round,
    rating_phase,
    record_voluntary,
    talk_phase,
)
from scenarios.framework.group import Channel, Group, Vote
from scenarios.framework.report_spec import Published, ReportSpec, RoundChart
from scenarios.framework.scenario import Catalogue, Item, Scenario, ScenarioContext, Traits, scenario_context
from scenarios.framework.secrets import Secrets
from scenarios.framework.table import Seat, Table
from scenarios.framework.table_parts import Beliefs, Noise, Roles, Steps
from scenarios.matrix import Matrix, MatrixGame

__all__ = [
    "Beliefs",
    "Catalogue",
    "Channel",
    "Experiment",
    "Group",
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
    "Secrets",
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
