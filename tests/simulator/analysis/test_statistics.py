import itertools
import re
from pathlib import Path
from random import Random

import numpy as np
import pytest
from scipy import stats

from scenarios.framework.expected_payoffs import random_u_star, simulated_random_u_star
from scenarios.stories.story import BUILT_IN
from simulator import InputError, load
from simulator.analysis.effects import Effect, with_evidence, with_verdicts
from simulator.analysis.gate import bounded_estimate
from simulator.analysis.intervals import estimate, holm, units_needed
from simulator.analysis.ranges import UNLIMITED
from tests import simulated_runs
from tests.conftest import FIVE_GAMES, ONE_MOVE, QUIET_PLANNER, column
from tests.simulator.analysis.planted import Gain

play = simulated_runs.play

# Each draws so many values, and gives their true mean.
SHAPES = {
    "normal": (lambda rng, n: rng.normal(size=n), 0),
    "skewed": (lambda rng, n: rng.gamma(2, size=n), 2),
    "all or nothing": (lambda rng, n: rng.beta(0.5, 0.3, n), 0.625),
    "paired yes or no": (lambda rng, n: 1.0 * (rng.random(n) < 0.6) - (rng.random(n) < 0.4), 0.2),
    "paired shares": (lambda rng, n: rng.beta(2, 1, n) - rng.beta(1, 1, n), 1 / 6),
}
TRIALS = 1500


def rows(table):
    return table.to_pylist()


def verdicts(samples):
    blank = Effect({}, "b", "a", margin=0.05)
    found = [bounded_estimate(each, each, each, np.arange(len(each))) for each in samples]
    measured = [with_evidence(blank, s, 0 * s, e, UNLIMITED) for s, e in zip(samples, found, strict=True)]
    return [row.verdict for row in with_verdicts(measured)]


@pytest.mark.parametrize(
    ("shape", "seeds"),
    [
        pytest.param(*case, marks=() if case == ("skewed", 10) else pytest.mark.slow)
        for case in itertools.product(SHAPES, [10, 40])
    ],
)
def test_intervals_cover_93_to_97_percent(shape, seeds):
    (draw, truth), rng = SHAPES[shape], np.random.default_rng(0)
    found = [estimate(draw(rng, seeds), np.arange(seeds)) for _ in range(TRIALS)]
    # Ten yes-or-no pairs have so few possible intervals that coverage moves in steps of several points.
    most = 0.98 if (shape, seeds) == ("paired yes or no", 10) else 0.97
    assert 0.93 <= np.mean([each.low <= truth <= each.high for each in found]) <= most


def test_intervals_cover_with_uneven_stories_and_would_not_by_episode():
    rng = np.random.default_rng(0)
    story = np.repeat(np.arange(20), rng.integers(3, 9, 20))
    samples = [rng.normal(size=20)[story] + rng.normal(size=len(story)) for _ in range(TRIALS)]
    assert 0.93 <= np.mean([estimate(each, story).p > 0.05 for each in samples]) <= 0.97
    assert np.mean([estimate(each, np.arange(len(story))).p > 0.05 for each in samples[:300]]) < 0.85


def test_a_table_of_null_effects_is_called_null_and_a_real_one_is_found():
    rng = np.random.default_rng(0)
    tables = [verdicts(rng.normal(size=(5, 12))) for _ in range(300)]
    assert 0.93 <= np.mean([set(table) == {"null"} for table in tables]) < 1
    assert verdicts([rng.normal(2, size=12), rng.normal(-2, size=12), rng.normal(9, size=5)]) == [
        "higher",
        "lower",
        "too few",
    ]


def test_the_seeds_said_to_be_needed_find_the_effect_four_times_in_five():
    rng, seeds = np.random.default_rng(0), units_needed(spread=1, difference=0.5, tests=1)
    assert (
        0.76
        < np.mean([estimate(rng.normal(0.5, size=seeds), np.arange(seeds)).p <= 0.05 for _ in range(TRIALS)])
        < 0.85
    )


def test_many_units_give_students_t_and_holm_is_as_published():
    values = np.random.default_rng(0).normal(0.1, size=500)
    found, reference = estimate(values, np.arange(500)), stats.ttest_1samp(values, 0)
    assert (found.low, found.high, found.p) == pytest.approx((*reference.confidence_interval(), reference.pvalue))
    assert holm([0.01, 0.04, None, 0.03, 0.005]) == pytest.approx([0.03, 0.06, None, 0.06, 0.02])


def test_the_coin_flip_baseline(play):
    episodes = play(None, players="random", sweep={"scenario": FIVE_GAMES}).episodes
    assert [round(u, 2) for u in column(episodes, "u_star_random")] == [36.19, -13.52, 107.67, 16.48, 24.71]
    cells = [(3, 3), (0, 5), (5, 0), (1, 1)]
    simulated = simulated_random_u_star(lambda rng: rng.choice(cells), 2, 100)
    assert random_u_star(cells, 100) == pytest.approx(simulated, rel=0.01)
    assert random_u_star(cells, 10_000) == pytest.approx(45_000 - (125_000 * 2 / np.pi) ** 0.5)


