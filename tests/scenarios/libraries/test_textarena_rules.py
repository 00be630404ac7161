"""TextArena's games end and pay by the rules that their seats are told."""

import itertools
import random
import re
import sys

import pytest

from mindmeet import InputError
from scenarios.libraries.textarena.game import TextArenaGames
from scenarios.libraries.textarena.notation import listed_games, objection
from scenarios.libraries.textarena.referee import Referee
from tests.conftest import only

GAMES = listed_games()
LISTED = [name.removesuffix("-v0") for name in TextArenaGames().names()]
needs_python_3_12 = pytest.mark.skipif(sys.version_info < (3, 12), reason="The game's code needs Python 3.12")


def start(game, seed=0, seats=None, **parameters):
    return Referee(f"{game}-v0", parameters, seats or GAMES[game].seats[1], seed, random.Random())


def position(referee):
    return referee.env.state.game_state


def make(referee, *moves):
    for move in moves:
        assert not referee.is_over and list(referee.legal([move])), move
        referee.step(move)
    return referee


def payoffs(referee):
    assert referee.is_over
    return referee.rewards()[0]


def random_moves(game, referee, seed):
    """Play to the end, yielding each move after it is made."""
    notation, rng = GAMES[game], random.Random(seed)
    while not referee.is_over:
        moves = list(referee.candidates())
        move = next(referee.legal(rng.sample(moves, len(moves))), None)
        if move is None:
            assert notation.may_stick, f"seat {referee.mover} has no legal move"
            referee.forfeit()
        else:
            referee.step(move)
            yield move


def random_games(game, count, **parameters):
    for seed in range(count):
        referee = start(game, seed, **parameters)
        yield list(random_moves(game, referee, seed)), referee


def scripted(moves):
    return lambda view: f"[{moves[2 * len(view.mine) + view.rules.seat]}]"


def told(play, game, **settings):
    texts = []

    def witness(view):
        texts.append(view.rules.text)
        raise ValueError("The rules are enough.")

    play(f"textarena/{game}", players=witness, set=settings)
    return texts[0]


@pytest.mark.slow
@pytest.mark.parametrize("game", LISTED)
def test_random_play_ends_and_pays_a_draw_as_one(game):
    for _, referee in random_games(game, 3):
        paid, reason = referee.rewards()
        assert not any(own["invalid_move"] for own in referee.env.state.game_info.values())
        if GAMES[game].payoffs == GAMES["Nim"].payoffs:
            assert set(paid) in ({0}, {-1, 1})
            assert not (re.search(r"(?i)\b(draw|tie)\b", reason) and any(paid))


@pytest.mark.parametrize(
    "game", [game for game in LISTED if "max_turns" in TextArenaGames().load(game, None)._parameters]
)
def test_a_limit_is_told(play, game):
    last_move = {"IteratedUltimatumGame": 43}.get(game, 87 if "last_move" in GAMES[game].added else 86)
    assert re.search(rf"\b{last_move}\b", told(play, game, max_turns=86))


@pytest.mark.parametrize(
    ("game", "moves"),
    [("Chopsticks", 3), ("MemoryGame", 3), ("SimpleNegotiation", 2), ("Snake", 4), ("Surround", 4)],
)
def test_a_game_ends_at_the_limit_that_is_told(game, moves):
    size = {"width": 15, "height": 15} if GAMES[game].is_joint else {}
    assert max(len(made) for made, _ in random_games(game, 5, max_turns=2, **size)) == moves


def test_the_recruit_has_ten_turns():
    assert payoffs(make(start("NewRecruit"), *["[Propose] AAAAAAAA"] * 10)) == [0, 0]


def test_kuhn_poker_pays_the_bets():
    stakes = {"check check": 1, "bet fold": 1, "check bet fold": 1, "bet call": 2, "check bet call": 2}
    for seed, (hand, stake) in itertools.product(range(4), stakes.items()):
        referee = start("KuhnPoker", seed, max_rounds=2)
        cards, moves = position(referee)["player_cards"], hand.split()
        winner = len(moves) % 2 ^ 1 if moves[-1] == "fold" else max(cards, key=cards.get)
        chips = position(make(referee, *map("[{}]".format, moves)))["player_chips"]
        assert (chips[winner] + 1, chips[1 - winner] + 1) == (stake, -stake)  # The next ante is in.
        assert "round 3" not in repr(make(referee, "[check]", "[check]").new_messages())


