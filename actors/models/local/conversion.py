"""Converts a folder of safetensors to one GGUF file, a tensor at a time.

llama.cpp's own converter needs torch. Whatever is not recognised here is refused rather than guessed at,
since a wrong conversion still writes fluent text.
"""

import json
import math
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import gguf
import ml_dtypes  # noqa: F401  (teaches NumPy bfloat16)
import numpy as np
from numpy.typing import NDArray
from rich.console import Console
from rich.progress import Progress
from safetensors import SafetensorError, safe_open

from actors.base.errors import InputError
from actors.models.weights import cache_folder

Floats = NDArray[np.float32]

# By `model_type`.
FAMILIES = {
    "llama": gguf.MODEL_ARCH.LLAMA,
    "mistral": gguf.MODEL_ARCH.LLAMA,
    "smollm3": gguf.MODEL_ARCH.SMOLLM3,
    "granite": gguf.MODEL_ARCH.GRANITE,
    "qwen2": gguf.MODEL_ARCH.QWEN2,
    "qwen3": gguf.MODEL_ARCH.QWEN3,
    "gemma2": gguf.MODEL_ARCH.GEMMA2,
    "gemma3_text": gguf.MODEL_ARCH.GEMMA3,
}
# llama.cpp rotates neighbouring dimensions in these, where transformers rotates the two halves of a head.
INTERLEAVED = ("llama", "mistral", "smollm3", "granite")

_WORD_PATTERN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}%s| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
# llama.cpp knows each way of splitting text by a name. The steps are those of tokenizer.json's `pre_tokenizer`.
_SPLITTERS = {
    ("ByteLevel",): "gpt-2",
    ("Digits", "ByteLevel"): "smollm",
    (_WORD_PATTERN % "{1,3}",): "smaug-bpe",
    (_WORD_PATTERN % "",): "qwen2",
}
_BYTE = re.compile(r"<0x[0-9A-F]{2}>")

_QUANTISATIONS = ("Q8_0", "Q5_0", "Q4_0", "F16", "F32")
_BLOCK_SIZE = 32


class NotConvertible(Exception):
    """The model is intact, but of a kind that we do not convert."""


class Architecture:
    """Translates a model's config.json and tensors for llama.cpp."""

    def __init__(self, config: Mapping[str, Any]) -> None:
        self._config = config
        self._family = str(config.get("model_type"))
        if self._family not in FAMILIES:
            raise NotConvertible(f"its type {self._family!r} is none of {', '.join(FAMILIES)}")
        self.kind = FAMILIES[self._family]
        self.layers: int = config["num_hidden_layers"]
        self.vocabulary_size: int = config["vocab_size"]
        self._heads: int = config["num_attention_heads"]
        self._head_size: int = config.get("head_dim") or config["hidden_size"] // self._heads
        self._is_gemma = self._family.startswith("gemma")
        rope = config.get("rope_parameters") or config.get("rope_scaling") or {}
        self._rope = {"rope_theta": config.get("rope_theta", 10_000.0)} | rope.get("full_attention", rope)
        self._rope_type = self._rope.get("rope_type") or self._rope.get("type") or "default"
        if feature := self._unsupported_feature():
            raise NotConvertible(f"it has {feature}")

    def write_settings(self, writer: gguf.GGUFWriter) -> None:
        config, window = self._config, self._config["max_position_embeddings"]
        # llama.cpp has no sliding window for Mistral, which makes no difference within one window.
        if self._family == "mistral":
            window = min(window, config.get("sliding_window") or window)
        writer.add_context_length(window)
        writer.add_block_count(self.layers)
        writer.add_vocab_size(self.vocabulary_size)
        writer.add_embedding_length(config["hidden_size"])
        writer.add_feed_forward_length(config["intermediate_size"])
        writer.add_head_count(self._heads)
        writer.add_head_count_kv(config.get("num_key_value_heads") or self._heads)
        writer.add_key_length(self._head_size)
        writer.add_value_length(self._head_size)
        writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
        writer.add_rope_dimension_count(self._head_size)
        writer.add_rope_freq_base(self._rope["rope_theta"])
        if self._family == "granite":
            writer.add_attention_scale(config["attention_multiplier"])
            writer.add_embedding_scale(config["embedding_multiplier"])
            writer.add_residual_scale(config["residual_multiplier"])
            writer.add_logit_scale(config["logits_scaling"])
        if self._is_gemma:
            writer.add_sliding_window(config["sliding_window"])
            if config.get("attn_logit_softcapping"):
                writer.add_attn_logit_softcapping(config["attn_logit_softcapping"])
            if config.get("final_logit_softcapping"):
                writer.add_final_logit_softcapping(config["final_logit_softcapping"])

    def convert_tensor(self, name: str, tensor: Floats) -> Floats:
        """Return a tensor's values as llama.cpp expects them. `name` is its name in transformers."""
        if self._family in INTERLEAVED:
            tensor = interleaved(name, tensor, self._head_size)
        return tensor + np.float32(1) if self._is_gemma and name.endswith("norm.weight") else tensor

    def derived_tensors(self) -> dict[str, Floats]:
        """Return the extra tensors that llama.cpp needs: Llama 3.1's divisor for each rotary frequency."""
        if self._rope_type != "llama3":
            return {}
        rope, exponents = self._rope, np.arange(0, self._head_size, 2) / self._head_size
        turns = rope["original_max_position_embeddings"] / (2 * math.pi * rope["rope_theta"] ** exponents)
        kept = np.clip((turns - rope["low_freq_factor"]) / (rope["high_freq_factor"] - rope["low_freq_factor"]), 0, 1)
        return {"rope_freqs.weight": (1 / (kept + (1 - kept) / rope["factor"])).astype(np.float32)}

    def _unsupported_feature(self) -> str | None:
        config = self._config
        usual_rope = [int((layer + 1) % 4 > 0) for layer in range(self.layers)]
        if config.get("quantization_config"):
            return "weights that are already quantised"
        if self._rope_type != "default" and (self._family, self._rope_type) != ("llama", "llama3"):
            return f"{self._rope_type} rope scaling"
        if config.get("use_sliding_window"):
            return "a sliding window"
        if config.get("no_rope_layers", usual_rope) != usual_rope:
            return "its own pattern of layers without rope"
        if not self._is_gemma and config.get("hidden_act", "silu") != "silu":
            return f"the activation {config['hidden_act']}"
        return None


