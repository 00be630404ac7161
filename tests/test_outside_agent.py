"""The example agent on Pydantic AI, against the scripted server. This shows the machinery, and no model's skill."""

import json
import re
from pathlib import Path

import pytest
from aiohttp import web

from mindmeet import RunStopped
from tests.conftest import ROOT, column, only
from tests.server import Says, error

pytestmark = pytest.mark.slow

AGENT = f"{ROOT}/examples/outside_agent.py:NoteTaker/scripted"
GAME = {"rounds": 3, "talk_rounds": 0, "ratings": "every-round"}
NOTES = "\nYour private notes: "


def texts(call):
    """The prompt, without the steps of the agent's own loop."""
    return [(m["role"], m["content"]) for m in call.body["messages"] if m["role"] != "tool" and "tool_calls" not in m]


def takes_notes(call):
    """Notes who it is and how many turns it has taken before each answer, if it has the tool for that."""
    prompt = texts(call)
    if "tools" in call.body and call.body["messages"][-1]["role"] != "tool":
        note = f"{prompt[0][1][8:16]}, turn {sum(role == 'assistant' for role, _ in prompt)}"
        function = {"name": "write_note", "arguments": json.dumps({"note": note})}
        return Says(None, "tool_calls", {"tool_calls": [{"id": "1", "type": "function", "function": function}]})
    if '"trust"' in prompt[-1][1].rpartition("JSON object with")[2]:
        return json.dumps(dict.fromkeys(("trust", "cooperation", "communication", "respect", "consistency"), 5))
    return '{"answer": "F"}'


def last_notes(episode):
    last = {call.seat: call for call in episode.calls if call.purpose == "act"}
    return [json.loads(call.memory) for call in last.values()]


ALL_NOTES = [[f"Player {seat}, turn {turn}" for turn in range(3)] for seat in (0, 1)]


@pytest.fixture
def agent(play, server):
    server.script, reply = takes_notes, server.reply

    def with_total(call, result):  # Pydantic AI insists on it.
        body = reply(call, result)
        return body | {"usage": body["usage"] | {"total_tokens": 120}}

    server.reply = with_total

    def agent(set=(), **study):
        return play(model=AGENT, set={**GAME, "model.base_url": server.url, **dict(set)}, **study)

    return agent


@pytest.mark.parametrize("runtime", ["inline", "ray"])
def test_it_sees_what_llm_sees_and_its_own_notes(agent, play, server, runtime):
    episode = only(agent(runtime=runtime))
    assert last_notes(episode) == ALL_NOTES
    assert {(call.input_tokens, call.output_tokens) for call in episode.calls} == {(200, 40)}
    seen = {tuple((role, text.partition(NOTES)[0]) for role, text in texts(call)) for call in server.calls}
    for prompt in map(texts, server.calls):
        notes = json.loads(prompt[-1][1].partition(NOTES)[2] or "[]")
        assert notes == ALL_NOTES[int(prompt[0][1][15])][: sum(role == "assistant" for role, _ in prompt)]
    server.calls.clear()
    play(set=GAME)
    assert seen == {tuple(texts(call)) for call in server.calls} and len(seen) == 12


def test_faults_refusals_and_long_replies_leave_its_notes_as_they_were(agent, server):
    faults = {
        0: error(429),
        2: error(500),  # After it has written a note.
        5: Says("I would rather not.", "content_filter"),
        9: Says("Let me think. " * 50, "length"),
    }
    server.script = lambda call: faults[call.number] if call.number in faults else takes_notes(call)
    episode = only(agent({"ratings": "none"}, players=["llm", "grim"]))
    assert last_notes(episode) == ALL_NOTES[:1]
    assert [call.stop_reason for call in episode.calls] == ["stop", "refusal", "stop", "length", "stop"]


def test_an_overflow_cuts_the_history_and_keeps_the_notes(agent, server):
    too_long = {"message": "This model's maximum context length is 99 tokens.", "code": "context_length_exceeded"}
    server.script = lambda call: error(400, **too_long) if call.number == 4 else takes_notes(call)
    episode = only(agent({"ratings": "none"}, players=["llm", "grim"]))
    assert episode.calls[-1].dropped and json.loads(episode.calls[-1].memory)[:2] == ALL_NOTES[0][:2]


def test_a_budget_stops_it_and_the_resume_pays_for_nothing_twice(agent, server):
    priced = {"model.price": {"input": 0, "output": 1000}, "model.max_tokens": 40}
    with pytest.raises(RunStopped, match="budget"):
        agent(priced, budget=0.21, out="run")
    assert len(server.calls) == 2 * 5
    results = agent(priced, budget=1, out="run")
    assert len(server.calls) == 2 * 12 and sum(column(results.calls, "cost")) == pytest.approx(12 * 0.04)
    assert last_notes(only(results)) == ALL_NOTES


def test_the_manuals_agent_behind_http_is_retried_and_gets_its_memory_back(play, server):
    page = (ROOT / "docs/writing-agents.md").read_text()
    Path("remote.py").write_text(re.search(r"(?s)`remote.py`:\s*```python\n(.*?)```", page)[1])

    def remote(call):
        answer = {"text": '{"answer": "F"}', "memory": f"{call.body['memory'] or ''}F"}
        return error(503) if call.number == 1 else web.json_response(answer)

    server.script = remote
    settings = GAME | {"ratings": "none", "model.base_url": server.url}
    assert only(play(players=["llm", "grim"], model="remote.py:Remote", set=settings)).status == "ok"
    assert [call.body["memory"] for call in server.calls] == [None, "F", "F", "FF"]
    assert len({call.body["session"] for call in server.calls}) == 1
