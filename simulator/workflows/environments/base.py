"""What our PettingZoo environments share."""

from collections.abc import Mapping, Sequence
from typing import Any

from gymnasium import spaces
from pettingzoo import ParallelEnv

ByAgent = dict[str, Any]
StepResult = tuple[ByAgent, ByAgent, ByAgent, ByAgent, ByAgent]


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
