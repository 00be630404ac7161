"""Adapters as arms: their ids, names and refusals, and what a stand-in for vLLM is asked."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from actors.models import practice_model, weights
from simulator import InputError, Study, export, fork, load, replay
from simulator.study.plan import plan
from tests.actors.models.test_vllm_engine import last  # noqa: F401
from tests.conftest import ONE_MOVE, column, rows
from tests.tiny_models import WIDTH, tiny_adapter, tiny_model


@pytest.fixture(autouse=True)
def own_cache(monkeypatch, tmp_path):
    monkeypatch.setattr(weights, "cache_folder", lambda: tmp_path / "cache")


def condition(adapter, model="local/owner/model"):
    settings = {"model.adapter": adapter} if adapter else {}
    return plan(Study(scenario="deadlock", model=model, set=settings)).arms[0].condition


def test_an_id_follows_the_adapters_contents_and_nothing_else(tmp_path):
    first = condition(tiny_adapter(tmp_path / "a", target_modules=["q", "k"], base_model_name_or_path="/here/model"))
    moved = tiny_adapter(tmp_path / "b/checkpoint-5", target_modules=["k", "q"], base_model_name_or_path="/there/model")
    (moved / "optimizer.pt").write_text("state")
    assert condition(moved) == first != condition(None) == condition("none")
    content = bytearray((moved / "adapter_model.safetensors").read_bytes())
    content[len(content) // 3] ^= 1
    (moved / "adapter_model.safetensors").write_bytes(content)
    assert first != condition(moved)
    assert condition(tiny_adapter(tmp_path / "c")) != condition(tiny_adapter(tmp_path / "d", lora_alpha=9))


def test_the_practice_models_id_follows_its_adapter(tmp_path, monkeypatch):
    found = set()
    for name, seed in (("a", 0), ("b", 0), ("c", 1)):
        monkeypatch.setattr(practice_model, "ADAPTER", tiny_adapter(tmp_path / name, seed))
        found.add(condition(None, "local/practice"))
    assert len(found) == 2


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"use_dora": True}, "has use_dora=True"),
        ({"modules_to_save": ["lm_head"]}, "has modules_to_save"),
        ({"alpha_pattern": {"q_proj": 2}}, "has alpha_pattern"),
        ({"init_lora_weights": "pissa"}, "has init_lora_weights='pissa'"),
        ({"peft_type": "IA3"}, "has peft_type='IA3'"),
        ({"tensors": {"base_model.model.model.embed_tokens.lora_embedding_A": np.ones(1)}}, "the tensor .*embed"),
        ({"lora_alpha": None}, "is damaged"),
        ({"base_model_name_or_path": "owner/model-instruct"}, "trained on owner/model-instruct, not on owner/model"),
        ({"base_model_name_or_path": "/hub/models--owner--other/snapshots/12fd"}, "not on owner/model"),
        ({"base_model_name_or_path": "/cache/practice-0123456789abcdef"}, "not on owner/model"),
    ],
)
def test_what_would_be_dropped_or_is_for_another_base_is_refused(tmp_path, settings, cause):
    with pytest.raises(InputError, match=cause):
        condition(tiny_adapter(tmp_path / "a", **settings), "vllm/owner/model")


def test_a_base_is_known_by_its_weights_or_by_its_name_in_any_format(tmp_path):
    own, other = (tiny_model(tmp_path / name, seed, can_speak=False) for seed, name in enumerate(("own", "other")))
    adapter = tiny_adapter(tmp_path / "a", base_model_name_or_path=str(own))
    assert condition(adapter, f"local/{shutil.copytree(own, tmp_path / 'copy')}")
    assert condition(tiny_adapter(tmp_path / "b", base_model_name_or_path="owner/Model"), "local/else/model-GGUF:Q4_0")
    with pytest.raises(InputError, match="not on other"):
        condition(adapter, f"local/{other}")
    with pytest.raises(InputError, match=r"layers\.2\.mlp\.up_proj\.weight has no match"):
        condition(tiny_adapter(tmp_path / "c", 0, {"model.layers.2.mlp.up_proj": (2 * WIDTH, WIDTH)}), f"vllm/{own}")


def test_other_mistakes_say_what_to_name(tmp_path):
    adapter = tiny_adapter(tmp_path / "run/checkpoint-5")
    with pytest.raises(InputError, match=r"Name one of: .*run/checkpoint-5"):
        condition(adapter.parent)
    with pytest.raises(InputError, match="take no adapter, which is for local/ and vllm/"):
        condition(adapter, "openai/any")
    with pytest.raises(InputError, match="vllm/ takes an adapter's folder"):
        condition(shutil.copy(adapter / "adapter_model.safetensors", tmp_path / "lora.gguf"), "vllm/m")
    with pytest.raises(InputError, match="is an adapter"):
        condition(None, f"local/{adapter}")
    assert condition(adapter / "adapter_model.safetensors") == condition(adapter)


@pytest.mark.slow
@pytest.mark.usefixtures("last")
def test_checkpoints_are_arms_on_one_engine_and_survive_forks_and_bundles(tmp_path, cli):
    for step, rank in ((1, 4), (2, 12)):
        tiny_adapter(tmp_path / f"coach/checkpoint-{step}", step, r=rank, base_model_name_or_path=str(tmp_path / "m"))
    command = ["run", "deadlock", "--model", "vllm/m", "--runtime", "inline", "--out", "run", "--seeds", 2]
    command += [f"--set={key}={value}" for key, value in ONE_MOVE.items()]
    assert cli(*command)[0] == 0
    sweep = f"--set=seat0.model.adapter=coach/checkpoint-1,{tmp_path}/coach/checkpoint-2"
    Path("log").unlink()
    assert cli(*command, sweep)[0] == 0
    events = [json.loads(line) for line in Path("log").read_text().splitlines()]
    (loaded,) = (event["arguments"] for event in events if event["event"] == "load")
    assert (loaded["enable_lora"], loaded["max_lora_rank"], loaded["max_loras"]) == (True, 16, 2)
    sent = {e["seed"]: e["reasoning"].get("lora_request", {}).get("name") for e in events if e["event"] == "generate"}
    results = load("run")
    calls = [call for call in results.calls.to_pylist() if call["seed"] in sent]
    assert {call["model"] for call in calls if call["seat"] == 1} == {"m"}
    assert all(call["model"] == f"m+{sent[call['seed']]}" for call in calls if call["seat"] == 0)
    assert len(set(sent.values())) == 3
    effects = results.effects("u_star", "seat0.model.adapter").to_pylist()
    assert [(row["value"], row["control"]) for row in effects] == [(f"coach/checkpoint-{n}", "none") for n in (1, 2)]
    assert str(tmp_path) not in str(rows(results))

    episode = list(results)[-1]
    assert episode.models[0].startswith("vllm/m+coach/checkpoint-2@")
    branches = fork("run", episode.episode, at=0, move=(1, "cooperate"), times=1, runtime="inline")
    assert set(column(branches.calls, "model")) <= {call.model for call in episode.calls}
    export("run", "bundle", format="bundle")
    assert not [file for file in Path("bundle").rglob("*.*") if str(tmp_path).encode() in file.read_bytes()]
    anew = plan(Study.from_file("bundle/study.toml"))
    assert {arm.condition for arm in anew.arms} == set(column(results.episodes, "condition"))

    tiny_adapter(tmp_path / "coach/checkpoint-2", 3)
    status, _, error = cli(*command, sweep)
    assert (status, "--pay-again" in error) == (2, True)
    assert cli(*command, sweep, "--pay-again")[0] == 0
    shutil.rmtree("coach")
    assert rows(replay("bundle", "replayed")) == rows(results)
