"""OpenSpiel's games end and pay by the rules that their seats are told."""

import random
import re

import pytest

from mindmeet import InputError
from scenarios.libraries.openspiel.loading import listed_games, load_game, parameters_of
from tests.conftest import only

LIMIT = re.compile(r"horizon|episode_length|max_\w*(turns|length|progress|rounds)|num_shots")


def told(play, game, **settings):
    texts = []

    def witness(view):
        texts.append(view.rules.text)
        raise ValueError("The rules are enough.")

    play(f"openspiel/{game}", players=witness, set=settings | {"regret": False})
    return texts[0]


def random_game(game, seed):
    """Return the last position, and each player's move as its seat and its name."""
    state, rng, moves = load_game(game).new_initial_state(), random.Random(seed), []
    while not state.is_terminal():
        action = rng.choice(state.legal_actions())
        if not state.is_chance_node():
            moves.append((state.current_player(), state.action_to_string(action)))
        state.apply_action(action)
    return state, moves


def test_every_limit_among_the_parameters_is_told():
    for name, entry in listed_games().items():
        parameters = parameters_of(load_game(name))
        assert [key for key in parameters if LIMIT.fullmatch(key) and f"{{{key}}}" not in entry.rules] == [], name
        assert entry.if_changed.keys() <= parameters.keys()
        " ".join([entry.rules, *entry.if_changed.values()]).format(**parameters, most_moves=0)


@pytest.mark.slow
def test_a_game_that_random_play_draws_says_how():
    for name, entry in listed_games().items():
        if "a draw 0" in entry.rules and load_game(name).get_type().dynamics.name == "SEQUENTIAL":
            says_how = re.search(r"\bdraw[ns]?\b", entry.rules.replace("a draw 0", ""))
            assert says_how or all(any(random_game(name, seed)[0].returns()) for seed in range(20)), name


@pytest.mark.parametrize(
    ("game", "settings", "words"),
    [
        ("checkers", {}, "drawn after 40 moves in a row without a capture"),
        ("nine_mens_morris", {}, "drawn after 200 turns"),
        ("lines_of_action", {}, "drawn as soon as a move repeats an earlier position, or on move 1000"),
        ("banqi", {"max_no_progress": 7}, "drawn after 7 moves in a row"),
        ("quoridor", {"board_size": 5}, "drawn on move 100"),
        ("nim", {"is_misere": False}, "whoever takes the last object wins"),
        ("dots_and_boxes", {"utility_margin": True}, "your boxes minus the other's"),
    ],
)
def test_a_seat_is_told_the_ending_that_its_settings_give(play, game, settings, words):
    assert words in told(play, game, **settings)


def test_a_setting_at_its_default_changes_no_rule(play):
    assert "however" not in told(play, "nim", is_misere=True)


@pytest.mark.parametrize("game", ["quoridor", "xiangqi"])
def test_a_draw_comes_at_the_length_that_is_told(game):
    lengths = {
        len(moves) for state, moves in (random_game(game, seed) for seed in range(8)) if not any(state.returns())
    }
    assert lengths == {load_game(game).max_game_length()}


def test_checkers_is_drawn_after_40_quiet_moves():
    drawn = [
        moves for state, moves in (random_game("checkers", seed) for seed in range(40)) if not any(state.returns())
    ]
    quiet = [[abs(int(name[1]) - int(name[3])) == 1 for _, name in moves[-41:]] for moves in drawn]
    assert quiet and all(last == [False] + [True] * 40 for last in quiet)


def test_crazy_eights_charges_what_it_says():
    def cost(card):
        suit, rank = card % 4, card // 4 + 2
        return 50 if rank == 8 else 10 if rank > 10 else 4 * rank - (6, 5, 4, 3)[suit]

    for seed in range(5):
        state, _ = random_game("crazy_eights", seed)
        for seat, paid in enumerate(state.returns()):
            held = state.observation_tensor(seat)[: 52 * 2]
            assert paid == -sum(cost(card) for card in range(52) if held[2 * card + 1])


@pytest.mark.parametrize(
    ("game", "settings"),
    [
        (name, {key: value})
        for name, entry in listed_games().items()
        for key, f in entry.refused.items()
        for value in f.values
    ],
)
def test_a_setting_under_which_the_engine_is_wrong_is_refused(play, game, settings):
    with pytest.raises(InputError, match="is not offered, because OpenSpiel"):
        play(f"openspiel/{game}", players="random", set=settings)
    assert only(play(f"openspiel/{game}", players="random")).status == "ok"


def test_the_engine_still_pays_those_settings_wrongly():
    assert not any(random_game("backgammon(hyper_backgammon=True)", 0)[0].returns())
    games = [random_game("quoridor(players=3,board_size=3)", seed) for seed in range(10)]
    assert any(state.returns()[moves[-1][0]] < 0 for state, moves in games)
