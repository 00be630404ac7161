"""Converts a LoRA adapter to the GGUF file that llama.cpp applies to one model."""

from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import gguf
import numpy as np

from actors.base.errors import InputError
from actors.models.adapters import PeftAdapter, misfit
from actors.models.local.conversion import FAMILIES, INTERLEAVED, Floats, interleaved

_ARCHITECTURES = {gguf.MODEL_ARCH_NAMES[kind]: family for family, kind in FAMILIES.items()}

# A tensor of the base, and the factors A and B whose product `B @ A` is added to it.
_Change = tuple[str, Floats, Floats]


class _BaseModel(NamedTuple):
    architecture: str
    layers: int
    head_size: int
    shapes: dict[str, tuple[int, ...]]


def convert_adapter(adapter: Path, spec: str, shards: Sequence[Path], target: Path) -> None:
    """Write the adapter for the model that is in `shards`, or raise InputError."""
    base = _describe_base(tuple(shards))
    writer = gguf.GGUFWriter(target, base.architecture)
    writer.add_type(gguf.GGUFType.ADAPTER)
    writer.add_string(gguf.Keys.Adapter.TYPE, "lora")
    for name, a, b in _from_gguf(adapter, spec, base) if adapter.is_file() else _from_peft(adapter, spec, base):
        if base.shapes.get(name) != (len(b), a.shape[1]):
            raise misfit(adapter, spec, f"its {name} has no match there")
        if not (np.isfinite(a).all() and np.isfinite(b).all()):
            raise InputError(f"the adapter {adapter} has weights that are no numbers. Name an earlier checkpoint.")
        # With an odd rank one kernel does all the work, so a reply does not depend on what was cached.
        padding = 1 - len(a) % 2
        writer.add_tensor(f"{name}.lora_a", np.pad(a, [(0, padding), (0, 0)]))
        writer.add_tensor(f"{name}.lora_b", np.pad(b, [(0, 0), (0, padding)]))
    try:
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
    finally:
        writer.close()


def _from_peft(folder: Path, spec: str, base: _BaseModel) -> Iterator[_Change]:
    if not (family := _ARCHITECTURES.get(base.architecture)):
        raise InputError(
            f"adapters are not converted for the type {base.architecture!r} of {spec}. Convert {folder} with "
            "llama.cpp's convert_lora_to_gguf.py, and name that file."
        )
    adapter, names = PeftAdapter(folder), gguf.get_tensor_name_map(FAMILIES[family], base.layers)
    for name in adapter.shapes:
        a, b = adapter.factors(name)
        gguf_name = names.get_name(name, try_suffixes=(".weight",)) or name
        if family in INTERLEAVED and len(b) % base.head_size == 0:
            b = interleaved(name, b, base.head_size)
        yield gguf_name, a, b * np.float32(adapter.scale)


def _from_gguf(file: Path, spec: str, base: _BaseModel) -> list[_Change]:
    try:
        reader = gguf.GGUFReader(file)
        fields = {name: field.contents() for name, field in reader.fields.items()}
        tensors = {each.name: gguf.dequantize(each.data, each.tensor_type) for each in reader.tensors}
        alpha = fields[gguf.Keys.Adapter.LORA_ALPHA]
        names = sorted({name.rpartition(".")[0] for name in tensors})
        changes = [(name, tensors[f"{name}.lora_a"], tensors[f"{name}.lora_b"]) for name in names]
    except (KeyError, ValueError, IndexError):
        raise InputError(f"{file} is not a whole GGUF file of a LoRA adapter. Name one, or a folder of PEFT.") from None
    if gguf.Keys.Adapter.ALORA_INVOCATION_TOKENS in fields or not all(name.startswith("blk.") for name in names):
        raise InputError(f"the adapter {file} is not plain LoRA on a model's layers. Merge it into its base.")
    if fields["general.architecture"] != base.architecture:
        raise misfit(file, spec, f"it is for the type {fields['general.architecture']!r}")
    return [(name, a, b * np.float32(alpha / len(a) if alpha else 1)) for name, a, b in changes]


@cache
def _describe_base(shards: tuple[Path, ...]) -> _BaseModel:
    readers = [gguf.GGUFReader(shard) for shard in shards]
    architecture = readers[0].fields["general.architecture"].contents()
    shapes = {each.name: tuple(each.shape.tolist()[::-1]) for reader in readers for each in reader.tensors}
    layers, heads = (readers[0].fields.get(f"{architecture}.{key}") for key in ("block_count", "attention.head_count"))
    queries = shapes.get("blk.0.attn_q.weight")
    head_size = queries[0] // heads.contents() if queries and heads and architecture in _ARCHITECTURES else 1
    return _BaseModel(architecture, layers.contents() if layers else 0, head_size, shapes)