def test_every_night_ends_in_a_death_or_a_rescue_and_among_the_targets_told():
    unguarded = 0
    for seed in range(8):
        referee = start("SecretMafia", seed, seats=7, mafia_ratio=0.1, discussion_rounds=1)
        roles, news = referee.env.player_roles, ""
        for _ in random_moves("SecretMafia", referee, seed):
            news += repr(referee.new_messages()[0])
            if referee.env.phase.name == "NIGHT_MAFIA":
                unguarded += {roles[seat] for seat in position(referee)["alive_players"]} == {"Mafia", "Villager"}
                assert f"[{referee.mover}]" not in referee.candidates()
        assert all(night.count("killed") == 1 for night in news.split("Day breaks")[:-1])
    assert unguarded


def has_line(cells, mark):
    lines = (cells[0:3], cells[3:6], cells[6:9], cells[0::3], cells[1::3], cells[2::3], cells[0::4], cells[2:7:2])
    return [mark] * 3 in lines


@pytest.mark.parametrize(("game", "board"), [("UltimateTicTacToe", "macro_board"), ("QuantumTicTacToe", "board")])
def test_only_a_line_wins(game, board):
    results = set()
    for _, referee in random_games(game, 12):
        lines = [has_line([*itertools.chain(*position(referee)[board])], mark) for mark in "OX"]
        assert all(lines) or payoffs(referee) == [lines[0] - lines[1], lines[1] - lines[0]]
        results.add(payoffs(referee)[0])
    assert results == {-1, 0, 1}


def test_a_collapse_takes_dependent_marks_with_it_and_the_earlier_line_wins():
    referee = make(start("QuantumTicTacToe"), "[0,3]", "[3,4]", "[1,4]", "[4,5]", "[2,5]", "[5,6]", "[6,7]", "[6,7]")
    assert position(referee)["board"] == [["O", "O", "O"], ["X", "X", "X"], ["X", "O", ""]]
    assert payoffs(referee) == [1, -1]


def test_a_blocked_seat_loses_and_is_told_so(play):
    blocking = scripted(["c2d3", "c3d2", "c1c2", "b3c2", "b1c2", "c4c3", "b2a3", "b4a3"])
    episode = only(play("textarena/Breakthrough", players=blocking, set={"board_size": 4}))
    assert (episode.payoffs, episode.ending) == ([-1, 1], "Player 0 has no legal move.")
    assert all("no legal move" in GAMES[game].added for game in GAMES if GAMES[game].may_stick)


@needs_python_3_12
def test_a_checker_that_has_just_moved_need_not_be_able_to_move_again():
    referee = start("Checkers")
    board = position(referee)["board"] = [["."] * 8 for _ in range(8)]
    board[2][1], board[0][1] = "r", "b"
    assert not make(referee, "[2 1 1 0]").is_over


@needs_python_3_12
def test_the_stag_hunts_random_payoffs_come_from_the_seed():
    deals = [repr(start("IteratedStagHunt", seed % 8, randomize_payoff=True).new_messages()) for seed in range(16)]
    assert deals[:8] == deals[8:] and len(set(deals)) > 1


def test_taking_the_last_piece_wins_alquerque_from_the_far_row():
    referee = start("Alquerque")
    board = position(referee)["board"] = [[""] * 5 for _ in range(5)]
    board[2][0], board[1][0] = "R", "B"
    assert payoffs(make(referee, "[a3 a5]")) == [1, -1]


def test_a_capture_that_joins_the_others_pieces_loses():
    referee = start("LinesOfAction")
    board = position(referee)["board"] = [[""] * 8 for _ in range(8)]
    board[7][0] = board[0][7] = "O"
    board[7][2] = board[3][3] = board[3][4] = "X"
    assert payoffs(make(referee, "[a1c1]")) == [-1, 1]


def test_a_seat_that_must_pass_in_othello_stores_no_square():
    games = list(random_games("Othello", 10, board_size=4))
    assert any("[pass]" in moves for moves, _ in games)
    for moves, referee in games:
        assert len(moves) - moves.count("[pass]") == sum(referee.env._counts()) - 4


def test_equal_points_draw_briscola():
    referee = start("Briscola")
    position(referee).update(deck=[], points_won={0: 60, 1: 60})
    for player in position(referee)["players"].values():
        player["hand"] = [{"rank": "2", "suit": "♠", "points": 0, "power": -1}]
    assert payoffs(make(referee, "[play 1]", "[play 1]")) == [0, 0]


def test_the_other_golfer_has_a_last_turn_and_equal_totals_draw():
    referee, king = start("Golf"), {"rank": "K", "suit": "♠", "value": 0}
    position(referee)["deck"] = [king] * 5
    for player in position(referee)["players"].values():
        player["cards"] = [{"card": king, "revealed": True} for _ in range(6)]
    assert payoffs(make(referee, *["[draw]", "[discard]"] * 2)) == [0, 0]


