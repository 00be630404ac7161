"""The matrix game that a stored arm played, as data."""

from typing import NamedTuple

from scenarios.matrix.game import MatrixGame, RepeatedGame
from scenarios.matrix.matrix import Payoffs
from simulator.study.arm import StoredArm
from simulator.study.loading.components import registered
from simulator.study.stored_arms.rebuild import built_from_settings


class StageGame(NamedTuple):
    # By seat, as `moves.action` names them.
    actions: tuple[tuple[str, ...], tuple[str, ...]]
    # payoffs[i][j] is (seat 0's, seat 1's) when seat 0 takes its action i and seat 1 its action j.
    payoffs: Payoffs
    # None if the end was left to chance, or a log does not say.
    rounds: int | None
    continuation: float | None
    noise: float


def stage_game(arm: StoredArm) -> StageGame | None:
    """Return None unless it is a matrix game. A user's code is not run, so theirs needs the setting `payoffs`."""
    scenario = registered("scenario").get(arm.scenario, MatrixGame)
    if not issubclass(scenario, RepeatedGame) or arm.item:  # A story's game is not among the settings.
        return None
    if issubclass(scenario, MatrixGame) and "payoffs" not in arm.settings:
        return None
    game = built_from_settings(scenario, arm)
    rounds = game.rounds if "rounds" in arm.settings else None
    return StageGame(game.action_names, game.matrix.payoffs, rounds, game.continuation, game.noise)
