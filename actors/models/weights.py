"""Finding a model's weights: in a folder, in the Hugging Face cache, or by download."""

import hashlib
import json
import os
from pathlib import Path

from actors.errors import InputError

_FILES = ["*.json", "*.safetensors", "*.jinja", "tokenizer.model"]
_SAMPLE_BYTES = 1 << 16


def is_folder(name: str) -> bool:
    """Planning makes a folder's path absolute, which no repository's name is."""
    return Path(name).is_absolute()


def served_name(name: str) -> str:
    """A folder's place on this machine is no part of a result."""
    return Path(name).name if is_folder(name) else name


def fetch(name: str) -> Path:
    """The folder of the weights. The hub is contacted only if the cache lacks them."""
    folder = Path(name) if is_folder(name) else _from_hub(name)
    if not _is_whole(folder):
        raise InputError(f"{name} is not a whole model: it needs config.json, tokenizer.json and .safetensors weights.")
    return folder


def fingerprint(folder: Path) -> str:
    """Tells checkpoints apart, wherever they lie, without reading gigabytes: 16 samples of each file."""
    digest = hashlib.sha256()
    for path in sorted(path for pattern in (*_FILES, "*.bin", "*.gguf", "*.pt") for path in folder.glob(pattern)):
        size = path.stat().st_size
        digest.update(f"{path.name} {size}".encode())
        with path.open("rb") as file:
            for offset in range(0, size, max(size // 16, _SAMPLE_BYTES)):
                file.seek(offset)
                digest.update(file.read(_SAMPLE_BYTES))
    return digest.hexdigest()


def _from_hub(repository: str) -> Path:
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    from huggingface_hub import constants, snapshot_download, try_to_load_from_cache

    constants.HF_HUB_DISABLE_TELEMETRY = True  # in case the user's code imported the library first
    try:
        cached = try_to_load_from_cache(repository, "config.json")
        if isinstance(cached, str) and _is_whole(Path(cached).parent):
            return Path(cached).parent
        return Path(snapshot_download(repository, allow_patterns=_FILES))
    except Exception as error:  # The hub client raises its own, its HTTP library's and the system's errors.
        cause = " ".join(str(error).split())[:200]
        raise InputError(
            f"local/{repository} is no folder, and could not be downloaded from huggingface.co ({cause}). "
            "Check the name, the network, and HF_TOKEN if the model is gated."
        ) from None


def _is_whole(folder: Path) -> bool:
    index = folder / "model.safetensors.index.json"
    shards = json.loads(index.read_bytes())["weight_map"].values() if index.exists() else ()
    needed = {"config.json", "tokenizer.json", "tokenizer_config.json", *shards}
    return any(folder.glob("*.safetensors")) and all((folder / name).exists() for name in needed)
