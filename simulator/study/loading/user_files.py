"""Loads the objects that FILE.py:name points at."""

import hashlib
import importlib.util
import linecache
import re
import sys
import types
from pathlib import Path
from typing import Any, ClassVar

from actors.base.errors import PACKAGES, InputError, describe_error, describe_unknown, is_user_file
from actors.base.plugins import find_shadowing_file
from simulator.ui.paths import expand_user


def names_a_file(text: str) -> bool:
    return text.endswith(".py") or ".py:" in text


class UserFiles:
    """Runs each of the user's files once for a study, and afresh for the next, so that an edit is never missed."""

    _added_folders: ClassVar[list[str]] = []
    _added_modules: ClassVar[set[str]] = set()

    def __init__(self) -> None:
        self.warnings: list[str] = []
        self._modules: dict[Path, types.ModuleType] = {}
        sys.path[:] = [folder for folder in sys.path if folder not in self._added_folders]
        for name in self._added_modules:
            sys.modules.pop(name, None)
        self._added_folders.clear()
        self._added_modules.clear()

    def get(self, reference: str, folder: Path) -> Any:
        file, _, name = reference.rpartition(":") if ".py:" in reference else (reference, "", "")
        module = self.module(file, folder)
        own = [key for key, value in vars(module).items() if getattr(value, "__module__", None) == module.__name__]
        if not name:
            raise InputError(f"say what to take from {file}, as in {file}:{own[-1] if own else 'NAME'}.")
        if not hasattr(module, name):
            raise InputError(f"in {file}: {describe_unknown('name', name, own)}")
        return getattr(module, name)

    def module(self, file: str, folder: Path) -> types.ModuleType:
        path = (folder / expand_user(file)).resolve()
        if path not in self._modules:
            self._modules[path] = self._execute(path)
        return self._modules[path]

    def _execute(self, path: Path) -> types.ModuleType:
        if path.stem in PACKAGES:
            raise InputError(f"{path} shadows mindmeet's package {path.stem!r}. Rename it.")
        try:
            source = path.read_bytes()
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror}.") from None
        shadow = find_shadowing_file([str(path.parent)])
        if str(path.parent) not in sys.path:
            # Last, so that the file finds its neighbours but they hide no installed package.
            sys.path.append(str(path.parent))
            self._added_folders.append(str(path.parent))
        importlib.invalidate_caches()
        linecache.checkcache()
        for name in re.findall(r"(?m)^\s*(?:from|import)\s+(\w+)", source.decode(errors="replace")):
            beside, found = path.with_name(f"{name}.py"), user_file_of(name)
            if found and beside.exists() and found.resolve() != beside.resolve():
                raise InputError(
                    f"{path} imports {name}, but Python would give it {found}, not its neighbour. Rename one."
                )
        module = types.ModuleType(f"_user_{hashlib.sha256(bytes(path)).hexdigest()[:12]}")
        module.__file__ = str(path)
        before = set(sys.modules)
        sys.modules[module.__name__] = module
        try:
            exec(compile(source, path, "exec"), vars(module))
        except SyntaxError as error:
            raise InputError(f"{Path(error.filename or path).name}:{error.lineno}: {error.msg}.") from None
        except (Exception, SystemExit) as error:
            raise InputError(f"{path.name} cannot be loaded: {describe_error(error)}. {shadow or ''}".strip()) from None
        finally:
            self._added_modules.update(name for name in set(sys.modules) - before if is_user_module(sys.modules[name]))
        if shadow:
            self.warnings.append(shadow)
        return module


def is_user_module(module: object) -> bool:
    file = vars(module).get("__file__") if isinstance(module, types.ModuleType) else None
    return isinstance(file, str) and file.endswith(".py") and is_user_file(file)


def user_file_of(module: str) -> Path | None:
    """Return the user's file that `import module` would load, without loading it."""
    try:
        top, *inner = module.split(".")
        spec = importlib.util.find_spec(top)
    except (ImportError, ValueError):
        return None
    if not (spec and spec.origin and spec.origin.endswith(".py") and is_user_file(spec.origin)):
        return None
    within = Path(spec.origin).parent.joinpath(*inner).with_suffix(".py")
    return within if inner and within.exists() else Path(spec.origin)
