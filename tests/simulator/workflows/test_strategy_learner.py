import random

import pytest

from mindmeet import InputError, StrategyLearner

MOVES = ["cooperate", "defect"]
PAYOFFS = [[(3, 3), (0, 5)], [(5, 0), (1, 1)]]


def meets_tit_for_tat(learner, rounds, seed=0):
    rng, answer = random.Random(seed), "cooperate"
    for _ in range(rounds):
        learner.observe(mine := rng.choice(MOVES), answer)
        answer = mine
    return answer


@pytest.mark.parametrize("prior", ["none", "people"])
def test_it_names_a_strategy_and_keeps_it_through_a_missed_move_and_a_new_match(prior):
    learner = StrategyLearner(MOVES, PAYOFFS, continuation=0.9, prior=prior)
    for match in range(4):
        learner.new_match()
        answer = meets_tit_for_tat(learner, 8, match)
    best, *others = learner.strategies()
    assert (best.name, best.sentence) == (
        "tit-for-tat",
        "They cooperate at first, and then copy the opponent's last move.",
    )
    assert best.probability > 0.5
    assert best.probability + sum(each.probability for each in others) <= 1
    assert learner.predict()[answer] > 0.85
    learner.observe("defect", None)
    learner.observe(None, None)
    learner.observe("defect", None)
    assert learner.predict()["defect"] > 0.7
    learner.new_match()
    learner.new_match()
    assert learner.predict()["cooperate"] > 0.7


def test_with_a_prior_the_first_round_follows_the_game_in_any_order_and_under_any_names():
    def opening(continuation, reward):
        payoffs = [[(reward, reward), (12, 50)], [(50, 12), (25, 25)]]
        chances = StrategyLearner(MOVES, payoffs, continuation=continuation, prior="people").predict()
        backwards = StrategyLearner(
            [0, 1], [row[::-1] for row in payoffs[::-1]], continuation=continuation, prior="people"
        )
        assert backwards.predict() == pytest.approx({0: chances["defect"], 1: chances["cooperate"]})
        return chances["cooperate"]

    assert opening(0.5, 32) < 0.3
    assert opening(0.75, 48) > 0.7


def test_it_finds_a_rule_that_has_no_name_in_a_game_without_payoffs():
    learner = StrategyLearner(["up", "down"], their_actions=[1, 2, 3])
    for number in range(40):
        learner.observe("up" if number % 3 else "down", (1, 1, 2, 3, 2)[number % 5])
    assert learner.predict()[1] > 0.8
    assert sum(learner.predict().values()) == pytest.approx(1)
    assert "round mod 5" in learner.strategies(1)[0].rule


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: StrategyLearner(["a", "A"]), "different names"),
        (lambda: StrategyLearner(MOVES, PAYOFFS[:1]), "2 rows of 2 pairs"),
        (lambda: StrategyLearner(MOVES, [[(3, 3), (0, 5)], [(5, 0), (1, float("nan"))]]), "finite"),
        (lambda: StrategyLearner(MOVES, rounds=5, continuation=0.5), "only without continuation"),
        (lambda: StrategyLearner(MOVES, continuation=1), "below 1"),
        (lambda: StrategyLearner(MOVES, prior="people"), "knew both seats' payoffs"),
        (lambda: StrategyLearner(MOVES).observe("C", "D"), "none of the actions"),
    ],
)
def test_bad_input_is_named(make, message):
    with pytest.raises(InputError, match=message):
        make()
