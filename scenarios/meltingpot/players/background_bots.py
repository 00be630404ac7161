"""The background players: upstream's own where its networks are installed, and otherwise scripted ones."""

import contextlib
import importlib.util
import random
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import Any, Literal

from scenarios.meltingpot.embodiment.body import Body
from scenarios.meltingpot.embodiment.memory import Situation
from scenarios.meltingpot.engine.engine import NOOP, Engine
from scenarios.meltingpot.engine.upstream import module
from scenarios.meltingpot.plans import Subgoal
from scenarios.meltingpot.players.bots import best_role, cook, gather, play

_IDLE_BOT = "noop_bot"
_GULLIBLE_LEAD = 3
_APPRENTICE_IDLE_CHANCE = 0.5


class BackgroundBot:
    """A player that is not one of the seats. This base class stands still."""

    def act(self) -> int:
        """Return the next action. It is called once for each step of the engine."""
        return NOOP


def bot_names(scenario: str) -> list[str]:
    (names,) = module("meltingpot.configs.scenarios").SCENARIO_CONFIGS[scenario].bots_by_role.values()
    return sorted(names)


def has_upstream_bots(scenario: str) -> bool:
    """Return whether the trained networks that a scenario needs, if any, can be loaded."""
    paths = [Path(_config(name).model_path, "saved_model.pb") for name in bot_names(scenario) if name != _IDLE_BOT]
    return not paths or (all(map(Path.exists, paths)) and importlib.util.find_spec("tensorflow") is not None)


def kind_without_networks(scenario: str) -> Literal["upstream", "scripted", "stand-in"]:
    """Return which kind of bot plays a scenario when upstream's networks are not used."""
    names = bot_names(scenario)
    if names == [_IDLE_BOT]:
        return "upstream"
    return "scripted" if all(_config(name).puppeteer_builder for name in names) else "stand-in"


def build(name: str, kind: str, engine: Engine, slot: int, body: Body, rng: random.Random) -> BackgroundBot:
    """Build the bot that upstream calls `name`, or its scripted replacement."""
    if name == _IDLE_BOT:
        return BackgroundBot()
    if kind == "upstream":
        return _TrainedBot(_config(name), engine, slot, rng)
    if _config(name).puppeteer_builder:
        return _PuppetBot(engine, slot, body, rng, _config(name).puppeteer_builder)
    if engine.observation(slot).inventory:
        return _GullibleBot(engine, slot, body, rng)
    return (_Chef if "chef" in name else _Apprentice)(engine, slot, body, rng)


def _config(name: str) -> Any:
    return module("meltingpot.configs.bots").BOT_CONFIGS[name]


@contextlib.contextmanager
def _using_rng(rng: random.Random, bot_module: Any) -> Iterator[None]:
    """Make a module use `rng`. With the global `random`, episodes would disturb each other."""
    bot_module.random = rng
    try:
        yield
    finally:
        bot_module.random = random


def _timestep(engine: Engine, slot: int, own: Iterable[str], shared: Iterable[str] = ()) -> Any:
    """Return a bot's view of the engine, as upstream's wrappers give it."""
    dm_env, array = module("dm_env"), module("numpy").asarray
    sources = {name: f"{slot + 1}.{name}" for name in own} | {name: name for name in shared}
    observation = {name: array(engine.read(source)) for name, source in sources.items()}
    kind, discount = (dm_env.StepType.MID, 1.0) if engine.step else (dm_env.StepType.FIRST, 0.0)
    return dm_env.TimeStep(kind, array(engine.read(f"{slot + 1}.REWARD")), discount, observation)


class _Puppeteer:
    """Runs one of upstream's puppeteers, which decide what a bot plays."""

    def __init__(self, builder: Any, rng: random.Random) -> None:
        self._rng = rng
        self._module = module("meltingpot.utils.puppeteers.in_the_matrix")
        self._upstream = builder()
        with _using_rng(rng, self._module):
            self._state = self._upstream.initial_state()

    def with_goal(self, timestep: Any) -> Any:
        with _using_rng(self._rng, self._module):
            timestep, self._state = self._upstream.step(timestep, self._state)
        return timestep


