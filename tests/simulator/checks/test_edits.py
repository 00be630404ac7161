"""An edit is never pooled with what came before it, and never paid for unannounced. A comment is no edit."""

import json
import linecache
import runpy
import shutil
from pathlib import Path

import pytest

from simulator import InputError, RunStopped, Study, evolve, fork, load
from simulator.study import setting_resolver
from simulator.study.loading.fingerprint import digest
from simulator.study.plan import plan
from tests.conftest import ONE_MOVE, ROOT, column
from tests.server import error

QUICK = {"runtime": "inline", "progress": False}
GAME = '''"""A game."""
import random
from pathlib import Path
from actors import Integer
from scenarios import Scenario
from prizes import PRIZE

def high(view): return 9

class Game(Scenario):  # a commnet
    """Pick a number."""
    notes: Path = Path("notes.txt")
    bonus: int = 0
    def rules(self, seat): return Path("rules.txt").read_text()
    async def play(self, table):
        for _ in range(2):
            picks = await table.choose("Pick.", Integer(0, 9))
            table.end_round([pick * PRIZE + int(Path("rate.txt").read_text()) for pick in picks])
'''
PRICE = {"model.price": {"input": 1000, "output": 0}}


def edit(name, old, new):
    text = Path(name).read_text()
    assert old in text
    Path(name).write_text(text.replace(old, new))


def comment():
    edit("game.py", "commnet", "comment\n\n")
    edit("game.py", "def high(view): return 9", "# Greedy.\ndef high(\n    view,\n):\n    return (9)")
    edit("game.py", '"Pick.", ', "'Pick.',   ")
    edit("game.py", "Pick a number", "Choose a number")
    edit("prizes.py", " = ", "=")


@pytest.fixture(autouse=True)
def files(monkeypatch):
    monkeypatch.setattr("sys.dont_write_bytecode", True)
    texts = {"game.py": GAME, "prizes.py": "PRIZE = 1", "notes.txt": "A", "rules.txt": "Pick LOW.", "rate.txt": "0"}
    for name, text in texts.items():
        Path(name).write_text(text)
    Path("templates").mkdir()
    Path("templates/player.jinja").write_text("You are Player {{ rules.seat }}. {{ rules.text }}")


@pytest.fixture
def game(play, server):
    def game(out="out", **study):
        if "set" not in study:  # With a budget, it is not estimated first.
            study |= {"set": PRICE | {"templates": "templates"}, "budget": 1000}
        return play("game.py:Game", out=out, **{"seeds": 2} | study)

    return game


def test_comments_docstrings_and_layout_do_not_count(game, server):
    ids, paid = column(game(players=["llm", "game.py:high"]).episodes, "episode"), len(server.calls)
    comment()
    edit("templates/player.jinja", "are Player {{ rules.seat }}", "are {# who #}Player {{rules.seat}}")
    assert column(game(players=["llm", "game.py:high"]).episodes, "episode") == ids
    assert len(server.calls) == paid
    assert column(game("other", players=["llm", "game.py:high"]).episodes, "episode") == ids


def condition_of_script(text):
    Path("script.py").write_text(text + "\nARMS = plan(Study(scenario=Game, players=[high, lambda view: 1])).arms")
    linecache.clearcache()
    names = {"plan": plan, "Study": Study}
    return runpy.run_path("script.py", names, "__main__")["ARMS"][0].condition


