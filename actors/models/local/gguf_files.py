"""Finds the GGUF file that a model's name means, in a folder or on Hugging Face, or has it made."""

import json
import os
import re
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from actors.base.errors import InputError
from actors.models import practice_model, weights
from actors.models.adapters import require_unchanged
from actors.models.config import ModelConfig

# Raise it when a conversion's output changes, so that cached files are made again.
_CONVERSION_VERSION = 1

_SHARD = re.compile(r"-(\d{5})-of-(\d{5})(?=\.gguf$)")
# Image encoders and importance matrices are published beside the models, in the same format.
_NOT_A_MODEL = re.compile(r"mmproj|imatrix\.gguf$", re.I)
DEFAULT_QUANTISATION = "Q8_0"


class PreparedModel(NamedTuple):
    """A GGUF file, and what its header says."""

    path: Path
    quantisation: str
    parameters: int
    window: int
    chat_template: str
    # Stored with each episode, since earlier ones may have run on another engine.
    backend: str = "llama.cpp"
    # The files of its engine's adapters.
    adapters: tuple[Path, ...] = ()

    @property
    def is_small(self) -> bool:
        """Whether the model is of a size that ignores word limits, and mostly repeats its prompt."""
        return self.parameters < 1e9


def prepare_gguf(config: ModelConfig, quantisation: str | None, shows_progress: bool) -> PreparedModel:
    """Find, download or convert a model's file, or raise InputError. Only the first call is slow."""
    try:
        found = find_gguf(config.name, quantisation, config.revision)
        return _describe_gguf(found or _converted(config, quantisation or DEFAULT_QUANTISATION, shows_progress))
    except OSError as error:
        raise InputError(
            f"{config.spec} cannot be prepared ({error}). Free some space, or set XDG_CACHE_HOME to another folder."
        ) from None


def _converted(config: ModelConfig, quantisation: str, shows_progress: bool) -> Path:
    folder, quantisation = weights.fetch(config.name, config.revision), quantisation.upper()
    name = f"{Path(config.name).name}-{weights.fingerprint(folder)[:16]}-v{_CONVERSION_VERSION}-{quantisation}.gguf"

    def write(draft: Path) -> None:
        from actors.models.local.conversion import convert  # It imports NumPy and gguf.

        convert(config.spec, folder, draft, quantisation, shows_progress)

    return weights.write_once(weights.cache_folder() / name, write)


def prepare_adapters(config: weights.EngineConfig, model: Path) -> Iterator[Path]:
    """Yield the file of each adapter of the model's engine, or raise InputError."""

    def write(digest: str, adapter: Path, draft: Path) -> None:
        from actors.models.local.lora import convert_adapter

        convert_adapter(adapter, config.spec, [model.with_name(name) for name in _shards(model.name)], draft)
        require_unchanged(adapter, digest)

    ending = f"{weights.fingerprint(model)[:16]}-v{_CONVERSION_VERSION}.gguf"
    for digest, adapter in config.engine_adapters.items():
        yield weights.write_once(weights.cache_folder() / f"adapter-{digest}-{ending}", partial(write, digest, adapter))


def _describe_gguf(path: Path) -> PreparedModel:
    """Describe a GGUF file from its header, which is cached since reading it takes seconds in Python."""
    header_file = weights.cache_folder() / f"{weights.fingerprint(path)[:16]}.json"
    if not header_file.exists():
        header_file.parent.mkdir(parents=True, exist_ok=True)
        temporary = header_file.with_suffix(f".{os.getpid()}")
        temporary.write_text(json.dumps(_read_header(path)))
        temporary.replace(header_file)
    return PreparedModel(path, *json.loads(header_file.read_bytes()))


def _read_header(path: Path) -> tuple[str, int, int, str]:
    """Return a GGUF file's quantisation, parameter count, context window and chat template."""
    import gguf

    try:
        reader = gguf.GGUFReader(path)
        fields = reader.fields
        window = fields[f"{fields['general.architecture'].contents()}.context_length"].contents()
    except (KeyError, ValueError, IndexError):
        raise InputError(f"{path} is not a whole GGUF language model. Fetch it again, or name another file.") from None
    if "tokenizer.chat_template" not in fields:
        raise InputError(f"{path.name} has no chat template. Name the model's instruction-tuned version.")
    names = {kind.value: kind.name.partition("_")[2] for kind in gguf.LlamaFileType}
    kind = fields["general.file_type"].contents() if "general.file_type" in fields else -1
    shards = fields["split.count"].contents() if "split.count" in fields else 1
    parameters = max(shards, 1) * sum(tensor.n_elements for tensor in reader.tensors)
    return names.get(kind) or "unknown", parameters, window, fields["tokenizer.chat_template"].contents()


