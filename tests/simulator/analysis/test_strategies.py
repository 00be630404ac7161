"""Strategies and shares, estimated from subjects whose strategies are known."""

import numpy as np
import pytest

from tests.simulator.analysis.planted_strategies import PLAYERS, claims, covered, explained, random_mixes

CLASSICS = tuple(PLAYERS)[:6]
DESIGNS = [
    {"rounds": 10, "matches": 3, "error": 0.05},
    {"rounds": 3, "matches": 2},
    {"rounds": 4, "error": 0.1},
    {"rounds": 15, "error": [0, 0.05, 0.2]},
    {"rounds": 10, "error": 0.03, "defection": 0},
    {"rounds": 10, "error": 0.05, "defection": 0.1},
]


def likeliest(subjects):
    return list({row["subject"]: row for row in reversed(subjects)}.values())[::-1]


def test_each_subject_is_named_whatever_its_error_rate_and_so_is_one_without_a_rule():
    planted = ["tit-for-tat"] * 8 + ["grim"] * 8 + ["random"] * 3 + ["alternator"]
    subjects, shares = explained([planted], rounds=12, matches=8, error=[0, 0.15])
    assert [row["strategy"] for row in likeliest(subjects)] == planted
    assert {row["strategy"] for row in shares} == {*planted, "other strategies"}
    assert not any(row["cannot_tell"] for row in shares)
    totals = np.bincount([int(row["subject"]) for row in subjects], [row["probability"] for row in subjects])
    assert totals == pytest.approx(1, abs=1e-5) and sum(row["share"] for row in shares) == pytest.approx(1)


@pytest.mark.parametrize("names", [(), ("tft", "grim", "alld")])
def test_twins_on_the_log_are_not_told_apart_and_the_play_that_would_is_named(names):
    planted = ["tit-for-tat"] * 40 + ["grim"] * 10 + ["always-defect"] * 50
    subjects, shares = explained([planted], names, rounds=5, matches=4, defection=0)
    shares = {row["strategy"]: row for row in shares}
    for name in ("tit-for-tat", "grim"):
        assert shares[name]["cannot_tell"] and shares[name]["low"] == 0 and 0.5 < shares[name]["high"] < 0.7
    assert not shares["always-defect"]["cannot_tell"] and shares["always-defect"]["low"] > 0.3
    assert [row["cannot_tell"] for row in likeliest(subjects)] == [True] * 50 + [False] * 50
    if names:
        assert shares["grim"]["to_tell_apart"] == (
            "After the opponent defects once and then cooperates once, tit-for-tat cooperates and grim defects."
        )


@pytest.mark.slow
def test_a_subject_whom_no_named_strategy_fits_is_not_passed_off_as_following_one():
    subjects, _ = explained([["tit-for-tat"] * 10 + ["random"]], CLASSICS, rounds=60, error=0.02)
    *followers, odd = likeliest(subjects)
    assert not any(row["cannot_tell"] for row in followers)
    assert odd["cannot_tell"] and "none of the named" in odd["to_tell_apart"]


@pytest.mark.slow
def test_intervals_widen_where_sessions_differ():
    planted = [(["tit-for-tat"] * 20 + ["always-defect"] * 20) * 3]
    widths = [
        (row := explained(planted, ("tft", "alld"), session_size=size, rounds=10)[1][0])["high"] - row["low"]
        for size in (0, 20)
    ]
    assert widths[0] < 0.25 and widths[1] > 0.9


@pytest.mark.slow
@pytest.mark.parametrize(("names", "tolerance"), [(CLASSICS, 0.06), ((), 0.1)])
def test_probabilities_are_calibrated_and_intervals_cover(names, tolerance):
    """With the whole library a group's subjects are right or wrong together, so a bin's rate varies more."""
    stated, is_covered = [], []
    for seed, design in enumerate(DESIGNS, 700):
        truth, groups = random_mixes(30, 25, seed, names or tuple(PLAYERS))
        subjects, shares = explained(groups, names, seed=seed + 100, **design)
        stated.append(claims(subjects, groups))
        is_covered += covered(shares, truth)
    probability, is_right = np.concatenate(stated).T
    bins = np.digitize(probability, [0.1, 0.3, 0.5, 0.7, 0.9])
    gaps = np.bincount(bins, is_right - probability) / np.bincount(bins)
    print(f"{len(stated) * 750} subjects: worst gap {np.abs(gaps).max():.3f}, coverage {np.mean(is_covered):.3f}")
    assert np.abs(gaps).max() < tolerance and np.mean(is_covered) > 0.92


@pytest.mark.slow
def test_a_large_group_is_not_falsely_sure_where_few_moves_tell_two_strategies_apart():
    truth = {"tit-for-tat": 0.3, "grim": 0.3, "always-defect": 0.4}
    planted = np.random.default_rng(0).choice(list(truth), (4, 2000), p=list(truth.values())).tolist()
    _, shares = explained(planted, ("tft", "grim", "alld"), rounds=3, defection=0.01)
    assert np.mean(covered(shares, [truth] * 4)) > 0.9
    assert all((row["high"] - row["low"] > 0.15) == (row["strategy"] != "always-defect") for row in shares)
