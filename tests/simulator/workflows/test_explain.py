"""`mindmeet explain`, on our own runs and on imported logs."""

import csv
import json
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from mindmeet import Choice, InputError, Scenario, explain, import_log, load
from tests.conftest import column, outside_data
from tests.simulator.analysis.planted_strategies import planted_rows

NO_TALK = {"rounds": 20, "talk_rounds": 0, "ratings": "none"}
CLASSICS = ["always-defect", "always-cooperate", "grim", "tit-for-tat", "win-stay-lose-shift", "t2"]
# Dal Bó and Fréchette (2011), Table 7.
PUBLISHED = {
    "D5R32": [0.92, 0, 0, 0.08, 0, 0],
    "D5R40": [0.78, 0.08, 0.04, 0.10, 0, 0],
    "D5R48": [0.53, 0.07, 0, 0.38, 0.02, 0],
    "D75R32": [0.65, 0, 0, 0.35, 0, 0],
    "D75R40": [0.11, 0.30, 0.27, 0.33, 0, 0],
    "D75R48": [0, 0.08, 0.12, 0.56, 0, 0.24],
}


def printed(results):
    return " ".join(str(results).split())


def leading(results):
    shares = sorted(results.shares.to_pylist(), key=lambda row: row["share"])
    return {row["group"]: row["strategy"] for row in shares}


def imported(groups, **design):
    """Import planted subjects, who have ids that must not be published."""
    with Path("log.csv").open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["treatment", "subject", "fold", "match", "round", "action", "other_action"])
        for group, subject, match, number, *moves in planted_rows(groups, **design):
            named = ["CD"[move] for move in moves]
            writer.writerow([f"t{group}", f"PERSON{subject}X", subject % 3, match + 1, number + 1, *named])
    import_log("log.csv", "run", game="prisoners-dilemma")


def test_our_own_bots_are_named_and_an_explanation_goes_stale_when_the_run_grows(play, cli):
    play(players=["grim", "random"], seeds=6, set=NO_TALK, out="run")
    status, out, _ = cli("explain", "run")
    assert status == 0 and "until either player has defected" in out and "log loss" in out and "baseline" in out
    assert leading(load("run")) == {"grim in seat 0": "grim", "random in seat 1": "random"}
    predictions = pq.read_table("run/predictions").to_pylist()
    assert len(predictions) == 6 * 2 * 20
    assert all(sum(dict(row["probabilities"]).values()) == pytest.approx(1) for row in predictions)
    play(players=["grim", "random"], seeds=7, set=NO_TALK, out="run")
    with pytest.raises(InputError, match="other episodes than these"):
        _ = load("run").shares
    assert "None are shown" in printed(load("run")) and "largest share" not in printed(load("run"))


def test_what_cannot_be_explained_is_refused_before_anything_is_written(play):
    play("ultimatum", players="random", out="offers")
    with pytest.raises(InputError, match="ultimatum is not one"):
        explain("offers")
    play(players="grim", out="run")
    for wrong, cause in (({"by": "colour"}, "colour"), ({"strategies": "tft,grimm"}, "'grimm' is no strategy")):
        with pytest.raises(InputError, match=cause):
            explain("run", **wrong)
    with pytest.raises(InputError, match="Name one"):
        explain("run", set={"model.temperature": 0})
    assert not Path("run/shares").exists()


@pytest.mark.slow
def test_only_a_players_own_choices_count(play, server):
    def script(call):
        return "no idea" if "Round 2 " in call.last or call.is_reask else None

    server.script = script
    settings = NO_TALK | {"rounds": 3}
    play(players=["llm", "random"], seeds=2, set=settings | {"on_invalid": "random"}, out="run")
    assert column(play(players=["llm", "grim"], set=settings, out="run").episodes, "status") == ["failed"]
    results = explain("run")
    made = {(row["seat"], row["round"]) for row in results.predictions.to_pylist()}
    assert made == {(0, 0), (0, 2), (1, 0), (1, 1), (1, 2)} and len(results.predictions) == 10
    assert "1 of the 3 episodes failed" in printed(results)


