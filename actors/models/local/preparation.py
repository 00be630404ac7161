"""Gets a `local/` model ready to load: downloads it, converts it if need be, and chooses its engine."""

import importlib.util
import json
import os
from pathlib import Path
from typing import Literal, NamedTuple

import filelock
from rich.console import Console
from rich.progress import Progress

from actors.base.errors import InputError
from actors.models import weights
from actors.models.config import ModelConfig
from actors.models.local.gguf_files import DEFAULT_QUANTISATION, find_gguf
from actors.models.weights import cache_folder

_HOW_TO_INSTALL = "Install it with `uv sync --extra mistralrs`"
# Raise it when a conversion's output changes, so that cached files are made again.
_CONVERSION_VERSION = 1


class PreparedModel(NamedTuple):
    """A model on disk and the engine that loads it. The last two fields are known only for a GGUF file."""

    backend: Literal["llama.cpp", "mistral.rs"]
    quantisation: str
    path: Path
    parameters: int = 0
    window: int = 0
    chat_template: str = ""

    @property
    def is_small(self) -> bool:
        """Whether the model is of a size that ignores word limits, and mostly repeats its prompt until stopped."""
        return self.parameters < 1e9


def prepare(config: ModelConfig, progress: bool = False) -> PreparedModel:
    """Get the model ready to load, or raise InputError. Only the first call for a model is slow."""
    try:
        if config.backend != "mistral.rs" and (path := find_gguf(config.name, config.quantisation, config.revision)):
            return _describe_gguf(path)
        folder = weights.fetch(config.name, config.revision)
        if config.backend == "mistral.rs":
            return _prepare_for_mistral_rs(config, folder, "its backend is set so")
        return _convert(config, folder, progress)
    except OSError as error:
        raise InputError(
            f"{config.spec} cannot be prepared ({error}). Free some space, or set XDG_CACHE_HOME to another folder."
        ) from None


def _convert(config: ModelConfig, folder: Path, progress: bool) -> PreparedModel:
    quantisation = (config.quantisation or DEFAULT_QUANTISATION).upper()
    name = f"{Path(config.name).name}-{weights.fingerprint(folder)[:16]}-v{_CONVERSION_VERSION}-{quantisation}.gguf"
    target = cache_folder() / name
    if target.exists():
        return _describe_gguf(target)
    from safetensors import SafetensorError

    from actors.models.local.architectures import NotConvertible
    from actors.models.local.conversion import QUANTISATIONS, Converter

    if quantisation not in QUANTISATIONS:
        raise InputError(
            f"safetensors are converted to {', '.join(QUANTISATIONS)}, not to {config.quantisation}. "
            f"Choose one of those for {config.spec}, or name a GGUF repository."
        )
    try:
        converter = Converter(folder)
    except NotConvertible as reason:
        return _prepare_for_mistral_rs(config, folder, f"it cannot be converted for llama.cpp ({reason})")
    except (KeyError, TypeError, ValueError, SafetensorError) as error:
        raise InputError(f"the files of {config.spec} are damaged ({error!r}). Fetch them again.") from None
    target.parent.mkdir(parents=True, exist_ok=True)
    temporary = target.with_suffix(".part")
    with filelock.FileLock(target.with_suffix(".lock")):
        if not target.exists():  # Another run may have made it meanwhile.
            console = Console(stderr=True, quiet=not progress)
            console.print(f"Converting {config.spec} to {quantisation}, once, into {target.parent}", markup=False)
            try:
                with Progress(console=console) as bar:
                    task = bar.add_task("converting", total=1)
                    converter.write(temporary, quantisation, lambda share: bar.advance(task, share))
                temporary.replace(target)
            finally:
                temporary.unlink(missing_ok=True)
    return _describe_gguf(target)


def _prepare_for_mistral_rs(config: ModelConfig, folder: Path, reason: str) -> PreparedModel:
    if config.backend == "llama.cpp":
        raise InputError(f"{config.spec}: {reason}. Name a GGUF file or repository of it.")
    if not importlib.util.find_spec("mistralrs"):
        raise InputError(f"{config.spec} needs mistral.rs, since {reason}. {_HOW_TO_INSTALL}, or name a GGUF of it.")
    config.check_for_mistral_rs()
    weight_bytes = sum(file.stat().st_size for file in folder.glob("*.safetensors"))
    return PreparedModel("mistral.rs", "Q8_0", folder, parameters=weight_bytes // 2)  # Most are stored in 16 bits.


def _describe_gguf(path: Path) -> PreparedModel:
    """Describe a GGUF file from its header, which is cached since reading it takes seconds in Python."""
    header_file = cache_folder() / f"{weights.fingerprint(path)[:16]}.json"
    if not header_file.exists():
        header_file.parent.mkdir(parents=True, exist_ok=True)
        temporary = header_file.with_suffix(f".{os.getpid()}")
        temporary.write_text(json.dumps(_read_header(path)))
        temporary.replace(header_file)
    quantisation, *facts = json.loads(header_file.read_bytes())
    return PreparedModel("llama.cpp", quantisation, path, *facts)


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
