"""PettingZoo's environments as our games, and our games as its environments."""

import importlib.util
import random
import sys
from pathlib import Path

import pytest
from pettingzoo.test import api_test, parallel_api_test, parallel_seed_test
from pettingzoo.utils import parallel_to_aec

from benchmarks.catalogues import prove
from mindmeet import InputError, PolicyPlayer, fork, parallel_env
from scenarios.libraries import library
from scenarios.libraries.pettingzoo.catalogue import GAMES
from tests.conftest import only

OWN = '''
"""Each agent guesses a number that only the other sees."""
import random

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

RULES = "Guess the other's number."


class parallel_env(ParallelEnv):
    possible_agents = ["left", "right", "idle"]

    def __init__(self, steps=3):
        self.steps = steps

    def action_space(self, agent):
        return spaces.Discrete(3, start=1)

    def reset(self, seed=None, options=None):
        self.agents, self.step_count = list(self.possible_agents), 0
        return self.deal()

    def deal(self):
        self.numbers = {"left": random.randint(1, 2), "right": int(np.random.randint(1, 3)), "idle": 1}
        return self.numbers, {agent: {"action_mask": [1, 1, 0]} for agent in self.agents}

    def step(self, actions):
        rewards = {"left": actions["left"] == self.numbers["right"], "right": actions["right"] == self.numbers["left"]}
        self.step_count += 1
        self.agents = ["left", "right"] if self.step_count < self.steps else []
        seen, infos = self.deal()
        return seen, rewards, {}, {}, infos


def describe(agent, observation):
    return f"The number of {agent} is {observation}."
'''


@pytest.mark.parametrize("game", GAMES)
def test_the_bare_library_pays_the_same_for_the_stored_moves(game):
    assert prove(f"pettingzoo/{game}", seeds=6, alone=1) == []


@pytest.mark.parametrize("name", ["pettingzoo/guess", "pettingzoo/guess.py"])
@pytest.mark.in_folder
def test_a_users_own_environment_plays_from_the_seed_and_keeps_its_secrets(play, server, name):
    Path("guess.py").write_text(OWN)
    together = play(name, seeds=8, set={"options": {"steps": 4}}, out="together")
    alone = only(play(name, seeds=range(3, 4), set={"options": {"steps": 4}}))
    assert alone.messages == next(episode for episode in together if episode.seed == 3).messages
    assert [move.seat for move in alone.moves] == [0, 1, 2] + [0, 1] * 3
    last = [call for call in alone.calls if call.seat == 0][-1].prompt
    assert "The number of left" in last and "of right" not in last and "Player 1 chose" not in last
    assert '("1" or "2")' in last
    forked = fork("together", alone.episode, at=2, move=(0, "1"), times=2, runtime="inline", progress=False)
    assert {branch.status for branch in forked} == {"ok"}
    Path("guess.py").write_text(OWN.replace("steps=3", "steps=5"))
    assert only(play(name, seeds=range(3, 4), set={"options": {"steps": 4}})).episode != alone.episode


def test_an_environment_that_python_imports_keeps_the_id_that_it_was_released_with(play, monkeypatch):
    Path("pinned_guess.py").write_text(OWN)
    spec = importlib.util.spec_from_file_location("pinned_guess", Path("pinned_guess.py").resolve())
    monkeypatch.setitem(sys.modules, spec.name, importlib.util.module_from_spec(spec))
    spec.loader.exec_module(sys.modules[spec.name])
    monkeypatch.setattr(library, "_installed_version", lambda name: "1.0")
    assert only(play("pettingzoo/pinned_guess", players="random")).episode == "7c87bbf069c4167c"


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (("spaces.Discrete(3, start=1)", "spaces.Box(0, 1)"), "must be a Discrete"),
        (("class parallel_env", "class Guess"), "must define `env"),
        (("RULES =", "RULES = ="), "nor a file that loads: guess.py:9: invalid syntax"),
    ],
)
def test_an_unfit_environment_is_refused(play, edit, message):
    Path("guess.py").write_text(OWN.replace(*edit))
    with pytest.raises(InputError, match=message):
        play("pettingzoo/guess")


@pytest.mark.parametrize("game", ["prisoners-dilemma", "rock-paper-scissors", "battle-of-the-sexes"])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_matrix_game_passes_pettingzoos_own_tests(game):
    parallel_api_test(parallel_env(game), num_cycles=50)
    parallel_seed_test(lambda: parallel_env(game))
    api_test(parallel_to_aec(parallel_env(game)), num_cycles=50)


def reacts(observation):
    return random.Random(observation.tobytes()).randrange(2)


class Reacts(PolicyPlayer):
    def policy(self, observation):
        return reacts(observation)


def test_a_seated_policy_gets_what_it_got_in_the_environment(play):
    settings = {"payoffs": [[[3, 1], [0, 5], [2, 2]], [[5, 0], [1, 4], [7, 3]]], "rounds": 12}
    env, paid = parallel_env("matrix", **settings), []
    seen, _ = env.reset()
    while env.agents:
        seen, rewards, *_ = env.step({agent: reacts(own) for agent, own in seen.items()})
        paid.append(tuple(rewards.values()))
    assert [tuple(row.payoffs) for row in only(play("matrix", players=Reacts, set=settings)).rounds] == paid
    assert len(set(paid)) > 2


@pytest.mark.parametrize(("game", "settings"), [("deal", {}), ("prisoners-dilemma", {"mechanism": "contract"})])
def test_a_game_that_no_matrix_pays_is_no_environment(game, settings):
    with pytest.raises(InputError):
        parallel_env(game, **settings)
