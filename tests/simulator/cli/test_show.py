"""`mindmeet show` tells an episode as its prompts did."""

import re

from tests.conftest import only
from tests.games import Fishery


def shown(cli, results):
    return cli("show", results.folder)[1]


def test_rounds_and_labels_are_those_of_the_prompts(play, server, cli):
    results = play(seeds=[1], set={"rounds": 2, "talk_rounds": 0, "ratings": "none"})
    text, episode = shown(cli, results), only(results)
    assert re.findall(r"(?m)^Round (\d+)", text) == re.findall(r"Round (\d+) of 2\. Choose", server.calls[-1].prompt)
    assert re.findall(r"Player \d chooses (.*)", text) == [move.label for move in episode.moves]
    assert all(f"{move.label} is {move.action}" in text.partition("Round 1")[0] for move in episode.moves)
    assert not re.search("cooperate|defect", text.partition("Round 1")[2])


def test_it_shows_explanations_plans_and_hypotheses(play, server, cli):
    server.script = lambda call: call.fitting(explanation="It pays.", hypothesis="They copy.", plan="Stay calm.")
    text = shown(cli, play("rock-paper-scissors", players=["hm", "plan-react"], set={"rounds": 3}))
    assert "Player 0 explains, to itself: It pays." in text
    assert "Player 0 writes a hypothesis about Player 1, to itself: They copy." in text
    assert re.search(r"Player 1 .*plan.*Stay calm\.", text)
    assert re.search(r"hypothesis about Player 1, no. 0, said \w+ \((right|wrong), value", text)


def test_it_says_why_the_episode_ended(play, server, cli):
    assert "Ended: The last round was played." in shown(cli, play(players="grim"))
    assert "Ended: The lake was emptied." in shown(cli, play(Fishery, players="random"))
    assert re.search("Ended: .*walked away", shown(cli, play("deal", players=lambda view: "walk away")))
    server.script = lambda call: "Hmm."
    assert re.search(r"(?i)failed: .*no usable reply", shown(cli, play(set={"talk_rounds": 0})))
