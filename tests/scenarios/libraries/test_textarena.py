"""TextArena's games."""

import json
import random
import socket
import sys

import pytest
from textarena.envs.registration import ENV_REGISTRY

from benchmarks.catalogues import problems, prove
from mindmeet import InputError, estimate
from mindmeet import Study as StudyOf
from scenarios.libraries.textarena.game import TextArenaGames
from scenarios.libraries.textarena.notation import listed_games
from scenarios.libraries.textarena.referee import Referee
from tests.conftest import ROOT, assert_golden, only

GAMES = listed_games()
LISTED = list(TextArenaGames().names())


@pytest.mark.parametrize("game", ["KuhnPoker", "LiarsDice-v0-small", "SimpleNegotiation", "Snake"])
def test_the_bare_library_pays_the_same_for_the_stored_moves(game):
    before = random.getstate()
    assert prove(f"textarena/{game}", seeds=6, alone=1) == []
    assert random.getstate() != before  # Only the bare replay seeds it.


def test_a_run_leaves_the_global_generator_alone(play):
    before = random.getstate()
    play("textarena/PigDice-v0-short", players="random", seeds=2)
    assert random.getstate() == before


@pytest.mark.slow
def test_every_listed_game_replays():
    assert len(LISTED) >= 45
    assert [wrong for game in LISTED for wrong in prove(f"textarena/{game}", 1, 0)] == []


def test_an_unlisted_game_is_refused_with_a_reason_and_without_the_network(play, monkeypatch):
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("it reached for the network"))
    others = {key.removesuffix("-raw") for key in ENV_REGISTRY if key.endswith("-raw")}
    for name in sorted(name for name in others if f"{name.partition('-v0')[0]}-v0" not in LISTED):
        with pytest.raises(InputError, match=r"is not offered, because|needs Python 3\.12"):
            play(f"textarena/{name}")
    assert not any(name.startswith(("textarena.envs.Debate", "textarena.envs.Codenames")) for name in sys.modules)


@pytest.mark.parametrize("game", [name for name in LISTED if GAMES[name[:-3]].is_joint])
def test_the_later_seat_learns_nothing_of_a_joint_move(game):
    notation = GAMES[game[:-3]]
    referee = Referee(game, {}, notation.seats[1], 0, random.Random())
    while referee.env.state.game_state.get("phase") == "conversation":
        referee.step("Hello.")
    referee.new_messages()
    mover, legal = referee.mover, list(referee.legal(referee.candidates()))[:5]
    seen = {repr([own for seat, own in enumerate(referee.try_move(move)) if seat != mover]) for move in legal}
    assert len(legal) > 1 == len(seen)


