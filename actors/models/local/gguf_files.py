"""Finds the GGUF file that a model's name refers to, in a folder or a Hugging Face repository."""

import re
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import quote

from actors.base.errors import InputError
from actors.models import weights

_SHARD = re.compile(r"-(\d{5})-of-(\d{5})(?=\.gguf$)")
# Image encoders and importance matrices are published beside the models, in the same format.
_NOT_A_MODEL = re.compile(r"mmproj|imatrix\.gguf$", re.I)
DEFAULT_QUANTISATION = "Q8_0"


def find_gguf(name: str, quantisation: str | None, revision: str | None = None) -> Path | None:
    """Return the file, downloaded if need be, or None for a safetensors model. A cached model needs no network."""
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
