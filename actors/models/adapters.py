"""LoRA adapters, as PEFT saves them or as GGUF files.

Whatever is not plain LoRA on a model's layers is refused, since an engine that drops it still writes fluent text.
"""

import hashlib
import json
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from actors.base.errors import InputError

if TYPE_CHECKING:
    from numpy.typing import NDArray

CONFIG, WEIGHTS = "adapter_config.json", "adapter_model.safetensors"
BASE = "base_model_name_or_path"
NO_ADAPTER = "none"

_TENSOR = re.compile(r"base_model\.model\.(.*\.layers\.\d+\..*)\.lora_[AB]\.weight")
_FEATURES = re.compile(
    r"use_(?!rslora).*|(?:rank|alpha)_pattern|(?:arrow|kasa)_config|modules_to_save|trainable_token_indices|lora_bias"
    r"|fan_in_fan_out|layer_replication|alora_invocation_tokens|target_parameters"
)
# The other ways to start an adapter, such as PiSSA, also change the base's weights.
_PLAIN_STARTS = (True, False, "gaussian", "eva", "orthogonal")
# Names that say little without that of the folder above.
_GENERIC_NAME = re.compile(r"checkpoints?[-_]?\d*|adapter|final|best|last")


def adapter_name(path: Path) -> str:
    """Return a short name for the adapter, which does not say where it is on this machine."""
    return f"{adapter_name(path.parent)}/{path.name}" if _GENERIC_NAME.fullmatch(path.name) else path.name


def misfit(adapter: Path, model: str, cause: str) -> InputError:
    return InputError(f"the adapter {adapter} does not fit {model}: {cause}. Name the model that it was trained on.")


def adapter_files(path: Path) -> list[Path]:
    """Return the files that make an adapter. A trainer's checkpoint also holds others, such as its optimiser."""
    return [path] if path.is_file() else [path / CONFIG, path / WEIGHTS]


def adapter_digest(path: Path) -> str:
    """Hash all of an adapter's weights and settings, wherever it and its base are."""
    found = [file.stat() for file in adapter_files(path) if file.is_file()]
    return _digest(path, *((status.st_ctime_ns, status.st_size) for status in found))


@cache  # Planning asks for every seat of every arm.
def _digest(path: Path, *_versions: tuple[int, int]) -> str:
    settings = {} if path.is_file() else PeftAdapter(path).settings
    # PEFT writes its sets in any order.
    ordered = {name: sorted(value, key=str) if isinstance(value, list) else value for name, value in settings.items()}
    with adapter_files(path)[-1].open("rb") as file:
        text = json.dumps(ordered | {BASE: None}, sort_keys=True) + hashlib.file_digest(file, "sha256").hexdigest()
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def require_unchanged(path: Path, digest: str) -> None:
    """Raise InputError if the adapter is no longer the one that episodes' ids were made from."""
    if adapter_digest(path) != digest:
        raise InputError(f"the adapter {path} has changed since the run began. Name a checkpoint that stays as it is.")


def read_adapter(folder: Path, digest: str) -> dict[str, bytes]:
    """Return the contents of the adapter's files, by name."""
    contents = {file.name: file.read_bytes() for file in adapter_files(folder)}
    require_unchanged(folder, digest)
    return contents


class PeftAdapter:
    """A folder that PEFT has saved. Creating it raises InputError unless it holds plain LoRA."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        if missing := [file.name for file in adapter_files(folder) if not file.is_file()]:
            inner = sorted(str(file.parent) for file in folder.glob(f"*/{WEIGHTS}"))
            advice = f"Name one of: {', '.join(inner[:10])}." if inner else "Name a folder that PEFT or TRL has saved."
            raise InputError(f"{folder} is no adapter, since it lacks {' and '.join(missing)}. {advice}")
        with self._reading() as file:
            self.settings: dict[str, Any] = json.loads((folder / CONFIG).read_bytes())
            shapes = {name: file.get_slice(name).get_shape() for name in file.keys()}  # noqa: SIM118
            if feature := self._unsupported_feature(list(shapes)):
                raise InputError(
                    f"the adapter {folder} has {feature}, and only plain LoRA on a model's layers can be played. "
                    "Merge it into its base with PEFT's merge_and_unload, and name that folder as the model."
                )
            self.rank: int = self.settings["r"]
            root = math.sqrt(self.rank) if self.settings.get("use_rslora") else self.rank
            self.scale: float = self.settings["lora_alpha"] / root
            # Those of the base's tensors that it changes.
            self.shapes: dict[str, tuple[int, int]] = {}
            for module in sorted({_TENSOR.sub(r"\1", name) for name in shapes}):
                (rank_a, inputs), (outputs, rank_b) = (shapes[name] for name in _factor_names(module))
                if not rank_a == rank_b == self.rank:
                    raise ValueError(f"r is {self.rank}, but {module} has rank {rank_a}")
                self.shapes[f"{module}.weight"] = outputs, inputs

    def factors(self, tensor: str) -> "tuple[NDArray[Any], NDArray[Any]]":
        """Return A and B, where the adapter adds `scale * B @ A` to this tensor of its base."""
        import ml_dtypes  # noqa: F401  (teaches NumPy bfloat16)

        with self._reading() as file:
            a, b = (file.get_tensor(name).astype("float32") for name in _factor_names(tensor.removesuffix(".weight")))
        return a, b

    def _unsupported_feature(self, tensors: list[str]) -> str | None:
        usual = {"peft_type": ("LORA",), "bias": ("none",), "init_lora_weights": _PLAIN_STARTS}
        for name, value in self.settings.items():
            if value not in usual[name] if name in usual else value and _FEATURES.fullmatch(name):
                return f"{name}={value!r:.60}"
        others = (f"the tensor {name}" for name in tensors if not _TENSOR.fullmatch(name))
        return next(others, None) if tensors else "no tensors"

    @contextmanager
    def _reading(self) -> Iterator[Any]:
        from safetensors import SafetensorError, safe_open

        try:
            with safe_open(self.folder / WEIGHTS, "numpy") as file:
                yield file
        except InputError:
            raise
        except (SafetensorError, OSError, ValueError, LookupError, TypeError, AttributeError, ArithmeticError) as error:
            raise InputError(f"the adapter {self.folder} is damaged ({error!r}). Save or copy it again.") from None


def _factor_names(module: str) -> list[str]:
    return [f"base_model.model.{module}.lora_{factor}.weight" for factor in "AB"]
