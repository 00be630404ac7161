"""What a game gives a planning moderator, and the algorithms that such a moderator plans with."""

from actors.planning.game_model import ApproximateCounts, Departure, GameModel, Option, PendingMove, Schedule, Totals
from actors.planning.matrix_model import MatrixModel, game_model_of
from actors.planning.plan_search import Response
from actors.planning.simulation import Simulation

__all__ = [
    "ApproximateCounts",
    "Departure",
    "GameModel",
    "MatrixModel",
    "Option",
    "PendingMove",
    "Response",
    "Schedule",
    "Simulation",
    "Totals",
    "game_model_of",
]
