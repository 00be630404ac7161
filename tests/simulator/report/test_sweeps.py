"""Round robins, dry runs, and studies too large to list."""

import itertools
from pathlib import Path

import pytest

from simulator import InputError, RunStopped, Study, estimate, load
from tests.conftest import ONE_MOVE, column
from tests.server import error

BOTS = ["grim", "random", "always-defect"]


@pytest.mark.parametrize("flags", [["--player", ",".join(BOTS)], [f"--player={bot}" for bot in BOTS]])
def test_a_round_robin_plays_every_pairing_in_both_seat_orders(cli, flags):
    assert cli("run", "stag-hunt", *flags, "--round-robin", "--runtime", "inline", "--out", "out")[0] == 0
    assert column(load("out").episodes, "players") == [list(pair) for pair in itertools.product(BOTS, repeat=2)]


def test_a_round_robin_of_models_seats_a_bot_once(play, server, capsys):
    results = play(players=["llm", "grim"], sweep={"model": ["openai/a", "openai/b"]}, round_robin=True, set=ONE_MOVE)
    pairings = list(map(tuple, column(results.episodes, "models")))
    assert len(pairings) == 9
    assert set(pairings) == set(itertools.product(["openai/a", "openai/b", None], repeat=2))
    assert not capsys.readouterr().err


@pytest.mark.parametrize(
    ("study", "advice"),
    [
        ({"players": "grim"}, "two or more players or models"),
        ({"sweep": {"model": ["openai/a", "openai/b"]}, "moderator": "llm"}, "Set moderator.model"),
        ({"sweep": {"model": ["openai/a", "openai/b"]}, "set": {"llm.model": "openai/c"}}, "Remove llm.model"),
        ({"players": BOTS, "arms": [{"name": "a", "players": "grim"}]}, "Remove players"),
    ],
)
def test_a_round_robin_that_makes_no_sense_is_refused(play, study, advice):
    with pytest.raises(InputError, match=advice):
        play(round_robin=True, **study)


def test_a_dry_run_needs_no_key_and_writes_nothing(cli, tmp_path):
    status, out, _ = cli("run", "stag-hunt", "--moderator=none,llm", "--seeds=100", "--model=openai/x", "--dry-run")
    total = next(line for line in out.splitlines() if line.startswith("total")).split()
    assert (status, total[1:3], total[-1]) == (0, ["200", "6,900"], "unknown")
    assert not list(tmp_path.iterdir())


def test_an_estimate_counts_what_is_missing_and_learns_from_what_is_there(play, server):
    study = {"scenario": "stag-hunt", "model": "openai/m", "set": {"model.price": {"input": 1, "output": 5}}}
    guess = estimate(Study(seeds=2, **study), "out")
    calls = play(seeds=2, out="out", **study).calls
    assert (guess.episodes, guess.calls) == (2, calls.num_rows)
    assert 1 < guess.input_tokens / (sum(map(len, column(calls, "prompt"))) / 4) < 2  # Our server is terse.
    assert guess.cost == pytest.approx((guess.input_tokens + 5 * guess.output_tokens) / 1e6)
    better = estimate(Study(seeds=10, **study), "out")
    assert (better.episodes, better.skipped, better.calls, better.input_tokens) == (8, 2, 8 * 28, 8 * 28 * 100)
    assert better.cost == pytest.approx(4 * sum(column(calls, "cost")))
    dearer = estimate(Study(seeds=10, **study | {"set": {"model.price": {"input": 10, "output": 50}}}), "out")
    assert dearer.cost == pytest.approx(10 * better.cost)


def test_a_billion_episodes_are_counted_and_begun_without_being_listed(play, server):
    study = {"scenario": "ordinal", "seeds": 10_000_000, "sweep": {"game": range(1, 101)}}
    assert estimate(Study(players="random", **study)).episodes == 10**9
    server.script = lambda call: error(402)
    with pytest.raises(RunStopped, match="no quota"):
        play(**study)


def test_a_second_run_says_what_it_skips_and_how_to_retry(cli):
    Path("bots.py").write_text("def shaky(view):\n    return view.actions[int(view.rng.random() > 0.9) * 5]")
    command = ["run", "deadlock", "--player", "bots.py:shaky", "--runtime", "inline", "--seeds"]
    cli(*command, "10")
    failed = column(load("runs/deadlock").episodes, "status").count("failed")
    assert f"skipping 10 episodes that runs/deadlock holds already ({failed} failed; --retry" in cli(*command, "10")[2]
    assert f"{failed + 2} to play, {failed} of them retries" in cli(*command, "12", "--retry-failed")[2]
