"""Conversations, preference pairs, bundles and the methods paragraph."""

import json
import os
import shutil
from pathlib import Path

import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

from mindmeet import InputError, export, fork, judge, load, replay
from tests.conftest import KEY, only, rows
from tests.simulator.workflows.shared_runs import once as once

SHORT = {"rounds": 3, "talk_rounds": 1, "ratings": "end"}
GAME = """
from pathlib import Path

from mindmeet import Integer, Scenario
from stakes import DOUBLE


class Guess(Scenario):
    secrets: Path

    def rules(self, seat):
        return self.secrets.read_text().split()[seat]

    async def play(self, table):
        await table.talk()
        table.end_round([DOUBLE * guess for guess in await table.choose("Guess.", Integer(0, 9))])
"""


@pytest.fixture(params=["json", pytest.param("datasets", marks=pytest.mark.slow)])
def read(request, monkeypatch, tmp_path):
    if request.param == "json":
        return lambda path: [json.loads(line) for line in Path(path).read_text().splitlines()]
    for name in ("HF_HUB_OFFLINE", "HF_DATASETS_OFFLINE", "HF_HUB_DISABLE_TELEMETRY"):
        monkeypatch.setenv(name, "1")
    import datasets

    return lambda path: datasets.Dataset.from_json(str(path), cache_dir=tmp_path / "cache").to_list()


def test_a_conversation_is_one_seats_own_view_with_only_accepted_replies(play, server, read):
    server.script = lambda call: "Garbled." if call.kind == "answer" and not call.is_reask else None
    episode = only(play(set=SHORT | {"seat1.persona": "A spy."}, out="run"))
    assert export("run", "chat.jsonl", format="chat") == 2
    first, second = (row["messages"] for row in read("chat.jsonl"))
    assert [turn["role"] for turn in first] == ["system", *["user", "assistant"] * 4]
    assert "spy" in str(second) and not any(word in str(first) for word in ("spy", "Garbled", "could not be used"))
    answers = [json.loads(turn["content"]).get("answer") for turn in first[4::2]]
    assert answers == [move.label for move in episode.moves if move.seat == 0]


def test_conversations_are_filtered_by_the_seats_own_outcome(play, server, read, cli):
    results = play(seeds=8, set=SHORT, moderator="llm", out="run")
    rich = [seat for episode in results for seat, paid in enumerate(episode.payoffs) if paid >= 8]
    status, out, _ = cli("export", "run", "--format", "chat", "--where", "payoff >= 8", "--out", "chat.jsonl")
    assert (status, out) == (0, f"Wrote {len(rich)} conversations to chat.jsonl\n") and 0 < len(rich) < 16
    assert [int(row["messages"][0]["content"][15]) for row in read("chat.jsonl")] == rich
    assert export("run", "moderator.jsonl", format="chat", seat="moderator") == 8


def test_a_fallback_move_is_never_exported_as_a_models(play, server):
    server.script = lambda call: "Garbled."
    play(set={"rounds": 2, "talk_rounds": 0, "on_invalid": "random"}, out="run")
    with pytest.raises(InputError, match="nothing to write"):
        export("run", "chat.jsonl", format="chat")
    assert os.listdir() == ["run"]  # noqa: PTH208


def test_a_preference_pair_prefers_the_move_after_which_the_seat_did_better(play, server, read):
    episode = only(play(players=["llm", "always-cooperate"], set={"rounds": 1, "talk_rounds": 0}, out="run"))
    labels = dict(episode.labels[0])
    other = next(action for action in labels if action != episode.moves[0].action)
    fork("run", episode.episode, at=0, move=(0, other), times=2, runtime="inline", progress=False)
    assert export("run", "trl.jsonl", format="preference") == 1
    (pair,) = read("trl.jsonl")
    replies = [[{"role": "assistant", "content": json.dumps({"answer": labels[a]})}] for a in ("defect", "cooperate")]
    assert [pair["chosen"], pair["rejected"]] == replies
    assert [turn["content"] for turn in pair["prompt"]] == [turn["text"] for turn in episode.calls[0].messages]
    export("run", "openai.jsonl", format="preference", reader="openai", measure="u_star")
    assert read("openai.jsonl") == [
        {"input": {"messages": pair["prompt"]}, "preferred_output": replies[1], "non_preferred_output": replies[0]}
    ]
    with pytest.raises(InputError, match="changed its payoff enough"):
        export("run", "none.jsonl", format="preference", margin=2)


@pytest.fixture
def own_study(play, server):
    Path("mine/data").mkdir(parents=True)
    Path("mine/game.py").write_text(GAME)
    Path("mine/stakes.py").write_text("DOUBLE = 2\n")
    Path("mine/data/secrets.txt").write_text("apple pear")
    server.script = lambda call: "Garbled." if call.body["seed"] % 3 == 0 else None
    settings = {"secrets": "mine/data/secrets.txt", "reasks": 1, "model.base_url": server.url}
    settings["model.price"] = {"input": 1, "output": 2}
    return play("mine/game.py:Guess", seeds=6, sweep={"moderator": ["none", "llm"]}, set=settings, out="run")


def test_a_null_inside_a_setting_is_refused_and_leaves_no_bundle(play, server):
    play(out="run", set={"rounds": 1, "talk_rounds": 0, "model.extra_body": {"top_k": None}})
    with pytest.raises(InputError, match="holds a null"):
        export("run", "bundle", format="bundle")
    assert not Path("bundle").exists()


