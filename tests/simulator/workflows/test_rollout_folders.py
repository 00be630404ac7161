import json
from pathlib import Path

import pytest

from mindmeet import InputError, export, fork, load, text_env
from tests.policies import QUIET, all_honest, honest

GAME = {"scenario": "prisoners-dilemma", "players": "random", "set": QUIET, "out": "run"}


def exported(**choices):
    Path("chat.jsonl").unlink(missing_ok=True)
    export("run", "chat.jsonl", format="chat", **choices)
    return [json.loads(line) for line in Path("chat.jsonl").read_text().splitlines()]


def first_one_quits(turns):
    return ["I give up." if len(turns) == 6 and not at else honest(turn) for at, turn in enumerate(turns)]


def test_the_chat_export_has_every_sample_with_the_reward_that_it_was_given():
    with text_env(**GAME, reward="u_star_normalised") as env:
        rollouts = env.rollouts(first_one_quits, 2, samples=3)
    lines = {line["episode"]: line for line in exported()}
    assert {key: (line["group"], line["seat"], line["reward"]) for key, line in lines.items()} == {
        each.episode: (each.group, 0, each.reward) for each in rollouts
    }
    assert lines[rollouts[0].episode]["messages"][-1]["content"] == "I give up." and rollouts[0].reward == -1
    assert len(exported(where="policy_reward>=0")) == 5
    payoffs = {line["episode"]: line["reward"] for line in exported(measure="payoff")}
    assert len(payoffs) == 6 and [key for key in payoffs if payoffs[key] is None] == [rollouts[0].episode]


def test_a_studys_chat_export_has_each_seats_payoff_and_the_moderators_u_star(play, server):
    (episode,) = play(moderator="llm", set=QUIET, out="run")
    lines = exported() + exported(seat="moderator")
    assert [line["reward"] for line in lines] == [*episode.payoffs, episode.u_star]
    assert {line["episode"] for line in lines} == {episode.episode}
    assert [list(line) for line in exported(reader="openai")] == [["messages"]] * 2


@pytest.mark.slow
def test_samples_are_all_kept_and_count_as_their_seeds_and_policies_are_never_pooled(cli):
    for name in (None, None, "2"):
        with text_env(**GAME, name=name) as env:
            rollouts = env.rollouts(all_honest, 5, samples=3)
    assert [each.sample for each in rollouts[:3]] == [3, 4, 5]
    results = load("run")
    means = results.means("payoff.seat0").to_pylist()
    assert [(row["episodes"], row["unit"], row["units"]) for row in means] == [(15, "seed", 5), (30, "seed", 5)]
    (effect,) = results.effects("payoff.seat0").to_pylist()
    assert (effect["pairs"], effect["units"]) == (15, 5)
    assert "policy/2" in cli("show", "run", rollouts[0].episode)[1]
    assert cli("report", "run")[0] == 0
    with text_env(**GAME, name="2") as env, pytest.raises(InputError, match="holds sample 0 of seed 0"):
        env.reset(0, sample=0)
    with pytest.raises(InputError, match="rollouts of a policy"):
        export("run", "bundle", format="bundle")
    with pytest.raises(InputError, match="played by a policy"):
        fork("run", rollouts[0].episode, at=1, move=(1, "cooperate"), runtime="inline")


def test_an_abandoned_episodes_replies_are_never_another_ones():
    with text_env(**GAME, name="mine") as env:
        abandoned = env.step(honest(env.reset(0)))
        with pytest.raises(InputError, match="in use by another run"):
            text_env(**GAME)
    with text_env(**GAME, name="mine") as env:
        (rollout,) = env.rollouts(all_honest, 1)
    assert rollout.episode != abandoned.episode and len(rollout.steps) == 2
