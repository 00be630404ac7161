"""The real vLLM engine in a Ray actor. Opt-in: see "Proof" in docs/vllm.md."""

import os

import pytest

from actors.models.vllm_engine import is_cpu_build
from tests.conftest import column

MODEL = os.environ.get("MINDMEET_TEST_VLLM")
ON_A_CPU = {"dtype": "float32", "enforce_eager": True, "kv_cache_memory_bytes": 1 << 30, "gpu_memory_utilization": 0.25}


@pytest.mark.skipif(not MODEL, reason="set MINDMEET_TEST_VLLM to a model's name, where vLLM is installed")
@pytest.mark.timeout(3600)
def test_hm_plays_on_the_real_engine_and_its_predictions_hit_the_prefix_cache(play):
    engine = {"max_model_len": 4096, "max_num_seqs": 16} | (ON_A_CPU if is_cpu_build() else {})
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
