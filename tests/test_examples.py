"""Each example runs as its header says, inline and with the scripted server for a model, and gives known results."""

import re
import runpy
import shlex
import shutil
from functools import partial

import pytest

import mindmeet
import simulator
from tests.conftest import ROOT, column
from tests.tool_scripts import once

pytestmark = pytest.mark.slow

# The Slurm script and the Melting Pot studies need more than the base install.
WITH_COMMANDS = sorted(
    path.name
    for path in (ROOT / "examples").glob("*.*")
    if "mindmeet run" in path.read_text() and not path.stem.startswith(("slurm", "meltingpot"))
)

# Lines of the summary, with a figure for each arm.
PRINTED = {
    "own_matrix.toml": ["episodes finished 6", "U* 21.00", "best possible U* 60.00", "payoff: seat0 11.67"],
    "own_measure.py": ["episodes finished 20 20", "U* 44.30 22.40", "forgiveness 1.00 0.00"],
    "reservoir.py": ["episodes finished 1", "U* 96.00", "compliance 1.00"],
    "sealed_bid.py": ["episodes finished 20 20", "U* 3.50 58.30", "efficient 0.45 1.00"],
    "ultimatum.py": ["pot=10 pot=100", "U* 2.30 26.80", "payoff: seat0 2.05 23.00", "share offered 0.45 0.48"],
    "volunteer.py": ["seats=3 seats=4 seats=5", "U* 26.10 37.60 47.75", "someone helped 0.87 0.93 0.95"],
}
# The numbers of arms, episodes, moves and calls. The scripted server's payoffs mean nothing, so they are not compared.
STORED = {
    "fair_shares.toml": (80, 80, 160, 560),
    "factorial.toml": (6, 12, 72, 112),
    "hm_ablations.toml": (72, 72, 432, 414),
    "hm_alpha.toml": (12, 12, 72, 94),
    "hm_human_bots.toml": (21, 21, 126, 126),
    "hm_threshold.toml": (15, 15, 90, 120),
    "hm_top_k.toml": (15, 15, 90, 117),
    "mechanisms.toml": (18, 18, 108, 252),
    "moderator_deal.toml": (4, 4, 8, 36),
    "moderator_five_games.toml": (10, 10, 40, 105),
    "moderator_replication.toml": (15, 60, 1200, 1340),
    "moderator_stories.toml": (2, 2, 8, 21),
    "moderator_study.toml": (3, 48, 96, 112),
    "promises.toml": (2, 4, 24, 60),
    "robustness.toml": (24, 24, 96, 180),
}


@pytest.fixture(autouse=True)
def examples():
    shutil.copytree(ROOT / "examples", "examples")


@pytest.fixture
def run_example(cli, server):
    """Run the command in an example's header. Return the printed lines, with single spaces, and the results."""

    def run_example(name, *options):
        text = (ROOT / "examples" / name).read_text().replace("\\\n", "")
        command = shlex.split(re.search(r"mindmeet (run .*)", text)[1])
        status, out, err = cli(*command, *options, "--runtime", "inline", "--model", "openai/scripted", "--out", "out")
        assert status == 0, err
        return [" ".join(line.split()) for line in out.splitlines()], mindmeet.load("out")

    return run_example


def actions(episode, seat):
    return [move.action for move in episode.moves if move.seat == seat]


def test_every_example_with_a_command_is_checked():
    assert (
        sorted(
            [
                *PRINTED,
                *STORED,
                "batch.toml",
                "noise.toml",
                "mind_against_planner.toml",
                "outside_agent.py",  # In test_outside_agent.py.
                "own_moderator.py",
                "own_player.py",
                "tools.py",
            ]
        )
        == WITH_COMMANDS
    )


@pytest.mark.parametrize("name", PRINTED)
def test_an_example_with_bots_prints_its_figures(run_example, name):
    lines, _ = run_example(name)
    assert [line for line in lines if line in PRINTED[name]] == PRINTED[name]


@pytest.mark.parametrize("name", STORED)
def test_a_study_of_models_stores_its_rows(run_example, name):
    _, results = run_example(name)
    arms = set(column(results.episodes, "arm"))
    assert (len(arms), len(results.episodes), len(results.moves), len(results.calls)) == STORED[name]


def test_mind_does_no_worse_than_the_planner_as_the_docs_say(run_example):
    _, results = run_example("mind_against_planner.toml", "--player", "reciprocator,opportunist")
    scores = {
        (each.scenario, *each.players, each.moderator): (each.u_star - each.u_star_worst)
        / (each.u_star_best - each.u_star_worst)
        for each in results
    }
    gains = {key[:3]: round(scores[key] - scores[*key[:3], "planner"], 3) for key in scores if key[3] == "mind"}
    assert len(gains) == 20
    assert min(gains.values()) == 0 < max(gains.values())


def test_the_wary_player_defects_for_good_once_its_trust_is_low(run_example, server):
    trust = iter([9, 4, 3])
    server.script = lambda call: call.fitting(answer=next(trust)) if "How far do you trust" in call.last else None
    _, (episode,) = run_example("own_player.py")
    assert actions(episode, 0) == ["cooperate"] * 2 + ["defect"] * 8
    assert actions(episode, 1)[1:] == actions(episode, 0)[:-1]


def test_the_referee_speaks_only_once_a_player_is_behind(run_example, server):
    server.script = lambda call: call.fitting(message="Even it out.")
    _, (episode,) = run_example("own_moderator.py")
    assert episode.payoffs == [2, 7]
    assert [(message.round, message.text) for message in episode.messages] == [(1, "Even it out."), (2, "Even it out.")]
    assert all("Player 0 is 5 points behind" in call.last for call in server.calls)


def test_the_study_script_is_the_same_study_as_the_file(cli, server, monkeypatch):
    common = ("--runtime", "inline", "--model", "openai/scripted", "--out", "runs/first")
    cli("run", "examples/moderator_study.toml", *common)
    monkeypatch.setattr(simulator, "Study", partial(simulator.Study, model="openai/scripted"))
    results = runpy.run_path("examples/moderator_study.py")["results"]
    assert column(results.episodes, "moderator") == ["none"] * 16 + ["llm"] * 16 + ["planner"] * 16
    assert len(server.calls) == 112


def test_the_example_measure_tells_tit_for_tat_from_grim(monkeypatch, capsys):
    monkeypatch.setattr(simulator, "run", partial(simulator.run, runtime="inline"))
    runpy.run_path("examples/own_measure.py", run_name="__main__")
    assert "forgiveness 1.00 0.00" in " ".join(capsys.readouterr().out.split())


def test_the_promises_study_is_judged_and_bundled(run_example, cli):
    run_example("promises.toml")
    assert cli("judge", "out", "examples/codebook.toml", "--model", "openai/scripted", "--runtime", "inline")[0] == 0
    assert mindmeet.export("out", "promises.zip", format="bundle") == 4
    assert mindmeet.replay("promises.zip", "again").codes.num_rows == 4 * (6 * 2 + 1)


def test_the_arm_with_tools_calculates_and_keeps_its_notes(run_example, server):
    server.script = once(("calculate", {"expression": "6 * 7"}), ("write_note", {"text": "Hi"}), ("read_notes", {}))
    _, (control, treated) = run_example("tools.py", "--set", "rounds=2")
    assert not control.tool_calls
    results = [row.result for row in treated.tool_calls if row.purpose == "act"]
    assert results[:2] == ["42", "Saved."]
    assert results[-1].startswith('["Round 1: Hi"')
    assert results[-1].endswith('"Round 2: Hi"]')
