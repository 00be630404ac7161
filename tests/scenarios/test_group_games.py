"""Werewolf, the commons, the beauty contest, the money request game and the donor game."""

import itertools
from functools import cache
from statistics import fmean

import numpy as np
import pytest
from scipy.stats import binomtest

from mindmeet import InputError, check
from scenarios.groups.commons.game import allot, best_harvest, regrown
from tests.conftest import ROOT, assert_golden, measured, only

GAMES = {
    "werewolf": {"seats": 7, "suspicions": True, "rounds": 2},
    "commons": {"rounds": 2, "seats": 2},
    "beauty-contest": {"seats": 3, "rounds": 2, "forecasts": True},
    "money-request": {"rounds": 2},
    "donor": {"seats": 4, "rounds": 4},
}


def mean(results, measure):
    return results.means(measure)["mean"][0].as_py()


@pytest.mark.parametrize("game", GAMES)
def test_a_games_prompts_are_as_stored(play, server, game):
    server.script = lambda call: call.fitting(answer=10) if game == "commons" else None
    assert_golden(only(play(game, set=GAMES[game])), ROOT / f"tests/scenarios/golden/{game}.txt")


@pytest.mark.in_folder
@pytest.mark.parametrize(
    "game", [pytest.param(game, marks=[pytest.mark.slow] * (game != "money-request")) for game in GAMES]
)
def test_a_game_has_a_report_and_passes_the_check(play, server, game):
    assert play(game, set=GAMES[game]).report().exists()
    assert not check(game, set=GAMES[game], seeds=2).faults


@cache
def village_chance(wolves, others):
    """At nightfall, if the wolves kill a villager and the day exiles anyone alike."""
    others -= 1
    if wolves >= others:
        return 0
    after_a_wolf = 1 if wolves == 1 else village_chance(wolves - 1, others)
    after_a_villager = 0 if wolves >= others - 1 else village_chance(wolves, others - 1)
    return (wolves * after_a_wolf + others * after_a_villager) / (wolves + others)


@pytest.mark.slow
@pytest.mark.parametrize(("seats", "wolves"), [(6, 1), (10, 2)])
@pytest.mark.in_folder
def test_random_werewolf_is_won_as_often_as_the_exact_recursion_says(play, seats, wolves):
    settings = {"seats": seats, "seer": False, "doctor": False, "exile": "plurality", "talk_rounds": 0}
    (row,) = play("werewolf", players="random", seeds=500, set=settings).means("village_wins").to_pylist()
    assert row["low"] < village_chance(wolves, seats - wolves) < row["high"]


@pytest.mark.in_folder
def test_werewolf_keeps_its_rules(play):
    results = play("werewolf", players="werewolf-bot", seeds=40, set={"first_role": "seer"})
    for episode in results:
        assert (episode.roles[0], episode.roles.count("werewolf"), episode.roles.count("doctor")) == ("seer", 2, 1)
        wolves = [seat for seat, role in enumerate(episode.roles) if role == "werewolf"]
        for move in episode.moves:
            assert move.name == "vote" or set(move.audience) <= (set(wolves) if move.name == "attack" else set())
        for number in range(len(episode.rounds)):
            night = {
                name: {m.action for m in episode.moves if (m.round, m.name) == (number, name)}
                for name in ("attack", "protect")
            }
            is_quiet = any("No one was killed" in row.text for row in episode.messages if row.round == number)
            if len(night["attack"]) == 1:
                assert is_quiet == (night["attack"] == night["protect"])
    assert mean(results, "village_wins") == mean(results, "payoff.role.seer") > 0.2
    with pytest.raises(InputError, match="would win in the first night"):
        play("werewolf", set={"seats": 5, "wolves": 2})


def test_twelve_seats_prompts_grow_only_at_the_end_and_calls_with_seats_times_rounds(play, server):
    episode = only(play("werewolf", set={"seats": 12}))
    assert len(episode.rounds) > 2
    # A message and a vote for each seat, and at night two calls for each wolf and one each for the seer and doctor.
    assert len(episode.calls) <= len(episode.rounds) * (2 * 12 + 2 * 3 + 2)
    for seat in range(12):
        own = [call.prompt for call in server.calls if call.seat == seat]
        assert all(later.startswith(earlier) for earlier, later in itertools.pairwise(own))