def test_comments_do_not_count_in_a_script_unless_it_reads_its_docstrings():
    script = GAME.replace("from prizes import PRIZE", "PRIZE = 1")
    commented = script.replace("a number", "one").replace("        for _", "        # Twice.\n        for _")
    assert (
        condition_of_script(script) == condition_of_script(commented) != condition_of_script(script.replace("2", "3"))
    )
    reading = [each.replace('Path("rules.txt").read_text()', "self.__doc__") for each in (script, commented)]
    assert condition_of_script(reading[0]) != condition_of_script(reading[1])


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("game.py", '"Pick."', '"Choose."'),
        pytest.param("game.py", "bonus: int = 0", "bonus: int = 1", marks=pytest.mark.slow),
        pytest.param("prizes.py", "1", "2", marks=pytest.mark.slow),
        ("notes.txt", "A", "Bb"),
        ("templates/player.jinja", "You are", "Be"),
    ],
)
def test_a_real_edit_stops_and_names_the_file_and_the_cost(game, server, name, old, new):
    game()
    edit(name, old, new)
    with pytest.raises(InputError, match=rf"^\S*{name} changed.*2 episodes.*8 calls and \$0.80.*--pay-again"):
        game(seeds=3)
    assert len(server.calls) == 8
    game(pay_again=True)
    game(seeds=3)
    assert (len(server.calls), len(set(column(load("out").episodes, "arm")))) == (20, 2)


def test_an_edit_of_a_file_of_payoffs_or_of_guidance_stops_the_run(play, server):
    Path("payoffs.csv").write_text(',a,b\na,"1,1","0,0"\nb,"0,0","2,2"\n')
    Path("coach.toml").write_text('guidance = "Be kind."')
    study = {"out": "out", "moderator": "coach.toml", "set": ONE_MOVE | {"payoffs": "payoffs.csv"}}
    play("matrix", **study)
    for name, old, new in (("coach.toml", "kind", "firm"), ("payoffs.csv", "2,2", "30,3")):
        edit(name, old, new)
        with pytest.raises(InputError, match=rf"{name} changed.*unknown cost"):
            play("matrix", **study)
        edit(name, new, old)


def test_the_replies_of_unfinished_episodes_count_and_failed_episodes_do_not(game, server):
    server.script = lambda call: "??"
    game("failed")
    server.calls.clear()
    server.script = lambda call: error(402) if call.number else None
    with pytest.raises(RunStopped):
        game(max_in_flight=1)
    server.script = lambda call: None
    edit("prizes.py", "1", "2")
    with pytest.raises(InputError, match="1 episode to pay for again, which took 1 call"):
        game()
    assert column(game("failed").episodes, "status") == ["ok", "ok"]


def test_other_seeds_other_settings_and_bots_go_on(game, capsys):
    game()
    game(players="game.py:high", set={})
    game(set={"bonus": 2})
    edit("prizes.py", "1", "2")
    game(seeds=[7])
    assert column(game(players="game.py:high", set={}).episodes, "payoffs") == [[36, 36]] * 2
    assert "prizes.py changed" in capsys.readouterr().err


def test_an_upgrade_stops_the_run_and_names_the_cost(cli, server):
    shutil.copytree(ROOT / "tests/stored/half-finished-3", "out")
    command = ["run", "prisoners-dilemma", "--player=hm", "--player=llm", "--moderator=none,llm", "--seeds=3"]
    command += ["--set=rounds=3", "--set=talk_rounds=1", "--model=openai/scripted", "--runtime=inline", "--out=out"]
    for extra, status in ((["--dry-run"], 0), (["--pilot=3"], 2), ([], 2)):
        got, _, err = cli(*command, *extra)
        assert (got, "has been upgraded" in err, "70 calls" in err, server.calls) == (status, True, True, [])
    assert cli(*command, "--pay-again")[0] == 0


@pytest.fixture
def as_format_3(monkeypatch):
    """Plays with the ids of the formats in which comments counted, and stores no digests of files."""

    def as_format_3(play):
        with monkeypatch.context() as patch:
            patch.setattr(setting_resolver, "digest", lambda value, _=True: digest(value, verbatim=True))
            played = play()
        manifest = json.loads(Path("out/manifest.json").read_text())
        for arm in manifest["arms"].values():
            del arm["files"]
        Path("out/manifest.json").write_text(json.dumps(manifest))
        return played

    return as_format_3


