"""Each example runs as its own header says, inline and with the scripted server for a model."""

import re
import runpy
import shlex
import shutil
from functools import partial

import pytest

import simulator
from tests.conftest import ROOT, column

# The Slurm script and the Melting Pot studies need more than the base install.
WITH_COMMANDS = sorted(
    path.name
    for path in (ROOT / "examples").glob("*.*")
    if "mindmeet run" in path.read_text() and not path.stem.startswith(("slurm", "meltingpot"))
)


@pytest.fixture(autouse=True)
def examples():
    shutil.copytree(ROOT / "examples", "examples")


@pytest.mark.parametrize("name", WITH_COMMANDS)
def test_the_command_in_an_example(cli, server, name):
    text = (ROOT / "examples" / name).read_text().replace("\\\n", "")
    command = shlex.split(re.search(r"mindmeet (run .*)", text)[1])
    status, out, _ = cli(*command, "--runtime", "inline", "--model", "openai/scripted")
    assert status == 0
    assert "U*" in out


def test_the_study_script_and_file_are_the_readme_command(cli, server, monkeypatch):
    common = ("--runtime", "inline", "--model", "openai/scripted", "--out", "runs/first")
    cli("run", "prisoners-dilemma", "--moderator", "none,llm", *common)
    cli("run", "examples/moderator_study.toml", *common)
    monkeypatch.setattr(simulator, "Study", partial(simulator.Study, model="openai/scripted"))
    results = runpy.run_path("examples/moderator_study.py")["results"]
    assert column(results.episodes, "moderator") == ["none", "llm"]
    assert len(server.calls) == 59


def test_the_example_measure_tells_tit_for_tat_from_grim(monkeypatch, capsys):
    monkeypatch.setattr(simulator, "run", partial(simulator.run, runtime="inline"))
    runpy.run_path("examples/own_measure.py", run_name="__main__")
    assert "forgiveness 1.00 0.00" in " ".join(capsys.readouterr().out.split())