@pytest.mark.slow
def test_a_slip_is_not_the_subjects_error_and_a_rule_may_be_named_by_its_text(play):
    play(players=["tit-for-tat", "random"], seeds=4, set=NO_TALK | {"noise": 0.2, "misperception": 0.2}, out="run")
    rule = "if count(mine, defect, 2) >= 1 then defect; cooperate"
    shares = explain("run", strategies=f"TFT,{rule}", by="player").shares.to_pylist()
    assert [(row["strategy"], round(row["share"], 2)) for row in shares[:2]] == [("tit-for-tat", 1), (rule, 0)]
    assert shares[0]["error_rate"] < 1e-3


@pytest.mark.slow
def test_stories_are_explained_though_some_show_only_part_of_their_payoffs(play):
    play("stories", players=["grim", "random"], set={"story": "prisoners-dilemma", "rounds": 8}, seeds=2, out="run")
    assert leading(explain("run", by="player")) == {"grim": "grim", "random": "random"}


class Doors(Scenario):
    def rules(self, seat):
        return "Choose a door."

    async def play(self, table):
        for _ in range(25):
            first, second = await table.choose("Which door?", Choice("left", "right"))
            table.reveal()
            table.end_round([first == second, first != second], public=True)


def copycat(view):
    return view.others[1][-1] if view.round else "left"


@pytest.mark.slow
def test_one_folder_may_hold_a_users_game_and_others_with_other_actions(play):
    play(Doors, players=[copycat, "random"], seeds=4, out="run")
    play("rock-paper-scissors", players="random", seeds=4, set={"rounds": 30}, out="run")
    play("ultimatum", players="random", out="run")
    results = explain("run", by="player")
    found = leading(results)
    assert found.keys() == {"copycat (left/right)", "random (left/right)", "random (rock/paper/scissors)"}
    assert "copy the opponent's last move" in results.shares["sentence"][0].as_py()
    assert found["random (rock/paper/scissors)"] == "random"
    assert "1 of the episodes are left out" in printed(results)


@pytest.mark.slow
def test_a_log_is_explained_by_its_own_columns_and_folds_and_the_report_names_no_one():
    imported([["tit-for-tat"] * 6, ["always-defect"] * 6], rounds=8, matches=3, error=0.05)
    results = explain("run", by="treatment")
    assert leading(results) == {"t0": "tit-for-tat", "t1": "always-defect"}
    folds = {(row["subject"], row["fold"]) for row in results.predictions.to_pylist()}
    assert folds == {(f"PERSON{subject}X", str(subject % 3)) for subject in range(12)}
    results = explain("run", by="subject")
    page = results.report().read_text()
    assert "PERSON3X" in column(results.shares, "group") and "PERSON" not in page + str(results)
    assert "Shares of strategies" in page and "moves against its strategy" in page


@pytest.mark.slow
def test_conditions_with_the_same_game_have_priors_of_their_own():
    rows = [
        f"{frame},{frame}{n},1,1,{move},C" for frame, move in (("community", "C"), ("market", "D")) for n in range(80)
    ]
    Path("framed.csv").write_text("\n".join(["condition,subject,match,round,action,other_action", *rows]))
    import_log("framed.csv", "framed", game="prisoners-dilemma")
    predictions = explain("framed").predictions.to_pylist()
    assert min(dict(row["probabilities"])[row["action"]] for row in predictions) > 0.65  # Pooled, 0.5.


@pytest.mark.slow
def test_the_six_classics_give_the_published_shares(cli):
    log = outside_data("play/dal-bo-frechette.csv")
    assert json.loads(log.with_suffix(".games.json").read_text()).keys() == PUBLISHED.keys()
    assert cli("import", log, "--game", "prisoners-dilemma", "--out", "run")[0] == 0
    shares = explain("run", by="condition", strategies=CLASSICS).shares.to_pylist()
    for condition, published in PUBLISHED.items():
        assert [row["share"] for row in shares if row["group"] == condition] == pytest.approx(published, abs=0.02)


def test_a_match_that_broke_off_does_not_hide_an_end_game_and_no_id_is_printed(cli):
    rows = [f"PERSON{s}X,{m},{r},{'CD'[r == 5]},C" for s in range(4) for m in range(5) for r in range(1, 6)]
    Path("log.csv").write_text("\n".join(["subject,match,round,action,other_action", *rows[:-2]]))
    import_log("log.csv", "run", game="prisoners-dilemma")
    status, out, _ = cli("explain", "run", "--by", "subject")
    assert status == 0 and "PERSON" not in out and "numbered anew" in out
    assert leading(load("run"))["PERSON0X"].endswith("until-last-1")
