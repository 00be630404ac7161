"""A repeated matrix game as a PettingZoo environment."""

from collections.abc import Mapping
from typing import Any

from gymnasium import spaces

from scenarios.libraries.pettingzoo.policy import ROUNDS_OBSERVED, matrix_observation
from scenarios.matrix.game import RepeatedGame
from simulator.workflows.environments.base import ByAgent, SeatsEnv, StepResult


class MatrixEnv(SeatsEnv):
    """Actions are numbered in the order of the matrix, and `action_names` gives each seat's names."""

    def __init__(self, name: str, game: RepeatedGame) -> None:
        self._matrix, self._rounds, self.action_names = game.matrix, game.rounds, game.action_names
        self._past: list[tuple[int, int]] = []
        super().__init__(name, [spaces.Box(0, 1, seen.shape) for seen in self._observations()], game.matrix.shape)

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[ByAgent, ByAgent]:
        self._past = []
        return self._started(self._observations())

    def step(self, actions: Mapping[str, Any]) -> StepResult:
        row, column = self._by_seat(actions)
        self._past.append((row, column))
        rewards = [float(paid) for paid in self._matrix.payoffs[row][column]]
        return self._stepped(self._observations(), rewards, len(self._past) == self._rounds, is_cut=False)

    def _observations(self) -> list[Any]:
        (rows, columns), clock = self._matrix.shape, (len(self._past), self._rounds)
        mirrored = [(column, row) for row, column in self._past[-ROUNDS_OBSERVED:]]
        return [
            matrix_observation(self._past, (rows, columns), *clock),
            matrix_observation(mirrored, (columns, rows), *clock),
        ]