def test_a_folder_in_which_comments_counted_keeps_its_ids(game, as_format_3):
    bots = {"players": ["game.py:high", "random"], "set": {}}
    ids = column(as_format_3(lambda: game(**bots)).episodes, "episode")
    assert ids == ["2ce143f0b2212e7e", "c6cccfad4bf37ad4"]  # As format 3 gave them.
    assert column(game(**bots).episodes, "episode") == ids
    comment()
    assert column(game(**bots, seeds=3).episodes, "episode")[:2] == ids
    game(players="random", set={}, seeds=3)
    assert column(load("out").effects("u_star", "players").select(["pairs"]), "pairs") == [3]
    assert len(fork("out", ids[0], at=1, move=(0, 3), times=1, **QUICK).episodes) == 2


def test_a_population_in_which_comments_counted_keeps_its_ids(as_format_3):
    study = Study(scenario="game.py:Game", population={"members": {"game.py:high": 2, "random": 2}, "generations": 2})
    before = as_format_3(lambda: evolve(study, "out", **QUICK).lineage)
    held = load("out").episodes.num_rows
    assert (evolve(study, "out", **QUICK).lineage, load("out").episodes.num_rows) == (before, held)


@pytest.mark.parametrize(
    ("players", "name", "old", "new", "what"),
    [
        ("llm", "rules.txt", "LOW", "HIGH", "a prompt of round 1 differs"),
        ("llm", "rate.txt", "0", "5", "differ"),
        ("random", "rate.txt", "0", "5", "its payoffs differ"),
    ],
)
def test_a_file_that_the_game_opens_itself_is_found_by_a_replay(game, server, players, name, old, new, what):
    game(players=players, set={})
    paid = len(server.calls)
    edit(name, old, new)
    for seeds in (2, 4, [9]):
        with pytest.raises(InputError, match=f"no longer plays as it did.*{what}"):
            game(players=players, set={}, seeds=seeds, pay_again=True)
    assert (len(server.calls), load("out").episodes.num_rows) == (paid, 2)
    edit(name, new, old)
    assert game(players=players, set={}, seeds=4).episodes.num_rows == 4


def test_a_replay_finds_a_change_before_any_episode_has_finished(game, server):
    server.script = lambda call: error(402) if call.number else None
    with pytest.raises(RunStopped):
        game(max_in_flight=1)
    server.script = lambda call: None
    edit("rules.txt", "LOW", "HIGH")
    with pytest.raises(InputError, match="no longer plays as it did"):
        game()
    edit("rules.txt", "HIGH", "LOW")
    assert game().calls.num_rows == 8


@pytest.mark.slow
def test_retries_and_forks_raise_no_alarm(game, server):
    server.script = lambda call: "??"
    game(seeds=1)
    server.script = lambda call: None if call.is_reask else "??"
    (episode,) = game(seeds=1, retry_failed=True)
    assert game().episodes.num_rows == 2
    for times in (1, 2):
        assert len(fork("out", episode.episode, at=1, move=(0, 3), times=times, **QUICK).episodes) == 2 * times


def test_a_person_is_not_asked_again(game, monkeypatch):
    Path("typed").write_text("\n3\n4\n")
    with Path("typed").open() as typed:
        monkeypatch.setattr("sys.stdin", typed)
        for _ in range(2):
            assert column(game(players=["human", "llm"], seeds=1).episodes, "status") == ["ok"]
        edit("rules.txt", "LOW", "HIGH")
        with pytest.raises(InputError, match="no longer plays as it did"):
            game(players=["human", "llm"], seeds=1)


def test_chance_of_the_users_own_is_not_taken_for_an_edit(game, capsys):
    edit("game.py", "pick * PRIZE", "random.random()")
    for seeds in (1, 2):
        assert game(players="random", set={}, seeds=seeds).episodes.num_rows == seeds
    assert "plays differently each time" in capsys.readouterr().err
