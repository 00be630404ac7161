"""`parallel_env`, which checks that a game and its settings can be an environment."""

import inspect
from collections.abc import Mapping
from typing import Any

from actors.base.errors import InputError
from actors.base.settings import settings_of
from scenarios.libraries.library import PETTINGZOO
from scenarios.libraries.pettingzoo.policy import PolicyPlayer
from scenarios.matrix.game import RepeatedGame
from scenarios.meltingpot.scenario import MeltingPot
from simulator.study.plan import plan
from simulator.study.study import Study

# A study's settings with the values that say what an environment does anyway.
_AS_IT_IS = {
    "moderator": "none",
    "mechanism": "none",
    "ratings": "none",
    "talk_rounds": 0,
    "talk_between": 0,
    "noise": 0,
    "misperception": 0,
    "continuation": None,
    "payoff_scale": 1,
}


class _AnyPolicy(PolicyPlayer):
    def policy(self, observation: Any) -> int:
        return 0


def parallel_env(scenario: Any, **settings: Any) -> Any:
    """Return a matrix game or a Melting Pot scenario as a PettingZoo `ParallelEnv`. There is no talk in it.

    Its agents are `player_0` and so on, one for each seat. A `PolicyPlayer` later gets the same observations.

    Args:
        scenario: The scenario, as a `Study` takes it.
        **settings: Its settings of the moves and their payoffs, such as `rounds`.

    Raises:
        InputError: The scenario is of another kind, a setting is wrong or cannot apply, or PettingZoo is missing.

    Example:
        `observations, infos = parallel_env("prisoners-dilemma", rounds=20).reset(seed=0)`
    """
    PETTINGZOO.module("pettingzoo")
    from simulator.workflows.rl_environments.envs import MatrixEnv, MeltingPotEnv

    arm, *others = plan(Study(scenario=scenario, players=_AnyPolicy, set=settings)).arms
    factory = arm.scenario_config.factory
    if others:
        raise InputError(f"{scenario} is {len(others) + 1} games, and an environment is one. Name one of them.")
    if issubclass(factory.cls, MeltingPot):
        _refuse_others(settings, ["seats", "max_steps", "bots"])
        return MeltingPotEnv(arm.scenario, factory)
    game = factory.build()
    if not isinstance(game, RepeatedGame) or type(game).pay_round is not RepeatedGame.pay_round:
        raise InputError(f"{arm.scenario} is not a game that pays by its matrix, nor a Melting Pot scenario.")
    own = {
        name for cls in type(game).__mro__ if cls not in RepeatedGame.__mro__ for name in inspect.get_annotations(cls)
    }
    _refuse_others(settings, [name for name in settings_of(type(game)) if name in own or name == "rounds"])
    if game.mechanism != "none" or game.traits().chance_settings or game.payoff_scale != 1:
        raise InputError(f"{arm.scenario} has a mechanism, chance or a payoff_scale, and an environment has none.")
    return MatrixEnv(arm.scenario, game)


def _refuse_others(settings: Mapping[str, Any], applicable: list[str]) -> None:
    for name, value in settings.items():
        if name not in applicable and (name, value) not in _AS_IT_IS.items():
            raise InputError(
                f"{name} cannot apply to an environment, which has only the moves and their payoffs. Drop it, or seat "
                f"a PolicyPlayer in a study. The settings here are {', '.join(applicable)}."
            )
