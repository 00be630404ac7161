"""Imported play is compared without pairing, by subject or by session."""

from collections import defaultdict
from statistics import fmean

import numpy as np
import pytest
from scipy import stats

import mindmeet
from actors.base.errors import InputError
from simulator.analysis.intervals import WeightedGroup, estimate_contrast
from tests.logs_of_people import imported, subject_rows, two_conditions


def by_hand(rows, *levels, **where):
    """Average cooperation within matches, then within subjects, and then within each further level."""
    keys = (*levels, "subject", "match")
    rows = [row for row in rows if row.items() >= where.items() and row["action"]]
    values = [(tuple(row[key] for key in keys), row["action"] == "C") for row in rows]
    for depth in range(len(keys), 0, -1):
        groups = defaultdict(list)
        for key, value in values:
            groups[key[:depth]].append(value)
        values = [(key, fmean(own)) for key, own in groups.items()]
    return [value for _, value in values]


def assert_as(row, test):
    assert (row["low"], row["high"], row["p"]) == pytest.approx((*test.confidence_interval(), test.pvalue))


def test_conditions_get_welchs_test_on_the_subjects_own_moves(tmp_path):
    rows = two_conditions(12)
    results = imported(tmp_path / "log", rows)
    low, high = (by_hand(rows, condition=name) for name in ("low", "high"))
    (row,) = results.effects(control="low").to_pylist()
    test = stats.ttest_ind(high, low, equal_var=False)
    assert (row["low"], row["high"]) == pytest.approx(test.confidence_interval())
    assert (row["unit"], row["units"], row["control_units"], row["verdict"]) == ("subject", 12, 12, "higher")
    first, _ = results.means().to_pylist()
    assert (first["mean"], first["subjects"], first["episodes"]) == (pytest.approx(fmean(high)), 12, 24)
    assert first["over_all_moves"] == fmean(row["action"] == "C" for row in rows if row["condition"] == "high")
    assert results.means(by="subject")["subject"][0].as_py() == "Person-high0"
    with pytest.raises(InputError, match="Use payoff_per_round"):
        results.means("payoff")
    paid = {"CC": 3, "CD": 0, "DC": 5, "DD": 1}
    per_round = fmean(paid[row["action"] + row["other_action"]] for row in rows)
    assert results.means("payoff_per_round", by=[])["over_all_moves"][0].as_py() == pytest.approx(per_round)


def test_the_session_is_the_unit_and_three_a_side_give_no_verdict(tmp_path):
    rows = [
        row
        for session in range(6)
        for number in range(4 + session)
        for row in subject_rows(f"{session}-{number}", 0.1 + session % 2 * 0.8, session=session, condition=session % 2)
    ]
    (row,) = imported(tmp_path / "log", rows).effects().to_pylist()
    test = stats.ttest_ind(*(by_hand(rows, "session", condition=each) for each in (1, 0)), equal_var=False)
    assert row["low"] == pytest.approx(test.confidence_interval().low)
    assert (row["unit"], row["units"], row["verdict"]) == ("session", 3, "too few")
    (row,) = mindmeet.load(tmp_path / "log", unit="subject").effects().to_pylist()
    assert (row["unit"], row["units"], row["verdict"]) == ("subject", 21, "higher")
    with pytest.raises(InputError, match="one subject has several values"):
        mindmeet.load(tmp_path / "log", unit="match")


def test_subjects_who_played_each_other_are_one_unit(tmp_path):
    meetings = [("a", "b"), ("b", "c"), ("d", "e"), ("f", "g")]
    rows = [
        {"subject": subject, "match": match, "round": 1, "action": "CD"[subject in "ce"]}
        for match, pair in enumerate(meetings)
        for subject in pair
    ]
    (row,) = imported(tmp_path / "log", rows).means().to_pylist()
    assert (row["unit"], row["units"], row["subjects"]) == ("matched group", 3, 7)
    assert row["mean"] == pytest.approx(fmean([2 / 3, 1 / 2, 1]))


def test_factors_that_vary_within_a_subject_or_a_match_get_the_paired_test(tmp_path):
    rows = [
        row | {"half": "late" if row["round"] > 4 else "early"}
        for number in range(12)
        for match, partner in enumerate(("kind", "mean"))
        for row in subject_rows(number, number / 15 + 0.2 * match, [8], match, opponent=partner)
    ]
    results = imported(tmp_path / "log", rows)
    for axis, control, value in (("opponent", "kind", "mean"), ("half", "early", "late")):
        (row,) = results.effects("cooperation", axis).to_pylist()
        assert_as(row, stats.ttest_rel(by_hand(rows, **{axis: value}), by_hand(rows, **{axis: control})))
    cell = {(a, b): np.array(by_hand(rows, opponent=a, half=b)) for a in ("kind", "mean") for b in ("early", "late")}
    gaps = cell["mean", "late"] - cell["mean", "early"] - cell["kind", "late"] + cell["kind", "early"]
    *_, interaction = results.factorial("cooperation", ["opponent", "half"]).to_pylist()
    assert_as(interaction, stats.ttest_1samp(gaps, 0))


