"""Plays a PettingZoo environment."""

import os
import random
from abc import abstractmethod
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar

from msgspec import Meta

from actors import InputError, render
from scenarios import Table
from scenarios.libraries.game import LibraryGame, MaxMoves, Rounds, named_moves
from scenarios.libraries.library import PETTINGZOO, GlobalGenerators

_MAX_ACTIONS = 10_000
_MAX_NUMBERS_SHOWN = 1000


class PettingZooGame(LibraryGame):
    """A turn-based or parallel PettingZoo environment with discrete actions. Seat n plays `possible_agents[n]`.

    An agent of a parallel environment waits while its `action_mask` is all zeros.

    Subclass it, set `seats`, and write `make_env`, `public_rules` and `describe`.

    Attributes:
        public_moves: Whether every seat is shown every move. Otherwise it sees only its own observations.

    Example:
        ```python
        class Throws(PettingZooGame):
            public_moves = True

            def make_env(self):
                return rps_v2.parallel_env(max_cycles=5)

            def public_rules(self):
                return "Play rock-paper-scissors five times. A win pays 1, and a loss -1."

            def describe(self, seat, observation):
                return "Nothing yet." if observation == 3 else f"They played {self.action_name(seat, observation)}."

            def action_name(self, seat, action):
                return ["rock", "paper", "scissors"][action]
        ```
    """

    _library = PETTINGZOO
    public_moves: ClassVar[bool] = False

    max_moves: MaxMoves = 10_000
    options: Annotated[dict[str, Any], Meta(description="Arguments for the environment, as a JSON object")] = {}  # noqa: RUF012

    @abstractmethod
    def make_env(self) -> Any:
        """Return a new environment, made with `self.options` if it takes any."""

    def describe(self, seat: int, observation: Any) -> str:
        """Return a seat's observation in words. By default it is shown as numbers."""
        import numpy as np  # Slow to import, and rarely needed.

        if isinstance(observation, dict):
            parts = {key: part for key, part in observation.items() if key != "action_mask"}
            return "\n".join(f"{key}: {PettingZooGame.describe(self, seat, part)}" for key, part in parts.items())
        if np.size(observation) > _MAX_NUMBERS_SHOWN:
            raise InputError(f"an observation has {np.size(observation):,} numbers. Write `describe`, to word it.")
        return str(np.asarray(observation).tolist())

    def action_name(self, seat: int, action: int) -> str:
        """Return the name under which an action is shown and stored. By default its number."""
        return str(action)

    def rules(self, seat: int) -> str:
        """Return `public_rules`, with the seat's aim."""
        return self._whole_rules(self.public_rules(), self.options, is_player=True)

    def check(self) -> None:
        """Raise InputError unless the environment has discrete actions, and an agent for each seat."""
        env = new_env(self)
        if len(env.possible_agents) != self.seats:
            raise InputError(f"the environment has {len(env.possible_agents)} agents. Set seats to that.")
        for agent in env.possible_agents:
            space = env.action_space(agent)
            if not isinstance(space, PETTINGZOO.module("gymnasium.spaces").Discrete) or space.n > _MAX_ACTIONS:
                raise InputError(f"{agent}'s actions must be a Discrete of at most {_MAX_ACTIONS:,}, not {space}.")
        if isinstance(env, PETTINGZOO.module("pettingzoo").ParallelEnv):
            with GlobalGenerators(random.Random(), 0).own():
                _check_turns_are_told(env)
        env.close()

    def setup(self) -> None:
        """Make and reset the environment."""
        super().setup()
        self._seed = self.rng("seed").randrange(2**31)
        self._generators = GlobalGenerators(self.rng("chance"), self._seed)
        with self._generators.own():
            self._env = new_env(self)
            self._latest = self._env.reset(seed=self._seed)
        self._agents = list(self._env.possible_agents)
        self._is_parallel = isinstance(self._env, PETTINGZOO.module("pettingzoo").ParallelEnv)

    async def play(self, table: Table) -> str:
        """Play until no agent is left, and pay each seat the sum of its rewards."""
        env, totals = self._env, [0.0] * self.seats
        self._untold = [0.0] * self.seats
        table.note(f"PettingZoo's seed was {self._seed}.")
        rounds = Rounds(self, table, lambda: self._show_everyone(table))
        for _ in range(self.max_moves):
            if not (movers := self._movers()):
                break
            is_joint = self._is_parallel and len(movers) == len(env.agents)
            await rounds.before_turn(movers, starts_round=True if is_joint else None)
            chosen = await rounds.choose({seat: self._show_turn(table, seat) for seat in movers}, self.public_moves)
            for agent, reward in self._step(chosen).items():
                totals[self._agents.index(agent)] += float(reward)
                self._untold[self._agents.index(agent)] += float(reward)
        if self._movers():
            raise RuntimeError(f"the game was not over after {self.max_moves:,} moves. Raise max_moves")
        await rounds.finish(totals)
        env.close()
        return "The environment ended the game."

    def _movers(self) -> list[int]:
        env = self._env
        if self._is_parallel:
            return [self._agents.index(agent) for agent in _choices(env, *self._latest)]
        with self._generators.own():
            while env.agents and (env.terminations[env.agent_selection] or env.truncations[env.agent_selection]):
                env.step(None)
        return [self._agents.index(env.agent_selection)] if env.agents else []

    def _step(self, chosen: Mapping[int, int]) -> dict[Any, float]:
        joint = {self._agents[seat]: action for seat, action in chosen.items()}
        with self._generators.own():
            if not self._is_parallel:
                self._env.step(joint[self._env.agent_selection])
                return dict(self._env.rewards)
            observations, rewards, _, _, infos = self._env.step(JointAction(self._env, joint))
        self._latest = observations, infos
        return dict(rewards)

    def _show(self, table: Table, seat: int) -> tuple[Any, Any]:
        """Tell a seat its observation, and return that with its info."""
        agent = self._agents[seat]
        if self._is_parallel:
            observation, info = self._latest[0][agent], self._latest[1].get(agent, {})
        else:
            with self._generators.own():
                observation, info = self._env.observe(agent), self._env.infos[agent]
        reward, self._untold[seat] = self._untold[seat], 0.0
        view = self.describe(seat, observation)
        table.seats[seat].tell(render(self, "library_view", view=view, reward=reward, is_over=False), lasting=False)
        return observation, info

    def _show_everyone(self, table: Table) -> None:
        for agent in self._env.agents:
            self._show(table, self._agents.index(agent))

    def _show_turn(self, table: Table, seat: int) -> dict[str, int]:
        """Tell a mover its observation, and return its legal moves."""
        agent = self._agents[seat]
        if not (actions := _legal_actions(self._env.action_space(agent), *self._show(table, seat))):
            raise RuntimeError(f"the environment gives {agent} the turn, but no legal action")
        return named_moves(actions, lambda action: self.action_name(seat, action))


