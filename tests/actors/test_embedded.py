"""The real engine, on the smallest model."""

import asyncio
import json
import re

import pytest

from actors import Text
from actors.models import embedded
from actors.models.base import ChatMessage, PermanentError, Request
from actors.models.config import ModelConfig
from actors.models.embedded import Embedded

SMALLEST = "local/HuggingFaceTB/SmolLM2-135M-Instruct"


def complete(text, seed=0, max_tokens=200, spec=SMALLEST):
    request = Request((ChatMessage("user", text),), Text()._schema(0), seed, max_tokens, temperature=1.0)
    return asyncio.run(Embedded(ModelConfig(spec=spec)).complete(request))


def test_fresh_engines_with_different_seeds_are_not_copies_of_each_other():
    first, again, second = (complete("Tell me a story.", seed, max_tokens=30).text for seed in (1, 1, 40))
    assert first == again != second


def test_the_grammar_allows_no_character_that_json_would_escape():
    allowed = [chr(code) for code in range(256) if re.fullmatch(embedded._within(40), f"a{chr(code)}b")]
    assert {" ", "é", "."} < set(allowed)
    assert [c for c in allowed if json.dumps(c, ensure_ascii=False) != f'"{c}"'] == []


def test_a_cut_off_and_an_overflow_are_told_apart():
    assert complete("Tell me a story.", max_tokens=3).stop_reason == "length"
    assert complete("word " * 9000).stop_reason == "overflow"


def test_an_engine_that_has_grown_is_reloaded_with_an_empty_cache(monkeypatch):
    model = Embedded(ModelConfig(spec=SMALLEST))

    def cached(words):
        request = Request((ChatMessage("user", "word " * words),), Text()._schema(0), 0, 2)
        return asyncio.run(model.complete(request)).cached_tokens or 0

    monkeypatch.setattr(embedded, "_LEAST_CALLS_PER_LOAD", 2)
    assert cached(60) < 60 < min(cached(65), cached(70))
    monkeypatch.setattr(embedded, "_resident_bytes", lambda: 1 << 50)
    assert cached(75) < 60 < cached(80)


def test_a_folder_that_is_no_model_stops_the_run_with_one_line(tmp_path):
    for file in ("config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"):
        (tmp_path / file).write_text("{}")
    with pytest.raises(PermanentError, match=r"\A[^\n]*cannot be run[^\n]*\Z"):
        complete("Hello", spec=f"local/{tmp_path}")
