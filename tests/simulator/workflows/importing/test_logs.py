import gzip
import json
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from simulator import InputError, import_log
from simulator.analysis.reading.games import stage_game
from tests.simulator.workflows.importing.logs import HEADER, imported, play_of

PLAIN = f"{HEADER} a,2,1,D,D a,10,1,C,D a,10,2,D,C b,2,1,C,C"
PAIRS = "subject,match,round,action a,1,1,C b,1,1,D a,1,2,D b,1,2,D c,2,1,C a,2,1,C"
BATTLE = "battle-of-the-sexes"


def doubted(results):
    rows = pq.read_table(results.folder / "doubts").to_pylist()
    return {row["line"]: row["doubt"] for row in rows}


def measured(results, name):
    rows = results.measures.to_pylist()
    return [[row["value"] for row in rows if (row["episode"], row["name"]) == (e.episode, name)] for e in results]


def test_matches_of_unequal_length_are_paid_by_the_matrix_and_not_paired_by_their_numbers():
    results = imported(PLAIN)
    assert play_of(results) == {"a": ["d:d", "cd:dc"], "b": ["c:c"]}
    assert results.episodes["payoffs"].to_pylist() == [[1, 1], [5, 5], [3, 3]]
    assert results.episodes["u_star_best"].to_pylist() == [6, 12, 6]
    assert measured(results, "cooperation") == [[0], [0.5], [1]]
    assert not doubted(results)


@pytest.mark.parametrize(
    "text",
    [
        PAIRS,
        f"{HEADER} a,1,1,C,D b,1,1,D,C a,1,2,D,D b,1,2,D,D c,2,1,C,C a,2,1,C,C",
        "subject,partner,round,action a,b,1,C b,a,1,D a,b,2,D b,a,2,D c,a,3,C a,c,3,C",
    ],
)
def test_players_with_rows_of_their_own_share_an_episode(text):
    results = imported(text)
    assert play_of(results) == {"a": ["cd:dd", "c:c"], "b": ["dd:cd"], "c": ["c:c"]}
    assert len(results.episodes) == 2


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: "\ufeffMy study\r\n\r\n" + text.replace(",", ";").replace("\n", "\r\n") + ";;;;\r\n",
        lambda text: text.replace(HEADER, "Subject ID, Supergame, Period, Choice, Other Choice").replace(
            ",C", ", coop"
        ),
        lambda text: text.replace(",1,", ",1.0,").replace(",", "\t") + HEADER.replace(",", "\t"),
        lambda text: "\n".join([HEADER, *reversed(text.split()[1:])]),
    ],
)
def test_a_log_reads_the_same_however_it_was_saved(saved):
    Path("log.csv.gz").write_bytes(gzip.compress(saved("\n".join(PLAIN.split()) + "\n").encode()))
    results = import_log("log.csv.gz", "out", game="prisoners-dilemma")
    assert play_of(results) == {"a": ["d:d", "cd:dc"], "b": ["c:c"]}


def test_nothing_is_invented_for_a_missed_unknown_or_absent_move():
    results = imported(f"{HEADER} a,1,1,C,C a,1,2,,D a,1,4,D,NA a,1,5,, b,1,1,C,D")
    assert play_of(results)["a"] == ["c--d:cd--"]
    first, second = results
    assert [row.payoffs for row in first.rounds] == [[3, 3], None, None, None]
    assert (first.status, first.payoffs, first.u_star, second.payoffs) == ("ok", None, None, [0, 5])
    assert measured(results, "cooperation") == [[0.5], [1]]
    assert doubted(results).keys() == {3, 4, 5}


def test_under_noise_the_choice_is_measured_and_the_played_move_is_paid():
    (episode,) = results = imported(f"{HEADER},played a,1,1,C,C,D a,1,2,C,C,", set={"noise": 0.1})
    own = [(move.intended, move.action, move.payoff) for move in episode.moves if move.seat == 0]
    assert own == [("cooperate", "defect", 5), ("cooperate", None, None)]
    assert measured(results, "cooperation") == [[1]]


def test_a_row_that_is_left_out_is_no_choice_but_stays_in_the_history():
    text = f"{HEADER},flag a,1,1,C,C,fallback a,1,2,D,C, a,2,1,what,C,fallback"
    (episode,) = results = imported(text, exclude={"flag": "fallback"})
    assert play_of(results) == {"a": ["-d:cc"]}
    assert (episode.moves[0].action, episode.moves[0].valid, episode.payoffs) == ("cooperate", False, [8, 3])
    assert measured(results, "cooperation") == [[0]]
    kept = imported(text.replace("what", "C"))
    assert doubted(kept).keys() == {2, 4}
    assert kept.subjects["flag"].to_pylist() == ["(varies)", "fallback"]
    assert pq.read_table(kept.folder / "log_rows")["flag"].to_pylist() == ["fallback", None, "fallback"]


