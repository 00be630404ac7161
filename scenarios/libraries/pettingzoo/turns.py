"""Finds whose turn it is in a parallel environment whose agents take turns."""

from collections.abc import Iterator, Mapping
from typing import Any

from actors import InputError
from scenarios.libraries.library import PETTINGZOO


class JointAction(dict[Any, int]):
    """The movers' actions. A waiting agent's is not among them, but an environment that looks it up gets a filler."""

    def __init__(self, env: Any, chosen: Mapping[Any, int]) -> None:
        super().__init__(chosen)
        self._env = env
        self.looked_up: set[Any] = set()

    def __getitem__(self, agent: Any) -> int:
        self.looked_up.add(agent)
        return super().__getitem__(agent)

    def __missing__(self, agent: Any) -> int:
        return int(self._env.action_space(agent).start)


def legal_actions(space: Any, observation: Any, info: Any) -> list[int]:
    masks = [part["action_mask"] for part in (observation, info) if isinstance(part, dict) and "action_mask" in part]
    return [int(space.start) + index for index in range(space.n) if not masks or masks[0][index]]


def choices(env: Any, observations: Mapping[Any, Any], infos: Mapping[Any, Any]) -> dict[Any, list[int]]:
    """Return the legal actions of each agent that moves now. The others wait."""
    turn_based, found = turn_based_env(env), {}
    for agent in env.agents:
        info = infos.get(agent, {})
        active = info.get("active_agent", agent) if turn_based is None else turn_based.agent_selection
        if agent == active and (legal := legal_actions(env.action_space(agent), observations[agent], info)):
            found[agent] = legal
    if env.agents and not found:
        raise RuntimeError("the environment gives no agent a legal action, and does not end the game")
    return found


def turn_based_env(env: Any) -> Any:
    """Return the environment behind PettingZoo's `turn_based_aec_to_parallel`, or None."""
    wrapper = PETTINGZOO.module("pettingzoo.utils.conversions").turn_based_aec_to_parallel_wrapper
    return next((layer.aec_env for layer in _layers(env) if isinstance(layer, wrapper)), None)


def check_turns_are_told(env: Any) -> None:
    """Play two steps, and refuse an environment that reads one agent's action and then another's, but asks both."""
    observations, infos = env.reset(seed=0)
    steps: list[JointAction] = []
    while env.agents and len(steps) < 2:
        steps.append(JointAction(env, {agent: legal[0] for agent, legal in choices(env, observations, infos).items()}))
        observations, *_, infos = env.step(steps[-1])
    partly_read = [step.looked_up for step in steps if step.looked_up and step.keys() - step.looked_up]
    if len(partly_read) == 2 and partly_read[0].isdisjoint(partly_read[1]):
        raise InputError(
            "the environment's agents take turns, but it does not say whose turn it is, so moves would be stored "
            "that were never played. Give a waiting agent an action_mask of zeros, or use a turn-based `env()`."
        )


def _layers(env: Any) -> Iterator[Any]:
    while env is not None:
        yield env
        env = vars(env).get("env")
