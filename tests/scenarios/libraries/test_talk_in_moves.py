"""A judge codes the words that players write inside their moves."""

import json

import pytest

from mindmeet import InputError, judge


def play_moves(play, server, game, moves, **settings):
    waiting = list(moves)
    server.script = lambda call: json.dumps({"explanation": "A secret.", "move": waiting.pop(0)})
    play(f"textarena/{game}", set=settings, out="played")
    server.script = lambda call: None


@pytest.mark.parametrize(
    ("game", "moves", "settings"),
    [
        ("TwoDollar", ["Or else. [Propose] $1.00", "[Accept] No one reads this."], {}),
        ("NewRecruit", ["[Propose] AAAAAAAA Or else.", "[Propose] B B B B B B B B", "[Accept]"], {}),
        ("SimpleNegotiation", ["Or else.", "[Offer: 1 Wheat -> 1 Ore]"], {"max_turns": 2}),
        ("IteratedUltimatumGame", ["Or else. [Offer: $1]", "[Reject]"], {"max_turns": 2}),
        ("IndianPoker", ["Or else. [bet 2]", "[fold]"], {"max_rounds": 1}),
    ],
)
@pytest.mark.in_folder
def test_only_the_words_that_another_seat_read_are_coded(play, server, game, moves, settings):
    play_moves(play, server, game, moves, **settings)
    before = len(server.calls)
    codes = judge("played", model="openai/scripted", runtime="inline", progress=False).codes
    # These games have secrets, so `lie` has a call of its own.
    assert (len(set(codes["order"].to_pylist())), len(server.calls) - before) == (1, 2)


@pytest.mark.in_folder
def test_bare_moves_are_no_talk(play, server):
    play_moves(play, server, "TwoDollar", ["[Propose] $1.00", "[Accept]"])
    with pytest.raises(InputError, match="has a message"):
        judge("played", model="openai/scripted", runtime="inline", progress=False)
