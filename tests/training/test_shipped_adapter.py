"""The practice model as it is shipped, on the real weights and with no PyTorch."""

import re
import shlex

import pytest

from mindmeet import Study, load, run
from tests.conftest import ROOT, column
from training.generated import Dominant

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]


def test_it_passes_the_check(cli):
    status, out, _ = cli("check", "--model", "local/practice")
    assert (status, "It passes" in out) == (0, True)


def test_it_picks_the_dominant_action_in_unseen_games():
    study = Study(scenario=Dominant, seeds=10, set={"option_order": "counterbalanced"})
    (mean,) = run(study, "out", runtime="inline").means("dominant", by=[]).to_pylist()
    assert mean["mean"] >= 0.85


def test_the_readmes_first_command_prints_a_transcript_and_an_effect_on_either_runtime(cli):
    _, study, *flags = shlex.split(re.search(r"uv run mindmeet (run .*)", (ROOT / "README.md").read_text())[1], True)
    command = ("run", ROOT / study, *flags, "--seeds", 4)
    status, out, _ = cli(*command)
    assert status == 0 and "privately to Player 0" in out and "so I choose" in " ".join(out.split())
    assert re.search(r"(?m)^llm +4 +\S+ +\S+ to \S+", out)
    assert cli(*command, "--runtime", "inline", "--out", "again")[1] == out.replace("runs/first", "again")
    assert column(load("again").calls, "reply") == column(load("runs/first").calls, "reply")
