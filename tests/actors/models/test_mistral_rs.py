"""The real engine for models that cannot be converted, on the smallest model."""

import asyncio
import json
import re
import shutil
import sys

import pytest

from actors import Text
from actors.models import weights
from actors.models.config import ModelConfig
from actors.models.local import grammar, mistral_rs
from actors.models.local.mistral_rs import MistralRs
from actors.models.local.preparation import prepare
from actors.models.provider import ChatMessage, PermanentError, Request
from simulator import InputError, Study
from simulator.study.plan import plan, stored_arm
from simulator.study.stored.rebuild import rebuild_arms
from tests.conftest import ONE_MOVE, only

pytestmark = pytest.mark.slow

SMALLEST = "local/HuggingFaceTB/SmolLM2-135M-Instruct"


def engine_of(spec):
    config = ModelConfig(spec=spec, backend="mistral.rs")
    return MistralRs(config, prepare(config))


def complete(text, seed=0, max_tokens=200, spec=SMALLEST):
    request = Request((ChatMessage("user", text),), Text().json_schema(0), seed, max_tokens, temperature=1.0)
    return asyncio.run(engine_of(spec).complete(request))


def test_fresh_engines_with_different_seeds_are_not_copies_of_each_other():
    first, again, second = (complete("Tell me a story.", seed, max_tokens=30).text for seed in (1, 1, 40))
    assert first == again != second


def test_the_grammar_allows_no_character_that_json_would_escape():
    allowed = [chr(code) for code in range(256) if re.fullmatch(grammar._well_within(40), f"a{chr(code)}b")]
    assert {" ", "é", "."} < set(allowed)
    assert [c for c in allowed if json.dumps(c, ensure_ascii=False) != f'"{c}"'] == []


def test_a_cut_off_and_an_overflow_are_told_apart():
    assert complete("Tell me a story.", max_tokens=3).stop_reason == "length"
    assert complete("word " * 9000).stop_reason == "overflow"


def test_an_engine_that_has_grown_is_reloaded_with_an_empty_cache(monkeypatch):
    model = engine_of(SMALLEST)

    def cached(words):
        request = Request((ChatMessage("user", "word " * words),), Text().json_schema(0), 0, 2)
        return asyncio.run(model.complete(request)).cached_tokens or 0

    monkeypatch.setattr(mistral_rs, "_LEAST_CALLS_PER_LOAD", 2)
    assert cached(60) < 60 < min(cached(65), cached(70))
    monkeypatch.setattr(mistral_rs, "_resident_bytes", lambda: 1 << 50)
    assert cached(75) < 60 < cached(80)


def test_a_folder_that_is_no_model_stops_the_run_with_one_line(tmp_path):
    for file in ("config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"):
        (tmp_path / file).write_text("{}")
    with pytest.raises(PermanentError, match=r"\A[^\n]*cannot be run[^\n]*\Z"):
        complete("Hello", spec=f"local/{tmp_path}")


def test_a_model_that_cannot_be_converted_runs_here_or_says_how_to(play, tmp_path, monkeypatch):
    shutil.copytree(weights.fetch(SMALLEST.partition("/")[2]), "model")
    tokenizer = json.loads((tmp_path / "model/tokenizer.json").read_text())
    tokenizer["pre_tokenizer"]["pretokenizers"][0]["individual_digits"] = False
    (tmp_path / "model/tokenizer.json").write_text(json.dumps(tokenizer))
    study = {"model": "local/model", "players": ["llm", "grim"], "set": ONE_MOVE | {"explanation_words": 0}}
    assert only(play(**study)).settings["seat0.model.backend"] == "mistral.rs"
    with pytest.raises(InputError, match="no token probabilities"):
        play(**study | {"set": {"decide": "probabilities"}})
    monkeypatch.setitem(sys.modules, "mistralrs", None)
    with pytest.raises(InputError, match=r"splits text.*uv sync --extra mistralrs"):
        play(**study)


def test_an_arm_that_format_1_stored_is_rebuilt_on_its_own_engine():
    (arm,) = plan(Study(scenario="deadlock", set={"model.backend": "mistral.rs"})).arms
    stored = stored_arm(arm)
    stored.settings = {key: value for key, value in stored.settings.items() if not key.endswith("backend")}
    stored.recipe.models = {place: {"spec": SMALLEST} for place in stored.recipe.models}
    assert rebuild_arms(stored, arm.condition, [], {}, None, None)[0].condition == arm.condition
