"""Grids, arms, precedence and episode ids."""

import functools
import importlib
import runpy
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from actors import Player
from scenarios import Scenario
from scenarios.matrix.game import MatrixGame
from simulator import InputError, Study, load
from simulator.study.plan import plan
from tests.conftest import column

PD = "prisoners-dilemma"
MODERATED = {"moderator": ["none", "llm"]}


def arms(flags=None, **study):
    return plan(Study(**{"scenario": PD} | study).with_flags(**flags or {})).arms


def names(flags=None, **study):
    return [arm.name for arm in arms(flags, **study)]


def condition(**study):
    (arm,) = arms(**study)
    return arm.condition


def test_commas_and_ranges_make_axes_but_free_text_is_never_split():
    settings = {"game": "1..2,9", "seat0.persona": "Calm, 1..3"}
    flags = {"scenario": "ordinal", "moderator": "none,llm", "settings": settings}
    assert names(flags) == [f"moderator={m}, game={g}" for m in ("none", "llm") for g in (1, 2, 9)]
    assert {arm.settings["seat0.persona"] for arm in arms(flags)} == {"Calm, 1..3"}


def test_each_seat_can_be_an_axis():
    lineups = ["players=grim+llm", "players=random+llm"]
    assert names({"players": ["grim,random", "llm"]}) == lineups


def test_a_setting_that_an_arm_does_not_use_adds_no_episodes():
    sweep = {"moderator": ["none", "llm"], "moderator.model": ["openai/a", "openai/b"]}
    assert names(sweep=sweep) == ["moderator=none", *(f"moderator=llm, moderator.model=openai/{m}" for m in "ab")]


def test_a_seats_setting_beats_an_agents_which_beats_the_general_one():
    settings = {"model": "openai/all", "llm.model": "openai/agent", "seat1.model": "openai/seat", "reasks": 1}
    settings |= {"llm.reasks": 3, "seat0.reasks": 4, "model.temperature": 0.1, "seat1.model.temperature": 0.9}
    (arm,) = arms(moderator="llm", set=settings)
    places = ("seat0", "seat1", "moderator")
    assert [arm.settings[f"{place}.model"] for place in places] == ["openai/agent", "openai/seat", "openai/all"]
    assert [arm.settings[f"{place}.reasks"] for place in places] == ["4", "3", "1"]
    assert [arm.settings[f"{place}.model.temperature"] for place in places] == ["0.1", "0.9", "0.1"]


def test_a_bare_setting_that_ones_own_player_shares_with_a_variation_of_the_game_is_refused():
    class Shaky(Player):
        noise: float = 0.0

        async def act(self, ask): ...

    with pytest.raises(InputError, match=r"both prisoners-dilemma and Shaky\. Write Shaky\.noise"):
        arms(players=Shaky, set={"noise": 0.1})
    (arm,) = arms(players=Shaky, set={"Shaky.noise": 0.1})
    assert (arm.settings["seat0.noise"], float(arm.settings.get("noise", 0))) == ("0.1", 0)


def test_traits_may_read_a_setting_that_has_no_default():
    class Auction(Scenario):
        seats: int = 2
        is_open: bool

        def traits(self):
            return super().traits()._replace(seats_follow_players=self.is_open)

        def rules(self, seat): ...

        async def play(self, table): ...

    (arm,) = arms(scenario=Auction, players=["random"] * 3, set={"is_open": True})
    assert arm.settings["seats"] == "3"
    with pytest.raises(InputError, match="Auction needs the setting is_open"):
        arms(scenario=Auction, players=["random"] * 3)


STUDY = """
scenario = "stag-hunt"
players = ["bots.py:mine", "llm"]
model = "warm"
seeds = "5..6"

[set]
seat1.persona = "Calm, and slow to trust."
moderator.reasks = 0

[sweep]
rounds = [2, 3]

[[arms]]
name = "control"

[[arms]]
name = "treated"
moderator = "llm"
set = { talk_rounds = 1 }

[models.warm]
spec = "openai/warm"
temperature = 0.5
"""


