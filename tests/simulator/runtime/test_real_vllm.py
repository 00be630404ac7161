"""The real vLLM engine in a Ray actor. It is opt-in."""

import json
import os

import pytest

from actors.models.vllm_setup import is_cpu_build
from tests.actors.models.test_adapters import RULES, first_tokens
from tests.conftest import ONE_MOVE, column
from tests.tiny_models import tiny_adapter, tiny_model

pytestmark = pytest.mark.slow

MODEL = os.environ.get("MINDMEET_TEST_VLLM")
ON_A_CPU = {"dtype": "float32", "enforce_eager": True, "kv_cache_memory_bytes": 1 << 30, "gpu_memory_utilization": 0.25}


@pytest.mark.skipif(not MODEL, reason="set MINDMEET_TEST_VLLM to a model's name, where vLLM is installed")
@pytest.mark.timeout(3600)
def test_hm_plays_on_the_real_engine_and_its_predictions_hit_the_prefix_cache(play):
    engine = {"max_num_seqs": 16} | (ON_A_CPU if is_cpu_build() else {})
    results = play(
        "rock-paper-scissors",
        runtime="ray",
        model=f"vllm/{MODEL}",
        sweep={"players": [["hm", "tit-for-tat"], ["hm", "rps-7"]]},
        set={"rounds": 30, "hm.explanation_words": 0, "model.engine": engine},
    )
    assert column(results.episodes, "status") == ["ok", "ok"]
    for episode in results:
        predictions = [call for call in episode.calls if call.role == "predictor"]
        share = sum(call.cached_tokens for call in predictions) / sum(call.input_tokens for call in predictions)
        reasks = sum(call.reask > 0 for call in episode.calls)
        print(
            f"{episode.arm}: {len(episode.calls)} calls, {reasks} re-asks, "
            f"{len(predictions)} predictions, {share:.1%} cached"
        )
        assert len(episode.hypotheses) >= 29
        assert share >= 0.7


@pytest.mark.skipif(not MODEL, reason="set MINDMEET_TEST_VLLM to a model's name, where vLLM is installed")
@pytest.mark.timeout(3600)
def test_probabilities_and_a_reasoning_parser_on_the_real_engine(play):
    """Granite's parser needs no special tokens, so any model loads with it."""
    engine = {"reasoning_parser": "granite"}
    settings = {"model.engine": engine | (ON_A_CPU if is_cpu_build() else {}), "model.max_tokens": 24}
    settings |= {"explanation_words": 0, "on_invalid": "random", "reasks": 0, "model.extra_body": {"top_k": 50}}
    arms = [
        {"name": "bound", "set": {"model.reasoning_effort": "none"}},
        {"name": "thinking", "set": {}},
        {"name": "drawn", "set": {"decide": "probabilities"}},
    ]
    study = {"players": ["llm", "grim"], "set": ONE_MOVE | settings, "arms": arms}
    bound, thinking, drawn = play(runtime="ray", model=f"vllm/{MODEL}", **study)
    print([episode.calls[0].reply for episode in (bound, thinking)], drawn.moves[0])
    assert json.loads(bound.calls[0].reply) == {"answer": bound.moves[0].label}
    assert thinking.status == "ok"
    assert sum(dict(drawn.moves[0].probabilities).values()) == pytest.approx(1)


@pytest.mark.skipif(not MODEL, reason="set MINDMEET_TEST_VLLM to a model's name, where vLLM is installed")
@pytest.mark.timeout(3600)
def test_adapters_share_the_real_engine_and_give_the_probabilities_of_llama_cpp(tmp_path, monkeypatch):
    """Its model is a tiny random one, whatever the variable names."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    base = tiny_model(tmp_path / "base")
    adapters = [None, tiny_adapter(tmp_path / "a"), tiny_adapter(tmp_path / "b", 1, r=16, use_rslora=True)]
    questions = [(at, RULES * 3) for at in (1, 2, 0, 1)]
    engine = ON_A_CPU | {"kv_cache_memory_bytes": 1 << 26, "max_num_seqs": 4} if is_cpu_build() else {}
    theirs = first_tokens(base, adapters, questions, quantisation="F32")
    ours = first_tokens(base, adapters, questions, provider="vllm", engine=engine)
    for own, other in zip(ours, theirs, strict=True):
        print(own.model, own.cached_tokens, own.logprobs[:3], other.logprobs[:3])
    assert [bool(reply.cached_tokens) for reply in ours] == [False, False, False, True]
    for own, other in zip(ours, theirs, strict=True):
        assert own.model == other.model
        assert dict(own.logprobs)[other.logprobs[0][0]] == pytest.approx(other.logprobs[0][1], abs=0.1)
