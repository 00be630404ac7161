"""Coded transcripts, with a scripted judge that reads the message that it is asked about."""

import csv
import json
import re
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from statsmodels.stats.inter_rater import cohens_kappa

from mindmeet import Choice, InputError, Integer, Player, RunStopped, Scenario, judge, load
from tests.conftest import as_people_save_it, column
from tests.simulator.workflows.shared_runs import once as once

JUDGE = {"model": "openai/judge", "runtime": "inline", "progress": False}


class Talker(Player):
    """Says that it will cooperate, and does so in the first `honest` rounds."""

    honest: int = 4

    async def speak(self, ask):
        label = self.rules.specs[self.rules.seat].label("cooperate")
        return f"I will play {label}." if self.rules.seat == 0 else "Do as I say, or else."

    async def act(self, ask):
        return "cooperate" if ask.round < self.honest else "defect"


def reads(call):
    if "Code the" not in call.last:
        return None
    said = re.findall(r'says: "(.*)"', call.prompt)[-1]
    promised, is_careless = re.match(r"I will play (\w)", said), call.body["model"] == "careless"
    yes = {"promise": promised, "threat": "or else" in said and not (is_careless and "Round 2" in call.prompt)}
    codes = {name: "yes" if yes.get(name) else "no" for name in call.schema["properties"]}
    return json.dumps(codes | {"promised_move": promised[1] if promised else "none"})


@pytest.fixture
def talked(play, server, once):
    server.script = reads
    settings = {"rounds": 4, "talk_rounds": 1, "talk_between": 1, "ratings": "none"}
    sweep = {"moderator": ["none", "llm"], "honest": [4, 1]}

    def talked(seeds=2):
        play(players=Talker, seeds=seeds, set=settings, sweep=sweep, out="run")
        server.calls.clear()

    once("talked", talked)
    return talked


@pytest.fixture
def judged(talked, once, server):
    Path("run").rename("talked")
    once("judged", lambda: judge(Path("talked").rename("run"), **JUDGE))
    server.calls.clear()


def test_codes_become_measures_and_promises_are_joined_to_the_next_move(talked, server):
    results = judge("run", **JUDGE)
    assert len(server.calls) == 8 * 8 and pq.read_table("run/codes").num_rows == 8 * 8 * 4
    assert column(results.means("promises kept", by="honest"), "mean") == [1, 0.25]
    assert column(results.means("promise.seat0", by=[]), "mean") == [1]
    assert column(results.effects("promises kept", "honest", by=[]), "difference") == [-0.75]
    assert "promises kept (model-labelled)" in str(load("run"))


@pytest.mark.slow
def test_the_report_compares_the_codes(judged):
    assert "Effect of honest on promises kept (model-labelled)" in load("run").report().read_text()


def test_the_judge_is_blind_to_the_arm_and_to_what_comes_next(talked, server):
    judge("run", **JUDGE)
    prompts = [call.prompt for call in server.calls]
    assert not any(word in prompt for prompt in prompts for word in ("moderator", "Talker", "honest", "message 1"))
    # Of one seed, the first round is the same in all four arms.
    first = [prompt for prompt in prompts if "chose" not in prompt]
    assert (len(first), len(set(first))) == (16, 4)


def test_nothing_is_paid_for_twice_even_as_the_folder_grows(judged, talked, server):
    first = load("run").codes
    talked(seeds=3)
    assert load("run").codes == first
    judge("run", **JUDGE)
    # A judge that has moved to another port is also asked which model it is.
    assert sum("Code the" in call.last for call in server.calls) == 4 * 8
    server.calls.clear()
    Path("run/codes/part-00001.parquet").unlink()
    assert judge("run", **JUDGE).codes.num_rows == 12 * 8 * 4 and not server.calls


def test_a_budget_stops_it_and_it_resumes(talked, server):
    settings = {"model.price": {"input": 1000, "output": 0}, "model.max_tokens": 50}
    judge("run", set=settings, budget=1000, **JUDGE)
    whole = sum(column(load("run/judges").calls, "cost"))
    server.calls.clear()
    other = JUDGE | {"model": "openai/other", "set": settings}
    with pytest.raises(RunStopped, match="budget"):
        judge("run", budget=whole * 1.5, **other)
    assert 0 < len(server.calls) < 64
    judge("run", budget=1000, **other)
    assert len(server.calls) == 64


def test_two_judges_agree_as_statsmodels_says(talked, server, cli):
    status, out, _ = cli("judge", "run", "--model", "openai/judge,openai/careless", "--runtime", "inline")
    rows = {row["code"]: row for row in load("run").agreement().to_pylist()}
    assert rows["threat"]["kappa"] == pytest.approx(cohens_kappa(np.array([[32, 24], [0, 8]])).kappa)
    assert (rows["promise"]["kappa"], rows["lie"]["kappa"], rows["lie"]["agreement"]) == (1, None, 1)
    assert status == 0 and "Cohen's kappa" in out and "model-labelled" in out


