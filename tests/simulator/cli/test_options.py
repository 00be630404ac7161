"""An option is written once, and the flags and keyword arguments come from it."""

import inspect
import subprocess
import sys
from pathlib import Path

import pytest

import mindmeet
from simulator.cli.main import COMMANDS, flags_of
from simulator.runtime import options

NEW_OPTION = '''
    patience: Annotated[int, flag("DAYS"), whole_number(1, 9)] = 3
    """How long to [bold]wait."""
'''
# Puts the edited file in place of the real one, and edits nothing else.
TRY_IT = """
import contextlib, importlib.util, io, sys
spec = importlib.util.spec_from_file_location("simulator.runtime.options", "options.py")
sys.modules[spec.name] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(sys.modules[spec.name])

import mindmeet
from simulator.cli.main import flags_of, main

def command(*arguments):
    with contextlib.redirect_stdout(io.StringIO()) as text, contextlib.redirect_stderr(text):
        return main(arguments), text.getvalue()

REFUSAL = "patience must be a whole number from 1 to 9, not 10."
for name, *arguments in (["run", "x"], ["fork", "x", "y", "--at=0"], ["judge", "x"], ["train", "x"], ["evolve", "x"]):
    shown = command(name, "--help")[1]
    assert "--patience DAYS" in shown and "How long to [bold]wait." in shown, shown
    assert ("--patience DAYS", "How long to [bold]wait.", "3", "Options of running") in flags_of(name)
    assert command(name, *arguments, "--patience", "10") == (2, f"mindmeet: {REFUSAL}\\n")
assert command("run", "deadlock", "--player=grim", "--runtime=inline", "--patience=5", "--out=out")[0] == 0

study = mindmeet.Study(scenario="deadlock", players=["grim", lambda view: "defect"])
(episode,) = mindmeet.run(study, "python", runtime="inline", patience=5)
assert mindmeet.estimate(study, "python", patience=5).episodes == 0
mindmeet.run(mindmeet.Study(scenario="werewolf", players="werewolf-bot"), "talk", runtime="inline")
for function, arguments, more in [
    (mindmeet.run, [study], {}),
    (mindmeet.estimate, [study], {}),
    (mindmeet.pilot, [study], {}),
    (mindmeet.train, [study, "new"], {}),
    (mindmeet.evolve, [study, "new"], {}),
    (mindmeet.judge, ["talk"], {"model": "openai/m"}),
    (mindmeet.fork, ["python", episode.episode], {"at": 0, "move": (0, "defect"), "study": study}),
]:
    try:
        function(*arguments, **more, patience=10)
    except mindmeet.InputError as error:
        assert str(error) == REFUSAL, (function, error)
    else:
        raise AssertionError(function)
"""


@pytest.mark.slow
def test_a_field_added_to_options_is_a_flag_and_a_keyword_argument_everywhere():
    before, line, after = Path(options.__file__).read_text().partition("\n    retry_failed: bool")
    Path("options.py").write_text(f"{before}{NEW_OPTION}{line}{after}")
    Path("try_it.py").write_text(TRY_IT)
    tried = subprocess.run([sys.executable, "try_it.py"], capture_output=True, text=True)
    assert tried.returncode == 0, tried.stderr


@pytest.mark.parametrize("command", COMMANDS)
def test_every_flag_has_help_and_is_shown(cli, command):
    status, shown, _ = cli(command, "--help")
    assert status == 0
    for flag in flags_of(command):
        assert flag.help
        assert flag.usage.split()[0] in shown


def test_without_a_command_the_help_is_shown_and_the_status_is_2(cli):
    status, shown, _ = cli()
    assert status == 2
    assert all(name in shown for name in COMMANDS)
    assert cli("--version")[1].startswith("mindmeet 0.")


@pytest.mark.parametrize("name", ["fork", "train", "export"])
def test_a_command_has_the_defaults_of_its_python_function(name):
    typed, called = (inspect.signature(each).parameters for each in (COMMANDS[name], getattr(mindmeet, name)))
    shared = [key for key in typed.keys() & called.keys() if isinstance(typed[key].default, int | float | str)]
    assert shared
    assert [typed[key].default for key in shared] == [called[key].default for key in shared]
