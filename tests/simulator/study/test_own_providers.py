"""Providers that a study gives as a file, a class or an object."""

import asyncio
import json
import shutil
from pathlib import Path

import pytest

from mindmeet import (
    InputError,
    Provider,
    Reply,
    RunStopped,
    Study,
    TransientError,
    estimate,
    export,
    fork,
    judge,
    replay,
)
from simulator.study.plan import plan
from tests.conftest import column, only

# Its memory is every turn that it has taken, and each message says what it remembers.
DIARIST = """
import json, os, threading
from pathlib import Path
from mindmeet import ModelConfig, Provider, Reply

UNPICKLABLE = threading.Lock()


class DiaristConfig(ModelConfig):
    word: str = "hello"
    style: Path | None = None


class Diarist(Provider):
    config_class = DiaristConfig

    def log(self, *entry):
        with UNPICKLABLE, open(os.environ["DIARY"], "a") as file:
            print(json.dumps([os.getpid(), *entry]), file=file)

    async def complete(self, request):
        route = request.route
        self.log("call", route.session, route.episode, route.seat, route.purpose, route.round, request.memory)
        said = f"{self.config.word} {request.memory}"
        parts = request.schema["properties"]
        reply = {n: p["enum"][0] if "enum" in p else said if p["type"] == "string" else 5 for n, p in parts.items()}
        memory = f"{request.memory or ''}{route.purpose}{route.round};"
        return Reply(json.dumps(reply), "stop", self.config.name, input_tokens=10, output_tokens=2, memory=memory)

    async def __end_session__(self, session):
        self.log("end", session)
"""
SPEC = "diarist.py:Diarist"
TALK = {"rounds": 2, "talk_rounds": 1, "talk_between": 1, "ratings": "every-round"}
SAID = ["hello None"] * 2 + ["hello talk0;act0;"] * 2
INLINE = {"runtime": "inline", "progress": False}


@pytest.fixture(autouse=True)
def diary(monkeypatch, tmp_path):
    Path("diarist.py").write_text(DIARIST)
    monkeypatch.setenv("DIARY", str(tmp_path / "diary"))

    def taken():
        entries = [json.loads(line) for line in (tmp_path / "diary").read_text().splitlines()]
        (tmp_path / "diary").write_text("")
        return entries

    (tmp_path / "diary").touch()
    return taken


def said(episode):
    return [message.text for message in episode.messages if message.role == "player"]


def conditions(**study):
    return [arm.condition for arm in plan(Study(scenario="stag-hunt", **study)).arms]


class Fixed(Provider):
    def __init__(self, word="hi", faults=()):
        self.word, self.faults, self.requests, self.count = word, list(faults), [], 0

    async def complete(self, request):
        self.requests.append(request)
        self.count += 1
        fault = self.faults.pop(0) if self.faults else None
        if isinstance(fault, Exception):
            raise fault
        text = fault or json.dumps({"message": self.word, "answer": "F"})
        return Reply(text, "stop", "fixed", memory=f"{request.memory or ''}{'!' if fault else '.'}")


@pytest.mark.slow
@pytest.mark.parametrize("runtime", ["inline", "ray"])
def test_each_seat_has_its_memory_without_asides_and_each_session_ends_once(play, diary, runtime):
    results = play(model=SPEC, set=TALK, seeds=3, runtime=runtime)
    assert [said(episode) for episode in results] == [SAID] * 3
    assert set(column(results.calls, "spec")) == {SPEC}
    entries = diary()
    calls = [entry[2:] for entry in entries if entry[1] == "call"]
    assert len({entry[0] for entry in entries}) == 1
    assert len({tuple(call[:3]) for call in calls}) == len({call[0] for call in calls}) == 6
    assert {call[1] for call in calls} == set(column(results.episodes, "episode"))
    for session in {call[0] for call in calls}:
        own = [entry[5:7] or entry[1] for entry in entries if entry[2] == session]
        assert own == [[purpose, number] for number in (0, 1) for purpose in ("talk", "act", "rate")] + ["end"]


@pytest.mark.slow
def test_a_resume_and_a_fork_get_the_memory_that_the_journal_holds(play, diary):
    study = {"model": SPEC, "out": "run", "set": TALK | {"model.price": {"input": 0, "output": 1e4}}}
    study["set"]["model.max_tokens"] = 2
    with pytest.raises(RunStopped, match="budget"):
        play(budget=0.13, **study)
    before = diary()
    episode = only(play(budget=9, **study))
    after = diary()
    assert said(episode) == SAID
    assert [sum(entry[1] == "call" for entry in part) for part in (before, after)] == [6, 6]
    assert sum(entry[1] == "end" for entry in before) == 2
    assert not {entry[2] for entry in before} & {entry[2] for entry in after}
    branches = fork("run", episode.episode, at=1, move=(0, "defect"), times=2, **INLINE)
    assert [said(branch) for branch in branches] == [SAID] * 4
    assert len({entry[2] for entry in diary()}) == 8


def test_a_retried_call_and_an_unusable_reply_leave_no_trace_in_the_memory(play):
    agent = Fixed(faults=[None, TransientError("busy"), "Hmm."])
    play(players=["llm", "grim"], model=agent, set={"rounds": 3, "talk_rounds": 0, "reasks": 1})
    assert [request.memory for request in agent.requests] == [None, ".", ".", ".", "..", "...", "..."]
    assert [request.route.is_aside for request in agent.requests] == [False] * 5 + [True] * 2
    assert agent.requests[1] == agent.requests[2]


