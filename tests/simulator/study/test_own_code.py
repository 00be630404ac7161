"""A user's code cannot hang or corrupt a run."""

import importlib
import inspect
import signal
import sys
import time
from pathlib import Path
from random import Random

import pytest

import actors
import scenarios
import simulator
from actors import Choice, Integer, Moderator, Player, Rules, TheoryOfMind
from actors.core.protocol import Answered
from scenarios import Scenario
from simulator import InputError, Study, check, load
from simulator.runtime.options import Options
from simulator.study.plan import plan
from tests.conftest import MINDMEET, column, only

# Every name that the framework keeps, or once kept, in an agent or a scenario.
TEMPTING = [
    "_item",
    "_note",
    "_question",
    "_rng",
    "_streams",
    "_templates",
    "_choices",
    "_cycles",
    "_first_speaker",
    "_conversation",
    "_history",
    "_sitting",
    "_rules",
    "_seat",
    "_seed",
    "_state",
    "_caller",
    "_render",
    "_ask",
    "_content",
    "_draws",
    "_branch",
    "_record",
    "_pay",
    "_powers",
    "_view",
    "_table",
]


class Count(Scenario):
    def rules(self, seat):
        return "Name a number."

    async def play(self, table):
        for _ in range(2):
            await table.talk()
            numbers = await table.choose("Which?", Integer(0, 9))
            table.reveal()
            table.end_round([numbers[0] + self.rng("luck").randint(0, 9), numbers[1]])


class Asker(Player):
    uses_model = True

    async def act(self, ask):
        return await self.ask_model(ask.question, ask.spec, remember=True)


class Greeter(Moderator):
    async def speak(self, ask):
        return "Hello."


@pytest.mark.parametrize("kind", ["value", "method"])
def test_no_attribute_of_a_users_object_is_the_frameworks(play, server, kind):
    def clutter(self):
        for name in TEMPTING:
            setattr(self, name, ("vase", "lamp")[getattr(self, "seed", 0) % 2] if kind == "value" else lambda *_: 3)

    async def start(self):
        clutter(self)

    def outcome(game, player, moderator):
        results = play(game, players=player, moderator=moderator, seeds=2)
        return [(e.error, e.item, e.payoffs, [call.prompt for call in e.calls]) for e in results]

    server.script = lambda call: call.fitting(explanation="So.", message="Hi.", answer=len(call.prompt) % 10)
    methods = dict.fromkeys(TEMPTING, lambda *_: 3) if kind == "method" else {}
    cluttered = (
        type("Count", (Count,), {"setup": clutter, **methods}),
        type("Asker", (Asker,), {"start": start, **methods}),
        type("Greeter", (Greeter,), {"start": start, **methods}),
    )
    assert outcome(*cluttered) == outcome(Count, Asker, Greeter)


def test_the_framework_adds_only_documented_attributes(play, server):
    seen = set()

    class Watched(Count):
        async def play(self, table):
            await super().play(table)
            seen.update(vars(self))

    class Watcher(Asker):
        async def act(self, ask):
            seen.update(vars(self))
            return await super().act(ask)

    play(Watched, players=Watcher)
    check(Watched, seeds=2)
    assert seen
    assert not [name for name in seen if name.startswith("_")]


def test_an_agent_may_replace_its_rng(play):
    class Grudger(Player):
        async def start(self):
            self.rng = Random(5)

        async def act(self, ask):
            assert self.view(ask).rng is self.rng
            return "defect" if any(getattr(event, "action", "") == "defect" for event in self.history) else "cooperate"

    assert only(play(players=[Grudger, "always-defect"])).payoffs == [9, 14]


def test_a_bot_can_be_tried_on_a_view_that_leaves_out_what_it_does_not_read():
    assert actors.View(["a"], ("a",), {1: ["b"]}, [], 1, None, None).theirs == ["b"]
    with pytest.raises(TypeError, match="round of View"):
        actors.View(["a"], [], {}, [], "first", None, None)


class Wrong:
    """Of no use as anything."""


def wrong_calls(owner, valid):
    """Each public method, with each of its arguments in turn of the wrong type."""
    for name, method in inspect.getmembers(owner, inspect.ismethod):
        for argument in inspect.signature(method).parameters if not name.startswith("_") else ():
            if name in valid:
                yield f"{name}({argument})", method, valid[name] | {argument: Wrong()}