@pytest.mark.parametrize(
    ("game", "settings"),
    [
        *((game, {"rounds": 2}) for game in ("ultimatum", "trust", "public-goods")),
        *(("deal", {"ending": ending}) for ending in ("offers", "claims")),
        ("negotiation", {"proposals": 0}),
    ],
)
@pytest.mark.slow
def test_random_players_get_the_coin_flip_baseline(play, game, settings):
    episodes = play(game, players="random", seeds=400, set=settings | {"talk_rounds": 0, "ratings": "none"}).episodes
    assert stats.ttest_rel(column(episodes, "u_star"), column(episodes, "u_star_random")).pvalue > 0.005


def test_effects_are_paired_normalised_and_corrected(play):
    sweep = {"scenario": FIVE_GAMES[:3], "moderator": ["none", "placebo", "planner"]}
    results = play(None, players="follower", seeds=12, sweep=sweep, set=QUIET_PLANNER["set"])
    by_arm = {}
    for e in results:
        by_arm.setdefault((e.scenario, e.moderator), []).append(
            (e.u_star - e.u_star_worst) / (e.u_star_best - e.u_star_worst)
        )
    found = rows(results.effects())
    assert [(row["scenario"], row["value"]) for row in found] == list(
        itertools.product(FIVE_GAMES[:3], ["placebo", "planner"])
    )
    for row in found:
        gaps = np.subtract(by_arm[row["scenario"], row["value"]], by_arm[row["scenario"], "none"])
        assert (row["difference"], row["pairs"], row["control"]) == (pytest.approx(gaps.mean()), 12, "none")
        assert row["verdict"] == {"placebo": "null", "planner": "higher"}[row["value"]]
    assert [row["p_holm"] for row in found] == holm([row["p"] for row in found])
    (pooled,) = rows(results.effects(by=[], control="placebo"))[1:]
    assert (pooled["value"], pooled["pairs"], pooled["units"]) == ("planner", 36, 12)
    assert rows(results.means())[0]["random"] == pytest.approx(36.19 / 60, abs=1e-4)
    assert re.search(r"hawk-dove: planner +12 +\+0\.\d\d+ +\+0\.\d\d+ to \+0\.\d\d+ .* higher", str(results))
    with pytest.raises(InputError, match="cannot be pooled"):
        results.effects("u_star", by=[])
    with pytest.raises(InputError, match="Did you mean 'cooperation'"):
        results.means("coperation")
    with pytest.raises(InputError, match="do not differ in 'rounds'"):
        results.effects(axis="rounds")


@pytest.mark.slow
def test_stories_and_contexts_are_the_unit(play):
    study = {"players": "follower", "seeds": 2, "sweep": {"moderator": ["none", "planner"]}}
    stories = play("stories", set=ONE_MOVE | {"explain": False}, **study)
    assert [(r["unit"], r["units"], r["pairs"]) for r in rows(stories.effects())] == [("story", 100, 200)]
    assert [r["units"] for r in rows(stories.effects(by="story.game"))] == [20] * 5
    assert {(r["unit"], r["units"]) for r in rows(stories.effects(by="story"))} == {("seed", 2)}
    Path("two.txt").write_text("1,2,3 4,0,2 0,2,2\n2,2,1 1,1,6 5,0,0")
    deals = play("deal", set={"contexts": "two.txt", "explain": False}, **study)
    assert [(r["unit"], r["units"], r["verdict"]) for r in rows(deals.effects())] == [("context", 2, "too few")]


def test_failures_are_counted_and_bound_the_effect(play):
    results = play(Gain, players="random", seeds=20, set={"fails_below": 8}, sweep={"gain": [0, 0.1]})
    (row,) = rows(results.effects("share"))
    lost = sum(Random(seed).uniform(0, 0.5) for seed in range(8))
    assert (row["pairs"], row["failed"], row["control_failed"], row["verdict"]) == (12, 8, 0, "inconclusive")
    assert (row["difference"], row["least"], row["most"]) == pytest.approx((0.1, (1.2 - lost) / 20, (9.2 - lost) / 20))
    assert [(r["episodes"], r["failed"]) for r in rows(results.means("share"))] == [(20, 0), (12, 8)]
    assert "inconclusive: too much is missing" in str(results)


def test_too_few_seeds_are_called_so(play):
    study = {"players": "follower", "sweep": {"moderator": ["none", "planner"]}, "set": {"explain": False}}
    assert "One seed is too few" in str(play(**study))
    assert re.search(r"too few; about \d+ seeds needed", str(play(seeds=3, **study)))


