"""The models that we run ourselves, and their weights: in a folder, or from Hugging Face."""

import hashlib
import json
import os
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, ClassVar

from msgspec import Meta, structs

from actors.base.errors import InputError
from actors.models import practice_model
from actors.models.adapters import adapter_digest, adapter_files, adapter_name
from actors.models.config import THINKING_CAP, ModelConfig
from actors.models.provider import Request

_FILE_PATTERNS = ["*.json", "*.safetensors", "*.jinja", "tokenizer.model"]
_SAMPLE_BYTES = 1 << 16
_ANSWERING_CAP = 2048


class EngineConfig(ModelConfig):
    """A model that we run ourselves. A subclass describes the setting `engine`, and gives its default."""

    engine: dict[str, Any]
    adapter: Annotated[
        Path | None, Meta(description="A LoRA adapter's folder, as PEFT saves it, or for local/ its GGUF file")
    ] = None

    _shared: Mapping[str, Path | None] = {}

    scheduling_settings: ClassVar[tuple[str, ...]] = ("adapter",)
    refused_settings = ("base_url", "api_key_env", "price", "rpm", "tpm")
    has_weights = True
    reports_constraint = True
    # Whether the model's name may be a file, and not only a folder or a repository.
    loads_files: ClassVar[bool] = False
    # The engine's arguments that we set, and what to use instead of each.
    reserved_arguments: ClassVar[dict[str, str]]
    # Those that say where and how fast the model runs, not what it answers.
    capacity_arguments: ClassVar[tuple[str, ...]]

    @property
    def reply_cap(self) -> int:
        thinks = self.reasoning_effort not in (None, "none")
        return self.max_tokens or (THINKING_CAP if thinks else _ANSWERING_CAP)

    @cached_property
    def adapter_id(self) -> str:
        """A digest of the adapter's contents, or "" without one."""
        return adapter_digest(self.adapter) if self.adapter else ""

    @property
    def engine_variants(self) -> Mapping[str, Path | None]:
        """The adapters that its engine answers with, by `adapter_id`, and None if also without one."""
        return self._shared or {self.adapter_id: self.adapter}

    @property
    def engine_adapters(self) -> dict[str, Path]:
        """The same, without the bare model."""
        return {digest: path for digest, path in sorted(self.engine_variants.items()) if path}

    def adapter_for(self, request: Request) -> str:
        """Return the digest of the adapter that is to answer, which is this model's unless the request says."""
        return self.adapter_id if request.adapter is None else request.adapter

    def weights_path(self) -> Path:
        """Return the file or folder that is loaded, for a name that is a path."""
        return Path(self.name)

    def stored_settings(self) -> dict[str, Any]:
        behaviour = {name: value for name, value in sorted(self.engine.items()) if name not in self.capacity_arguments}
        stored = {name: value for name, value in super().stored_settings().items() if name != "adapter"}
        adapter = {"adapter": f"{adapter_name(self.adapter)}@{self.adapter_id[:8]}"} if self.adapter else {}
        return stored | {"engine": behaviour} | adapter

    def hashed_settings(self) -> list[tuple[str, Any]]:
        return [(name, self.adapter_id if name == "adapter" else value) for name, value in super().hashed_settings()]

    def path_settings(self) -> dict[str, Any]:
        return {name: value for name, value in super().path_settings().items() if name != "adapter"}

    def paths(self) -> list[Path]:
        return super().paths() + (adapter_files(self.adapter) if self.adapter else [])

    def choosing_settings(self) -> dict[str, Any]:
        contents = {"adapter": self.adapter_id} if self.adapter else {}
        if self.name == practice_model.NAME:  # A later release may ship another.
            contents["practice"] = practice_model.digest()
        return super().choosing_settings() | contents

    def check(self) -> None:
        for name in self.engine:
            if name in self.reserved_arguments:
                raise InputError(f"engine cannot set {name}. Use {self.reserved_arguments[name]} instead.")

    def share_engine(self, variants: Mapping[str, Path | None]) -> None:
        self._shared = variants
        del self.engine_key  # It now tells this engine from one that has other adapters.

    def _read_by_provider(self) -> list[object]:
        return [*super()._read_by_provider(), *sorted(self._shared)]


def share_engines(configs: Iterable[ModelConfig]) -> None:
    """Give one engine to the models that differ only in their adapters. It must know them all when it loads."""
    sharing = defaultdict(list)
    for config in configs:
        if isinstance(config, EngineConfig):
            sharing[config.engine_key].append(config)
    for group in sharing.values():
        if any(config.adapter for config in group):
            variants = {config.adapter_id: config.adapter for config in group}
            for config in group:
                config.share_engine(variants)


def for_engine(request: Request, config: ModelConfig) -> Request:
    """Return the request with its model's adapter, which an engine that is shared cannot know."""
    return structs.replace(request, adapter=config.adapter_id) if isinstance(config, EngineConfig) else request


