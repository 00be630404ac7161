"""Agents that take turns behind PettingZoo's parallel API, and the settings that our own environments refuse."""

from pathlib import Path

import pytest

from mindmeet import InputError, parallel_env
from tests.conftest import only

WRAPPED = """
import pettingzoo
from pettingzoo.utils import BaseParallelWrapper, turn_based_aec_to_parallel

RULES = "Win."


def describe(agent, observation):
    return "Your turn."


def turns():
    return pettingzoo.make("aec", "classic/{game}")

{ending}
"""
BY_HAND = """
from gymnasium import spaces
from pettingzoo import ParallelEnv

RULES = "Take turns to take 1 or 2."


def describe(agent, observation):
    return "Your turn."


class parallel_env(ParallelEnv):
    possible_agents = ["left", "right"]

    def action_space(self, agent):
        return spaces.Discrete(2, start=1)

    def reset(self, seed=None, options=None):
        self.agents, self.turn = list(self.possible_agents), 0
        return self.seen()

    def seen(self):
        mover = self.possible_agents[self.turn % 2]
        return dict.fromkeys(self.agents, 0), {{agent: {info} for agent in self.agents}}

    def step(self, actions):
        mover = self.possible_agents[self.turn % 2]
        rewards = {rewards}
        self.turn += 1
        self.agents = self.agents if self.turn < 6 else []
        observations, infos = self.seen()
        return observations, rewards, {{}}, {{}}, infos
"""
MASK = '{"action_mask": [agent == mover] * 2}'
MOVERS_ONLY = "{mover: actions[mover]}"


@pytest.mark.parametrize("game", ["connect_four_v3", "rps_v2"])  # The second has no masks.
@pytest.mark.parametrize("outer", ["", "BaseParallelWrapper"])
def test_a_wrapped_game_plays_as_the_turn_based_one(play, game, outer):
    Path("plain.py").write_text(WRAPPED.format(game=game, ending="env = turns"))
    ending = f"parallel_env = lambda: {outer}(turn_based_aec_to_parallel(turns()))"
    Path("wrapped.py").write_text(WRAPPED.format(game=game, ending=ending))
    plain, wrapped = (only(play(f"pettingzoo/{name}.py", players="random")) for name in ("plain", "wrapped"))
    moves = [[(move.round, move.seat, move.action) for move in episode.moves] for episode in (plain, wrapped)]
    assert (wrapped.status, moves[1], wrapped.payoffs) == ("ok", moves[0], plain.payoffs)


@pytest.mark.parametrize(
    ("info", "rewards"),
    [
        (MASK, MOVERS_ONLY),
        (MASK, "dict(actions.items())"),
        (MASK, "{agent: actions[agent] * (agent == mover) for agent in self.agents}"),
        ('{"active_agent": mover}', MOVERS_ONLY),
    ],
)
def test_a_waiting_agent_is_not_asked(play, info, rewards):
    Path("turns.py").write_text(BY_HAND.format(info=info, rewards=rewards))
    episode = only(play("pettingzoo/turns.py", players="random"))
    assert [(move.round, move.seat) for move in episode.moves] == [(turn // 2, turn % 2) for turn in range(6)]
    assert episode.payoffs == [sum(int(move.action) for move in episode.moves[seat::2]) for seat in (0, 1)]


def test_an_environment_that_hides_whose_turn_it_is_is_refused(play):
    Path("turns.py").write_text(BY_HAND.format(info="{}", rewards=MOVERS_ONLY))
    with pytest.raises(InputError, match="does not say whose turn it is"):
        play("pettingzoo/turns.py", players="random")


@pytest.mark.parametrize(
    "settings",
    [
        {"moderator": "planner"},
        {"talk_rounds": 2},
        {"talk_between": 1},
        {"ratings": "every-round"},
        {"labels": "names"},
        {"option_order": "reversed"},
        {"noise": 0.1},
        {"punishment_fine": 2},
        {"players": "random"},
        {"language": "es"},
        {"beliefs": 1},
        {"model": "openai/any"},
    ],
    ids=str,
)
def test_parallel_env_refuses_what_cannot_apply(server, settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        parallel_env("prisoners-dilemma", **settings)


def test_parallel_env_takes_what_it_does_anyway():
    env = parallel_env("prisoners-dilemma", rounds=1, talk_rounds=0, ratings="none", moderator="none", noise=0)
    env.reset()
    assert env.step({"player_0": 0, "player_1": 1})[1] == {"player_0": 0, "player_1": 5} and not env.agents
