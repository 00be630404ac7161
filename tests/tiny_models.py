"""Random models of two layers, and random adapters for them, as transformers and PEFT save them."""

import json
import shutil

import numpy as np
from safetensors.numpy import save_file

from actors.models import practice_model, weights

WIDTH, LAYERS, VOCABULARY = 128, 2, 49152
SHAPES = {
    "self_attn.q_proj": (WIDTH, WIDTH),
    "self_attn.k_proj": (WIDTH // 2, WIDTH),
    "self_attn.v_proj": (WIDTH // 2, WIDTH),
    "self_attn.o_proj": (WIDTH, WIDTH),
    "mlp.gate_proj": (2 * WIDTH, WIDTH),
    "mlp.up_proj": (2 * WIDTH, WIDTH),
    "mlp.down_proj": (WIDTH, 2 * WIDTH),
}
MODULES = {f"model.layers.{layer}.{name}": shape for layer in range(LAYERS) for name, shape in SHAPES.items()}
CONFIG = {
    "architectures": ["LlamaForCausalLM"],
    "model_type": "llama",
    "hidden_size": WIDTH,
    "intermediate_size": 2 * WIDTH,
    "num_hidden_layers": LAYERS,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "vocab_size": VOCABULARY,
    "max_position_embeddings": 4096,
    "rms_norm_eps": 1e-5,
    "tie_word_embeddings": True,
    "bos_token_id": 1,
    "eos_token_id": 2,
}


def tiny_model(folder, seed=0, can_speak=True):
    """Unless it can speak, it has no vocabulary, and is only good for planning."""
    folder.mkdir(parents=True)
    rng = np.random.default_rng(seed)
    shapes = MODULES | {"model.embed_tokens": (VOCABULARY if can_speak else 1, WIDTH)}
    tensors = {f"{name}.weight": rng.normal(0, 0.1, shape).astype("float32") for name, shape in shapes.items()}
    norms = [f"layers.{layer}.{name}_layernorm" for layer in range(LAYERS) for name in ("input", "post_attention")]
    tensors |= {f"model.{name}.weight": np.ones(WIDTH, "float32") for name in ("norm", *norms)}
    save_file(tensors, folder / "model.safetensors", {"format": "pt"})
    (folder / "config.json").write_text(json.dumps(CONFIG))
    for name in ("tokenizer.json", "tokenizer_config.json"):
        if can_speak:
            shutil.copyfile(weights.fetch(practice_model.BASE_MODEL) / name, folder / name)
        else:
            (folder / name).write_text("{}")
    return folder


def tiny_adapter(folder, seed=0, modules=MODULES, tensors=(), **settings):
    folder.mkdir(parents=True, exist_ok=True)
    rng, rank, factors = np.random.default_rng(seed), settings.get("r", 4), dict(tensors)
    for name, (outputs, inputs) in modules.items():
        for factor, shape in (("A", (rank, inputs)), ("B", (outputs, rank))):
            factors[f"base_model.model.{name}.lora_{factor}.weight"] = rng.normal(0, 0.1, shape).astype("float16")
    save_file(factors, folder / "adapter_model.safetensors", {"format": "pt"})
    targets = sorted({name.rpartition(".")[2] for name in modules})
    usual = {"peft_type": "LORA", "task_type": "CAUSAL_LM", "r": rank, "lora_alpha": 8, "target_modules": targets}
    (folder / "adapter_config.json").write_text(json.dumps(usual | settings))
    return folder