def cache_folder() -> Path:
    """Return the folder that holds converted models and cached facts about other models."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "mindmeet" / "models"


def is_path(name: str) -> bool:
    """Whether a model's name is a path, not a repository. Planning has made every path absolute."""
    return Path(name).is_absolute()


def served_name(name: str) -> str:
    """Return the model's name as it is stored, without its location on this machine."""
    if not is_path(name):
        return name
    return f"./{practice_model.NAME}" if Path(name).name == practice_model.NAME else Path(name).name


def with_adapter(served: str, adapter_id: str) -> str:
    """Return the name of what answered a call."""
    return f"{served}+{adapter_id}" if adapter_id else served


def base_name(name: str) -> str:
    """Return `served_name`, and for the practice model also its version, since an adapter fits only that one."""
    return f"{name}-{practice_model.digest()}" if name == practice_model.NAME else served_name(name)


def cached_adapter(digest: str, read: Callable[[], Mapping[str, bytes]]) -> Path:
    """Return this machine's copy of an adapter's folder, which no trainer overwrites. `read` gives its files."""

    def write(folder: Path) -> None:
        folder.mkdir()
        for name, content in read().items():
            (folder / name).write_bytes(content)

    return write_once(cache_folder() / f"adapter-{digest}", write)


def fetch(name: str, revision: str | None = None) -> Path:
    """Return the folder of the weights. The hub is contacted only if the cache lacks them."""
    if name == practice_model.NAME:
        base = fetch(practice_model.BASE_MODEL)
        return write_once(cache_folder() / base_name(name), lambda draft: practice_model.write_merged(base, draft))
    folder = Path(name) if is_path(name) else cached_folder(name, revision)
    if folder is None:
        with hub_errors(name) as hub:
            folder = Path(hub.snapshot_download(name, revision=revision, allow_patterns=_FILE_PATTERNS))
    if not is_complete(folder):
        raise InputError(
            f"{name} is not a whole model: it needs config.json, tokenizer.json and .safetensors weights, or a .gguf."
        )
    return folder


def write_once(target: Path, write: Callable[[Path], None]) -> Path:
    """Have a file or a folder of the cache written unless it exists, by one process, and whole or not at all."""
    if target.exists():
        return target
    import filelock

    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(f"{target}.lock"), tempfile.TemporaryDirectory(dir=target.parent) as drafts:
            if not target.exists():  # Another run may have made it meanwhile.
                write(Path(drafts, target.name))
                Path(drafts, target.name).replace(target)
    except OSError as error:
        raise InputError(
            f"{target} cannot be written ({error}). Free some space, or set XDG_CACHE_HOME to another folder."
        ) from None
    return target


def fingerprint(model: Path) -> str:
    """Hash a checkpoint, wherever it is, from 16 samples of each file rather than from gigabytes."""
    digest = hashlib.sha256()
    files = (path for pattern in (*_FILE_PATTERNS, "*.bin", "*.gguf", "*.pt") for path in model.glob(pattern))
    for path in [model] if model.is_file() else sorted(files):
        size = path.stat().st_size
        digest.update(f"{path.name} {size}".encode())
        with path.open("rb") as file:
            for offset in range(0, size, max(size // 16, _SAMPLE_BYTES)):
                file.seek(offset)
                digest.update(file.read(_SAMPLE_BYTES))
    return digest.hexdigest()


def cached_folder(repository: str, revision: str | None = None) -> Path | None:
    """Return the folder of a repository's safetensors weights, or None unless the cache holds them all."""
    with hub_errors(repository) as hub:
        found = hub.try_to_load_from_cache(repository, "config.json", revision=revision)
    return Path(found).parent if isinstance(found, str) and is_complete(Path(found).parent) else None


def cached_commit(name: str, revision: str | None) -> str | None:
    """Return the commit that a repository's revision stood for when it was last fetched, if it has been."""
    with suppress(InputError), hub_errors(name) as hub:  # A folder is no repository.
        if isinstance(found := hub.try_to_load_from_cache(name, "config.json", revision=revision), str):
            return Path(found).parent.name
    return None


@contextmanager
def hub_errors(repository: str) -> Iterator[Any]:
    """Yield the Hugging Face client with its telemetry off, and turn its errors into InputError."""
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    import huggingface_hub.constants

    huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY = True  # The user's code may have imported it first.
    try:
        yield huggingface_hub
    except Exception as error:  # The hub client raises its own, its HTTP library's and the system's errors.
        cause = " ".join(str(error).split())[:200]
        raise InputError(
            f"local/{repository} is no folder, and could not be downloaded from huggingface.co ({cause}). "
            "Check the name and the revision, the network, and HF_TOKEN if the model is gated."
        ) from None


def is_complete(folder: Path) -> bool:
    """Whether the folder holds a config, a tokenizer and every shard of safetensors weights."""
    index = folder / "model.safetensors.index.json"
    shards = json.loads(index.read_bytes())["weight_map"].values() if index.exists() else ()
    needed = {"config.json", "tokenizer.json", "tokenizer_config.json", *shards}
    return any(folder.glob("*.safetensors")) and all((folder / name).exists() for name in needed)
