"""The games. Each is an async script that runs at a table."""

try:
    from scenarios.base import Scenario
except ModuleNotFoundError as error:
    if not (error.name or "").startswith("actors."):
        raise
    raise ImportError("a file or folder of yours named 'actors' shadows mindmeet's package. Rename it.") from None
from scenarios.matrix.game import MatrixGame
from scenarios.matrix.matrix import Matrix
from scenarios.seat import Seat
from scenarios.table import Table

__all__ = ["Matrix", "MatrixGame", "Scenario", "Seat", "Table"]