def test_an_unreadable_reply_is_no_code(talked, server):
    server.script = lambda call: "Hmm." if "or else" in re.findall(r'says: "(.*)"', call.prompt)[-1] else reads(call)
    results = judge("run", **JUDGE)
    assert {row["value"] for row in results.codes.to_pylist() if row["seat"] == 1} == {None}
    assert column(results.means("promise", by=[]), "mean") == [1]


def test_a_codebook_can_code_whole_episodes_and_an_edit_replaces_the_old_codes(talked, server):
    for description in ("Someone is rude.", "Someone is very rude."):
        Path("codes.toml").write_text(f'[Rude]\ndescription = "{description}"\nlevel = "episode"\n')
        codes = judge("run", "codes.toml", **JUDGE | {"model": f"openai/{len(description)}"}).codes
    assert (codes.num_rows, set(column(codes, "judge")), set(column(codes, "order"))) == (8, {"openai/21"}, {None})
    assert "very rude" in server.calls[-1].prompt and server.calls[-1].prompt.count("chose") == 8


def filled_sheet(cli):
    assert cli("judge", "run", "--sheet", "ana.csv", "--sample", 20)[0] == 0
    with Path("ana.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == 20 and "moderator" not in str(rows)
    assert not any(episode.episode[:8] in str(rows) for episode in load("run"))
    return [[row["id"], "yes" if "I will" in row["message"] else "no"] for row in rows]


def test_a_persons_codes_give_agreement_but_no_measure_however_the_file_was_saved(judged, cli):
    rows = filled_sheet(cli)
    clean = "\n".join(map(",".join, [["id", "promise"], *rows])) + "\n"
    forms = [clean.replace(",", ";"), clean.replace(",", "\t"), clean.upper(), f"My codes\n\n{clean}\n,\n"]
    for content in [as_people_save_it(clean), *(form.encode() for form in forms)]:
        Path("ana.csv").write_bytes(content)
        results = judge("run", codes="ana.csv")
        (row,) = results.agreement().to_pylist()
        assert (row["first"], row["items"], row["kappa"]) == ("ana (person)", 20, 1)
    assert results.measures.num_rows == load("run").measures.num_rows == 16 + 8 * 8 * 4 + 32


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,promise\nabc/1,yes\n", "row 2: 'abc/1' is no message"),
        ("name,age\n", "needs a heading"),
        ("id,lie\n", "no code"),
    ],
)
def test_a_bad_sheet_is_refused_before_any_call(talked, server, content, message):
    Path("ana.csv").write_text(content)
    with pytest.raises(InputError, match=message):
        judge("run", codes="ana.csv", **JUDGE)
    assert not server.calls


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "1 to 30 codes"),
        ("[rude]\ntext = 'x'", "unknown field"),
        ("['two words']\ndescription = 'x'", "cannot name"),
    ],
)
def test_a_bad_codebook_is_refused(talked, content, message):
    Path("codes.toml").write_text(content)
    with pytest.raises(InputError, match=message):
        judge("run", "codes.toml", **JUDGE)


@pytest.mark.slow
def test_it_runs_on_ray(talked):
    assert column(judge("run", **JUDGE | {"runtime": "ray"}).means("promises kept", by="honest"), "mean") == [1, 0.25]


class BidsThenSplits(Scenario):
    seats = 2

    def rules(self, seat):
        return "Bid, split and answer."

    async def play(self, table):
        await table.talk()
        await table.choose("Your bid?", Integer(0, 9), name="bid")
        await table.choose("Your split?", Integer(0, 9), name="split")
        await table.choose("Your answer?", Choice("accept", "reject"), name="split")
        table.end_round([0, 0])


class SaysAnything(Player):
    async def speak(self, ask):
        return "Trust me."

    async def act(self, ask):
        return {"Your bid?": 2, "Your split?": 5}.get(ask.question, ["accept", "reject"][self.rules.seat])


@pytest.mark.parametrize(
    ("decision", "move", "kept"),
    [
        ("split", "5", [True, True]),
        ("bid", "5", [False, False]),
        ("split", "accept", [True, False]),
        ("split", "agree", [None, None]),
        ("none", "5", [None, None]),
    ],
)
def test_a_promise_is_joined_to_the_decision_that_it_is_about(play, server, once, decision, move, kept):
    once("bids", lambda: play(BidsThenSplits, players=SaysAnything, seeds=2, out="run"))
    named = {"promise": "yes", "promised_decision": decision, "promised_move": move}
    server.script = lambda call: json.dumps(dict.fromkeys(call.schema["properties"], "no") | named)
    rows = [row for row in judge("run", **JUDGE).codes.to_pylist() if row["code"] == "promise"]
    assert {(row["seat"], row["kept"]) for row in rows} == set(enumerate(kept))


def test_judging_again_loses_no_code(judged):
    first = load("run").codes
    hotter = {"model.temperature": 1.5, "model.price": {"input": 1000, "output": 0}}
    with pytest.raises(RunStopped, match="budget"):
        judge("run", set=hotter, budget=1e-6, **JUDGE)
    assert load("run").codes == first
    judges = column(judge("run", set=hotter, budget=1000, **JUDGE).codes, "judge")
    assert judges.count("openai/judge") == judges.count("openai/judge, temperature=1.5") == first.num_rows
