"""Packing actors for other processes. The user's code travels by value, so no worker needs to import it."""

import io
import linecache
import marshal
import sys
import types
from collections.abc import Collection, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import cloudpickle
import msgspec

from actors.base.errors import InputError
from simulator.runtime.on_ray.file_bundle import local_path
from simulator.runtime.private_apis import is_msgspec_cache
from simulator.study.arm import Arm
from simulator.study.loading.source_files import sources
from simulator.study.loading.user_files import is_user_module

_META_FIELDS = ("gt", "ge", "lt", "le", "multiple_of", "pattern", "min_length", "max_length", "tz", "description")


def declared_paths(arms: Iterable[Arm]) -> set[Path]:
    """The files and folders that settings name."""
    configs: list[Any] = [config for arm in arms for config in (arm.scenario_config, *arm.agent_configs.values())]
    values = [value for config in configs for value in config.factory.settings.values()]
    for value in values:
        if type(value) in (list, tuple, dict):
            values += value.values() if isinstance(value, dict) else value
    return {value for value in values if isinstance(value, Path)}


def user_sources() -> set[Path]:
    """Return the user's source files, since pickling by value misses the imports inside functions."""
    files = (Path(str(module.__file__)) for module in list(sys.modules.values()) if is_user_module(module))
    return set(sources(file for file in files if file.is_file()))


def pack(builders: Mapping[str, object], paths: Collection[Path]) -> dict[str, bytes]:
    """Pickle each role's builder. Each of `paths` is unpickled as its copy on that node."""
    already = cloudpickle.list_registry_pickle_by_value()
    modules = [
        module
        for name, module in list(sys.modules.items())
        if is_user_module(module) and module.__name__ == name and name not in already
    ]
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        distinct = {id(builder): builder for builder in builders.values()}
        packed = {key: _pickled(builder, paths) for key, builder in distinct.items()}
    except Exception as error:  # Pickling runs the user's objects' own code, which may raise anything.
        raise InputError(
            f"your code uses something that cannot be sent to a Ray actor ({error}). "
            "Create it inside a method instead, or use the inline runtime."
        ) from None
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)
    return {role: packed[id(builder)] for role, builder in builders.items()}


def _pickled(value: object, paths: Collection[Path]) -> bytes:
    file = io.BytesIO()
    _Pickler(file, paths).dump(value)
    return file.getvalue()


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Keeps file names, which cloudpickle erases, and the source, so that errors show the user's line."""

    def __init__(self, file: io.BytesIO, paths: Collection[Path]) -> None:
        super().__init__(file)
        self._paths = paths

    def reducer_override(self, value: object) -> Any:
        if isinstance(value, Path) and value in self._paths:
            return local_path, (str(value),)
        if isinstance(value, types.CodeType):
            return _restore_code, (marshal.dumps(value), linecache.getlines(value.co_filename))
        if isinstance(value, msgspec.Meta):  # It describes a setting, and cannot pickle itself.
            return partial(msgspec.Meta, **{name: getattr(value, name) for name in _META_FIELDS}), ()
        if is_msgspec_cache(value):
            return type(None), ()
        return super().reducer_override(value)


def _restore_code(marshalled: bytes, lines: list[str]) -> types.CodeType:
    code: types.CodeType = marshal.loads(marshalled)
    linecache.cache[code.co_filename] = (0, None, lines, code.co_filename)
    return code
