"""Real Ray, in real processes."""

import asyncio
import ipaddress
import os
import re
import shutil
import signal
import sys
import textwrap
from pathlib import Path

import psutil
import pytest

from actors import Moderator
from actors.models.weights import base_name
from simulator import InputError, load
from tests.conftest import MINDMEET, ROOT, column, rows
from tests.jobs import journalled, wait_until

pytestmark = pytest.mark.slow

STUDY = {"seeds": 3, "sweep": {"moderator": ["none", "llm"]}}
COMMAND = ["run", "prisoners-dilemma", "--moderator", "none,llm", "--seeds", "3", "--model", "openai/scripted"]


def stall_after(server, answered):
    server.calls.clear()
    server.answered.clear()
    server.script = lambda call: asyncio.sleep(3600) if call.number >= answered else None


def test_ray_and_inline_give_the_same_rows(play, server):
    def picky(view):
        return "cooperate" if view.rng.random() < 0.9 else 1 / 0

    server.script = lambda call: "??" if call.body["seed"] % 4 == 0 else None
    games = [
        f"{ROOT}/examples/{name}"
        for name in ("ultimatum.py:Ultimatum", "volunteer.py:Volunteer", "sealed_bid.py:SealedBid")
    ]
    arms = [{"name": Path(game).stem, "scenario": game} for game in games]
    arms += [{"name": "bots", "players": [picky, "tit-for-tat"]}, {"name": "hm", "players": ["hm", "reflexion"]}]
    arms += [{"name": "predicting", "set": {"predict": True}}]
    study = {"arms": arms, "seeds": 4, "sweep": {"moderator": ["none", "llm", "placebo"]}}
    on_ray = play(runtime="ray", **study)
    assert set(column(on_ray.episodes, "status")) == {"ok", "failed"}
    assert rows(on_ray) == rows(play(runtime="inline", **study))
    assert not psutil.Process().children(recursive=True)


def test_a_notebook_runs_its_own_classes_on_ray(play):
    class Here(Moderator):
        async def speak(self, ask):
            return str(os.getpid())

    async def cell():
        return play(runtime="ray", players="grim", moderator=Here)

    (pid,) = set(column(asyncio.run(cell()).messages, "text"))
    assert int(pid) != os.getpid()


def test_what_cannot_reach_an_actor_is_refused_before_ray_starts(play):
    unsendable = (number for number in range(3))
    with pytest.raises(InputError, match="cannot be sent to a Ray actor"):
        play(runtime="ray", players=lambda view: next(unsendable))


SCRIPT = """
import enum, os
import ray  # before us, as a user might
from actors import Choice, Moderator, Player
from scenarios import Scenario
from simulator import Study, run
from neighbour import GREETING

class Mine(Player):
    async def speak(self, ask):
        return str(os.getpid())

    async def act(self, ask):
        print(GREETING, os.path.expanduser("~"))
        return {0: "a"}[ask.round]

class Chair(Moderator):
    async def speak(self, ask):
        return str(os.getpid())

class Game(Scenario):
    rounds: int = 1
    mode: enum.Enum("Mode", {"A": "a"}) = "a"

    def rules(self, seat):
        return "Rules."

    async def play(self, table):
        table.announce(str(os.getpid()))
        await table.talk()
        for _ in range(self.rounds):
            await table.choose("?", Choice("a"))
            table.end_round([1, 2])

run(Study(scenario=Game, players=Mine, moderator=Chair, sweep={"rounds": [1, 2]}), out="out")
"""


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
def test_a_scripts_classes_run_in_separate_actors_that_contact_nothing_but_loopback(start):
    Path("script.py").write_text(SCRIPT)
    Path("neighbour.py").write_text("GREETING = 'printed by a player'")
    trace = ["strace", "-f", "--seccomp-bpf", "-qq", "-o", "trace", "-e", "trace=connect,bind,sendto"]
    job = start(*trace, sys.executable, "script.py")
    assert job.finish() == 0
    fine, failed = load("out")
    assert fine.payoffs == [1, 2]
    assert len({message.text for message in fine.messages}) == 4
    assert failed.error == 'seat 0 (Mine): KeyError: 1 (at script.py:15, in act: return {0: "a"}[ask.round])'
    assert f"printed by a player {Path.home()}" in job.err
    contacted = re.findall(r'(?:inet_addr\(|AF_INET6, )"([^"]+)"', Path("trace").read_text())
    assert {address.removeprefix("::ffff:") for address in contacted} - {"::1"} == {"127.0.0.1"}