async def unrefused(calls):
    """Those that raise nothing, or something other than an error about the argument."""
    found = []
    for title, method, arguments in calls:
        try:
            if inspect.isawaitable(result := method(**arguments)):
                await result
        except (TypeError, ValueError):
            continue
        except Exception as error:
            title += f" {error!r}"
        found.append(title)
    return found


def test_a_wrong_type_raises_at_the_users_line_in_every_method_of_a_game_or_an_agent(play, server):
    spec, found = Choice("a", "b"), {}
    question = {"question": "?", "spec": spec}

    class Thinker(Player):
        uses_model = uses_predictors = True

        async def act(self, ask):
            mind = TheoryOfMind(self)
            valid = {"ask_model": question, "view": {}, "discard": {}, "hypothesise": {}}
            valid |= {"predict": {"target": 1, "spec": spec}, "score": {"target": 1, "outcome": "a"}}
            calls = [*wrong_calls(self, valid), *wrong_calls(mind, valid)]
            found["agent"] = (len(calls), await unrefused(calls))
            return "a"

    class Game(Count):
        async def play(self, table):
            valid = {name: {} for name in ("talk", "consult", "reveal", "announce", "rate", "tell", "counterbalance")}
            valid |= {"choose": question, "say": {"question": "?"}, "end_round": {"payoffs": [0, 0]}}
            valid |= {"record": {"name": "x", "value": 1}, "rng": {}, "briefing": {}}
            vote = {"question": "?", "candidates": spec}
            valid |= {"vote": vote, "poll": question | {"name": "x"}, "channel": {"name": "x", "seats": [0]}}
            valid |= {"whisper": {"to": 1, "question": "?"}, "eliminate": {}, "end_game": {}}
            calls = [call for owner in (table, table.seats[0], self) for call in wrong_calls(owner, valid)]
            found["game"] = (len(calls), await unrefused(calls))
            await table.seats[0].choose("?", spec)
            table.end_round([0, 0])

    assert only(play(Game, players=Thinker)).error is None
    assert found == {"agent": (12, []), "game": (60, [])}


VALID = {
    "Advice": {"round": 0, "seat": 0, "action": "a", "text": "t"},
    "Ask": {"round": 0, "question": "?", "spec": Integer(0, 1)},
    "Integer": {"low": 0, "high": 1},
    "Observed": {"round": 0, "seat": 0, "action": "a", "label": "a"},
    "Rules": {"seat": 0, "seats": 2, "text": "t"},
    "Said": {"round": 0, "sender": 0, "text": "t"},
    "Scored": {"round": 0, "payoffs": (0, 0), "totals": (0, 0)},
    "Text": {},
    "Told": {"round": 0, "text": "t"},
    "Matrix": {},
    "check": {"scenario": "deadlock"},
    "estimate": {"study": Study(scenario="deadlock", players="grim")},
    "pilot": {"study": Study(scenario="deadlock", players="grim"), "runtime": "inline"},
    "run": {"study": Study(scenario="deadlock", players="grim"), "runtime": "inline"},
    "train": {"study": Study(scenario="stories"), "out": "out"},
    "fork": {"folder": "played", "at": 0, "moderator": "placebo", "runtime": "inline"},
    "load": {"folder": "played"},
}


@pytest.mark.parametrize("name", VALID)
def test_a_wrong_type_is_refused_by_every_public_class_and_function(play, name):
    episode = {"episode": only(play(players="grim", out="played")).episode} if name == "fork" else {}
    public = next(getattr(package, name) for package in (actors, scenarios, simulator) if name in package.__all__)
    for argument in inspect.signature(public).parameters.values():
        if not argument.name.startswith("_") and argument.kind not in (argument.VAR_POSITIONAL, argument.VAR_KEYWORD):
            with pytest.raises((TypeError, InputError), match=rf"(?i){argument.name.replace('_', '.')}|Wrong"):
                public(**VALID[name] | episode | {argument.name: Wrong()})


@pytest.mark.parametrize("option", Options.__dataclass_fields__)
def test_a_wrong_type_is_refused_in_every_option(option):
    with pytest.raises(InputError, match=option.replace("_", ".")):
        simulator.run(Study(scenario="deadlock", players="grim"), **{"runtime": "inline", option: Wrong()})


@pytest.mark.parametrize("field", [name for name in Study.__dataclass_fields__ if not name.startswith("_")])
def test_a_wrong_type_is_refused_in_every_field_of_a_study(field):
    with pytest.raises((TypeError, InputError), match=rf"(?i){field.rstrip('s').replace('_', '.')}"):
        plan(Study(**{"scenario": "deadlock"} | {field: Wrong()}))


