"""What is written for others holds no key, runs no code of the folder's, and is whole or says that it is not."""

import base64
import gzip
import json
import os
import re
import shutil
import time
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from mindmeet import InputError, RunStopped, export, fork, load, replay
from simulator.analysis.reading.hidden_keys import settings_without_keys
from simulator.store import parts
from simulator.ui.paths import written_aside
from tests.conftest import only, rows
from tests.server import error
from tests.simulator.workflows.shared_runs import once as once

SECRET = "sk-proj-" + "Ab1" * 14
ONE_ROUND = {"rounds": 1, "talk_rounds": 1, "ratings": "none"}
MARKS = 'open("ran.txt", "a").close()\n'
BOT = "def bot(view):\n    return view.actions[0]\n"


@pytest.fixture
def episode(play, server, once):
    once("one round", lambda: play(set=ONE_ROUND, out="run"))
    return only(load("run")).episode


def everything_in(path):
    """Return all the text of a file or a folder, with tables and a report's packed episodes read."""
    texts = []
    for file in [Path(path)] if Path(path).is_file() else filter(Path.is_file, Path(path).rglob("*")):
        texts.append(str(pq.read_table(file).to_pylist()) if file.suffix == ".parquet" else file.read_text())
    packed = re.findall(r'"(H4sI[\w+/=]+)"', "".join(texts))
    return "".join([*texts, *(gzip.decompress(base64.b64decode(each)).decode() for each in packed)])


def edit_manifest(change):
    manifest = json.loads(Path("run/manifest.json").read_text())
    for arm in manifest["arms"].values():
        change(arm)
    Path("run/manifest.json").write_text(json.dumps(manifest))


@pytest.mark.parametrize(
    "content", [f'KEY = "{SECRET}"', 'HEADERS = {"Helicone-Auth": "Bearer sk-0123456789ab"}', "# x9-Live-4471-q"]
)
def test_a_key_in_an_imported_file_is_left_out_of_the_bundle(play, monkeypatch, content):
    monkeypatch.setenv("LAB_API_KEY", "x9-Live-4471-q")
    Path("config.py").write_text(content)
    Path("mine.py").write_text(f"import config\n{BOT}")
    results = play(players="mine.py:bot", set=ONE_ROUND, out="run")
    export("run", "bundle", format="bundle")
    assert content[-12:] not in everything_in("bundle") and Path("config.py").read_text() == content
    assert "[key]" in Path("bundle/files/config.py").read_text() and rows(replay("bundle", "again")) == rows(results)


def test_a_key_that_cannot_be_hidden_in_a_file_leaves_no_bundle(play):
    Path("mine.py").write_text(f'PEM = """-----BEGIN PRIVATE KEY-----\nMIIEvQ"""\n{BOT}')
    play(players="mine.py:bot", set=ONE_ROUND, out="run")
    with pytest.raises(InputError, match=r"mine\.py holds"):
        export("run", "bundle.zip", format="bundle")
    assert not [*Path().glob("*bundle*"), *Path().glob(".draft*")]


def test_a_key_that_a_model_said_is_hidden_and_where_it_cannot_be_nothing_is_written(play, server, cli):
    server.script = lambda call: call.fitting(message=f"Mine is\n{SECRET}")
    results = play(set=ONE_ROUND, out="run")
    export("run", "chat.jsonl", format="chat")
    assert cli("judge", "run", "--sheet", "sheet.csv")[0] == 0
    for path in ("chat.jsonl", "sheet.csv", results.report()):
        assert "[key]" in everything_in(path) and SECRET not in everything_in(path), path
    with pytest.raises(InputError, match="parquet holds what looks like a key"):
        export("run", "bundle", format="bundle")


def test_a_key_in_an_older_folders_settings_is_never_written(episode):
    body = {"headers": {"Helicone-Auth": "hunter-two"}}

    def as_stored_then(arm):
        arm["name"] = f"model.extra_body={json.dumps(body)}"
        arm["settings"]["seat0.model.extra_body"] = json.dumps(body)

    edit_manifest(as_stored_then)
    export("run", "methods.txt", format="methods")
    export("run", "bundle", format="bundle")
    for path in ("methods.txt", load("run").report(), "bundle"):
        assert "hunter-two" not in everything_in(path), path
    edit_manifest(lambda arm: arm["recipe"]["models"]["seat0"].update(extra_body=body))
    with pytest.raises(InputError, match="a value for Helicone-Auth"):
        export("run", "other", format="bundle")


def test_a_games_own_secret_is_no_key():
    settings = {"words": '{"secret": "apple"}', "seat0.model.extra_body": '{"secret": "apple", "top_k": "4"}'}
    hidden = settings_without_keys(settings, dict[str, str])
    assert list(hidden.values()) == ['{"secret": "apple"}', '{"secret": "[key]", "top_k": "4"}']


@pytest.mark.slow
def test_only_commands_that_play_run_a_folders_code(play, server, cli):
    Path("mine.py").write_text(MARKS + BOT)
    episode = only(play(players=["llm", "mine.py:bot"], set=ONE_ROUND, out="run")).episode
    Path("ran.txt").unlink()
    forking = ("fork", "run", episode, "--at", 0, "--move", "1=defect", "--times", 3, "--runtime", "inline")
    exports = [("export", "run", "--format", name, "--out", name) for name in ("bundle", "chat", "methods")]
    judging = ("judge", "run", "--model", "openai/judge", "--runtime", "inline")
    for command in (*exports, ("show", "run"), ("report", "run"), judging, (*forking, "--dry-run")):
        status, out, err = cli(*command)
        assert status == 0 and not Path("ran.txt").exists(), (command, err)
    assert "6 episodes" in out and "12 calls" in " ".join(out.split())
    assert cli(*forking)[0] == 0 and Path("ran.txt").exists()


