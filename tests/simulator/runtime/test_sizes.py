"""Odd replies and files are read or refused, huge ones are refused, and a damaged folder says so."""

from pathlib import Path

import pytest
from aiohttp import web

from actors.answers.reading import LONGEST_REPLY
from simulator import InputError, RunStopped, Study, load
from tests.conftest import ONE_MOVE, only
from tests.server import Says

ONE_CALL = {"players": ["llm", "grim"], "set": ONE_MOVE}
ANSWER = '{"explanation": "x", "answer": "F"}'


def completion(content=ANSWER, finish_reason="stop", **usage):
    choice = {"index": 0, "message": {"role": "assistant", "content": content}, "finish_reason": finish_reason}
    return web.json_response({"model": "m", "choices": [choice], "usage": {"completion_tokens": 5} | usage})


@pytest.mark.parametrize("reason", ["eos_token", "", None])
def test_a_whole_answer_counts_whatever_the_server_calls_its_ending(play, server, reason):
    server.script = lambda call: completion(finish_reason=reason, prompt_tokens=10.0)
    episode = only(play(**ONE_CALL))
    assert (episode.error, [call.input_tokens for call in episode.calls]) == (None, [10])


def test_thinking_sent_as_a_content_part_is_kept(play, server):
    parts = [{"type": "thinking", "thinking": [{"type": "text", "text": "J?"}]}, {"type": "text", "text": ANSWER}]
    server.script = lambda call: completion(parts)
    assert [(call.thinking, call.reply) for call in only(play(**ONE_CALL)).calls] == [("J?", ANSWER)]


def test_a_huge_reply_is_asked_for_again_and_not_stored_whole(play, server):
    server.script = lambda call: None if call.is_reask else Says("I choose F. " * 1_700_000)
    episode = only(play(**ONE_CALL))
    assert (episode.error, len(episode.calls)) == (None, 2)
    assert len(server.calls[1].prompt) < LONGEST_REPLY


def test_a_body_of_nested_brackets_is_the_servers_fault(play, server):
    server.script = lambda call: web.Response(text="[" * 100_000, content_type="application/json")
    with pytest.raises(RunStopped) as stop:
        play(players=["llm", "grim"], set=ONE_MOVE | {"model.retries": 1})
    assert "the server's response is not JSON" in str(stop.value)


def test_a_huge_persona_is_refused_before_any_call(play, server):
    with pytest.raises(InputError, match=r"persona.*1,000,000"):
        play(set={"persona": "Calm. " * 8_000_000})
    assert not server.calls


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"seeds = {'[' * 5000}{']' * 5000}", "more than 50 deep"),
        (f"[set]\n{'a.' * 5000}a = 1", "more than 50 deep"),
        ('scenario =\xa0"deadlock"', "(?i)no-break space"),
    ],
    ids=["lists", "keys", "space"],
)
def test_a_study_file_is_refused_with_its_cause(text, message):
    Path("study.toml").write_text(text)
    with pytest.raises(InputError, match=message):
        Study.from_file("study.toml")


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("player", "", "without the rules"),
        ("player", "You play. {rules.text}", r"Write \{\{ rules.text \}\}"),
        ("player", "You are {{ rules.seat }}. {# {{ rules.text }} #}", "without the rules"),
        ("moderator", "Be fair.", "without the rules"),
        ("matrix_player", "A game.", "without the rules"),
        ("matrix_choose", " \n", "is empty"),
    ],
)
def test_a_template_that_drops_the_rules_is_refused_unless_it_says_so(play, server, name, text, message):
    Path(f"{name}.jinja").write_text(text)
    with pytest.raises(InputError, match=message):
        play(moderator="llm", set={"templates": "."})
    assert not server.calls
    Path(f"{name}.jinja").write_text("Choose.{# left out on purpose #}")
    assert only(play(moderator="llm", set=ONE_MOVE | {"templates": ".", "talk_rounds": 1})).error is None


def test_commas_in_a_text_setting_get_a_hint(cli):
    Path("own.py").write_text(
        "from actors import Player\nclass Named(Player):\n    bot: str = ''\n"
        "    async def act(self, ask): return ask.spec.actions[0]"
    )
    status, _, err = cli("run", "deadlock", "--player=own.py:Named", "--set=seat1.bot=a,b", "--runtime=inline")
    assert (status, "[sweep]" in err) == (0, True)


@pytest.mark.parametrize("table", ["moves", "episodes", "rounds"])
def test_a_folder_that_has_lost_a_part_says_so(play, cli, capsys, table):
    play(players="grim", seeds=3, out="out")
    lost = max(Path("out", table).glob("*.parquet"))
    lost.unlink()
    capsys.readouterr()
    load("out")
    assert f"has lost {table}/{lost.name}" in capsys.readouterr().err
    status, _, err = cli("run", "prisoners-dilemma", "--player=grim", "--seeds=4", "--out=out", "--runtime=inline")
    assert (status, lost.name in err) == (2, True)
    status, _, err = cli("report", "out")
    assert lost.name in err
    assert table == "episodes" or lost.name in Path("out/report.html").read_text()


def test_a_truncated_part_is_named_in_full(play, cli):
    out = "a-folder-with-a-long-name/" * 8
    play(players="grim", out=out)
    part = max(Path(out, "moves").glob("*.parquet"))
    part.write_bytes(part.read_bytes()[:100])
    for command in (["show", out], ["run", "prisoners-dilemma", "--player=grim", "--seeds=2", f"--out={out}"]):
        status, _, err = cli(*command)
        assert (status, str(part) in err) == (2, True)
