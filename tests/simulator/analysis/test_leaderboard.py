"""Ratings across games."""

import math

import pytest

from mindmeet import InputError, load
from tests import simulated_runs
from tests.simulator.analysis.planted import Contest, Other, noisy, steady
from tests.simulator.report.test_report import Page

play = simulated_runs.play


def tournament(play, players, seeds=40, **study):
    return play(None, players=players, round_robin=True, seeds=seeds, sweep={"scenario": [Contest, Other]}, **study)


def test_two_agents_are_rated_by_the_odds_of_a_direct_count(play):
    results = tournament(play, [noisy(0), noisy(60)])
    paid = {(e.scenario, e.seed, e.players[0]): e.payoffs[0] for e in results if len(set(e.players)) == 2}
    leads = [value - paid[game, seed, "skill0"] for (game, seed, first), value in paid.items() if first == "skill60"]
    points = sum(lead > 0 for lead in leads) + sum(lead == 0 for lead in leads) / 2
    best, worst = results.leaderboard().standings.to_pylist()
    gap = 400 * math.log10((points + 0.5) / (len(leads) - points + 0.5))
    assert (best["agent"], best["rating"] - worst["rating"]) == ("skill60", pytest.approx(gap, abs=0.01))
    assert best["won"] == pytest.approx(sum(lead > 0 for lead in leads) / len(leads))
    assert 0 < best["low"] < best["rating"] < best["high"] and best["margin"] == pytest.approx(-worst["margin"])


def test_neither_a_payoffs_scale_nor_a_seats_advantage_changes_the_standings(play):
    players = [noisy(0), noisy(50), noisy(150)]
    plain = tournament(play, players, 8).leaderboard().standings.to_pylist()
    changed = tournament(play, players, 8, set={"scale": 1000.0, "shift": -7.0, "head_start": 5000.0}).leaderboard()
    assert [row["agent"] for row in plain] == ["skill150", "skill50", "skill0"]
    assert changed.standings.to_pylist() == [pytest.approx(row) for row in plain]


def test_equal_agents_draw_and_an_unbeaten_one_has_a_finite_rating(play):
    def twin(view):
        return 1

    board = tournament(play, [steady(1), twin, steady(9)], 3).leaderboard()
    best, *rest = board.standings.to_pylist()
    assert (best["won"], rest[0]["drawn"]) == pytest.approx((1, 0.5)) and rest[0]["rating"] == rest[1]["rating"]
    assert math.isfinite(best["rating"]) and board.pairs.num_rows == 12


def test_half_a_duel_is_left_out_and_said_so(play):
    results = tournament(play, [steady(1), steady(2)], 4, set={"fails_for": 0})
    board = results.leaderboard()
    assert (board.left_out, board.seeds, board.unit) == (4, 1, "distinct game")
    assert "It leaves out 4 episodes" in " ".join(str(results).split()) and "failed 6" in str(results)


@pytest.mark.parametrize(
    ("games", "players"),
    [
        ("stag-hunt,hawk-dove", "grim,random"),
        pytest.param(
            "rock-paper-scissors,stag-hunt,openspiel/matrix_pd",
            "rule-mind,random,level-k,adaptive",
            marks=pytest.mark.slow,
        ),
    ],
)
def test_the_terminal_shows_one_screen_and_the_report_the_tables(cli, games, players):
    arguments = ("--round-robin", "--player", players, "--seeds", 2, "--runtime", "inline", "--out", "run")
    status, out, _ = cli("run", games, *arguments)
    assert status == 0 and out.startswith("Standings in") and len(out.splitlines()) <= 24
    page = Page(load("run")).source
    assert all(title in page for title in ("Share of duels won", "Share of duels drawn", "Mean margin"))


def test_a_run_that_is_no_round_robin_has_no_leaderboard(play):
    with pytest.raises(InputError, match="--round-robin"):
        play(players=["random", "grim"]).leaderboard()


def test_tit_for_tat_wins_no_duel_since_it_never_outscores_anyone(play):
    results = play(players=["tit-for-tat", "grim", "random", "always-defect"], round_robin=True, seeds=4)
    pairs = [row for row in results.leaderboard().pairs.to_pylist() if row["agent"] == "tit-for-tat"]
    assert [row["won"] for row in pairs] == [0, 0, 0]
    assert next(row["drawn"] for row in pairs if row["opponent"] == "random") > 0