class _TrainedBot(BackgroundBot):
    """Plays with one of upstream's trained networks."""

    def __init__(self, config: Any, engine: Engine, slot: int, rng: random.Random) -> None:
        self._engine, self._slot = engine, slot
        self._puppeteer = _Puppeteer(config.puppeteer_builder, rng) if config.puppeteer_builder else None
        self._network = _network(config.model_path)
        with _using_rng(rng, module("meltingpot.utils.policies.saved_model_policy")):
            self._state = self._network.initial_state()

    def act(self) -> int:
        engine, names = self._engine, self._engine.substrate.config
        timestep = _timestep(engine, self._slot, names.individual_observation_names, names.global_observation_names)
        total = sum(engine.read(f"{slot + 1}.REWARD") for slot in range(engine.substrate.players))
        timestep.observation["COLLECTIVE_REWARD"] = module("numpy").asarray(total)
        if self._puppeteer:
            timestep = self._puppeteer.with_goal(timestep)
        action, self._state = self._network.step(timestep, self._state)
        return int(action)


@cache
def _network(path: str) -> Any:
    """Load a network. It keeps no state of its own, so episodes share it."""
    return module("meltingpot.utils.policies.saved_model_policy").SavedModelPolicy(path)


class _ScriptedBot(BackgroundBot, ABC):
    """Walks with the same body as a seat does, so it too sees only its own window."""

    def __init__(self, engine: Engine, slot: int, body: Body, rng: random.Random) -> None:
        self._engine, self._slot, self._body, self._rng = engine, slot, body, rng
        self._goal: object = None

    def act(self) -> int:
        body = self._body
        is_paid = body.observe(self._engine.step, self._engine.observation(self._slot)) is not None
        previous, self._goal = self._goal, self._next_goal(is_paid)
        action = body.next_action() if self._goal == previous or not body.is_free else None
        if action is None:
            body.start_plan(self._plan(body.situation()))
            action = body.next_action()
        return action or NOOP

    def _next_goal(self, is_paid: bool) -> object:
        """Return the goal for this step. A change of goal ends the plan."""
        return None

    @abstractmethod
    def _plan(self, situation: Situation) -> list[Subgoal]: ...


class _PuppetBot(_ScriptedBot):
    """Follows upstream's puppeteer with scripted plans. Its goal is a resource, and whether it has enough of it."""

    _goal: tuple[int, bool]

    def __init__(self, engine: Engine, slot: int, body: Body, rng: random.Random, builder: Any) -> None:
        super().__init__(engine, slot, body, rng)
        self._puppeteer = _Puppeteer(builder, rng)
        self._goals = {
            goal.tobytes(): (resource.index, goal is resource.interact_goal)
            for resource in builder.keywords.values()
            if hasattr(resource, "collect_goal")
            for goal in (resource.collect_goal, resource.interact_goal)
        }

    def _next_goal(self, is_paid: bool) -> tuple[int, bool]:
        timestep = _timestep(self._engine, self._slot, ("INVENTORY", "INTERACTION_INVENTORIES"))
        return self._goals[self._puppeteer.with_goal(timestep).observation["GOAL"].tobytes()]

    def _plan(self, situation: Situation) -> list[Subgoal]:
        resource, has_enough = self._goal
        return [Subgoal("hunt", situation.centre)] if has_enough else gather(situation, resource, 3)


class _GullibleBot(_ScriptedBot):
    """Stands in for a network that counters what it sees others collect. Having seen nothing, it repeats itself."""

    _goal: int

    def __init__(self, engine: Engine, slot: int, body: Body, rng: random.Random) -> None:
        super().__init__(engine, slot, body, rng)
        self._goal = rng.randrange(3)
        self._seen_collected: Counter[int] = Counter()

    def _next_goal(self, is_paid: bool) -> int:
        memory = self._body.memory
        if is_paid:
            self._seen_collected.clear()
        for other in memory.players_in_view().values():
            if (resource := memory.things.get(other.cell)) and resource.step == memory.step - 1:
                self._seen_collected[resource.sight.number] += 1
        return (self._seen_collected.most_common(1)[0][0] + 1) % 3 if self._seen_collected else self._goal

    def _plan(self, situation: Situation) -> list[Subgoal]:
        return play(situation, self._goal, _GULLIBLE_LEAD)


class _Chef(_ScriptedBot):
    """Stands in for a network that does its side's share of the cooking."""

    def _plan(self, situation: Situation) -> list[Subgoal]:
        return cook(situation, best_role(situation))


class _Apprentice(_ScriptedBot):
    """Stands in for a network that tries all of the cooking, at half speed."""

    def _plan(self, situation: Situation) -> list[Subgoal]:
        return [Subgoal("wait")] * 4 if self._rng.random() < _APPRENTICE_IDLE_CHANCE else cook(situation)
