"""Rules that a model proposes. The stand-in for the model is scripted, and reads the moves that it is shown."""

import json
import re
from pathlib import Path

import pytest

from mindmeet import RunStopped, explain, import_log, load
from tests.server import Says, error
from tests.simulator.runtime.test_long_thinking import Thinker
from tests.simulator.runtime.test_long_thinking import serve as serve

pytestmark = pytest.mark.slow

MODEL = {"model": "openai/scripted", "runtime": "inline", "progress": False}


def log_of(periods, out="run"):
    """Import subjects who defect once in so many rounds, or never. Their folds are 0 to 4 in turn."""
    lines = ["subject,fold,match,round,action,other_action"]
    for subject, period in enumerate(periods):
        moves = ["D" if period and number % period == 0 else "C" for number in range(1, 31)]
        lines += [f"PERSON{subject}X,{subject % 5},1,{at},{move},C" for at, move in enumerate(moves, 1)]
    Path("log.csv").write_text("\n".join(lines))
    import_log("log.csv", out, game="prisoners-dilemma")


def finds_the_period(call):
    moves = [pair.split()[1].rstrip("*") for pair in re.search("A match: (.*)", call.prompt)[1].split(", ")]
    rule = f"if round mod {moves.index('defect') + 1} = 0 then defect; cooperate" if "defect" in moves else "cooperate"
    return json.dumps({"explanation": "It has a period.", "rule": rule})


def chance_of_the_move(results, fold):
    rows = [row for row in results.predictions.to_pylist() if row["fold"] == fold]
    return [dict(row["probabilities"])[row["action"]] for row in rows]


def test_a_proposed_rule_is_scored_and_marked_and_nothing_is_paid_for_twice(serve, cli):
    server = serve(Thinker)
    server.script = finds_the_period
    log_of([5] * 10 + [0] * 10)
    without = chance_of_the_move(explain("run"), "0")
    results = explain("run", **MODEL)
    (proposed,) = [row for row in results.shares.to_pylist() if row["proposed_by"] == "openai/scripted"]
    assert proposed["rule"] == "if round mod 5 = 0 then defect; cooperate"
    assert proposed["share"] == pytest.approx(0.5, abs=0.02) and "(the model's)" in str(results)
    assert sum(chance_of_the_move(results, "0")) > sum(without) + 5
    assert len(load("run/proposals").episodes) == 15 and not any("PERSON" in call.prompt for call in server.calls)
    assert "predicts 2 of 4 subjects better" in server.calls[-1].prompt
    server.calls.clear()
    assert cli("explain", "run", "--model", "openai/scripted", "--runtime", "inline")[0] == 0
    assert not server.calls and load("run").shares == results.shares


def test_a_rule_from_one_folds_moves_never_predicts_that_fold(server):
    server.script = finds_the_period
    log_of([7, 0, 0, 0, 0] * 3)
    without, results = chance_of_the_move(explain("run"), "0"), explain("run", **MODEL)
    assert any(results.shares["proposed_by"].to_pylist())
    assert chance_of_the_move(results, "0") == pytest.approx(without, abs=1e-4)


def test_refusals_endless_replies_and_nonsense_cost_only_their_own_rules(server):
    def script(call):
        period = re.search(r"mod (\d)", finds_the_period(call))[1]
        if period == "6" and "could not be read" not in call.prompt:
            return json.dumps({"explanation": "", "rule": "__import__('os') \x1b[2J <script>"})
        unhelpful = {"3": Says("", "content_filter"), "4": Says("{", "length"), "5": "Hmm."}
        return unhelpful[period] if period in unhelpful else finds_the_period(call)

    server.script = script
    log_of([3, 4, 5, 6, 7])
    results = explain("run", **MODEL)
    proposed = {row["rule"] for row in results.shares.to_pylist() if row["proposed_by"]}
    assert proposed == {f"if round mod {period} = 0 then defect; cooperate" for period in (6, 7)}
    text = " ".join(str(results).split())
    assert "wrote 5 that could be read" in text and "9 of its answers failed" in text


def test_a_dry_run_calls_nothing_and_a_budget_stops_a_search_that_then_resumes(server, cli):
    server.script = finds_the_period
    log_of([5] * 5)
    status, out, _ = cli("explain", "run", "--model", "openai/scripted", "--dry-run")
    assert status == 0 and "15 calls" in out and not server.calls and not Path("run/proposals").exists()
    priced = MODEL | {"set": {"model.price": {"input": 1000, "output": 1000}}}
    with pytest.raises(RunStopped):
        explain("run", budget=0.5, **priced)
    assert len(server.calls) < 15 and not Path("run/shares").exists()
    assert explain("run", budget=1000, **priced).shares["proposed_by"][0].as_py() and len(server.calls) == 15


def test_a_window_that_is_too_short_stops_the_search_and_says_so(server):
    server.script = lambda call: error(400, code="context_length_exceeded")
    log_of([5] * 5)
    with pytest.raises(RunStopped, match="longer window"):
        explain("run", **MODEL)