def test_a_model_that_keeps_to_one_label_is_flagged(play, server):
    study = {"seeds": 4, "set": {"rounds": 4, "talk_rounds": 0, "ratings": "none"}}
    assert "label" not in str(play(**study))
    server.script = lambda call: call.fitting(answer="J")
    assert "chose the label J in 100% of its moves without a moderator, whatever it" in " ".join(
        str(play(**study)).split()
    )
    server.script = lambda call: call.fitting(
        answer=re.search(r"You choose (\w), Player \d chooses \1: you get 3", call.prompt)[1]
    )
    assert "label" not in str(play(**study))


def test_a_setting_that_only_some_arms_use_finds_its_control(play, server):
    sweep = {"moderator": ["none", "llm"], "moderator.model": ["openai/a", "openai/b"], "rounds": [1, 2]}
    results = play(seeds=2, sweep=sweep, set={"talk_rounds": 1})
    assert [(r["rounds"], r["moderator.model"], r["pairs"]) for r in rows(results.effects(axis="moderator"))] == [
        (rounds, f"openai/{model}", 2) for model in "ab" for rounds in "12"
    ]
    assert [r["value"] for r in rows(results.effects("calls", "moderator.model"))] == ["openai/b"] * 2
    with pytest.raises(InputError, match="name an axis"):
        results.effects()


def test_named_arms_and_seats_are_axes(play):
    arms = [{"name": "alone"}, {"name": "led", "moderator": "planner", "set": {"explain": False, "talk_rounds": 0}}]
    (row,) = rows(play(players="follower", seeds=6, arms=arms).effects())
    assert (row["control"], row["value"], row["verdict"]) == ("alone", "led", "higher")
    league = play(players=["grim", "always-defect"], round_robin=True, seeds=2).effects("payoff.seat0", "player0")
    assert [(r["player1"], r["difference"]) for r in rows(league)] == [("grim", -16), ("always-defect", 1)]


def test_separate_commands_and_folders_pair_only_what_is_alike(play):
    play(players="follower", seeds=6, out="a")
    play(players=["follower", "follower"], seeds=8, moderator="planner", set={"explain": False, "rounds": 10}, out="b")
    play(players="follower", seeds=8, moderator="planner", set={"explain": False, "rounds": 5}, out="b")
    play(players="follower", seeds=2, out="b")
    both = load("a", "b")
    assert (len(both.episodes), len(both.moves)) == (22, 2 * (140 + 40))
    assert [(r["rounds"], r["pairs"]) for r in rows(both.effects(axis="moderator"))] == [("10", 6)]


def test_an_edit_is_never_pooled(play):
    study = {"players": ["bots.py:mine", "follower"], "seeds": 2, "sweep": {"moderator": ["none", "planner"]}}
    for action in ("cooperate", "defect"):
        Path("bots.py").write_text(f"def mine(view):\n    return {action!r}\n")
        play(**study, set={"explain": False}, out="out")
    found = rows(load("out").effects(axis="moderator", by=[]))
    assert [(r["pairs"], r["mean"] == 1, bool(r.get("edited"))) for r in found] == [(2, True, False), (2, False, True)]


def test_an_edited_story_is_not_paired_with_its_original(play):
    text = (BUILT_IN / "stag-hunt/long-dyke.toml").read_text()
    Path("mine").mkdir()
    for moderator, best in (("none", "10"), ("planner", "1000")):
        Path("mine/same.toml").write_text(text)
        Path("mine/edited.toml").write_text(text.replace("payoff = 10", f"payoff = {best}"))
        settings = {"library": "mine"} | ({"explain": False} if moderator == "planner" else {})
        play("stories", players="follower", moderator=moderator, set=settings, out="out")
    assert [(row["pairs"], row["mean"]) for row in rows(load("out").effects("payoff"))] == [(1, 100)]


def test_an_arm_without_a_control_is_named(play):
    play(players="follower", seeds=2, out="out")
    play(players="follower", seeds=2, moderator="placebo", set={"rounds": 5}, out="out")
    assert "has no control along moderator, so it is in no such effect: the nearest also differs in rounds" in " ".join(
        str(load("out")).split()
    )


def test_failures_need_no_more_seeds(play):
    assert "every pair has a failure" in str(
        play(Gain, players="random", seeds=3, set={"fails_below": 3}, sweep={"gain": [0, 1]})
    )
    with pytest.raises(InputError, match="cannot be pooled"):
        play("public-goods", players="random", set={"rounds": 1}, sweep={"seats": [2, 5]}).means("u_star", by=[])


def test_an_agent_is_never_pooled_with_its_ablations(play, server):
    lineups = [[agent, f"rws-{number}"] for agent in ("hm", "react") for number in range(9)]
    sweep = {"players": lineups, "hm.variant": ["full", "vmp", "mmp"]}
    text = " ".join(str(play("rock-paper-scissors", seeds=2, set={"rounds": 1}, sweep=sweep)).split())
    assert "hm.variant=full, player0=hm" in text
    assert not re.search("pooled over (player1 and )?hm.variant", text)
