"""Actors that die or stall, episodes that misbehave, and a disk that fills."""

import asyncio
import os
import re
import subprocess
import time
from pathlib import Path

import pytest

from simulator import RunStopped, load
from simulator.runtime.calls import retries
from simulator.runtime.options import Options
from simulator.runtime.supervisor import SHARED, ActorFailure, LiveEpisode, Supervisor, WorkerGroup
from simulator.study.arm import EpisodeRef
from tests.conftest import MINDMEET, ONE_MOVE, column, rows
from tests.jobs import journalled, wait_until
from tests.server import error


@pytest.mark.slow
def test_the_run_goes_on_through_the_loss_of_every_kind_of_actor_and_repays_only_calls_in_flight(start, play, server):
    undisturbed = rows(play(players=["hm", "llm"], moderator="llm", seeds=3, set={"rounds": 6}))
    server.calls.clear()
    allowed, held = [0], []

    async def gated(call):
        held.append(call)
        try:
            while call.number >= allowed[0]:
                await asyncio.sleep(0.02)
        finally:
            held.remove(call)

    server.script = gated
    study = "prisoners-dilemma --player hm --player llm --moderator llm --seeds 3 --set rounds=6"
    job = start(MINDMEET, "run", *study.split(), "--model", "openai/scripted", "--stall-timeout", "5", "--out", "out")
    lost = 0
    for role, signal in [("table", "kill"), ("gateway", "kill"), ("predictor", "kill"), ("player", "suspend")]:
        allowed[0] = len(server.calls) + 25
        wait_until(lambda: len(server.calls) > allowed[0])
        time.sleep(0.5)
        victim = job.actors(role)[0]
        lost += len(held) if role == "gateway" else 0
        getattr(victim, signal)()
        wait_until(lambda victim=victim, role=role: (now := job.actors(role)) and victim not in now)
    allowed[0] = 10**6
    assert job.finish() == 0
    assert re.findall(r"actor (\w+)/\S+ (died|stalled)", job.err) == [
        *((role, "died") for role in ("table", "gateway", "predictor")),
        ("player", "stalled"),
    ]
    assert rows(load("out")) == undisturbed
    assert len(server.calls) == len(undisturbed["calls"]) + lost
    assert "raylet" not in job.out
    assert not job.processes()


POISON = """
import asyncio, os, re
from scenarios import Scenario
from actors import Choice

class Game(Scenario):
    def rules(self, seat):
        return f"Seed {self.seed}."

    async def play(self, table):
        for _ in range(3):
            await table.choose("?", Choice("a", "b"))
            if self.seed == 1:
                await asyncio.Event().wait()
            table.end_round([1, 1])

def bot(view):
    seed = int(view.rules.text[5:-1])
    if seed == 3 and view.round == 1:
        os._exit(1)
    if seed == 5 and view.round == 2:
        re.match("(a+)+$", "a" * 99 + "b")  # It holds Python's lock, so even the pulse stops.
    return 1 / 0 if seed == 7 else "a"
"""


@pytest.mark.slow
def test_episodes_that_hang_raise_kill_or_block_fail_alone(start, server):
    Path("poison.py").write_text(POISON)
    study = "poison.py:Game --player poison.py:bot --player llm --model openai/scripted --seeds 40"
    job = start(MINDMEET, "run", *study.split(), "--episode-timeout", "8", "--stall-timeout", "4", "--out", "out")
    assert job.finish() == 1
    results = load("out")
    errors = {episode.seed: episode.error for episode in results if episode.status == "failed"}
    assert (results.episodes.num_rows, list(errors)) == (40, [1, 3, 5, 7])
    for seed, cause in {1: "time limit", 3: "kept killing", 5: "kept blocking", 7: "ZeroDivisionError"}.items():
        assert cause in errors[seed]
    assert job.err.count("will be played alone") == 2
    assert len({call.body["seed"] for call in server.calls}) == len(server.calls)


def test_with_no_one_to_blame_an_episode_is_isolated_and_then_failed_but_never_for_a_lost_node():
    play = LiveEpisode(EpisodeRef(7, "id", 0, 0, 0))
    assert {play.after_actor_failure(ActorFailure("table", ticket=ticket)) for ticket in [None, 8] * 5} == {"again"}
    for _ in range(5):
        assert play.after_actor_failure(ActorFailure("table")) == "again"
        play.answered(latency=1)
    assert [play.after_actor_failure(ActorFailure("table")) for _ in range(6)] == [
        "again",
        "again",
        "isolate",
        "again",
        "again",
        "fail",
    ]


