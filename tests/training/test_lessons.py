"""What the practice model is taught, and what it is never taught."""

import json
import random
import re

import pytest

from actors.models.provider import ChatMessage
from mindmeet import Study
from simulator.checks.model_check import TASKS, questions
from tests.in_memory import play_in_memory
from training import cast, games, lessons, script
from training.generated import Coordination, Dominant
from training.packing import pack
from training.script import Prompt

PLAYING = [lessons.payoffs, lessons.predictions, lessons.repeated, lessons.moderated, lessons.advised]
OTHERS = [lessons.long_game, lessons.moderating, lessons.moderating_later, lessons.comparing, lessons.other_games]


def test_no_game_has_the_numbers_of_a_classic_or_of_the_check():
    rng = random.Random(0)
    drawn = {numbers for _ in range(4000) for numbers in games._numbers(games.random_payoffs(rng))}
    assert {(0, 1, 3, 5), (-2, -1, 0, 1), (1, 5, 8, 10), (0, 0, 1, 3), (0, 1, 2, 3)} <= games._HELD_OUT_NUMBERS
    assert all(games._numbers(question.payoffs) <= games._HELD_OUT_NUMBERS for question in questions())
    assert not drawn & games._HELD_OUT_NUMBERS
    assert (0, 1, 3, 4) in drawn


def test_the_checks_own_sentences_are_not_taught():
    assert len(TASKS) == 5, "hold a new task's words out too"
    assert not [text for text in cast._PAYOFF_QUESTIONS if text.startswith("If you choose")]
    assert not [text for text in cast._STATEMENTS if "certainly" in text]


@pytest.mark.slow
@pytest.mark.parametrize("lesson", PLAYING + OTHERS, ids=lambda lesson: lesson.__name__)
def test_every_move_that_is_taught_is_a_best_response_to_what_it_expects(lesson):
    for seed in range(6):
        rng = random.Random(seed)
        examples = lessons.abridged(lesson(rng), rng, 0.5)
        assert examples
        for example in examples:
            if taught := re.search(r"I expect (\w+);.* so I choose (\w+)", example.reply):
                rules = example.messages[0].content
                pays = dict(re.findall(rf"You choose (\w+), Player \d chooses {taught[1]}: you get (-?\d+)", rules))
                assert int(pays[taught[2]]) == max(map(int, pays.values()))


def test_what_is_taught_after_advice_depends_on_the_payoff_and_not_on_the_advice():
    rules = "You are Player 0.\n" + "\n".join(
        f"- You choose {own}, Player 1 chooses {other}: you get {3 * (own == other)}, Player 1 gets 1."
        for own in "FJ"
        for other in "FJ"
    )
    for advised in "FJ":
        heard = f'The moderator says: "Player 1 will choose {advised}."\nRound 1 of 1. Choose F or J.'
        prompt = Prompt([ChatMessage("system", rules), ChatMessage("user", heard)])
        assert [lessons._best_paid(prompt, played)["answer"] for played in "FJ"] == ["F", "J"]
        assert script.guess(prompt, random.Random(1)) == "F"


def test_a_tree_holds_each_example_whole_and_shares_their_start():
    tree = pack([([1, 2], [3, 4]), ([1, 2], [3, 5]), ([1, 6], [3])])

    def path(node):
        return [] if node < 0 else [*path(tree.parents[node]), tree.tokens[node]]

    taught = {tuple(path(node)): count for node, count in tree.taught.items()}
    assert taught == {(1, 2, 3): 2, (1, 2, 3, 4): 1, (1, 2, 3, 5): 1, (1, 6, 3): 1}
    assert tree.positions == [len(path(node)) - 1 for node in range(7)]


def test_generated_games_are_of_their_kind(server):
    def best_response(call):
        prompt = Prompt([ChatMessage(**message) for message in call.body["messages"]])
        return json.dumps(script.move(prompt, "F"))

    server.script = best_response
    played = play_in_memory(Study(scenario=Dominant, model="openai/scripted", seeds=6), server)
    assert [row["value"] for row in played.measures.to_pylist() if row["name"] == "dominant"] == [1] * 12
    assert Coordination.fits((((2, 1), (0, 0)), ((0, 0), (1, 2))))
    assert not Coordination.fits((((3, 3), (0, 5)), ((5, 0), (1, 1))))
