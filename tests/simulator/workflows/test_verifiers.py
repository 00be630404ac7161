"""Our environment in the real runner of verifiers, which needs an environment of its own.

echo 'openai>=3.76' > override.txt
uv venv vf && uv pip install -p vf --override override.txt verifiers==0.4.0 renderers==0.1.12 -e .
PATH=$PATH:$PWD/vf/bin uv run pytest -m slow tests/simulator/workflows/test_verifiers.py
"""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from aiohttp import web

from mindmeet import load
from tests.conftest import ROOT
from tests.server import Says, error

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not shutil.which("vf-eval"), reason="needs verifiers")]


def test_the_runner_sends_a_studys_prompts_and_records_the_rewards(server, tmp_path):
    def script(call):
        reply = json.dumps({"explanation": "Secret.", "answer": "FJ"[call.number % 2]})
        body = server.reply(call, {0: "I give up.", 1: Says(reply, "length")}.get(call.number, reply))
        body["usage"]["total_tokens"] = 120
        return error(400) if call.number == 2 else web.json_response(body)

    server.script = script
    Path("study.toml").write_text(
        'scenario = "chicken"\nplayers = "random"\nseeds = "3..4"\n[set]\nrounds = 3\ntalk_rounds = 0\nratings = "none"'
    )
    command = ["vf-eval", "mindmeet-verifiers", "--env.taskset.scenario", "study.toml", "--env.taskset.out", "run"]
    command += ["-m", "scripted", "--client.base-url", server.url, "--client.api-key-var", "OPENAI_API_KEY"]
    command += ["-r", "3", "--no-push", "--no-rich", "-o", "outputs"]
    environment = os.environ | {"HOME": str(tmp_path), "PYTHONPATH": str(ROOT)}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=170, check=False)
    assert done.returncode == 0, done.stderr

    (path,) = Path("outputs").glob("*/traces.jsonl")
    episodes = [json.loads(line) for line in path.read_text().splitlines()]
    traces = [trace for episode in episodes if episode["ok"] for trace in episode["traces"]]
    rewards = {trace["info"]["episode"]: trace["rewards"]["reward"]["score"] for trace in traces}
    stored = list(load("run"))
    assert (len(episodes), sorted(episode.status for episode in stored)) == (6, ["failed"] * 2 + ["ok"] * 3)
    assert rewards == {episode.episode: episode.payoffs[0] if episode.payoffs else -1 for episode in stored}
    asked = {str([(m["role"], m["text"]) for m in call.messages]) for episode in stored for call in episode.calls}
    sent = {str([(m["role"], m["content"]) for m in call.messages]) for call in server.calls}
    assert asked <= sent and len(server.calls) == 12 and "Secret" not in str(sent)