class Hanging(Fixed):
    async def complete(self, request):
        reply = await super().complete(request)
        await asyncio.sleep(5 if self.count == 2 else 0)
        return reply


@pytest.mark.slow
def test_a_call_that_times_out_by_its_own_limit_or_by_ours_is_retried(play):
    agent = Hanging(faults=[TimeoutError()])
    settings = {"rounds": 1, "talk_rounds": 0, "ratings": "none", "model.timeout": 0.05}
    assert only(play(players=["llm", "grim"], model=agent, set=settings)).status == "ok"
    assert agent.requests == agent.requests[:1] * 3


@pytest.mark.slow
def test_an_object_is_the_same_model_until_its_owner_changes_it(play):
    agent, study = Fixed(), {"set": {"rounds": 1, "talk_rounds": 1, "ratings": "none"}, "out": "run"}
    for each in (agent, agent, Fixed()):
        play(model=each, **study)
    assert agent.count == 4
    agent.word = "bye"
    with pytest.raises(InputError, match="pay-again"):
        play(model=agent, **study)


@pytest.mark.slow
@pytest.mark.parametrize("runtime", ["inline", "ray"])
def test_objects_and_classes_are_swept_and_seated(play, runtime):
    settings = {"rounds": 1, "talk_rounds": 1, "ratings": "none", "seat1.model": Fixed}
    results = play(model=None, set=settings, sweep={"seat0.model": [Fixed("a"), Fixed("b")]}, runtime=runtime)
    assert [sorted(said(episode)) for episode in results] == [["a", "hi"], ["b", "hi"]]
    assert [episode.models for episode in results] == [["Fixed #2", "Fixed"], ["Fixed #3", "Fixed"]]


@pytest.mark.slow
def test_its_code_docstrings_name_and_settings_are_in_the_id_and_its_folder_is_not():
    Path("moved").mkdir()
    Path("moved/diarist.py").write_text(f"# A comment.\n{DIARIST}")
    first = conditions(model=SPEC)
    assert conditions(model=f"moved/{SPEC}") == first == conditions(model="a", models={"a": {"spec": SPEC}})
    others = conditions(model=f"{SPEC}/large") + conditions(model=SPEC, sweep={"model.word": ["a", "b"]})
    for edited in (DIARIST.replace("=10", "=11"), f'"""For a model to read."""{DIARIST}'):
        Path("diarist.py").write_text(edited)
        others += conditions(model=SPEC)
    assert len({*first, *others}) == 6


@pytest.mark.slow
def test_a_study_file_is_estimated_without_a_call_and_then_run_bundled_and_judged(cli, diary):
    Path("own").mkdir()
    Path("diarist.py").rename("own/diarist.py")
    Path("own/style.txt").write_text("Be brief.")
    Path("own/study.toml").write_text(
        f'scenario = "stag-hunt"\n[set]\nrounds = 1\ntalk_rounds = 1\nseat0.model = "{SPEC}/x"\nseat1.model = "b"\n'
        f'[models.b]\nspec = "{SPEC}"\nword = "bee"\nstyle = "style.txt"\n'
    )
    flags = ("--set", "seat0.model.word=ay", "--runtime", "inline", "--out", "run")
    assert cli("run", "own/study.toml", *flags, "--dry-run")[0] == 0
    assert estimate(Study.from_file("own/study.toml")).calls == 6 and not diary()
    assert cli("run", "own/study.toml", *flags)[0] == 0
    assert judge("run", model=f"own/{SPEC}", **INLINE).codes.num_rows == 8
    export("run", "bundle.zip", format="bundle")
    shutil.rmtree("own")
    diary()
    assert sorted(said(only(replay("bundle.zip", "again")))) == ["ay None", "bee None"] and not diary()


@pytest.mark.slow
def test_it_can_be_checked(cli):
    status, out, _ = cli("check", "--model", SPEC, "--set", "model.word=hi")
    assert status == 0 and SPEC in out and "4 of 8" in out


@pytest.mark.slow
@pytest.mark.parametrize(
    ("old", "new", "arguments", "message"),
    [
        ("", "", ["--model", "diarist.py"], "say what to take from"),
        ("", "", ["--model", "diarist.py:DiaristConfig"], "DiaristConfig is no model"),
        ("", "", ["--model", "lost.py:Agent"], "cannot read"),
        ("", "", ["--model", f"{SPEC},openai/x", "--set", "model.word=a"], "openai/ models take no word"),
        ("async def complete", "def complete", [], "needs the method `async def complete"),
        ("def log(", "def __init__(self, size): ...\n    def log(", [], "cannot be built"),
        ("def log(", "def __init__(self): 1 / 0\n    def log(", [], "cannot be started: ZeroDivisionError"),
        ("return Reply(", "return dict(a=1) or Reply(", [], "must return a Reply"),
        ("memory=memory", "memory=[]", [], "memory is not valid"),
    ],
)
def test_a_mistake_is_named(cli, old, new, arguments, message):
    Path("diarist.py").write_text(DIARIST.replace(old, new))
    status, out, err = cli("run", "stag-hunt", *(arguments or ["--model", SPEC]), "--runtime", "inline")
    assert status and message in " ".join((out + err).split())