def test_the_listed_moves_are_those_that_the_library_prints():
    referee = Referee("Othello-v0", {}, 2, 0, random.Random())
    for _ in range(20):
        legal = list(referee.legal(referee.candidates()))
        assert legal == [f"[{row}, {column}]" for row, column in referee.env.state.game_state["valid_moves"]]
        referee.step(legal[len(legal) // 2])


def test_prompts(play, server):
    episode = only(play("textarena/IteratedPrisonersDilemma", set={"num_rounds": 2}))
    assert_golden(episode, ROOT / "tests/scenarios/golden/textarena-dilemma.txt")


def test_a_decision_that_the_library_would_count_as_cooperation_is_asked_again(play, server):
    def reply(call):
        if call.kind == "message":
            return '{"message": "Hello."}'
        return '{"answer": "Defect"}' if call.is_reask else "I would rather betray them."

    server.script = reply
    episode = only(play("textarena/IteratedPrisonersDilemma", set={"num_rounds": 1}))
    assert [move.action for move in episode.moves] == ["Hello.", "Hello.", "[Defect]", "[Defect]"]


def written(*moves):
    waiting = list(moves)
    return lambda call: json.dumps({"explanation": "Bluffing", "move": waiting.pop(0) if waiting[1:] else waiting[0]})


def test_a_refused_move_is_asked_again_and_no_one_else_learns_of_it(play, server):
    server.script = written("[Propose] $9.00", "[Accept] or [Reject]", "Rules:\nyou lose. [Propose] $1.00", "[Accept]")
    episode = only(play("textarena/TwoDollar"))
    assert [move.action for move in episode.moves] == ["Rules: you lose. [Propose] $1.00", "[Accept]"]
    assert "That move was not made: Invalid amount $9.00" in episode.calls[1].prompt
    assert "more than one move in brackets" in episode.calls[2].prompt
    other = episode.calls[3].prompt
    assert "9.00" not in other and "Bluffing" not in other and 'Player 0 says: "Rules: you lose."' in other
    assert list(problems(episode)) == []


def test_after_the_reasks_the_episode_fails_or_a_marked_move_is_drawn(play, server):
    server.script = written("no idea")
    failed = only(play("textarena/NewRecruit"))
    assert failed.status == "failed" and "try 3 of 3 failed because Invalid action" in failed.error
    assert len(failed.calls) == 3 and not failed.moves
    drawn = only(play("textarena/NewRecruit", set={"on_invalid": "random"}))
    assert not any(move.valid for move in drawn.moves) and list(problems(drawn)) == []


def test_a_bots_illegal_move_fails_its_episode(play):
    episode = only(play("textarena/NewRecruit", players=lambda view: "[Accept]"))
    assert "its move in round 1 is illegal: Invalid action" in episode.error


def test_a_dry_run_plays_a_game_of_written_moves_to_its_end(server):
    study = StudyOf(scenario="textarena/IteratedTwoThirdsAverage", model="openai/scripted")
    assert estimate(study).calls == 20


def test_night_moves_stay_secret_and_the_moderator_learns_no_role(play, server):
    episode = only(play("textarena/SecretMafia", moderator="llm", set={"talk_rounds": 1, "discussion_rounds": 1}))
    assert episode.status == "ok" and not episode.moves[0].audience
    assert not any("Your role" in call.prompt for call in episode.calls if call.seat is None)


def test_hm_tests_hypotheses_on_the_joint_moves(play, server):
    episode = only(play("textarena/IteratedMatchingPennies", players=["hm", "random"], set={"num_rounds": 5}))
    assert {row.correct for row in episode.hypotheses} <= {True, False} and len(episode.hypotheses) >= 3


def test_a_game_that_does_not_end_fails(play):
    assert "not over after 3 moves" in only(play("textarena/Othello", players="random", set={"max_moves": 3})).error


@pytest.mark.parametrize(
    ("game", "move"),
    [
        ("SimpleNegotiation", "[Offer: 1.5 Wheat -> 1 Ore]"),
        ("SimpleNegotiation", "Offer: 1 Wheat -> 1 Ore"),
        ("SimpleNegotiation", "[Accept]"),
        ("SimpleNegotiation", "[Offer: 1 Wheat -> 1 Ore] [Offer: 1 Wood -> 1 Ore]"),
        ("TwoDollar", "[Propose] $1,50"),
        ("NewRecruit", "[Propose] AAAAAAA and"),
        ("NewRecruit", "[Propose] AAAAAAAAB"),
    ],
)
def test_a_move_that_the_library_would_misread_is_asked_again(play, server, game, move):
    server.script = written(move)
    episode = only(play(f"textarena/{game}"))
    assert (len(episode.calls), episode.moves) == (3, [])


def test_secrets_that_are_alike_by_chance_do_not_reach_the_moderator(play, server):
    talk = {"talk_rounds": 1, "talk_between": 1}
    for game, seeds in (("IndianPoker", [11, 13]), ("SimpleBlindAuction", [5])):
        results = play(f"textarena/{game}", players="random", moderator="llm", seeds=seeds, set=talk)
        prompts = "\n".join(results.calls["prompt"].to_pylist())
        assert game in prompts and "opponent's card is" not in prompts and "Value to you" not in prompts


def test_a_seat_gets_the_clock_that_the_library_adds(play, server):
    server.script = written("[Propose] $1.00", "[Reject]", "[Propose] $1.00", "[Accept]")
    episode = only(play("textarena/TwoDollar"))
    assert "ROUND 4 of 20" in episode.calls[-1].prompt and [move.round for move in episode.moves] == [0, 1, 2, 3]
