"""Wherever the practice model's results appear, one sentence says what they are worth."""

import json
import re
from pathlib import Path

import pytest

from actors.models import practice_model, weights
from simulator import Study, evolve, export, load, pilot, replay
from simulator.analysis.frame import Frame
from simulator.checks import model_check
from simulator.report.findings import Output, findings
from tests.actors.models.test_vllm_engine import last  # noqa: F401
from tests.conftest import ONE_MOVE
from tests.tiny_models import tiny_adapter, tiny_model

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("last")]

MODEL, TALK = "vllm/practice", ONE_MOVE | {"talk_rounds": 1}


@pytest.fixture(autouse=True)
def tiny_practice(monkeypatch, tmp_path):
    monkeypatch.setattr(weights, "cache_folder", lambda: tmp_path / "cache")
    monkeypatch.setattr(practice_model, "BASE_MODEL", str(tiny_model(tmp_path / "base", can_speak=False)))
    monkeypatch.setattr(practice_model, "ADAPTER", tiny_adapter(tmp_path / "shipped"))


def outputs_of(folder):
    """Return the text of each output that covers a whole folder."""
    results = load(folder)
    page = results.report().read_text()
    data = json.loads(re.search(r'id="data" type="application/json">(.*?)</script>', page)[1])
    for format in ("chat", "methods", "bundle"):
        export(folder, f"{folder}.{format}", format=format)
    return {
        "printed": str(results),
        "attribute": results.notice,
        "report": page.partition("<figure")[0],
        "view": str(findings(Frame(results._data), Output.VIEW)),
        "methods": Path(f"{folder}.methods").read_text(),
        "bundle": Path(f"{folder}.bundle/README.md").read_text(),
        "replay": str(replay(f"{folder}.bundle", f"{folder}.replayed")),
        **{f"chat {at}": line for at, line in enumerate(Path(f"{folder}.chat").read_text().splitlines())},
        **{f"{name}.{kind}": text for name, files in data["exports"].items() for kind, text in files.items()},
        **{f"chart {at}": svg for at, svg in enumerate(re.findall(r"(?s)<svg.*?</svg>", page))},
    }


def saying_so(outputs):
    return {name for name, text in outputs.items() if practice_model.NOTICE in " ".join(text.split())}


def test_every_output_says_so_when_it_plays_even_under_a_further_adapter(play, cli, tmp_path):
    settings = TALK | {"model.adapter": tiny_adapter(tmp_path / "further", 1, base_model_name_or_path="local/practice")}
    study = {"model": MODEL, "set": settings, "seeds": 2}
    results = play(out="run", sweep={"players": ["llm", "grim"]}, round_robin=True, **study)
    population = {"members": {"llm": 1, "grim": 1}, "generations": 1}
    outputs = outputs_of("run") | {
        "show": cli("show", "run")[1],
        "explain": cli("explain", "run")[1],
        "leaderboard": str(results.leaderboard()),
        "pilot": str(pilot(Study(scenario="deadlock", **study), "pilot", episodes=1, runtime="inline")),
        "evolve": str(evolve(Study(scenario="deadlock", population=population, **study), "heirs", runtime="inline")),
    }
    assert saying_so(outputs) == outputs.keys()


def test_they_say_so_once_it_has_judged_and_not_before(play, server, cli):
    play(out="run", set=TALK)
    assert not saying_so({"printed": str(load("run")), "show": cli("show", "run")[1]})
    outputs = {"judge": cli("judge", "run", "--model", MODEL, "--runtime", "inline")[1]} | outputs_of("run")
    assert saying_so(outputs) == outputs.keys()


def test_check_says_so_and_does_not_call_it_worth_a_study(cli, monkeypatch):
    all_right = [(question, question.right) for question in model_check.questions()]
    monkeypatch.setattr(model_check, "_take_quiz", lambda *_: all_right)
    ours, other = (" ".join(cli("check", "--model", model)[1].split()) for model in (MODEL, "vllm/other"))
    assert saying_so({"ours": ours, "other": other}) == {"ours"}
    assert ("It passes" in ours, "worth a study" in ours, "worth a study" in other) == (True, False, True)


def test_a_folder_of_that_name_is_another_model(play, tmp_path):
    tiny_model(tmp_path / "practice", can_speak=False)
    assert [bool(play(model=model, set=ONE_MOVE).notice) for model in (MODEL, "vllm/./practice")] == [True, False]
