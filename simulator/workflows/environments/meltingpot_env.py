"""A Melting Pot scenario as a PettingZoo environment. Its background players are part of the environment."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from actors.base.settings import Factory
from actors.base.templates import templates
from scenarios.framework.scenario import ScenarioContext, set_up
from scenarios.meltingpot.engine.engine import INTERACT
from scenarios.meltingpot.step_spec import as_arrays
from simulator.workflows.environments.base import ByAgent, SeatsEnv, StepResult

_MOST = {"RGB": 255, "INVENTORY": np.inf, "READY_TO_SHOOT": 1}


class MeltingPotEnv(SeatsEnv):
    """A seed gives the world that a study's episode of that seed has. Without one, the next seed is used."""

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
        return [as_arrays(self._world.engine.observation(seat)) for seat in range(self._game.seats)]