@pytest.mark.parametrize("value", ["wolf", 2.5])
def test_a_bad_briefing_in_one_seed_fails_that_seed_at_the_users_line(play, value):
    class Roles(Count):
        def briefing(self, seat):
            return Rules(seat, 2, "", values={"role": value if self.seed == 3 else 1})

    errors = column(play(Roles, players="random", seeds=6).episodes, "error")
    assert [bool(error) for error in errors] == [seed == 3 for seed in range(6)]
    assert "test_own_code.py" in errors[3]


def test_a_message_that_cannot_be_decoded_fails_only_its_episode(play):
    class Smuggler(Count):
        async def play(self, table):
            if self.seed == 1:
                table._state.players[0].send(Answered(table._state.players[0].ticket, 0, None))
            await super().play(table)

    errors = column(play(Smuggler, players="random", seeds=3, episode_timeout=20).episodes, "error")
    assert [bool(error) for error in errors] == [False, True, False]
    assert "time limit" not in errors[1]


def test_half_a_range_of_u_star_is_summarised_and_reported(play):
    class HalfKnown(Count):
        def u_star_range(self):
            return None, 112 + self.seed

    results = play(HalfKnown, players="random", seeds=3)
    assert "Mean payoff" in str(results)
    assert results.report().exists()


def test_payoffs_too_large_to_add_fail_their_episode(play):
    class Rich(Count):
        async def play(self, table):
            table.end_round([1e308, 1e308])

    assert "must be at most 1e+100" in only(play(Rich, players="random")).error


SPINNER = """
import queue, time
from pathlib import Path
def spin(view):
    while view.rng.random() < 2:
        Path("spinning").touch()
def wait(view):
    queue.Queue().get()
def swallow(view):
    Path("spinning").touch()
    while True:
        try:
            time.sleep(100)
        except BaseException:
            pass
"""


@pytest.mark.parametrize("bot", ["spin", "wait"])
def test_inline_code_that_never_yields_fails_at_its_time_limit(play, bot):
    Path("bots.py").write_text(SPINNER)
    assert "time limit" in only(play(players=[f"bots.py:{bot}", "grim"], episode_timeout=0.2)).error


@pytest.mark.parametrize("bot", ["spin", "swallow"])
@pytest.mark.slow
def test_inline_code_that_never_yields_does_not_outlast_sigterm(start, bot):
    Path("bots.py").write_text(SPINNER)
    job = start(MINDMEET, "run", "deadlock", "--player", f"bots.py:{bot}", "--runtime", "inline", "--out", "out")
    while not Path("spinning").exists():
        assert job.process.poll() is None
        time.sleep(0.1)
    job.process.send_signal(signal.SIGTERM)
    assert job.finish(timeout=60) == 1
    assert load("out").episodes.num_rows == 0


def test_an_edit_to_a_module_of_an_installed_scenario_changes_the_id(monkeypatch, tmp_path):
    package = tmp_path / "site-packages/my_games"
    package.mkdir(parents=True)
    (package / "__init__.py").touch()
    (package / "unrelated.py").write_text("A = 1")
    (package / "prizes.py").write_text("PRIZE = 1")
    (package / "game.py").write_text(
        "from scenarios import Scenario\nfrom . import prizes\nclass Game(Scenario):\n"
        "    def rules(self, seat): return ''\n    async def play(self, table): table.end_round([prizes.PRIZE] * 2)"
    )
    monkeypatch.syspath_prepend(package.parent)

    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def condition():
        try:
            game = importlib.import_module("my_games.game").Game
            return plan(Study(scenario=game, players="random")).arms[0].condition
        finally:
            for name in ("my_games", "my_games.game", "my_games.prizes"):
                del sys.modules[name]

    first = condition()
    (package / "unrelated.py").write_text("A = 2")
    assert condition() == first
    (package / "prizes.py").write_text("PRIZE = 2")
    assert condition() != first


def test_a_round_robin_does_not_shrink_a_game_in_silence(play):
    study = {"players": ["follower", "random"], "round_robin": True}
    with pytest.raises(InputError, match="seats"):
        play("public-goods", **study)
    assert {len(episode.players) for episode in play("public-goods", set={"seats": 2}, **study)} == {2}
