"""The matrix games that other games derive from."""

from scenarios.matrix.game import MatrixGame, RepeatedGame, record_coordination, share_matched
from scenarios.matrix.matrix import Matrix, Payoffs
from scenarios.matrix.presets import CLASSIC_GAMES
from scenarios.matrix.variations import describe_length, with_chances

__all__ = [
    "CLASSIC_GAMES",
    "Matrix",
    "MatrixGame",
    "Payoffs",
    "RepeatedGame",
    "describe_length",
    "record_coordination",
    "share_matched",
    "with_chances",
]
