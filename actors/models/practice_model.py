"""The practice model: a small model of Hugging Face's, with the adapter that comes with mindmeet."""

import shutil
from pathlib import Path

from actors.models.adapters import PeftAdapter, adapter_digest

NAME = "practice"
BASE_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
ADAPTER = Path(__file__).with_name("practice")
SPECS = (f"local/{NAME}", f"vllm/{NAME}")
# The name of the policy in the rollouts of a training that starts from it.
IN_TRAINING = f"{NAME}-in-training"
NOTICE = "The practice model was trained here to practise on, and its results are no evidence about other models."


def digest() -> str:
    return adapter_digest(ADAPTER)


def write_merged(base: Path, target: Path) -> None:
    """Write the base with the adapter added to its weights, as a folder that any engine or trainer loads."""
    import ml_dtypes  # noqa: F401  (teaches NumPy bfloat16)
    from safetensors.numpy import load_file, save_file

    adapter, tensors = PeftAdapter(ADAPTER), load_file(base / "model.safetensors")
    for name in adapter.shapes:
        # Products of float16 add up exactly in float64, in any order, so all machines agree.
        a, b = (factor.astype("float64") for factor in adapter.factors(name))
        # The base's own bfloat16 would round much of the change away.
        tensors[name] = (tensors[name].astype("float64") + adapter.scale * (b @ a)).astype("float16")
    target.mkdir()
    save_file(tensors, target / "model.safetensors", {"format": "pt"})
    for file in base.glob("*.json"):
        shutil.copyfile(file, target / file.name)
    # A model's fingerprint only samples its weights, and must still tell two adapters apart.
    (target / "practice.json").write_text(f'"{digest()}"')