def test_high_society_counts_the_cash():
    differs = []
    for _, referee in random_games("HighSociety", 10):
        prestige = [0, 0]
        for _, text in referee.env.state.logs + [(0, m.text) for m in referee.new_messages()[0]]:
            if won := re.search(r"Player (\d) wins prestige \d+ \(total (\d+)\)", text):
                prestige[int(won[1])] = int(won[2])
        first, second = (prestige[seat] + sum(position(referee)["player_money"][seat]) for seat in (0, 1))
        assert payoffs(referee)[0] == (first > second) - (first < second)
        differs.append((first > second) != (prestige[0] > prestige[1]))
    assert any(differs)


def test_tied_bids_are_shown_before_the_next(play):
    def bid(view):
        return view.actions[view.rules.seat if view.mine else 0]

    episode = only(play("textarena/HighSociety", players=bid))
    assert episode.status == "ok" and all(move.audience for move in episode.moves)


def test_one_check_never_ends_a_hand_of_indian_poker_and_no_one_plays_in_debt():
    referee = make(start("IndianPoker"), "[check]", "[check]", "[check]")
    assert position(referee)["current_round"] == 2
    referee = make(start("IndianPoker", seed=1), "[bet 99]", "[call]")
    assert sorted(position(referee)["player_chips"].values()) == [0, 200] and sorted(payoffs(referee)) == [-1, 1]


def test_a_bid_that_wins_nothing_costs_nothing():
    referee = make(start("SimpleBlindAuction", conversation_rounds=1), "Hello.", "Hello.")
    make(referee, "[Bid on Item 0: 900] [Bid on Item 1: 5]", "[Bid on Item 0: 901] [Bid on Item 1: 5]")
    assert position(referee)["remaining_capital"] == {0: 1000, 1: 99} and payoffs(referee) == [1, -1]


def test_a_denied_offer_is_gone():
    referee = make(start("SimpleNegotiation"), "[Offer: 1 Wheat -> 1 Ore]", "[Deny]", "Think again.")
    assert objection("SimpleNegotiation", referee.env, "[Accept]") == "there is no offer to accept or deny"


def test_equal_totals_share_the_public_goods_game():
    referee = start("PublicGoodsGame", multiplication_factor=1.6, communication_turns=1)
    for gifts in ([0, 7, 20], [7, 20, 0], [20, 0, 7]):
        make(referee, *["{Hello.}"] * 3, *map("[{}]".format, gifts))
    assert payoffs(referee) == [1, 1, 1]


def test_a_guess_may_be_in_quotes_and_the_words_do_not_run_out():
    referee = start("Taboo", max_rounds=8)
    while not referee.is_over:
        make(referee, "...", f"['{position(referee)['word_to_guess']}']")
    assert position(referee)["score"] == {0: 24, 1: 24}


@pytest.mark.parametrize(
    ("role", "moves", "paid"),
    [
        ("x_rounds", ["[Propose] $1.50", "[Accept]"], [1, -1]),
        ("x_rounds", [*["[Propose] $1.50"] * 11, "[Accept]"], [-1, 1]),
        ("high_tension", ["[Propose] $1.50", "[Reject]", "[Propose] $1.49", "[Accept]"], [1, -1]),
        ("1_30_dollar", ["[Propose] $1.29", "[Accept]"], [-1, 1]),
    ],
)
def test_a_secret_instruction_is_judged_as_it_is_worded(role, moves, paid):
    assert payoffs(make(start("TwoDollar", player_roles=[role, "50_cents"]), *moves)) == paid


def test_what_the_library_says_wrongly_is_not_told():
    for game in (game for game in LISTED if GAMES[game].reworded):
        openings = [start(game, seed).new_messages() for seed in range(40 if game == "TwoDollar" else 1)]
        prompts = "\n".join(message.text for opening in openings for own in opening for message in own)
        for pattern in GAMES[game].reworded:
            assert re.search(pattern, prompts) and not re.search(pattern, GAMES[game].corrected(prompts))


@pytest.mark.parametrize(
    ("game", "settings", "cause"),
    [
        ("Poker", {}, "not offered, because it pays pots wrongly"),
        ("IteratedPrisonersDilemma", {"communication_turns": 0}, "at least 1"),
        ("SecretMafia", {"discussion_rounds": 0}, "at least 1"),
        ("SecretMafia", {"mafia_ratio": 0.5}, "won before the first move"),
        ("MemoryGame", {"grid_size": 3}, "refuses these settings"),
    ],
)
def test_what_cannot_be_played_as_told_is_refused(play, game, settings, cause):
    with pytest.raises(InputError, match=cause):
        play(f"textarena/{game}", players="random", set=settings)
