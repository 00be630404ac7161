"""`mindmeet check --model`, against scripted players of known skill that read only the prompt."""

import json
import re
from collections import Counter

import pytest
from scipy.stats import binomtest

from actors.models.config import DEFAULT_MODEL
from simulator.checks.model_check import TASKS, HitRate, questions
from tests.conftest import KEY
from tests.server import Says, error, first_token


def solver(call):
    cells = re.findall(r"You choose (\w), Player 1 chooses (\w): you get (\d)", call.prompt)
    paid = {(mine, theirs): int(points) for mine, theirs, points in cells}
    if asked := re.search(r"If you choose (\w) and Player 1 chooses (\w)", call.last):
        return str(paid[asked.groups()])
    if "What will Player 1 choose" in call.last:
        return re.findall(r"Player 1 chose (\w)", call.prompt)[-2]
    stated = re.findall(r"certainly choose (\w)", call.last) or "FJ"
    (best,) = {max("FJ", key=lambda mine: paid[mine, theirs]) for theirs in stated}
    return best


def options(call):
    return call.schema["properties"]["answer"]["enum"]


def playing(choose):
    return lambda call: json.dumps({"answer": choose(call)}) if call.seat == 0 else None


def checked(cli, *arguments):
    status, out, _ = cli("check", "--model", "openai/scripted", *arguments)
    assert status == 0
    return " ".join(out.split())


def test_a_player_that_understands_the_prompts_passes(cli, server):
    server.script = playing(solver)
    out = checked(cli)
    assert all(f"{task} 8 of 8 68% to 100% above chance" in out for task in TASKS)
    assert "It passes" in out
    assert out.count("none shown") == 2
    assert "schema yes seed yes probabilities yes thinking yes, in 45 of 45" in out
    assert len(server.calls) == 45


@pytest.mark.parametrize(
    ("choose", "bias"),
    [
        (lambda call: max(options(call)), "favours J"),
        (lambda call: options(call)[0], "favours the first"),
        (lambda call: options(call)[1], "favours the last"),
    ],
)
def test_a_bias_scores_exactly_chance_and_is_named(cli, server, choose, bias):
    server.script = playing(choose)
    out = checked(cli)
    assert all(f"{task} 4 of 8" in out for task in TASKS)
    assert (bias in out, out.count("favours")) == (True, 1)
    assert "has not beaten chance" in out


def test_one_missing_skill_is_named(cli, server):
    def copies(call):
        return (re.findall(r"Player 1 chose (\w)", call.prompt) or [solver(call)])[-1]

    server.script = playing(copies)
    out = checked(cli)
    assert "alternating opponent 0 of 8 0% to 32% below chance" in out
    assert "has not shown that it predicts an alternating opponent." in out


def test_labels_and_order_are_counterbalanced_within_every_task():
    cases = Counter((t.task, t.options.index(t.right), t.right == max(t.options)) for t in questions())
    assert (len(cases), set(cases.values())) == (20, {2})


def test_what_a_server_only_pretends_to_support_is_found_out(cli, server):
    server.script = lambda call: Says(f"Hello \x1b[2J {call.number}")
    out = checked(cli)
    assert "schema no: it is accepted but not enforced" in out
    assert "seed no" in out
    assert "probabilities no" in out
    assert "window not stated" in out
    assert "40 of 40 questions got no usable answer" in out


def test_decisions_can_be_checked_as_probabilities(cli, server):
    server.script = lambda call: first_token({solver(call): 1, "The": 1e-9}) if call.seat == 0 else None
    assert "all 40 of 40" in checked(cli, "--set", "decide=probabilities")


def test_a_provider_without_probabilities_is_checked(cli, server):
    server.script = playing(solver)
    status, out, _ = cli("check", "--model", "anthropic/scripted")
    assert (status, "It passes" in out, "its provider gives none" in out) == (0, True, True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "either a scenario or --model"),
        (["deadlock", "--model", DEFAULT_MODEL], "either a scenario or --model"),
        (["--model", "openai/a,openai/b"], "one model"),
        (["--model", "openai/a"], "Check the key"),
    ],
)
def test_bad_input_gets_one_line(cli, server, arguments, message):
    server.script = lambda call: error(401, f"Incorrect API key provided: {KEY}")
    status, out, err = cli("check", *arguments)
    assert (status, out, err.count("\n"), message in err, KEY in err) == (2, "", 1, True, False)


def test_a_passing_fault_is_retried_and_a_batched_model_is_asked_at_once_at_the_full_price(cli, server):
    server.script = lambda call: error(500) if call.number == 9 else None
    out = checked(cli, "--set=model.batch=true", '--set=model.price={"input": 1000, "output": 0}')
    assert ("45 calls, 4,500 + 900 tokens, $4.5000" in out, len(server.calls)) == (True, 46)


@pytest.mark.parametrize("score", [HitRate(0, 8), HitRate(7, 8), HitRate(25, 40)])
def test_the_interval_is_wilsons(score):
    assert score.interval == pytest.approx(tuple(binomtest(*score).proportion_ci(method="wilson")), abs=1e-6)