@pytest.mark.parametrize("how", ["ctrl-c", "sigterm", "sigkill"])
def test_a_disturbed_run_leaves_no_process_and_resumes_with_the_same_rows(start, play, server, how):
    undisturbed = rows(play(**STUDY))
    stall_after(server, 100)
    job = start(MINDMEET, *COMMAND, "--out", "out")
    wait_until(lambda: journalled("out") == 100)
    actors = [process for process in job.processes() if "RayWorker" in " ".join(process.cmdline())]
    assert len(actors) == 5
    listening = [c.laddr.ip for p in job.processes() for c in p.net_connections() if c.status == psutil.CONN_LISTEN]
    assert listening
    assert all(ipaddress.ip_address(address.removeprefix("::ffff:")).is_loopback for address in listening)
    private = Path(re.search(r"/\S*?/mm-\w+", " ".join(w for p in job.processes() for w in p.cmdline()))[0])

    with pytest.raises(InputError, match="in use by another run"):
        play(out="out", **STUDY)

    if how == "ctrl-c":
        os.killpg(job.process.pid, signal.SIGINT)
    else:
        job.process.send_signal(signal.SIGTERM if how == "sigterm" else signal.SIGKILL)
    if how == "sigkill":
        job.process.wait()
        wait_until(lambda: not job.processes())
        assert not private.exists()
    else:
        assert job.finish() == 1
        assert "interrupted" in job.err.splitlines()[-1]
        assert "Traceback" not in job.err
        assert not job.processes()
        assert not private.exists()
        assert not list(Path("out/journal").glob("*.arrows"))

    server.script = lambda call: None
    assert rows(play(out="out", **STUDY)) == undisturbed
    assert len(server.answered) == len(undisturbed["calls"])


def test_ctrl_c_while_ray_starts_leaves_no_process(start, server):
    stall_after(server, 0)
    job = start(MINDMEET, *COMMAND)
    wait_until(lambda: len(job.processes()) >= 3)
    os.killpg(job.process.pid, signal.SIGINT)
    assert job.finish() == 1
    assert "Traceback" not in job.err
    assert not job.processes()


@pytest.mark.skipif(not shutil.which("uv"), reason="needs uv")
def test_under_uv_run_from_another_folder_that_holds_a_shadowing_file(start):
    Path("scenarios.py").write_text("raise SystemExit('not this one')")
    Path("bots.py").write_text(textwrap.dedent("def bot(view):\n    import lazy\n    return lazy.MOVE"))
    Path("lazy.py").write_text("MOVE = 'defect'")
    job = start("uv", "run", "--no-sync", "--project", ROOT, "mindmeet", "run", "deadlock", "--player", "bots.py:bot")
    assert job.finish() == 0
    assert column(load("runs/deadlock").episodes, "u_star") == [40]
    assert job.err.count("shadows mindmeet's package") == 1


@pytest.mark.timeout(660)  # The model takes minutes on a slow processor.
def test_the_real_small_model_plays_on_real_ray(start):
    settings = ["--set", "rounds=2", "--set", "talk_rounds=1"]
    job = start(MINDMEET, "run", "prisoners-dilemma", "--moderator", "llm", *settings, "--out", "out")
    assert job.finish(timeout=600) == 0
    (episode,) = load("out")
    assert (len(episode.messages), len(episode.moves), len(episode.ratings)) == (5, 4, 10)
    assert all(move.valid for move in episode.moves)
    assert all(1 <= rating.score <= 10 for rating in episode.ratings)
    for call in episode.calls:
        assert (call.model, call.cost, call.constrained) == (base_name("practice"), 0, True)
        assert len(call.prompt) / 5 < call.input_tokens < len(call.prompt) / 2
    assert all(call.cached_tokens > call.input_tokens / 2 for call in episode.calls if call.purpose == "act")
