import random

import axelrod
import pytest

from actors.players.classic_bots import BOTS
from scenarios.matrix.game import MatrixGame
from tests.conftest import column, only

TWINS = {
    "always-cooperate": axelrod.Cooperator,
    "always-defect": axelrod.Defector,
    "tit-for-tat": axelrod.TitForTat,
    "tit-for-two-tats": axelrod.TitFor2Tats,
    "grim": axelrod.Grudger,
    "win-stay-lose-shift": axelrod.WinStayLoseShift,
    "alternator": axelrod.Alternator,
    "defect-once": lambda: axelrod.MockPlayer([axelrod.Action.D] + [axelrod.Action.C] * 100),
}
LETTERS = {"cooperate": axelrod.Action.C, "defect": axelrod.Action.D}


def moves_of(episode, seat):
    return [LETTERS[move.action] for move in episode.moves if move.seat == seat]


def test_every_deterministic_bot_has_a_twin():
    assert set(BOTS) - set(TWINS) == {"random"}


def test_every_pairing_matches_axelrod_move_for_move(play):
    results = play(sweep={"players": [[a, b] for a in TWINS for b in TWINS]}, seeds=2, set={"rounds": 20})
    assert results.episodes.num_rows == 2 * len(TWINS) ** 2
    for episode in results:
        match = axelrod.Match([TWINS[name]() for name in episode.players], turns=20)
        assert list(zip(moves_of(episode, 0), moves_of(episode, 1), strict=True)) == match.play()
        assert episode.payoffs == list(match.final_score())


@pytest.mark.parametrize("name", TWINS)
def test_a_bot_matches_axelrod_against_random_moves(play, name):
    for episode in play(players=["random", name], seeds=5, set={"rounds": 30}):
        match = axelrod.Match([axelrod.MockPlayer(moves_of(episode, 0)), TWINS[name]()], turns=30)
        assert moves_of(episode, 1) == [second for _, second in match.play()]


def test_random_is_fair_seeded_and_different_in_each_seat(play):
    episode = only(play(players="random", set={"rounds": 2000}))
    first, second = moves_of(episode, 0), moves_of(episode, 1)
    assert first.count(axelrod.Action.C) == pytest.approx(1000, abs=90)
    assert sum(a == b for a, b in zip(first, second, strict=True)) == pytest.approx(1000, abs=90)
    random.seed(1)
    assert moves_of(only(play(players="random", set={"rounds": 100})), 0) == first[:100]


@pytest.mark.parametrize("name", ["llm", *BOTS])
def test_every_player_can_sit_in_either_seat_of_a_game_that_is_not_square(play, server, name):
    game = MatrixGame(
        payoffs=[[[1, 2], [3, 4], [5, 6]], [[6, 5], [4, 3], [2, 1]]],
        actions=[["c", "d"], ["cooperate", "wait", "defect"]],
    )
    results = play(game, sweep={"players": [[name, "alternator"], ["alternator", name]]}, set={"rounds": 3})
    assert set(column(results.episodes, "status")) == {"ok"}
    assert all(move["action"] in game.actions[move["seat"]] for move in results.moves.to_pylist())


def test_cooperation_goes_by_name_not_by_position(play):
    game = MatrixGame(payoffs=[[[1, 1], [5, 0]], [[0, 5], [3, 3]]], actions=["defect", "cooperate"])
    assert only(play(game, players=["grim", "tit-for-tat"])).payoffs == [30, 30]


def test_a_function_sees_its_own_side(play):
    seen = []

    def spy(view):
        seen.append((view.round, view.mine, view.theirs, view.payoffs, view.actions))
        return "defect"

    play(players=["always-cooperate", spy], set={"rounds": 2})
    actions = ["cooperate", "defect"]
    assert seen == [(0, [], [], [], actions), (1, ["defect"], ["cooperate"], [5], actions)]