def interleaved(name: str, tensor: Floats, head_size: int) -> Floats:
    """Return the tensor, with its rows in llama.cpp's order if they are those of queries or keys."""
    if not name.rpartition(".")[0].endswith(("q_proj", "k_proj")):
        return tensor
    return tensor.reshape(-1, 2, head_size // 2, *tensor.shape[1:]).swapaxes(1, 2).reshape(tensor.shape)


class Vocabulary:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
        self._model = self._tokenizer["model"]
        self._is_sentencepiece = bool(self._model.get("byte_fallback"))
        self._splitter = _SPLITTERS.get(_splitter_steps(self._tokenizer.get("pre_tokenizer")))
        if self._model.get("type") != "BPE" or not (self._is_sentencepiece or self._splitter):
            raise NotConvertible("its tokenizer splits text in a way that we do not know")

    def write(self, writer: gguf.GGUFWriter, size: int) -> None:
        """Write the tokenizer. `size` counts the model's embeddings, which may outnumber its tokens."""
        tokens = {number: (f"[PAD{number}]", gguf.TokenType.UNUSED) for number in range(size)}
        for text, number in self._model["vocab"].items():
            is_byte = self._is_sentencepiece and _BYTE.fullmatch(text)
            tokens[number] = text, gguf.TokenType.BYTE if is_byte else gguf.TokenType.NORMAL
        for added in self._tokenizer["added_tokens"]:
            # llama.cpp prints a user-defined token as it is, and hides a control token.
            if added["special"]:
                tokens[added["id"]] = added["content"], gguf.TokenType.CONTROL
            else:
                tokens[added["id"]] = added["content"].replace("\u2581", " "), gguf.TokenType.USER_DEFINED
        texts, kinds = zip(*(tokens[number] for number in range(size)), strict=True)
        writer.add_token_list(texts)
        writer.add_token_types(kinds)
        if self._is_sentencepiece:
            self._write_sentencepiece(writer, texts)
        else:
            writer.add_tokenizer_model("gpt2")
            # Llama 3 takes a whole word that is in the vocabulary without merging its way to it.
            takes_words = self._splitter == "smaug-bpe" and self._model.get("ignore_merges")
            writer.add_tokenizer_pre("llama-bpe" if takes_words else str(self._splitter))
        special = gguf.SpecialVocab(self._folder, load_merges=not self._is_sentencepiece, n_vocab=size)
        # A chat template writes these itself where the model wants them.
        special.add_special_token = {"bos": False, "eos": False}
        special.add_to_gguf(writer, quiet=True)

    def _write_sentencepiece(self, writer: gguf.GGUFWriter, texts: tuple[str, ...]) -> None:
        """Score each token by its earliest merge, since llama.cpp makes the merge that scores highest."""
        merges = [merge.split(" ") if isinstance(merge, str) else merge for merge in self._model["merges"]]
        ranks = {"".join(merge): rank for rank, merge in reversed(list(enumerate(merges)))}
        writer.add_tokenizer_model("llama")
        writer.add_token_scores([-float(ranks.get(text, len(merges))) for text in texts])
        steps = json.dumps([self._tokenizer.get("normalizer"), self._tokenizer.get("pre_tokenizer")])
        writer.add_add_space_prefix('"Prepend"' in steps or '"prepend_scheme": "always"' in steps)


def _splitter_steps(splitter: dict[str, Any] | None) -> tuple[str, ...]:
    match splitter:
        case {"type": "Sequence", "pretokenizers": parts}:
            return tuple(step for part in parts for step in _splitter_steps(part))
        case {"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated", "invert": False}:
            return (pattern,)
        case {"type": "ByteLevel", "add_prefix_space": False, **options}:
            return ("ByteLevel",) if options.get("use_regex", True) else ()
        case {"type": "Digits", "individual_digits": True}:
            return ("Digits",)
    return ("unknown",)


class Converter:
    """Converts one model. Creating it raises NotConvertible for a kind of model that it does not know."""

    def __init__(self, folder: Path) -> None:
        config = json.loads((folder / "config.json").read_bytes())
        self._architecture = Architecture(config)
        self._vocabulary = Vocabulary(folder)
        self._names = gguf.get_tensor_name_map(self._architecture.kind, self._architecture.layers)
        self._shapes: dict[tuple[Path, str], tuple[int, ...]] = {}
        for path in _shards(folder):
            with safe_open(path, "numpy") as file:
                names = (name for name in file.keys() if not name.endswith("rotary_emb.inv_freq"))  # noqa: SIM118
                self._shapes |= {(path, name): tuple(file.get_slice(name).get_shape()) for name in names}
        if unknown := [name for _, name in self._shapes if not self._gguf_name(name)]:
            raise NotConvertible(f"its tensor {unknown[0]} is not part of that architecture")

    def write(self, target: Path, quantisation: str, report: Callable[[float], None]) -> None:
        """Write the GGUF file, calling `report` with each share of the work as it is done."""
        writer = gguf.GGUFWriter(target, gguf.MODEL_ARCH_NAMES[self._architecture.kind])
        writer.add_file_type(gguf.LlamaFileType["ALL_F32" if quantisation == "F32" else f"MOSTLY_{quantisation}"])
        writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
        self._architecture.write_settings(writer)
        self._vocabulary.write(writer, self._architecture.vocabulary_size)
        derived = self._architecture.derived_tensors()
        for name, tensor in derived.items():
            writer.add_tensor_info(name, tensor.shape, tensor.dtype, tensor.nbytes)
        kinds = {(path, name): _tensor_type(name, shape, quantisation) for (path, name), shape in self._shapes.items()}
        for (path, name), kind in kinds.items():
            shape = self._shapes[path, name]
            size = math.prod(gguf.quant_shape_to_byte_shape(shape, kind))
            writer.add_tensor_info(str(self._gguf_name(name)), shape, np.dtype(np.float32), size, kind)
        try:
            writer.write_header_to_file()
            writer.write_kv_data_to_file()
            writer.write_ti_data_to_file()
            for tensor in derived.values():
                writer.write_tensor_data(tensor)
            total = sum(map(math.prod, self._shapes.values()))
            for (path, name), kind in kinds.items():
                with safe_open(path, "numpy") as file:
                    tensor = self._architecture.convert_tensor(name, file.get_tensor(name).astype(np.float32))
                writer.write_tensor_data(gguf.quantize(tensor, kind))
                report(tensor.size / total)
        finally:
            writer.close()

    def _gguf_name(self, name: str) -> str | None:
        return self._names.get_name(name, try_suffixes=(".weight", ".bias"))


def convert(spec: str, folder: Path, target: Path, quantisation: str, shows_progress: bool) -> None:
    """Write the GGUF file, or raise InputError."""
    if quantisation not in _QUANTISATIONS:
        raise InputError(
            f"safetensors are converted to {', '.join(_QUANTISATIONS)}, not to {quantisation}. "
            f"Choose one of those for {spec}, or name a GGUF repository."
        )
    try:
        converter = Converter(folder)
    except NotConvertible as reason:
        raise InputError(f"{spec} cannot be converted, since {reason}. To run it, name a GGUF of it.") from None
    except (KeyError, TypeError, ValueError, SafetensorError) as error:
        raise InputError(f"the files of {spec} are damaged ({error!r}). Fetch them again.") from None
    console = Console(stderr=True, quiet=not shows_progress)
    console.print(f"Converting {spec} to {quantisation}, once, into {cache_folder()}", markup=False)
    with Progress(console=console) as bar:
        task = bar.add_task("converting", total=1)
        converter.write(target, quantisation, lambda share: bar.advance(task, share))


def _shards(folder: Path) -> list[Path]:
    """Return the weight files, by the index if there is one, since some repositories hold two copies."""
    index = folder / "model.safetensors.index.json"
    if index.exists():
        return [folder / name for name in sorted(set(json.loads(index.read_bytes())["weight_map"].values()))]
    return sorted(folder.glob("*.safetensors"))


def _tensor_type(name: str, shape: tuple[int, ...], quantisation: str) -> gguf.GGMLQuantizationType:
    if len(shape) == 1:
        return gguf.GGMLQuantizationType.F32
    if quantisation.startswith("Q") and shape[-1] % _BLOCK_SIZE:
        return gguf.GGMLQuantizationType.F16
    # Token probabilities are read off the output layer, which most small models tie to the embeddings.
    is_output = name.endswith(("embed_tokens.weight", "lm_head.weight"))
    return gguf.GGMLQuantizationType["Q8_0" if is_output and quantisation.startswith("Q") else quantisation]