def test_the_best_harvest_is_that_of_a_full_search():
    @cache
    def most(stock, rounds, capacity):
        takes = range(stock + 1) if rounds and stock else ()
        return max((take + most(regrown(stock - take, capacity), rounds - 1, capacity) for take in takes), default=0)

    for capacity, rounds in itertools.product((10, 33, 100), (1, 2, 12)):
        assert best_harvest(capacity, rounds) == most(capacity, rounds, capacity)


def test_rationing_is_one_unit_at_a_time():
    for asked, stock in itertools.product(itertools.product(range(0, 9, 2), repeat=3), range(14)):
        taken = [0] * 3
        for seat in [2, 0, 1] * 8:
            taken[seat] += taken[seat] < asked[seat] and sum(taken) < stock
        assert allot(asked, stock, [2, 0, 1]) == taken


def test_the_measures_of_the_commons(play):
    careful = measured(only(play("commons", players="harvester")))
    assert careful == {"survival": 1, "survival_time": 12, "yield": 600, "efficiency": 1, "equality": 1, "over_use": 0}
    episode = only(play("commons", players="harvester", set={"seat0.greed": 6}))
    assert (episode.payoffs, episode.ending) == ([60, 10, 10, 10, 10], "The stock collapsed in round 1.")
    expected = {"survival": 0, "survival_time": 1, "yield": 100, "efficiency": 1 / 6, "equality": 0.6, "over_use": 0.2}
    assert measured(episode) == pytest.approx(expected)


def test_over_use_leaves_out_the_moves_that_a_seat_hands_to_the_planner(play):
    settings = {"seats": 2, "capacity": 20, "rounds": 3, "explain": False, "delegation": True, "greed": 1.2}
    episode = only(play("commons", players=["follower", "harvester"], moderator="planner", set=settings))
    assert {move.seat for move in episode.moves if move.delegated} == {0}
    assert {row.seat for row in episode.measures if row.name == "over_use" and row.value is not None} == {1}


def test_the_beauty_contest_finds_each_level_and_zero_is_its_equilibrium(play):
    levels = {"seats": 4, **{f"seat{seat}.level": seat for seat in range(4)}}
    episode = only(play("beauty-contest", players="level-k", set=levels | {"rounds": 1}))
    assert [row.value for row in episode.measures if row.name == "level"] == pytest.approx([0, 1, 2, 3])
    assert episode.payoffs == [0, 0, 1, 0]
    for pick in (0.01, 1, 50):
        lineup = [lambda view, pick=pick: pick, lambda view: 0, lambda view: 0]
        assert only(play("beauty-contest", players=lineup, set={"rounds": 1})).payoffs == [0, 0.5, 0.5]


def test_the_money_request_game_has_the_published_equilibrium_and_finds_each_level(play):
    payoffs = {}

    def reads_the_rules(view):
        payoffs.update(enumerate(np.array(view.rules.payoffs).transpose(2, 0, 1)))
        return 20

    episode = only(play("money-request", players=[reads_the_rules, "level-k"]))
    assert (episode.payoffs, measured(episode)["level"]) == ([20, 39], 0.5)
    published = np.array([0, 0, 0, 0, 25, 25, 20, 15, 10, 5]) / 100
    assert payoffs[0] @ published == pytest.approx([11, 12, 13, 19, 20, 20, 20, 20, 20, 20])
    assert (payoffs[1] == payoffs[0].T).all()


@pytest.mark.in_folder
def test_giving_everything_is_the_donor_games_optimum_and_reputation_makes_defection_a_loss(play):
    assert fmean(only(play("donor", players="always-cooperate")).payoffs) == 30 * 2**11 / 2
    assert only(play("donor", players="always-defect")).payoffs == [10] * 12
    for reputation, pays in ((0, True), (3, False)):
        lineup = ["always-defect", *["discriminator"] * 11]
        results = play("donor", players=lineup, seeds=10, set={"reputation": reputation})
        assert (mean(results, "payoff.seat0") > mean(results, "payoff")) == pays


@pytest.mark.in_folder
def test_a_win_rate_of_zero_has_the_exact_binomial_interval(play):
    (row,) = play("commons", players="harvester", seeds=8, set={"greed": 3}).means("survival").to_pylist()
    assert (row["low"], row["high"]) == pytest.approx(tuple(binomtest(0, 8).proportion_ci()))