def test_missed_moves_widen_the_interval_and_those_left_out_only_go(tmp_path):
    rows = two_conditions(flag="")
    for row in rows:
        if row["round"] > 1:
            row.update({"action": ""} if row["condition"] == "high" else {"flag": "bad"})
    results = imported(tmp_path / "log", rows, exclude={"flag": ["bad"]})
    high, low = results.means().to_pylist()
    assert low["least"] == low["most"] == pytest.approx(fmean(by_hand(rows, condition="low", flag="")))
    assert high["least"] < 0.4 < high["mean"] == pytest.approx(fmean(by_hand(rows, condition="high")))
    assert (high["unknown_moves"], low["excluded_moves"], high["moves"], low["moves"]) == (52, 52, 16, 16)
    assert results.effects()["least"][0].as_py() == pytest.approx(low["mean"] - high["most"])


def test_people_are_compared_with_our_run_in_the_condition_of_its_game(tmp_path, play):
    rows = [
        row
        for number in range(16)
        for row in subject_rows(number, 0.3, [4, 4], agent="human", condition="ab"[number % 2])
    ]
    imported(tmp_path / "log", rows, set={"b.payoffs": [[[4, 4], [0, 5]], [[5, 0], [1, 1]]]})
    ours = play(players="random", seeds=10, set={"rounds": 4})
    both = mindmeet.load(ours.folder, tmp_path / "log")
    (row,) = both.effects("cooperation", "agent").to_pylist()
    assert (row["condition"], row["value"], row["control"]) == ("a", "random", "human")
    assert (row["unit"], row["units"], row["control_unit"], row["control_units"]) == ("seed", 10, "subject", 8)
    assert row["mean"] == pytest.approx(ours.means("cooperation")["mean"][0].as_py())
    assert row["control_mean"] == pytest.approx(fmean(by_hand(rows, condition="a")))
    assert "due to their games" not in " ".join(str(both).split())
    longer = play(players="random", seeds=6)
    assert "due to their games" in " ".join(str(mindmeet.load(tmp_path / "log", longer.folder)).split())


def test_no_two_logs_or_arms_are_pooled_under_one_name(tmp_path, play, server):
    for name in ("lab", "online"):
        imported(
            tmp_path / name, [row for at in range(3) for row in subject_rows(at, 0.5, [2], agent="human", at=name)]
        )
    sweep = {"moderator": ["none", "planner"]}
    ours = play(players=["llm", "grim"], seeds=2, set={"rounds": 2, "ratings": "none", "talk_rounds": 0}, sweep=sweep)
    rows = mindmeet.load(tmp_path / "lab", tmp_path / "online", ours.folder).means().to_pylist()
    assert [(row["agent"], row["subjects"]) for row in rows] == [
        ("human (lab)", 3),
        ("human (online)", 3),
        ("openai/scripted (moderator=none)", 2),
        ("openai/scripted (moderator=planner)", 2),
    ]


def test_large_groups_get_exactly_welchs_test():
    draw = np.random.default_rng(0)
    ours, theirs = draw.normal(0.5, 1, 35), draw.normal(0, 3, 90)
    found = estimate_contrast([WeightedGroup(1, np.arange(35), ours), WeightedGroup(-1, 35 + np.arange(90), theirs)])
    assert_as(found._asdict(), stats.ttest_ind(ours, theirs, equal_var=False))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("ours", "theirs", "shared"), [(4, 4, 0), (3, 30, 0), (6, 100, 0), (40, 40, 0), (8, 8, 8), (8, 8, 4), (6, 30, 6)]
)
def test_few_false_verdicts_where_units_differ_and_groups_do_not(ours, theirs, shared):
    draw, false, missed = np.random.default_rng(ours + theirs), 0, 0
    units = np.arange(ours), ours - shared + np.arange(theirs)
    for _ in range(1500):
        chances = draw.beta(0.4, 1.2, ours + theirs)
        values = [draw.binomial(40, chances[own]) / 40 for own in units]
        found = estimate_contrast([WeightedGroup(*each) for each in zip((1, -1), units, values, strict=True)])
        false += found.p <= 0.05
        missed += found.low is not None and not found.low <= 0 <= found.high
    assert max(false, missed) / 1500 < 0.065


@pytest.mark.slow
def test_a_shared_effect_of_sessions_makes_false_verdicts_only_by_subject(tmp_path):
    """Each of 120 comparisons is between two groups of five sessions, which differ only by chance."""
    draw, rows = np.random.default_rng(0), []
    for session in range(1200):
        chance, columns = draw.beta(2, 2), {"session": session, "study": session // 10, "side": session % 2}
        rows += [row for number in range(6) for row in subject_rows(f"{session}-{number}", chance, [4], **columns)]
    imported(tmp_path / "log", rows)
    tables = [
        mindmeet.load(tmp_path / "log", unit=unit).effects(None, "side", by="study") for unit in (None, "subject")
    ]
    by_session, by_subject = (fmean(p <= 0.05 for p in table["p"].to_pylist()) for table in tables)
    assert by_session < 0.09 < 0.15 < by_subject
