"""Main effects, interactions, planned contrasts and margins, against statsmodels and by simulation."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from statsmodels.stats.multitest import multipletests

from mindmeet import InputError, load
from simulator.analysis import intervals
from tests import simulated_runs
from tests.simulator.analysis.planted import Crossed, says
from tests.simulator.report.test_report import answers, undrawn

play = simulated_runs.play

SWEEP = {"a": ["x", "y", "z"], "b": ["p", "q"]}


def terms(results, *arguments, **options):
    return {row["value"]: row for row in results.factorial("payoff", *arguments, **options).to_pylist()}


def as_frame(results):
    columns = [(e.settings["a"], e.settings["b"], e.seed, e.item, e.payoffs[0]) for e in results if e.status == "ok"]
    return pd.DataFrame(columns, columns=["a", "b", "seed", "story", "y"])


@pytest.mark.parametrize(("stories", "seeds", "cluster"), [(0, 20, "seed"), (12, 3, "story")])
def test_the_estimates_are_those_of_a_regression_with_clustered_errors(play, monkeypatch, stories, seeds, cluster):
    monkeypatch.setattr(intervals, "_MOST_RESAMPLED", 0)  # Without the bootstrap, which can only widen an interval.
    contrasts = ["a: z - y", {"a": {"x": -2, "y": 1, "z": 1}}]
    results = play(Crossed, players=says, seeds=seeds, sweep=SWEEP, set={"stories": stories}, contrasts=contrasts)
    data, found = as_frame(results), terms(results)
    groups = pd.factorize(data[cluster])[0]
    options = {"groups": groups, "use_correction": False}
    fit = smf.ols("y ~ 0 + a:b", data).fit(cov_type="cluster", cov_kwds=options, use_t=True)
    count = groups.max() + 1
    half = {"p": 0.5, "q": 0.5}
    expected = {
        "a: z - y": ({"z": 1, "y": -1}, half),
        "a: (1 x y + 1 x z) - (2 x x)": ({"x": -2, "y": 1, "z": 1}, half),
        "a: y - x": ({"y": 1, "x": -1}, half),
        "a: z - x": ({"z": 1, "x": -1}, half),
        "b: q - p": (dict.fromkeys("xyz", 1 / 3), {"q": 1, "p": -1}),
        "a: y - x; b: q - p": ({"y": 1, "x": -1}, {"q": 1, "p": -1}),
        "a: z - x; b: q - p": ({"z": 1, "x": -1}, {"q": 1, "p": -1}),
    }
    assert list(found) == list(expected)
    for name, (of_a, of_b) in expected.items():
        weights = [of_a.get(column[2], 0) * of_b[column[7]] for column in fit.params.index]
        test = fit.t_test(weights, cov_p=fit.cov_params() * count / (count - 1))
        row = found[name]
        assert (row["difference"], row["low"], row["high"]) == pytest.approx((test.effect[0], *test.conf_int()[0]))
        assert (row["p"], row["units"], row["unit"]) == (pytest.approx(test.pvalue), count, cluster)
    corrected = multipletests([row["p"] for row in found.values()], method="holm")[1]
    assert [row["p_holm"] for row in found.values()] == pytest.approx(corrected)


def test_with_failures_an_interaction_uses_the_seeds_that_finished_all_four_arms(play):
    results = play(Crossed, players=says, seeds=30, sweep=SWEEP, set={"fails": 0.1})
    cells = as_frame(results).pivot(index="seed", columns=["a", "b"], values="y")
    direct = (cells["z", "q"] - cells["z", "p"] - cells["x", "q"] + cells["x", "p"]).dropna()
    row = terms(results)["a: z - x; b: q - p"]
    assert (row["pairs"], row["difference"]) == (len(direct), pytest.approx(direct.mean())) and len(direct) < 30
    assert row["failed"] + row["control_failed"] == cells[["x", "z"]].isna().sum().sum()
    assert row["left_out"] == cells[["x", "z"]].notna().sum().sum() - 4 * len(direct)


@pytest.mark.slow
def test_intervals_of_every_kind_of_term_cover_the_truth(play):
    # Each value of c is an independent study of ten seeds.
    results = play(Crossed, players=says, seeds=10, sweep=SWEEP | {"c": list(range(500))}, contrasts="z - y")
    truth = {"a: z - y": 1.75, "a: y - x": 1, "b: q - p": 8.5 / 3, "a: y - x; b: q - p": 0, "a: z - x; b: q - p": 2.5}
    rows = results.factorial("payoff", ["a", "b"]).to_pylist()
    for name, value in truth.items():
        covered = [row["low"] <= value <= row["high"] for row in rows if row["value"] == name]
        assert len(covered) == 500 and 0.93 <= np.mean(covered) <= 0.985


def test_a_contrast_between_moderators_finds_arms_whose_settings_the_control_lacks(play, server):
    sweep = {"moderator": ["none", "placebo", "llm"], "moderator.model.temperature": [0.1, 0.9]}
    results = play(seeds=6, sweep=sweep, set={"rounds": 2, "talk_rounds": 1, "ratings": "none"})
    by_arm = {}
    for episode in results:
        by_arm.setdefault(episode.moderator, []).append(episode.u_star)
    row = results.factorial("u_star", [], contrasts=["llm + placebo - none"], by=[]).to_pylist()[0]
    direct = (np.mean(by_arm["llm"]) + np.mean(by_arm["placebo"])) / 2 - np.mean(by_arm["none"])
    assert (row["value"], row["difference"]) == ("moderator: mean(llm, placebo) - none", pytest.approx(direct))


def test_a_factor_that_changed_nothing_has_no_estimate(play):
    sweep = {"moderator": ["none", "planner"], "message_words": [10, 20]}
    results = play(players="follower", seeds=6, sweep=sweep, set={"explain": False})
    rows = results.factorial("u_star", ["moderator", "message_words"]).to_pylist()
    assert [row["verdict"] == "not applied" for row in rows] == [False, True, True]


def test_the_margin_decides_what_counts_as_no_effect_and_stays_with_the_folder(play, cli):
    study = {"players": says, "seeds": 30, "sweep": {"c": [0, 1]}, "out": "run"}
    (strict,) = play(Crossed, margin={"payoff": 0.01}, **study).effects("payoff").to_pylist()
    assert strict["needed"], strict
    play(Crossed, margin={"payoff": 2}, **study)
    (row,) = load("run").effects("payoff").to_pylist()
    assert (row["verdict"], row["needed"], row["margin"]) == ("null", None, 2)
    assert "no effect above the margin of 3" in str(load("run", margin=3))
    with undrawn():
        assert cli("report", "run", "--margin", "2.5", "--contrast", "c: 0 - 1")[0] == 0
    page = (load("run").folder / "report.html").read_text()
    assert "above the margin of 2.5" in page and "What did the planned contrasts show?" in page


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"contrasts": ["a: z - w"]}, "unknown value of a 'w'"),
        ({"contrasts": ["d: z - y"]}, "unknown axis 'd'"),
        ({"contrasts": ["z-y"]}, "a space on each side"),
        ({"contrasts": [{"a": {"z": 1, "y": 1}}]}, "add up to 0"),
        ({"contrasts": ["z - y; q - p"]}, "an axis of its own"),
        ({"contrasts": ["a: z - y; y - x"]}, "values of a twice"),
        ({"margin": -1}, "a margin is a number above 0"),
    ],
)
def test_a_bad_plan_is_refused_before_the_run(play, tmp_path, given, message):
    with pytest.raises(InputError, match=message):
        play(Crossed, players=says, sweep=SWEEP, out="run", **given)
    assert not (tmp_path / "run").exists()


def test_the_terminal_and_the_report_show_the_interactions(play):
    results = play(Crossed, players=says, seeds=20, sweep=SWEEP)
    assert "interaction: a: z - x; b: q - p" in str(results)
    assert "1 of 2 interactions reached significance" in answers(results)


def test_a_contrast_counts_once_and_a_mistyped_one_is_an_error(play, cli):
    results = play(Crossed, players=says, seeds=3, sweep=SWEEP, contrasts=["a: z - y"], out="run")
    assert results.factorial("payoff", [], contrasts=["z - y"], by=[]).num_rows == 1
    status, _, err = cli("report", "run", "--contrast", "a: z - w")
    assert status != 0 and "unknown value of a 'w'" in err
