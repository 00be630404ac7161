"""Loads the providers that a study gives as FILE.py:name, as a class or as an object."""

import inspect
import re
import weakref
from functools import cached_property
from pathlib import Path
from typing import Any

from actors.base.errors import InputError
from actors.base.settings import settings_of
from actors.models.config import ModelConfig
from actors.models.provider import Provider, own_arguments
from simulator.study.loading.fingerprint import code_fingerprint
from simulator.study.loading.user_files import UserFiles
from simulator.ui.paths import expand_user

# FILE.py:name, and perhaps /NAME for `config.name`.
_REFERENCE = re.compile(r"(.+?\.py)(?::([^/]*)(/.*)?)?", re.S)
# By the id of a class or an object that has played: its digest as the run left it, and the one that it played under.
_after_play: dict[int, tuple[str, str]] = {}


def names_a_provider_file(spec: object) -> bool:
    return isinstance(spec, str) and bool(_REFERENCE.fullmatch(spec.strip()))


class GivenProvider:
    """A `ProviderSource` that was passed from Python. On Ray it is pickled."""

    # The text that gives it again, from any folder.
    reference: str | None = None

    def __init__(self, given: Any) -> None:
        self._given = _checked(given)
        self.class_name: str = _class_of(given).__name__
        self.files: set[Path] = set()
        config = None if isinstance(given, type) else getattr(given, "config", None)
        # The settings that an object was made with.
        held = vars(config) if isinstance(config, ModelConfig) else {}
        self.preset = {name: held[name] for name in settings_of(given.config_class) if name in held}
        name = self.preset.pop("spec", "").partition("/")[2]
        self.spec = f"{self.class_name}/{name}" if name else self.class_name

    @property
    def given(self) -> Any:
        return self._given

    @cached_property
    def digest(self) -> str:
        """What a run of its own has left in it, such as a count of its calls, makes it no other provider."""
        present = self._present_digest()
        left, played = _after_play.get(id(self._given), ("", ""))
        return played if present == left else present

    @property
    def has_read_its_settings(self) -> bool:
        """Whether it is an object whose own constructor took a config, so that another would come too late."""
        cls = type(self.given)
        is_own = not isinstance(self.given, type) and cls.__init__ is not Provider.__init__
        return is_own and bool(own_arguments(cls, config=None))

    def note_played(self) -> None:
        if id(self._given) not in _after_play:
            weakref.finalize(self._given, _after_play.pop, id(self._given), None)
        _after_play[id(self._given)] = (self._present_digest(), self.digest)

    def _present_digest(self) -> str:
        state = [] if isinstance(self._given, type) else sorted(vars(self._given).items())
        return _digest_of(_class_of(self._given), self.files) + (_digest_of(state, self.files) if state else "")


class ProviderFile(GivenProvider):
    """One that a file defines. On Ray its gateway runs the file again, since frameworks' agents seldom pickle."""

    def __init__(self, path: Path, name: str, model: str, files: UserFiles) -> None:
        self._path, self._name = path, name
        super().__init__(files.get(f"{path}:{name}" if name else str(path), path.parent))
        self.spec, self.reference = f"{path.name}:{name}{model}", f"{path}:{name}{model}"
        self.digest = self._file_digest(files)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_given": None}

    @property
    def given(self) -> Any:
        if self._given is None:
            files = UserFiles()
            if self._file_digest(files) != self.digest:
                raise InputError(f"{self._path} has changed since the run began. Undo the edit, or run it again")
            self._given = files.get(f"{self._path}:{self._name}", self._path.parent)
        return self._given

    def note_played(self) -> None:
        """The file is run afresh for each study."""

    def _file_digest(self, files: UserFiles) -> str:
        return _digest_of([files.module(str(self._path), self._path.parent), self._name], self.files)


class GivenProviders:
    """Those of one study. Each is loaded once, and different ones have different specs."""

    def __init__(self, files: UserFiles) -> None:
        self._files = files
        self._found: dict[object, GivenProvider] = {}
        self._digests: dict[str, list[str]] = {}

    @property
    def loaded(self) -> list[GivenProvider]:
        return list(self._found.values())

    def load(self, value: Any, folder: Path) -> GivenProvider | None:
        """Return the provider that a model's value gives, or None if it is a name or has the wrong form."""
        if isinstance(value, GivenProvider):  # From another plan's recipe.
            value = value.reference or value.given
        if names_a_provider_file(value) and (match := _REFERENCE.fullmatch(value.strip())):
            key = ((folder / expand_user(match[1])).resolve(), match[2] or "", match[3] or "")
            return self._found.get(key) or self._add(key, ProviderFile(*key, self._files))
        if isinstance(value, Provider | type) or callable(value) or hasattr(value, "complete"):
            return self._found.get(id(value)) or self._add(id(value), GivenProvider(value))
        return None

    def _add(self, key: object, provider: GivenProvider) -> GivenProvider:
        digests = self._digests.setdefault(provider.spec, [])
        if provider.digest not in digests:
            digests.append(provider.digest)
        if earlier := digests.index(provider.digest):
            start, slash, name = provider.spec.partition("/")
            provider.spec = f"{start} #{earlier + 1}{slash}{name}"
        self._found[key] = provider
        return provider


def _class_of(given: Any) -> Any:
    return given if isinstance(given, type) else type(given)


def _digest_of(value: object, files: set[Path]) -> str:
    """Docstrings count, since agent frameworks show them to the model."""
    return str(code_fingerprint(value, files, with_docstrings=True).meaning)


def _checked(given: Any) -> Any:
    cls = _class_of(given)
    if not issubclass(cls, Provider):
        name = getattr(given, "__name__", cls.__name__)
        raise InputError(f"{name} is no model. Give PROVIDER/NAME, or a subclass of Provider or an instance of one.")
    if inspect.isabstract(cls) or not inspect.iscoroutinefunction(cls.complete):
        raise InputError(f"{cls.__name__} needs the method `async def complete(self, request)`.")
    if not inspect.iscoroutinefunction(cls.__end_session__):
        raise InputError(f"{cls.__name__}.__end_session__ must be written with `async def`.")
    if not (isinstance(cls.config_class, type) and issubclass(cls.config_class, ModelConfig)):
        raise InputError(f"{cls.__name__}.config_class must be a subclass of ModelConfig.")
    if cls.config_class.has_weights:
        raise InputError(f"{cls.__name__} extends an engine, so it needs an entry point: see docs/writing-agents.md.")
    if given is cls:
        try:
            inspect.signature(cls).bind(**own_arguments(cls, config=None, warn=None))
        except TypeError as error:
            raise InputError(
                f"{cls.__name__} cannot be built from `config` and `warn` alone ({error}). Declare its settings in "
                "a config_class, or give an instance of it."
            ) from None
    return given
