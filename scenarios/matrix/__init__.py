"""The matrix games, their theory, and the files that their payoffs are read from."""

from scenarios.matrix.game import MatrixGame, RepeatedGame
from scenarios.matrix.matrix import Matrix
from scenarios.matrix.variations import honours

__all__ = ["Matrix", "MatrixGame", "RepeatedGame", "honours"]
