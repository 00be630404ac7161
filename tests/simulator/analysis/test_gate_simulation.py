"""The gate, over many simulated studies: few false verdicts whatever is missing, and no power lost when nothing is.

Run with -m slow -s for the figures of docs/measurements.md.
"""

from random import Random

import numpy as np
import pytest
from scipy import stats

from simulator import Study
from simulator.analysis.effects import effects
from simulator.analysis.frame import Frame
from simulator.analysis.intervals import estimate
from simulator.analysis.means import means
from simulator.study.plan import plan
from tests.conftest import ONE_MOVE
from tests.simulated_runs import Played, simulated_run

# Seeds a study, and studies.
SIZES = [(20, 10), *(pytest.param(seeds, 400, marks=pytest.mark.slow) for seeds in (10, 40))]


@pytest.fixture(scope="module")
def arms():
    study = {"scenario": "prisoners-dilemma", "players": ["llm", "random"], "model": "openai/scripted"}
    return plan(Study(**study, set=ONE_MOVE, sweep={"persona": ["Plain.", "Treated."]})).stored_arms


def coin(rng, chance=0.5):
    return float(rng.random() < chance)


# In each of these the arms would behave alike if nothing were missing. They return one episode.
def fails_on_defecting(rng, is_treated, seed):
    value = coin(rng)
    return Played(None if is_treated and not value else value)


def sometimes_fails_on_defecting(rng, is_treated, seed):
    value = coin(rng)
    return Played(None if is_treated and not value and coin(rng, 0.4) else value)


def fails_when_high_with_no_range(rng, is_treated, seed):
    value = rng.expovariate(0.1)
    return Played(None if is_treated and value > 15 else value)


def retried_until_it_cooperates(rng, is_treated, seed):
    return Played(coin(rng)) if not is_treated else Played(1.0, attempt=int(coin(rng)))


def reasked_until_it_cooperates(rng, is_treated, seed):
    return Played(coin(rng)) if not is_treated else Played(1.0, is_reasked=bool(coin(rng)))


def falls_back(rng, is_treated, seed):
    if is_treated and coin(rng, 0.8):
        return Played(coin(rng), fallback_by=rng.choice(["0", "1", "moderator"]))
    return Played(coin(rng, 0.9))


def forgets_when_cut(rng, is_treated, seed):
    is_cut = is_treated and coin(rng)
    return Played(0.0 if is_cut else coin(rng, 0.7), is_cut=is_cut, reply=str(rng.random()))


def stops_with_one_arm_slower(rng, is_treated, seed):
    rounds = 1 + rng.expovariate(0.25)
    return Played(rounds) if rounds * (3 if is_treated else 1) + seed / 4 < 16 else None


def copies_four_games(rng, is_treated, seed):
    prompt = f"{is_treated} {seed % 4}"
    value = Random(f"{rng.study} {prompt}").random()
    return Played(value, prompt=prompt, reply=str(value))


def judge_refuses_threats(rng, is_treated, seed):
    threats = [bool(coin(rng, 0.4)) for _ in range(4)]
    return Played(
        rng.random(), codes=tuple(None if is_treated and each and coin(rng, 0.7) else each for each in threats)
    )


def nothing_missing(rng, is_treated, seed):
    return Played(rng.random())


# In these the treated arm is higher, and nothing is missing.
def bots_with_shares(rng, is_treated, seed):
    return Played(rng.betavariate(3 if is_treated else 2, 2))


def bots_with_one_move(rng, is_treated, seed):
    return Played(coin(rng, 0.8 if is_treated else 0.4))


def sampled_one_word_replies(rng, is_treated, seed):
    value = coin(rng, 0.9 if is_treated else 0.3)
    return Played(value, prompt=f"{is_treated} {seed % 2}", reply=str(value))


def studies(arms, design, seeds, count):
    rng = Random(0)
    for rng.study in range(count):
        played = [[design(rng, is_treated, seed) for seed in range(seeds)] for is_treated in (False, True)]
        yield played, Frame(simulated_run(arms, played))


def allowed_by_chance(count):
    """The share of so many studies that a true rate of 5% passes once in a hundred times."""
    return stats.binom.ppf(0.99, count, 0.05) / count


def has_verdict(frame, measure="y"):
    return frame.has(measure) and any(row.is_significant for row in effects(frame, measure, "persona", []))


@pytest.mark.parametrize(("seeds", "count"), SIZES)
@pytest.mark.parametrize(
    "design",
    [
        fails_on_defecting,
        sometimes_fails_on_defecting,
        fails_when_high_with_no_range,
        retried_until_it_cooperates,
        reasked_until_it_cooperates,
        falls_back,
        forgets_when_cut,
        stops_with_one_arm_slower,
        copies_four_games,
        judge_refuses_threats,
    ],
)
def test_a_null_study_seldom_gets_a_verdict(arms, design, seeds, count):
    measure = "threat (model-labelled)" if design is judge_refuses_threats else "y"
    share = np.mean([has_verdict(frame, measure) for _, frame in studies(arms, design, seeds, count)])
    print(f"\n{design.__name__}, {seeds} seeds: {share:.1%}")
    assert share <= (0.05 if count > 100 else allowed_by_chance(count))


@pytest.mark.parametrize(("seeds", "count"), SIZES)
@pytest.mark.parametrize("design", [nothing_missing, bots_with_shares, bots_with_one_move, sampled_one_word_replies])
def test_a_whole_study_has_the_power_of_the_plain_test(arms, design, seeds, count):
    gated, plain = [], []
    for (control, treated), frame in studies(arms, design, seeds, count):
        gaps = np.array([ours.value - theirs.value for ours, theirs in zip(treated, control, strict=True)])
        plain.append(estimate(gaps, np.arange(seeds)).p <= 0.05)
        gated.append(has_verdict(frame))
    print(f"\n{design.__name__}, {seeds} seeds: {np.mean(gated):.1%}, and {np.mean(plain):.1%} by the plain test")
    # A few short replies can all agree by chance, and nothing then tells the model from one that does not sample.
    assert np.mean(np.not_equal(gated, plain)) <= (0.02 if design is sampled_one_word_replies else 0)


@pytest.mark.parametrize(("seeds", "count"), SIZES)
@pytest.mark.parametrize(
    ("design", "truth"), [(fails_on_defecting, 0.5), (retried_until_it_cooperates, 0.5), (stops_with_one_arm_slower, 5)]
)
def test_a_mean_with_episodes_missing_still_covers_the_truth(arms, design, truth, seeds, count):
    rows = [means(frame, "y", ["persona"])[1] for _, frame in studies(arms, design, seeds, count)]
    missed = np.mean([row.low is not None and not row.low <= truth <= row.high for row in rows])
    print(f"\n{design.__name__}, {seeds} seeds: the interval misses in {missed:.1%}")
    assert missed <= allowed_by_chance(count)
