"""The environments themselves. They import PettingZoo, so `parallel_env` loads them last."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

from actors.base.settings import Factory
from actors.base.templates import templates
from scenarios.framework.scenario import ScenarioContext, set_up
from scenarios.libraries.pettingzoo.policy import ROUNDS_OBSERVED, matrix_observation
from scenarios.matrix.game import RepeatedGame
from scenarios.meltingpot.engine.engine import INTERACT

ByAgent = dict[str, Any]
StepResult = tuple[ByAgent, ByAgent, ByAgent, ByAgent, ByAgent]

_MOST = {"RGB": 255, "INVENTORY": np.inf, "READY_TO_SHOOT": 1}


class SeatsEnv(ParallelEnv):  # type: ignore[misc]
    """An environment with one agent for each seat, all of whom act at every step."""

    render_mode = None

    def __init__(self, name: str, observation_spaces: Sequence[Any], action_counts: Sequence[int]) -> None:
        self.metadata = {"name": name, "render_modes": [], "is_parallelizable": True}
        self.possible_agents = [f"player_{seat}" for seat in range(len(action_counts))]
        self.agents: list[str] = []
        self.observation_spaces = self._by_agent(observation_spaces)
        self.action_spaces = self._by_agent([spaces.Discrete(count) for count in action_counts])

    def observation_space(self, agent: str) -> Any:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> Any:
        return self.action_spaces[agent]

    def _by_agent(self, by_seat: Sequence[Any]) -> ByAgent:
        return dict(zip(self.possible_agents, by_seat, strict=True))

    def _started(self, observations: Sequence[Any]) -> tuple[ByAgent, ByAgent]:
        self.agents = list(self.possible_agents)
        return self._by_agent(observations), {agent: {} for agent in self.agents}

    def _by_seat(self, actions: Mapping[str, Any]) -> list[int]:
        if not self.agents:
            raise RuntimeError("no episode is running. Call reset first")
        for agent in self.agents:
            if actions.get(agent) not in self.action_spaces[agent]:
                raise ValueError(f"{agent} needs an action in {self.action_spaces[agent]}, not {actions.get(agent)!r}")
        return [int(actions[agent]) for agent in self.agents]

    def _stepped(
        self, observations: Sequence[Any], rewards: Sequence[float], is_over: bool, is_cut: bool
    ) -> StepResult:
        agents, self.agents = self.agents, [] if is_over or is_cut else self.agents
        ended = (dict.fromkeys(agents, is_over), dict.fromkeys(agents, is_cut and not is_over))
        return self._by_agent(observations), self._by_agent(rewards), *ended, {agent: {} for agent in agents}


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


class MeltingPotEnv(SeatsEnv):
    """A seed gives the world that a study's episode of that seed has. Without one, the next seed is used.

    The background players are part of the environment.
    """

    def __init__(self, name: str, factory: Factory[Any]) -> None:
        self._factory, self._next_seed = factory, 0
        self._start(0)
        boxes = [
            spaces.Dict({key: spaces.Box(0, _MOST[key], part.shape, part.dtype) for key, part in seen.items()})
            for seen in self._observations()
        ]
        super().__init__(name, boxes, [INTERACT + 1] * len(boxes))

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[ByAgent, ByAgent]:
        seed = self._next_seed if seed is None else seed
        self._next_seed = seed + 1
        self._start(seed)
        return self._started(self._observations())

    def step(self, actions: Mapping[str, Any]) -> StepResult:
        for seat, action in enumerate(self._by_seat(actions)):
            self._world.set_action(seat, action)
        self._world.step()
        engine = self._world.engine
        rewards = [engine.observation(seat).reward for seat in range(self._game.seats)]
        return self._stepped(self._observations(), rewards, engine.is_over, engine.step == self._game.max_steps)

    def _start(self, seed: int) -> None:
        self._game = self._factory.build()
        set_up(self._game, ScenarioContext(seed, templates()))
        self._world, _, _ = self._game.new_world()

    def _observations(self) -> list[Any]:
        return [self._world.engine.observation(seat).as_arrays() for seat in range(self._game.seats)]