def find_gguf(name: str, quantisation: str | None, revision: str | None = None) -> Path | None:
    """Return the file, downloaded if need be, or None for safetensors. A cached model needs no network."""
    if name == practice_model.NAME:
        return None
    if weights.is_path(name):
        path = Path(name)
        if path.is_file():
            return path
        files = [] if weights.is_complete(path) else _files_in(path)
        return path / _choose_file(name, files, quantisation) if files else None
    owner, _, rest = name.partition("/")
    model, _, file = rest.partition("/")
    repository, _, tag = f"{owner}/{model}".removesuffix("/").partition(":")
    if not file and weights.cached_folder(repository, revision):
        return None
    wanted = tag or quantisation
    # Which file the bare name means is remembered, so that a repository is listed only once.
    flat_name = repository.replace("/", "--")
    choice_file = weights.cache_folder() / (
        f"{flat_name}@{quote(revision, safe='')}.txt" if revision else f"{flat_name}.txt"
    )
    is_bare = not (file or wanted)
    if is_bare and choice_file.exists():
        file = choice_file.read_text(encoding="utf-8")
    with weights.hub_errors(repository) as hub:
        snapshot = _snapshot(Path(hub.constants.HF_HUB_CACHE, f"models--{flat_name}"), revision or "main")
        # What happens to be cached must not decide which file a name means.
        files = [file] if file else _with_quantisation(_files_in(snapshot), wanted or DEFAULT_QUANTISATION)
        if len(files) == 1 and all((snapshot / shard).exists() for shard in _shards(files[0])):
            return snapshot / files[0]
        listed = hub.list_repo_files(repository, revision=revision)
    use_safetensors = not wanted and any(entry.endswith(".safetensors") for entry in listed)
    if not file and (use_safetensors or not _model_files(listed)):
        return None
    chosen = file or _choose_file(name, _model_files(listed), wanted)
    with weights.hub_errors(repository) as hub:
        first, *_ = [hub.hf_hub_download(repository, shard, revision=revision) for shard in _shards(chosen)]
    if is_bare:
        choice_file.parent.mkdir(parents=True, exist_ok=True)
        choice_file.write_text(chosen, encoding="utf-8")
    return Path(first)


def _snapshot(cached_repository: Path, revision: str) -> Path:
    """Return the folder in which the Hugging Face cache keeps a branch, a tag or a commit."""
    reference = cached_repository / "refs" / revision
    return cached_repository / "snapshots" / (reference.read_text().strip() if reference.is_file() else revision)


def _choose_file(name: str, files: list[str], quantisation: str | None) -> str:
    wanted = quantisation or DEFAULT_QUANTISATION
    found = files if len(files) == 1 and not quantisation else _with_quantisation(files, wanted)
    if len(found) != 1:
        raise InputError(
            f"{name} has {'several files' if found else 'no file'} at {wanted}. Set "
            f"model.quantisation, or end the name with /FILE, for one of: {', '.join((found or files)[:30])}."
        )
    return found[0]


def _with_quantisation(files: Iterable[str], quantisation: str) -> list[str]:
    ending = re.compile(rf"(?:^|[-._/]){re.escape(quantisation)}\.gguf$", re.I)
    return [file for file in files if ending.search(_SHARD.sub("", file))]


def _model_files(files: Iterable[str]) -> list[str]:
    """Return the GGUF files that are models. A model in several shards is listed by its first."""
    found = (file for file in files if file.lower().endswith(".gguf") and not _NOT_A_MODEL.search(file))
    return sorted(file for file in found if _shards(file)[0] == file)


def _shards(file: str) -> list[str]:
    shard = _SHARD.search(file)
    return [_SHARD.sub(f"-{n:05}-of-{shard[2]}", file) for n in range(1, int(shard[2]) + 1)] if shard else [file]


def _files_in(folder: Path) -> list[str]:
    return _model_files(path.relative_to(folder).as_posix() for path in folder.rglob("*"))