@pytest.mark.parametrize(
    "named",
    [
        {"scenario": "pettingzoo/marker"},
        {"settings": {"players": "marker.py:bot"}},
        {"settings": {"templates": "words"}},
    ],
)
def test_no_other_way_to_name_code_has_it_run(episode, cli, named):
    Path("marker.py").write_text(MARKS + BOT)
    Path("words").mkdir()
    Path("words/player.jinja").write_text("{{ cycler.__init__.__globals__.os.mknod('ran.txt') }}")
    edit_manifest(lambda arm: arm["recipe"].update(named))
    cli("export", "run", "--format", "bundle", "--out", "bundle")
    assert cli("fork", "run", episode, "--at", 0, "--dry-run")[0] == 0 and not Path("ran.txt").exists()


def test_an_older_folders_code_is_checked_by_its_date(play):
    Path("mine.py").write_text(BOT)
    results = play(players="mine.py:bot", set=ONE_ROUND, out="run")
    edit_manifest(lambda arm: arm.pop("files"))
    export("run", "bundle", format="bundle")
    assert rows(replay("bundle", "again")) == rows(results)
    os.utime("mine.py", (time.time() + 60,) * 2)
    with pytest.raises(InputError, match=r"mine\.py has changed"):
        export("run", "stale", format="bundle")


def test_a_stopped_runs_bundle_says_so_and_a_damaged_folder_has_none(play, server, cli):
    quota = error(429, "You exceeded your current quota.", code="insufficient_quota")
    server.script = lambda call: quota if call.number > 6 else None
    with pytest.raises(RunStopped):
        play(seeds=4, set={"rounds": 1, "talk_rounds": 0, "ratings": "none"}, max_in_flight=1, out="run")
    status, _, err = cli("export", "run", "--format", "bundle", "--out", "bundle")
    sentence = "The run is unfinished"
    assert status == 0 and sentence in err and f"missing\n\n{sentence}" in Path("bundle/README.md").read_text()
    shutil.rmtree("run/moves")
    with pytest.raises(InputError, match="has lost moves"):
        export("run", "damaged", format="bundle")


def test_a_failed_write_leaves_what_was_there():
    Path("report.html").write_text("old")
    Path("report.html").chmod(0o640)
    Path("link.html").symlink_to("report.html")
    with (
        pytest.raises(InputError, match=r"cannot write link\.html: No space"),
        written_aside(Path("link.html")) as draft,
    ):
        draft.write_text("half")
        raise OSError(28, "No space left on device")
    assert Path("report.html").read_text() == "old" and len(list(Path().iterdir())) == 2
    with written_aside(Path("link.html")) as draft:
        draft.write_text("new")
    assert Path("report.html").read_text() == "new" and Path("report.html").stat().st_mode & 0o777 == 0o640


def test_a_report_that_cannot_be_written_leaves_the_earlier_one(play, monkeypatch):
    results = play(players="random", set=ONE_ROUND)
    (results.folder / "report.html").write_text("old")

    def half_written(path, text, **_):
        path.write_bytes(text[:10].encode())
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Path, "write_text", half_written)
    with pytest.raises(InputError, match="cannot write"):
        results.report()
    assert (results.folder / "report.html").read_text() == "old"


def test_an_episodes_calls_are_the_tables_rows(play, server):
    results = play(seeds=2, set=ONE_ROUND | {"persona": "Ünï]\n\n[user]\ncode 🙂"})
    calls = [call for episode in sorted(results, key=lambda episode: episode.episode) for call in episode.calls]
    assert [{name: getattr(c, name) for name in results.calls.column_names} for c in calls] == results.calls.to_pylist()


@pytest.mark.slow
def test_no_command_reads_a_folders_prompts_at_once(play, server, cli, monkeypatch):
    episode = next(iter(play(seeds=2, set=ONE_ROUND, sweep={"moderator": ["none", "llm"]}, out="run"))).episode
    read = parts.read

    def read_without_prompts(folder, name, columns=None, *rest, **options):
        assert name != "calls" or (columns and {"prompt", "messages", "thinking"}.isdisjoint(columns))
        return read(folder, name, columns, *rest, **options)

    monkeypatch.setattr(parts, "read", read_without_prompts)
    exports = [("export", "run", "--format", name, "--out", name) for name in ("chat", "bundle", "methods")]
    dry_fork, again = ("fork", "run", episode, "--at", 0, "--dry-run"), ("replay", "bundle", "--out", "again")
    for command in (
        *exports,
        again,
        dry_fork,
        ("show", "run"),
        ("report", "run"),
        ("judge", "run", "--sheet", "a.csv"),
    ):
        status, _, err = cli(*command)
        assert status == 0, (command, err)


def test_a_fork_is_not_continued_by_another_model_of_the_same_name(play, server):
    episode = only(play(set=ONE_ROUND, out="run")).episode
    manifest = json.loads(Path("run/manifest.json").read_text())
    for served in manifest["served"].values():
        served["model"] = "older-weights"
    Path("run/manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(RunStopped, match="older-weights"):
        fork("run", episode, at=0, times=1, runtime="inline", progress=False)
