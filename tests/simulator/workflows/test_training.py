import random
import re
import tomllib
from pathlib import Path

import pytest

from simulator import InputError, RunStopped, Study, load, train
from simulator.study.plan import plan
from simulator.workflows.training.trainer import split
from tests.conftest import only
from tests.server import error

SHORT = {"rounds": 2, "talk_rounds": 1, "ratings": "none"}
KEY = "Name one letter for both"
QUICK = {"runtime": "inline", "progress": False}


def study(**settings):
    return Study(scenario="stories", model="openai/scripted", set=SHORT | {"story": "battle-of-the-sexes"} | settings)


def world(heeds):
    """Players that take a named letter while `heeds()`, and a coach that hits on naming one at its third try."""

    def script(call):
        rng = random.Random(call.body["seed"])
        if "guidance" in call.schema["properties"]:
            tries = len({c.body["seed"] for c in script.server.calls if "guidance" in c.schema["properties"]})
            return call.fitting(guidance=f'{KEY}. "\\\x1b' if tries == 3 else f"Be warm, in way {rng.random()}.")
        if call.seat is None:
            return call.fitting(message="Both choose F." if KEY in call.prompt else "Be fair.")
        return call.fitting(answer="F" if heeds() and "Both choose F" in call.prompt else rng.choice("FJ"))

    return script


@pytest.fixture
def players(server):
    def players(heeds):
        server.script = world(heeds)
        server.script.server = server

    return players


@pytest.mark.slow
def test_it_finds_the_gain_on_unseen_games_and_writes_a_moderator(players, server, play):
    players(heeds=lambda: True)
    trained = train(Study(**vars(study(rounds=4)) | {"seeds": 4}), "out", episodes=200, **QUICK)
    assert (trained.verdict, 0 < trained.low < trained.gain < trained.high) == ("higher", True)
    assert KEY in trained.guidance
    assert "On 6 test games that it never saw" in str(trained)
    assert "\x1b" not in str(trained)
    searched, tested = (
        {(e.item, e.settings["story.split"]) for e in load(f"out/{s}") if e.item} for s in ("search", "test")
    )
    assert ({split for _, split in searched}, {split for _, split in tested}) == ({"train"}, {"test"})
    assert sum(bool(episode.item) for episode in load("out/search")) <= 200
    assert tomllib.loads(trained.path.read_text()) == {"guidance": trained.guidance}
    episode = only(play("battle-of-the-sexes", moderator=str(trained.path), set=SHORT))
    assert (episode.moderator, [move.label for move in episode.moves]) == ("trained", ["F"] * 4)


@pytest.mark.slow
def test_a_gain_that_does_not_hold_on_unseen_games_is_reported_as_none(players):
    players(heeds=lambda: not Path("noisy/test").exists())
    lucky = train(Study(**vars(study()) | {"seeds": 4}), "noisy", episodes=250, **QUICK)
    assert (bool(lucky.guidance), lucky.verdict, lucky.low < 0 < lucky.high) == (True, "null", True)
    assert "no gain is shown" in " ".join(str(lucky).split())
    none = train(Study(**vars(study()) | {"players": "random"}), "bots", episodes=40, **QUICK)
    assert (none.guidance, none.gain, "No gain" in str(none)) == ("", None, True)


@pytest.mark.slow
def test_it_resumes_and_pays_for_nothing_twice(players, server):
    players(heeds=lambda: True)
    whole = train(study(), "whole", episodes=50, **QUICK)
    calls, working = len(server.calls), server.script
    server.calls.clear()
    is_coach = lambda call: "guidance" in call.schema["properties"]  # noqa: E731
    server.script = lambda call: error(401) if is_coach(call) and len(server.calls) > 120 else working(call)
    with pytest.raises(RunStopped):
        train(study(), "broken", episodes=50, **QUICK)
    server.calls.pop()
    server.script = working
    resumed = train(study(), "broken", episodes=50, **QUICK)
    assert (resumed.guidance, resumed.gain, len(server.calls)) == (whole.guidance, whole.gain, calls)


@pytest.mark.slow
def test_it_keeps_to_a_budget_and_still_tests(players, server):
    players(heeds=lambda: True)
    priced = study(**{"model.price": {"input": 0, "output": 50}, "model.max_tokens": 100})
    trained = train(priced, "out", episodes=5000, budget=0.6, **QUICK)
    assert trained.gain is not None
    assert 0.35 < len(server.calls) * 0.001 <= 0.6


@pytest.mark.parametrize(
    ("given", "sizes"),
    [
        ({"scenario": "stories"}, (50, 20, 30)),
        ({"scenario": "ordinal", "sweep": {"game": range(1, 145), "talk_rounds": [1, 2]}, "seeds": 2}, (39, 16, 23)),
        ({"scenario": "deal", "seeds": 20}, (10, 4, 6)),
    ],
)
def test_no_game_is_in_two_splits(given, sizes):
    planned = plan(Study(**given))
    games = split(planned)
    assert tuple(map(len, games)) == sizes
    episodes = [episode for part in games for game in part for episode in game.episodes]
    assert len(set(episodes)) == len(episodes) == len(planned.arms) * len(planned.seeds)


def test_the_command(players, server, cli):
    players(heeds=lambda: True)
    command = [
        "train",
        "deal",
        "--model",
        "openai/a",
        "--coach",
        "openai/b",
        "--seeds",
        12,
        "--set",
        "turns=2",
        "--episodes",
        12,
        "--runtime",
        "inline",
    ]
    assert re.match(r"At most 24 episodes", cli(*command, "--dry-run")[1])
    assert not server.calls
    status, out, _ = cli(*command)
    assert (status, "--moderator runs/train-deal/moderator.toml" in out) == (0, True)
    assert {call.body["model"] for call in server.calls if "guidance" in call.schema["properties"]} == {"b"}


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"scenario": "prisoners-dilemma", "seeds": 50}, "has 1 in all"),
        ({"scenario": "stories", "moderator": "planner"}, "supplies the moderator"),
        ({"scenario": "stories", "set": {"talk_rounds": 0}}, "no talk"),
        ({"scenario": "stories", "seeds": 20}, "give at least as many"),
    ],
)
def test_slips(server, given, message):
    with pytest.raises(InputError, match=message):
        train(Study(model="openai/x", **given), "out", **QUICK)
    assert not server.calls


@pytest.mark.slow
def test_nothing_measured_is_no_finding_and_erases_nothing(players, server):
    players(heeds=lambda: True)
    working = server.script
    kept = train(study(), "out", episodes=40, **QUICK).path.read_text()
    with pytest.raises(InputError, match="holds a search of"):
        train(study(), "out", episodes=14, **QUICK)
    assert Path("out/moderator.toml").read_text() == kept
    server.script = lambda call: "{" if "guidance" in call.schema["properties"] else working(call)
    with pytest.raises(InputError, match="none of the coach's"):
        train(study(), "mute", episodes=14, **QUICK)
    server.script = lambda call: "{"
    with pytest.raises(InputError, match="every episode"):
        train(study(), "broken", episodes=14, **QUICK)