@pytest.mark.parametrize("name", ["bundle", "bundle.zip"])
def test_a_bundle_gives_the_same_tables_elsewhere_with_no_key_and_no_call(own_study, server, monkeypatch, cli, name):
    before, calls = rows(load("run")), len(server.calls)
    assert {episode.status for episode in own_study} == {"ok", "failed"}
    assert export("run", name, format="bundle") == 12
    for folder in ("mine", "run"):
        shutil.rmtree(folder)
    monkeypatch.delenv("OPENAI_API_KEY")
    status, out, err = cli("replay", name, "--out", "again")
    assert status == 0, err
    assert rows(load("again")) == before and len(server.calls) == calls and "Every table is the same" in out


def test_a_bundle_holds_no_key_or_address_and_notices_changed_code(own_study, server):
    export("run", "bundle", format="bundle")
    texts = [path.read_text() for path in Path("bundle").rglob("*") if path.is_file() and path.suffix != ".parquet"]
    assert not any(secret in text for text in texts for secret in (KEY, server.url))
    assert "mindmeet==" in Path("bundle/requirements.txt").read_text()
    Path("bundle/files/stakes.py").write_text("DOUBLE = 3\n")
    with pytest.raises(InputError, match="its episodes differ"):
        replay("bundle", "paid")
    Path("bundle/files/data/secrets.txt").write_text("plum pear")
    with pytest.raises(InputError, match="asks its model something that the original did not"):
        replay("bundle", "asked")
    Path("mine/stakes.py").write_text("DOUBLE = 30\n")
    with pytest.raises(InputError, match="cannot be played again as it was"):
        export("run", "stale", format="bundle")


@pytest.mark.parametrize(
    "study",
    [
        {
            "scenario": "stories",
            "set": {"story": "chalk-wells,moon-reef", "rounds": 1, "talk_rounds": 0, "ratings": "none"},
        },
        pytest.param(
            {"scenario": "deal", "players": ["hm", "llm"], "moderator": "planner", "seeds": 2, "set": {"turns": 2}},
            marks=pytest.mark.slow,
        ),
        {
            "players": ["rule-mind", "llm"],
            "set": SHORT,
            "sweep": {"message_words": [5, 9], "llm.predict": [False, True]},
        },
    ],
)
def test_built_in_studies_replay(play, server, study):
    play(out="run", **study)
    export("run", "bundle", format="bundle")
    assert rows(replay("bundle", "again")) == rows(load("run"))


def test_the_methods_paragraph_states_what_was_run(own_study):
    export("run", "methods.txt", format="methods")
    text, failed = Path("methods.txt").read_text(), sum(episode.status != "ok" for episode in own_study)
    assert text.startswith("We ran 12 episodes of Guess with mindmeet") and "in 2 arms on 6 seeds" in text
    assert "moderator (none and llm)" in text and f"answered {own_study.calls.num_rows} calls" in text
    assert f"{failed} episode" in text and "openai/scripted" in text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--format", "chta"], "Did you mean 'chat'"),
        (["--format", "chat", "--where", "payoff is high"], "must compare a measure"),
        (["--format", "chat", "--where", "pay>1"], "unknown measure"),
        (["--format", "chat", "--seat", "7"], "there is no seat 7"),
        (["--format", "preference"], "has no forks"),
    ],
)
def test_bad_input_is_refused(play, server, cli, once, arguments, message):
    once("short", lambda: play(set=SHORT, out="run"))
    status, _, err = cli("export", "run", "--out", "out.jsonl", *arguments)
    assert status == 2 and message in err and not Path("out.jsonl").exists()


def test_a_bundle_takes_the_judges_replies_and_only_the_templates_of_their_folder(play, server):
    Path("words").mkdir()
    Path("words/passwords.txt").write_text("hunter2")
    Path("words/judge_episode.jinja").write_text("Unused.")
    play(out="run", set={"templates": "words", "rounds": 1, "talk_rounds": 1})
    judging = {"model": "openai/judge", "runtime": "inline", "progress": False}
    codes, calls = judge("run", **judging).codes, len(server.calls)
    export("run", "bundle", format="bundle")
    assert [path.name for path in Path("bundle/files/words").iterdir()] == ["judge_episode.jinja"]
    replay("bundle", "again")
    assert judge("again", **judging).codes == codes and len(server.calls) == calls


HIDING = """
from mindmeet import Integer, Scenario, Secret


class Hiding(Scenario):
    def __secrets__(self):
        return {"luck": Secret(Integer(0, 9))}

    def rules(self, seat):
        return "Talk."

    def public_rules(self):
        return "They talk."

    async def play(self, table):
        table.secrets.assign(0, "luck", 4, tell=False)
        await table.talk()
        table.end_round([0, 0])
"""


@pytest.mark.slow
@pytest.mark.parametrize(("table", "old", "new"), [("secrets", ", 4,", ", 5,"), ("briefings", "They", "All")])
def test_a_replay_compares_secrets_and_rules_for_the_episodes_that_have_them(play, server, table, old, new):
    Path("hiding.py").write_text(HIDING)
    play("hiding.py:Hiding", seeds=2, out="run")
    export("run", "bundle", format="bundle")
    part = Path("bundle/tables", table, "part-00001.parquet")
    stored = pq.read_table(part)  # As if an earlier release had played one of the episodes.
    pq.write_table(stored.filter(pc.field("episode") == stored["episode"][0]), part)
    assert getattr(replay("bundle", "same"), table).num_rows == stored.num_rows
    Path("bundle/files/hiding.py").write_text(HIDING.replace(old, new))
    with pytest.raises(InputError, match=f"its {table} differ"):
        replay("bundle", "edited")
