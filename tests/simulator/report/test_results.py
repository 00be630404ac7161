import asyncio

import pytest

from simulator import InputError, load
from tests import simulated_runs
from tests.conftest import ONE_MOVE, column

play = simulated_runs.play


def summary(results):
    return {(row["arm"], row["name"]): row["value"] for row in results.summary().to_pylist()}


def test_failed_episodes_are_counted_and_in_no_mean(play):
    def flaky(view):
        if view.round == 9 and view.rng.random() < 0.5:
            raise RuntimeError("no")
        return "defect" if view.round < 4 else "cooperate"

    results = play(players=[flaky, "always-cooperate"], seeds=20)
    figures = {name: value for (_, name), value in summary(results).items()}
    assert 0 < figures["failed"] == column(results.episodes, "status").count("failed") == 20 - figures["episodes"]
    assert (figures["u_star"], figures["u_star_best"], figures["payoff.seat0"]) == (36, 60, 38)
    assert figures["measure.cooperation"] == pytest.approx(0.8)


def test_each_arm_has_its_own_means_and_tokens(play, server):
    server.script = lambda call: call.fitting(trust=9 if "moderator" in call.prompt else 2 + call.seat)
    figures = summary(play(seeds=2, sweep={"moderator": ["none", "llm"]}))
    assert (figures["moderator=none", "rating.trust"], figures["moderator=llm", "rating.trust"]) == (2.5, 9)
    assert (figures["moderator=llm", "calls"], figures["moderator=llm", "input_tokens"]) == (82, 8200)


def test_a_measure_is_computed_from_stored_episodes_and_joins_the_summary(play):
    def first_defection(episode):
        return next((move.round for move in episode.moves if move.action == "defect"), None)

    play(out="out", sweep={"players": ["alternator", "grim"]})
    figures = summary(load("out", measures=[first_defection]))
    assert [figures[f"players={name}", "measure.first_defection"] for name in ("alternator", "grim")] == [1, None]


def test_a_faulty_measure_names_its_line(play):
    def broken(episode):
        return episode.mvoes

    with pytest.raises(InputError, match=r"no 'mvoes' \(at test_results.py:\d+, in broken"):
        repr(play(players="grim", measures=[broken], out="run"))


def test_run_works_where_a_loop_is_running_already(play, server):
    async def notebook_cell():
        return play(set=ONE_MOVE, out="run")

    assert column(asyncio.run(notebook_cell()).episodes, "status") == ["ok"]