@pytest.mark.parametrize("saved", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n")])
def test_a_study_file_with_its_own_relative_paths(cli, server, tmp_path, saved):
    (tmp_path / "study").mkdir()
    (tmp_path / "study/bots.py").write_text("def mine(view):\n    return 'defect'\n")
    (tmp_path / "study/hunt.toml").write_bytes(saved(STUDY).encode())
    assert cli("run", "study/hunt.toml", "--runtime", "inline")[0] == 0
    episodes = list(load("runs/hunt"))
    expected = [(f"{arm}, rounds={n}", seed) for arm in ("control", "treated") for n in (2, 3) for seed in (5, 6)]
    assert [(episode.arm, episode.seed) for episode in episodes] == expected
    last = episodes[-1]
    assert (last.players, last.models, last.moderator) == (["mine", "llm"], [None, "openai/warm"], "llm")
    assert (last.settings["talk_rounds"], last.settings["moderator.reasks"]) == ("1", "0")
    assert last.settings["seat1.persona"] == "Calm, and slow to trust."
    assert {call.body["temperature"] for call in server.calls} == {0.5}


def test_flags_override_the_files_values_and_axes():
    study = {
        "set": {"talk_rounds": 1},
        "sweep": {"moderator": ["none", "llm"], "rounds": [1, 2]},
        "players": "gone.py:x",
    }
    flags = {"players": ["grim"], "moderator": "placebo", "settings": {"rounds": "7", "talk_rounds": "2"}}
    (arm,) = arms(flags, **study)
    assert (arm.moderator.name, arm.settings["rounds"], arm.settings["talk_rounds"]) == ("placebo", "7", "2")


def test_an_id_ignores_how_a_study_is_spelt_and_how_a_model_is_reached():
    plain = condition(model="openai/m")
    assert condition(model="openai/m", players=["llm", "llm"], moderator="none", set={"rounds": 10}) == plain
    assert arms(model="openai/m", set={"moderator.model": "openai/other"}, sweep=MODERATED)[0].condition == plain
    reached = {"spec": "openai/m", "base_url": "http://localhost:1/v1", "api_key_env": "K", "retries": 1, "timeout": 5}
    assert condition(model="mine", models={"mine": reached}) == plain
    typed = arms({"scenario": "matrix", "settings": {"payoffs": "[[[1, 2]]]"}})[0].condition
    assert condition(scenario=MatrixGame(payoffs=[[(1.0, 2.0)]])) == typed


def test_an_id_changes_with_all_that_matters():
    changes = [{"rounds": 9}, {"seat0.persona": "x"}, {"seat1.persona": "x"}, {"predict": True}, {"model": "openai/b"}]
    changes += [{"model.temperature": 0}, {"model.max_tokens": 99}, {"on_invalid": "random"}, {}]
    conditions = [condition(set=change) for change in changes]
    conditions += [condition(moderator="llm"), condition(moderator="placebo"), condition(scenario="stag-hunt")]
    conditions += [condition(players=["llm", "grim"]), condition(players=["grim", "llm"])]
    assert len(set(conditions)) == len(conditions)


def test_a_quantisation_counts_in_an_id_in_any_letter_case_and_a_batch_does_not():
    lower, upper = (condition(set={"model.quantisation": name}) for name in ("q4_0", "Q4_0"))
    assert lower == upper != condition() == condition(set={"model.batch": 4})


def test_ids_are_pinned():
    """Stored runs resume by these. They may change only with a raised _version."""
    models = ["local/HuggingFaceTB/SmolLM2-135M-Instruct", None]
    ids = [[arm.episode(0, 0, 0).id for arm in arms(model=m, sweep={"moderator": ["none", "llm"]})] for m in models]
    assert ids == [["fa84426e8dc82ef1", "2b4932dcb9c033fd"], ["cdd49b94d7aec69c", "1b8526e7054c444a"]]
    assert arms(players="grim")[0].episode(7, 0, 0).id == "e3c9b1e10c7bfc97"


GAME = """
from pathlib import Path
from scenarios import Scenario
from prizes import PRIZE

class Game(Scenario):
    table: Path = Path("table.txt")
    def rules(self, seat): return ""
    async def play(self, table): table.end_round([PRIZE, int(self.table.read_text())])
"""


def test_editing_source_an_imported_file_or_data_makes_new_episodes_in_a_new_arm(play, tmp_path):
    files = {"game.py": GAME, "prizes.py": "PRIZE = 1", "table.txt": "2"}
    payoffs = []
    for name, text in [("game.py", GAME), ("prizes.py", "PRIZE = 3"), ("table.txt", "4"), ("game.py", GAME + "A = 1")]:
        for file, content in (files := files | {name: text}).items():
            (tmp_path / file).write_text(content)
        for _ in range(2):
            results = play("game.py:Game", players="grim", out="out")
        payoffs += column(results.episodes, "payoffs")
    assert payoffs == [[1, 2], [3, 2], [3, 4], [3, 4]]
    assert column(load("out").episodes, "arm") == ["Game", "Game (2)", "Game (3)", "Game (4)"]


@pytest.mark.parametrize("where", ["in this process", pytest.param("in a new process", marks=pytest.mark.slow)])
def test_a_scripts_ids_follow_its_classes_and_not_the_rest_of_it(tmp_path, monkeypatch, where):
    monkeypatch.syspath_prepend(tmp_path)

    def id_of(before="", limit=3, body="return self.odds(LIMIT)", seeds=1):
        script = f"""
            from actors import Player
            from simulator import Study
            from simulator.study.plan import plan
            {before}
            LIMIT = {limit}
            NAMES = {{"a", "b", "c"}}
            class Mine(Player):
                def odds(self, n): return [name for name in NAMES]
                async def act(self, ask): {body}
            condition = plan(Study(scenario="deadlock", players=Mine, seeds={seeds})).arms[0].condition
            print(condition)
        """
        (tmp_path / "script.py").write_text(textwrap.dedent(script))
        if where == "in this process":
            return runpy.run_path(str(tmp_path / "script.py"), run_name="__main__")["condition"]
        return subprocess.run([sys.executable, "script.py"], capture_output=True, text=True, check=True).stdout

    assert id_of() == id_of(before="UNRELATED = 1", seeds=5)
    assert len({id_of(), id_of(limit=4), id_of(body="return self.odds(-LIMIT)")}) == 3
    with_helper = set()
    for text in ("V = 5", "V = 500"):
        (tmp_path / "helper.py").write_text(text)
        with_helper.add(id_of(body="import helper"))
    assert len(with_helper) == 2


def test_closures_and_lambdas_are_told_apart():
    def always(action):
        return lambda view: action

    bots = [always("cooperate"), always("defect"), lambda view: "cooperate", lambda view: "defect"]
    assert len(set(names(sweep={"players": bots}))) == 4
    assert condition(players=always("defect")) == condition(players=bots[1])


def test_a_module_edited_after_its_import_is_refused(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    Path("edited_bots.py").write_text("def bot(view): return 'defect'")
    bot = importlib.import_module("edited_bots").bot
    condition(players=bot)
    Path("edited_bots.py").write_text("def bot(view): return 'cooperate'")
    with pytest.raises(InputError, match="changed since it was imported"):
        condition(players=bot)


def test_a_model_folder_counts_by_its_weights_and_not_by_its_place(tmp_path):
    for name, weights in (("a", "one"), ("b", "one"), ("c", "two")):
        (tmp_path / name).mkdir()
        for file in ("config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"):
            (tmp_path / name / file).write_text(weights)
    assert condition(model="local/a") == condition(model=f"local/{tmp_path}/b") != condition(model="local/c")
    assert arms(model="local/./a")[0].settings["seat0.model"] == "local/a"


def test_two_files_whose_neighbours_share_a_name_are_refused():
    for version in ("v1", "v2"):
        Path(version).mkdir()
        Path(version, "params.py").write_text(f"MOVE = {version!r}")
        Path(version, "bot.py").write_text("from params import MOVE\ndef bot(view): return MOVE")
    with pytest.raises(InputError, match="not its neighbour"):
        arms(sweep={"players": ["v1/bot.py:bot", "v2/bot.py:bot"]})


def test_a_modules_constant_reassigned_in_a_notebook_and_a_wrappers_state_count(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    Path("tuned_bots.py").write_text("MOVE = 'defect'\ndef bot(view): return MOVE")
    module = importlib.import_module("tuned_bots")
    before = condition(players=module.bot)
    module.MOVE = "cooperate"
    assert condition(players=module.bot) != before

    class Noisy:
        def __init__(self, noise):
            functools.update_wrapper(self, module.bot)
            self.noise = noise

        def __call__(self, view): ...

    assert condition(players=Noisy(0)) != condition(players=Noisy(1))