@pytest.mark.slow
def test_a_time_limit_counts_a_hanging_call_and_not_the_queue_behind_it(play, server):
    server.script = lambda call: asyncio.sleep(3600 if "cursed" in call.prompt else 0)
    sweep = {"seat0.persona": ["cursed", "fine"]}
    results = play(seeds=2, sweep=sweep, set=ONE_MOVE, max_in_flight=1, episode_timeout=1)
    assert column(results.episodes, "status") == ["failed", "failed", "ok", "ok"]
    assert "time limit of 1 s" in results.episodes["error"][0].as_py()


@pytest.mark.slow
def test_a_server_that_hangs_is_an_outage_whatever_the_time_limit(play, server):
    server.script = lambda call: asyncio.sleep(3600 if call.number >= 6 else 0)
    with pytest.raises(RunStopped, match="no reply in 2 tries") as stopped:
        play(seeds=30, max_in_flight=2, set={"model.retries": 1}, episode_timeout=0.3)
    assert stopped.value.results.episodes.num_rows == 0


def test_a_prompt_that_the_server_rejects_fails_its_episode_alone_even_after_a_resume(play, server, monkeypatch):
    monkeypatch.setattr(retries, "_WAIT_FOR_EVIDENCE", 0.2)
    server.script = lambda call: error(402) if "Round 2" in call.last else None
    with pytest.raises(RunStopped):
        play(out="out", set={"seat0.persona": "cursed"})
    server.script = lambda call: error(400, "no") if "cursed" in call.prompt and "Round 2" in call.last else None
    results = play(out="out", sweep={"seat0.persona": ["cursed", "fine"]})
    assert column(results.episodes, "status") == ["failed", "ok"]
    assert "HTTP 400: no" in results.episodes["error"][0].as_py()


def test_episodes_that_stuck_do_not_starve_a_resumed_run(play, server):
    server.script = lambda call: error(500) if "cursed" in call.prompt and "Round 2" in call.last else None
    stuck = {"seeds": 4, "max_in_flight": 1, "set": {"model.retries": 1, "seat0.persona": "cursed"}, "out": "out"}
    with pytest.raises(RunStopped):
        play(**stuck)
    with pytest.raises(RunStopped) as stopped:
        play(**stuck, arms=[{"name": "a"}, {"name": "b", "set": {"seat0.persona": "fine"}}])
    assert column(stopped.value.results.episodes, "status") == ["ok"] * 4


@pytest.mark.slow
def test_a_time_limit_does_not_count_a_neighbours_code(play):
    def hog(view):
        time.sleep(0.3)
        return "defect"

    async def brief(view):
        await asyncio.sleep(0.001)
        return "defect"

    results = play(sweep={"players": [[brief, "grim"], [hog, "grim"]]}, episode_timeout=1)
    assert column(results.episodes, "status") == ["ok", "failed"]


@pytest.fixture
def small_disk(tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    if os.geteuid() or subprocess.run(["mount", "-t", "tmpfs", "-o", "size=150k", "none", disk]).returncode:
        pytest.skip("needs the right to mount")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


@pytest.mark.slow
def test_a_full_disk_stops_the_run_and_it_resumes(start, play, server, small_disk):
    undisturbed = rows(play(seeds=30))
    server.calls.clear()
    # The journal is written four times a second, so at 100 calls a second few can follow the failed write.
    server.script = lambda call: asyncio.sleep(0.04)
    study = "prisoners-dilemma --seeds 30 --model openai/scripted --runtime inline --max-in-flight 4"
    command = [MINDMEET, "run", *study.split(), "--out", "disk/out"]
    job = start(*command)
    assert job.finish() == 1
    assert "No space left" in job.err.splitlines()[-1]
    kept, paid = journalled("disk/out"), len(server.calls)
    assert 0 < kept < len(undisturbed["calls"])
    assert paid < kept + 100 < len(undisturbed["calls"])
    server.script = lambda call: None
    subprocess.run(["mount", "-o", "remount,size=20m", small_disk], check=True)
    assert start(*command).finish() == 0
    assert rows(load("disk/out")) == undisturbed
    assert len(server.calls) - paid == len(undisturbed["calls"]) - kept


@pytest.mark.parametrize(("groups", "stall_timeout", "pause"), [(4, 60, 0), (32, 60, 3.5), (32, 4, 1)])
def test_a_large_run_asks_for_heartbeats_less_often_but_within_the_stall_timeout(groups, stall_timeout, pause):
    supervisor = Supervisor(None, None, None, Options(stall_timeout=stall_timeout))
    supervisor.groups = [WorkerGroup(SHARED, "node", {}, None, silence=dict.fromkeys("abcd", 0.0))] * groups
    assert supervisor._pause_between_heartbeats() == pause
