"""Seats a policy that was trained in one of our PettingZoo environments."""

import operator
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, SupportsIndex

from actors import Action, Ask, InputError, Player
from actors.minds.move_inference import listed_actions
from scenarios.meltingpot.plans import STEP_BY_STEP, PlanSpec, StepSpec
from scenarios.meltingpot.scenario import MeltingPot

ROUNDS_OBSERVED = 3


class PolicyPlayer(Player):
    """A trained policy. It gets the observations, and gives the actions, of `parallel_env` for the same scenario.

    Make the file of its weights a setting of the type `Path`. Its contents are then part of each episode's
    id, and are sent to every node.

    Example:
        ```python
        class Trained(PolicyPlayer):
            weights: Path = Path("ppo.zip")

            async def start(self):
                self.network = PPO.load(self.weights)

            def policy(self, observation):
                return self.network.predict(observation, deterministic=True)[0]
        ```
    """

    _version = 1

    @abstractmethod
    def policy(self, observation: Any) -> SupportsIndex:
        """Return the number of an action. Draw any chance from `self.rng`, so that the episode repeats."""

    async def act(self, ask: Ask) -> Action:
        """Pass the observation to `policy`."""
        if isinstance(ask.spec, PlanSpec):
            return STEP_BY_STEP
        if isinstance(ask.spec, StepSpec):
            return operator.index(self.policy(ask.spec.observation))
        view, seat = self.view(ask), self.rules.seat or 0
        mine, theirs = (listed_actions(self.rules.specs[each]) for each in (seat, 1 - seat))
        latest = zip(view.mine[-ROUNDS_OBSERVED:], view.theirs[-ROUNDS_OBSERVED:], strict=True)
        past = [(mine.index(own), theirs.index(other)) for own, other in latest]
        observation = matrix_observation(past, (len(mine), len(theirs)), ask.round, self.rules.rounds or 0)
        if (number := operator.index(self.policy(observation))) not in range(len(mine)):
            raise ValueError(f"policy returned {number}, and the actions are 0 to {len(mine) - 1}")
        return mine[number]

    def check_for_scenario(self, scenario: Any) -> None:
        if isinstance(scenario, MeltingPot):
            return
        rules = scenario.sample_briefing(0)
        if not (rules.seats == 2 and rules.payoffs and rules.specs and rules.rounds):
            raise InputError(f"{type(self).__name__} is a policy, which plays only matrix games and Melting Pot.")


def matrix_observation(past: Sequence[tuple[int, int]], actions: tuple[int, int], played: int, rounds: int) -> Any:
    """Return the last rounds, newest first, as one-hot own and other's moves, and then the share of rounds left."""
    import numpy as np  # Slow to import, and rarely needed.

    observation = np.zeros(ROUNDS_OBSERVED * sum(actions) + 1, np.float32)
    for ago, (own, other) in enumerate(reversed(past[-ROUNDS_OBSERVED:])):
        observation[[ago * sum(actions) + own, ago * sum(actions) + actions[0] + other]] = 1
    observation[-1] = 1 - played / rounds
    return observation