def new_env(game: PettingZooGame) -> Any:
    PETTINGZOO.module("pettingzoo")
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")  # Its greeting would land among the results.
    try:
        return game.make_env()
    except (TypeError, ValueError, AssertionError) as error:
        raise InputError(f"the environment cannot be made with the options {game.options}: {error}") from None


class JointAction(dict[Any, int]):
    """The movers' actions. An environment that looks up a waiting agent's gets a filler."""

    def __init__(self, env: Any, chosen: Mapping[Any, int]) -> None:
        super().__init__(chosen)
        self._env = env
        self.looked_up: set[Any] = set()

    def __getitem__(self, agent: Any) -> int:
        self.looked_up.add(agent)
        return super().__getitem__(agent)

    def __missing__(self, agent: Any) -> int:
        return int(self._env.action_space(agent).start)


def _legal_actions(space: Any, observation: Any, info: Any) -> list[int]:
    masks = [part["action_mask"] for part in (observation, info) if isinstance(part, dict) and "action_mask" in part]
    return [int(space.start) + index for index in range(space.n) if not masks or masks[0][index]]


def _choices(env: Any, observations: Mapping[Any, Any], infos: Mapping[Any, Any]) -> dict[Any, list[int]]:
    """Return the legal actions of each agent that moves now. The others wait."""
    turn_based, found = turn_based_env(env), {}
    for agent in env.agents:
        info = infos.get(agent, {})
        active = info.get("active_agent", agent) if turn_based is None else turn_based.agent_selection
        if agent == active and (legal := _legal_actions(env.action_space(agent), observations[agent], info)):
            found[agent] = legal
    if env.agents and not found:
        raise RuntimeError("the environment gives no agent a legal action, and does not end the game")
    return found


def turn_based_env(env: Any) -> Any:
    """Return the environment behind PettingZoo's `turn_based_aec_to_parallel`, or None."""
    wrapper = PETTINGZOO.module("pettingzoo.utils.conversions").turn_based_aec_to_parallel_wrapper
    while env is not None and not isinstance(env, wrapper):
        env = vars(env).get("env")
    return None if env is None else env.aec_env


def _check_turns_are_told(env: Any) -> None:
    """Refuse an environment that asks two agents, but reads one's action and then the other's."""
    observations, infos = env.reset(seed=0)
    steps: list[JointAction] = []
    while env.agents and len(steps) < 2:
        steps.append(JointAction(env, {agent: legal[0] for agent, legal in _choices(env, observations, infos).items()}))
        observations, *_, infos = env.step(steps[-1])
    partly_read = [step.looked_up for step in steps if step.looked_up and step.keys() - step.looked_up]
    if len(partly_read) == 2 and partly_read[0].isdisjoint(partly_read[1]):
        raise InputError(
            "the environment's agents take turns, but it does not say whose turn it is, so moves would be stored "
            "that were never played. Give a waiting agent an action_mask of zeros, or use a turn-based `env()`."
        )
