"""Whether an adapter was made for the model that is to carry it. On another, it would still load and write."""

import json
import re
from contextlib import suppress
from pathlib import Path

from actors.base.errors import InputError
from actors.models import practice_model, weights
from actors.models.adapters import BASE, CONFIG, PeftAdapter, misfit

_IN_HUB_CACHE = re.compile(r"models--([^/\\]+?)--([^/\\]+)[/\\]snapshots")
_REPOSITORY = re.compile(r"\w[\w.-]*/([\w.-]+)")
# What a repository adds to a model's name for another format of the same weights.
_PACKAGING = re.compile(r"^meta-|[-_.](?:gguf|awq|gptq|fp8|bnb|unsloth|quantized|int[48]|w\d+a\d+)\b.*")
_PRACTICE = re.compile(rf"{practice_model.NAME}-[0-9a-f]{{16}}")
_IN_LAYERS = re.compile(r".*?(?=layers\.\d)")


def check_fit(adapter: PeftAdapter, name: str, revision: str | None) -> None:
    """Raise InputError if names, or weights that are on this machine, show that the adapter has another base."""
    trained_on = str(adapter.settings.get(BASE) or "")
    names = [_model_name(trained_on), _model_name(name)]
    if None not in names:
        is_other = names[0] != names[1]
    else:
        original = _folder_here(trained_on, None)
        folder = original and _folder_here(name, revision)
        is_other = bool(original and folder and _sampled(folder) != _sampled(original))
    if is_other:
        raise InputError(
            f"the adapter {adapter.folder} was trained on {trained_on}, not on {weights.base_name(name)}. Name that "
            f"model. If the two are the same, correct {BASE} in the adapter's {CONFIG}."
        )
    check_shapes(adapter, name, revision)


def check_shapes(adapter: PeftAdapter, name: str, revision: str | None) -> None:
    """Raise InputError if the model's safetensors are on this machine, and lack one that the adapter changes."""
    from safetensors import safe_open

    # Planning does not wait for the practice model to be merged.
    folder = _folder_here(practice_model.BASE_MODEL if name == practice_model.NAME else name, revision)
    if not folder or json.loads((folder / "config.json").read_bytes()).get("quantization_config"):
        return
    shapes = set()
    for shard in folder.glob("*.safetensors"):
        with safe_open(shard, "numpy") as file:
            shapes |= {(_IN_LAYERS.sub("", key, 1), *file.get_slice(key).get_shape()) for key in file.keys()}  # noqa: SIM118
    for tensor, shape in adapter.shapes.items():
        if (_IN_LAYERS.sub("", tensor, 1), *shape) not in shapes:
            raise misfit(adapter.folder, name, f"its {tensor} has no match there")


def portable_name(name: str) -> str:
    """Return a model's name without its location. A folder of the hub's cache gives its repository."""
    cached = _IN_HUB_CACHE.search(name)
    return f"{cached[1]}/{cached[2]}" if cached else weights.served_name(name)


def _model_name(name: str) -> str | None:
    """Return what the model is called in any format, or None for a path that does not say."""
    name = portable_name(name)
    if name in (practice_model.NAME, *practice_model.SPECS):
        return weights.base_name(practice_model.NAME)
    if _PRACTICE.fullmatch(name):
        return name
    repository = None if Path(name).is_dir() else _REPOSITORY.match(name)
    return _PACKAGING.sub("", repository[1].lower()) if repository else None


def _folder_here(name: str, revision: str | None) -> Path | None:
    if practice_model.NAME in name and _model_name(name) == _model_name(practice_model.NAME):
        return weights.fetch(practice_model.NAME)
    if name and weights.is_complete(Path(name)):
        return Path(name)
    with suppress(InputError):  # It is no repository.
        return weights.cached_folder(name, revision)
    return None


def _sampled(folder: Path) -> list[str]:
    return sorted(map(weights.fingerprint, folder.glob("*.safetensors")))
