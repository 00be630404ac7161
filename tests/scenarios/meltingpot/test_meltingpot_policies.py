"""Melting Pot as a PettingZoo environment, seats that act step by step, and the Forced Coordination kitchen."""

import random

import pytest
from pettingzoo.test import parallel_api_test, parallel_seed_test

from mindmeet import PolicyPlayer, parallel_env
from scenarios.meltingpot.engine import upstream
from tests.conftest import measured, only

pytestmark = pytest.mark.skipif(not upstream.is_installed(), reason="needs `mindmeet install meltingpot`")

FORCED = "meltingpot/collaborative_cooking__forced_0"
DILEMMA = "meltingpot/prisoners_dilemma_in_the_matrix__repeated_1"


@pytest.mark.parametrize(("game", "seats"), [(DILEMMA, 1), (FORCED, 2)])
def test_it_passes_pettingzoos_own_tests(game, seats):
    env = parallel_env(game, seats=seats, max_steps=40)
    parallel_api_test(env, num_cycles=60)
    parallel_seed_test(lambda: parallel_env(game, seats=seats, max_steps=40), num_cycles=20)
    assert env.reset()[0]["player_0"] in env.observation_space("player_0")


class Wanders(PolicyPlayer):
    async def start(self):
        self.steps = 0

    def policy(self, observation):
        self.steps += 1
        return wander(observation, self.steps)


def wander(observation, step):
    return random.Random(observation["RGB"].tobytes() + str(step).encode()).choice([1, 1, 1, 3, 4, 5, 7])


def test_a_seated_policy_plays_and_earns_as_in_the_environment(play):
    env, actions, total = parallel_env(DILEMMA, max_steps=600), [], 0
    seen, _ = env.reset(seed=2)
    while env.agents:
        actions.append(wander(seen["player_0"], len(actions) + 1))
        seen, rewards, *_ = env.step({"player_0": actions[-1]})
        total += rewards["player_0"]
    episode = only(play(DILEMMA, players=Wanders, seeds=range(2, 3), set={"max_steps": 600}))
    assert list(episode.replays[0].actions[::2]) == actions
    assert episode.payoffs[0] == pytest.approx(total) and total > 0


class StandsStill(PolicyPlayer):
    def policy(self, observation):
        return 0


def test_in_the_forced_kitchen_neither_cook_can_make_a_soup_alone(play):
    settings = {"max_steps": 300, "talk_rounds": 0, "talk_between": 0}
    assert all(measured(episode)["deliveries"] >= 5 for episode in play(FORCED, players=["cook"] * 2, set=settings))
    for players in (["cook", StandsStill], [StandsStill, "cook"]):
        assert only(play(FORCED, players=players, set=settings)).payoffs == [0, 0]


def test_both_cooks_of_the_forced_kitchen_are_told_what_they_share(play, server):
    episode = only(play(FORCED, players=["hm", "hm"], set={"max_steps": 40, "talk_rounds": 0}))
    for seat in (0, 1):
        prompts = "\n".join(call.prompt for call in episode.calls if call.seat == seat)
        assert "divided by a row of counters" in prompts and "other cook can reach too: (4," in prompts
        assert any(call.purpose == "strategy" for call in episode.calls if call.seat == seat)