def test_conditions_have_their_own_games_from_the_file_beside_the_log_and_from_settings():
    high = {"actions": ["X", "Y"], "payoffs": [[[4, 4], [0, 5]], [[5, 0], [1, 1]]], "continuation": 0.5, "lab": "NYU"}
    Path("log.games.json").write_text(json.dumps({"r4.0": high, "usual": {"actions": ["Y", "X"]}}))
    results = imported(f"treatment,{HEADER} r4.0,a,1,1,X,X usual,b,1,1,X,Y", set={"r4.0.noise": 0.1})
    assert [(episode.arm, episode.payoffs) for episode in results] == [("r4.0", [4, 4]), ("usual", [5, 0])]
    games = [stage_game(arm) for arm in results._data.arms.values()]
    assert [(game.rounds, game.continuation, game.noise) for game in games] == [(None, 0.5, 0.1), (1, None, 0)]
    assert results.subjects["lab"].to_pylist() == ["NYU", None]


@pytest.mark.parametrize(
    ("text", "choices"),
    [
        (f"{HEADER} a,1,1,1,0", {"actions": {1: "cooperate", 0: "D"}}),
        (f"{HEADER} a,1,1,TRUE,0.0", {"set": {"actions": "1,0"}}),
        ("subject,round,defect,other_cooperated a,1,0,0", {}),
    ],
)
def test_numbers_are_actions_only_where_something_says_which(text, choices):
    assert play_of(imported(text, **choices)) == {"a": ["c:d"]}


def test_seats_decide_the_payoffs_of_an_uneven_game():
    results = imported("subject,match,round,action,seat a,1,1,B,2 b,1,1,B,1", BATTLE)
    assert [(row["subject"], row["seat"]) for row in results.subjects.to_pylist()] == [("b", 0), ("a", 1)]


def test_sessions_may_number_their_subjects_anew():
    results = imported(f"session,{HEADER} x,1,1,1,C,D y,1,1,1,D,D")
    assert play_of(results) == {"x/1": ["c:d"], "y/1": ["d:d"]}
    assert doubted(results).keys() == {3}


def test_two_rows_of_one_round_that_disagree_are_doubted():
    assert doubted(imported(f"{HEADER} a,1,1,C,D b,1,1,D,C a,1,2,D,C b,1,2,D,D")).keys() == {4}


def test_a_payoff_that_is_not_the_games_is_doubted():
    assert doubted(imported(f"{HEADER},payoff a,1,1,C,C,3 a,1,2,D,C,50")).keys() == {3}


@pytest.mark.parametrize(
    ("text", "choices", "message"),
    [
        (f"{HEADER} a,1,1,1,0", {}, "log.csv:2: action is '1'.*--action"),
        (f"{HEADER} a,1,1,H,D", {"game": "hawk-dove", "actions": {"H": "defect"}}, ":2: other_action is 'D'"),
        (PLAIN, {"set": {"actions": "D,C"}}, "in that order"),
        (f"{PLAIN} b,2,1,D,C", {}, ":6: line 5 has this subject's round 1"),
        (f"{PLAIN} b,2,two,D,C", {}, ":6: the round 'two'"),
        (f"{PLAIN} b,2,99999999,D,C", {}, ":6: round 99,999,999"),
        (f"{PLAIN} ,2,2,D,C", {}, ":6: this move has no subject"),
        (f"{PLAIN} b,2,2,D,C,x", {}, ":6: this row has 6 cells"),
        (f'{PLAIN} b,"2,2,D,C b,2,3,D,C', {}, ":6: this is not CSV"),
        (PLAIN, {"set": {"rounds": 1}}, ":4: this match has 2 rounds"),
        (f"{PAIRS} d,1,1,C", {}, ":2: more than two subjects"),
        ("subject,match,round,action a,1,1,C b,2,1,C", {}, "what the other player did"),
        ("subject,match,round,action a,1,1,B b,1,1,F", {"game": BATTLE}, ":2: the game's two seats differ"),
        ("who,round,action a,1,C", {}, "--column subject=NAME"),
        ("subject,round,choice,move a,1,C,D", {}, "could be in choice or move"),
        (PLAIN, {"exclude": {"subject": "z"}}, "no row of"),
        (PLAIN, {"set": {"other.rounds": 2}}, "unknown condition 'other'"),
        (PLAIN, {"conditions": {"one": {"payofs": []}}}, "Did you mean 'payoffs'"),
        (f"condition,{HEADER} two,a,1,1,C,C", {"conditions": {"one": {}}}, ":2: unknown condition 'two'"),
        (PLAIN, {"game": "ultimatum"}, "no plain matrix game"),
    ],
)
def test_what_would_need_a_guess_is_refused_and_nothing_is_written(text, choices, message):
    with pytest.raises(InputError, match=message):
        imported(text, **choices)
    assert [path.name for path in Path().rglob("*") if path.is_file()] == ["log.csv"]


@pytest.mark.parametrize(("heading", "seats"), [("role", "Row Column"), ("seat", "P1 P2"), ("side", "player1 player2")])
def test_seats_are_read_as_people_write_them(heading, seats):
    first, second = seats.split()
    rows = f"a,1,1,ballet,ballet,{first} b,2,1,ballet,ballet,{second}"
    results = imported(f"{HEADER},{heading} {rows}", "battle-of-the-sexes")
    assert results.subjects["seat"].to_pylist() == [0, 1]


@pytest.mark.parametrize(("second", "doubt"), [("b", "taken as the row player"), ("A", "only in letter case")])
def test_an_unstated_seat_and_a_respelt_id_are_doubted(second, doubt):
    results = imported(f"{HEADER} a,1,1,ballet,ballet {second},2,1,ballet,ballet", "battle-of-the-sexes")
    assert doubt in " ".join(str(results).split())
