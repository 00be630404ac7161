"""The distinct models of a study, each with its settings."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from actors.base.errors import InputError, describe_unknown
from actors.base.settings import Setting, settings_of
from actors.models import weights
from actors.models.config import ACCESS_SETTINGS, PERSON, ModelConfig, provider_names
from actors.models.local.gguf_files import find_gguf
from simulator.study.arm import NumberedModel
from simulator.study.setting_keys import GivenValue
from simulator.ui.paths import expand_user

_SETTINGS = settings_of(ModelConfig)
# Stored, but no part of an id. The backend counts through the version.
_NOT_HASHED = ("batch", "backend")
# Every provider's episodes have a value for these, even where it takes none.
_ALWAYS_STORED = ("temperature", "top_p")


class ModelTable:
    """Resolves model names, and numbers the distinct models."""

    def __init__(self, named: Mapping[str, Mapping[str, Any]], folder: Path) -> None:
        self._named = {name: _checked_settings(name, settings, folder) for name, settings in named.items()}
        _name_revisions(self._named)
        self._numbered: dict[bytes, NumberedModel] = {}
        self._weights: dict[Path, str] = {}

    def settings_for(self, name: GivenValue) -> dict[str, Any]:
        """Return the settings that come with a model's name."""
        if not isinstance(name.value, str):
            raise InputError(f"model must be one name, not {name.value!r}. To compare several, use [sweep].")
        if name.value in self._named:
            return dict(self._named[name.value])
        if "/" not in name.value:
            hint = (
                describe_unknown("model", name.value, self._named) if self._named else f"unknown model {name.value!r}."
            )
            raise InputError(f"{hint} A model is PROVIDER/NAME, with a provider from: {', '.join(provider_names())}.")
        return {"spec": _with_absolute_path(name.value, name.folder)}

    def declared(self, spec: str) -> dict[str, Setting]:
        interface = Setting("batch interface", _SETTINGS["batch"].type, 1)
        return _SETTINGS if spec.startswith("local/") else _SETTINGS | {"batch": interface}

    def numbered(self, settings: Mapping[str, Any]) -> NumberedModel:
        key = msgspec.json.encode(settings, order="sorted")
        if key not in self._numbered:
            config = ModelConfig(**settings)
            config.check()
            self._numbered[key] = NumberedModel(len(self._numbered), config)
        return self._numbered[key]

    def person(self) -> NumberedModel:
        """Return what stands for the model of every seat that a person answers."""
        return self._numbered.setdefault(b"person", NumberedModel(len(self._numbered), ModelConfig(spec=PERSON)))

    def identity(self, config: ModelConfig) -> object:
        """Return what a model contributes to an arm's hash."""
        if config.is_person:
            return PERSON
        stored = sorted(stored_settings(config).items())
        changed = [(k, v) for k, v in stored if v != _SETTINGS[k].default and k not in _NOT_HASHED]
        if config.has_weights and weights.is_path(config.name):
            return config.provider, self._weights_fingerprint(config), config.version, changed
        return config.spec, config.version, changed

    def _weights_fingerprint(self, config: ModelConfig) -> str:
        path = Path(config.name)
        if config.provider == "local":
            path = find_gguf(config.name, config.quantisation) or weights.fetch(config.name)
        if path not in self._weights:
            self._weights[path] = weights.fingerprint(path)
        return self._weights[path]


def stored_name(config: ModelConfig) -> str:
    return f"{config.provider}/{weights.served_name(config.name)}" if config.has_weights else config.spec


def stored_settings(config: ModelConfig) -> dict[str, Any]:
    """Return the settings of a model that are stored with its episodes."""
    left_out = {*ACCESS_SETTINGS, *config.unsupported_settings, "spec", "extra_body"} - {*_ALWAYS_STORED}
    settings = {name: getattr(config, name) for name in _SETTINGS if name not in left_out}
    if config.quantisation:
        settings["quantisation"] = config.quantisation.upper()
    if config.has_weights:
        settings["engine"] = config.engine_behaviour
    if config.extra_body:
        settings["extra_body"] = msgspec.to_builtins(config.extra_body, order="deterministic")
    return settings


def _checked_settings(name: str, given: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    for key in given:
        if key not in _SETTINGS:
            raise InputError(f"in models.{name}: {describe_unknown('setting', key, _SETTINGS)}")
    if "spec" not in given:
        raise InputError(f'models.{name} needs a spec, such as spec = "openai/NAME".')
    settings = {key: _SETTINGS[key].convert(value, shown_as=f"models.{name}.{key}") for key, value in given.items()}
    return settings | {"spec": _with_absolute_path(settings["spec"], folder)}


def _name_revisions(named: Mapping[str, dict[str, Any]]) -> None:
    """Tell apart entries that give one model's name to different servers, since an address is no part of an id."""
    addresses = defaultdict(set)
    for settings in named.values():
        addresses[settings["spec"], settings.get("revision")].add(settings.get("base_url"))
    for name, settings in named.items():
        if len(addresses[settings["spec"], settings.get("revision")]) > 1:
            settings["revision"] = " ".join(filter(None, (settings.get("revision"), name)))


def _with_absolute_path(spec: str, folder: Path) -> str:
    provider, _, name = spec.partition("/")
    if provider not in ("local", "vllm") or not name:
        return spec
    path = folder / expand_user(name)
    if path.is_dir() or (provider == "local" and path.is_file()):
        # Not resolved for a file, whose link in a Hugging Face cache leads to a name that says nothing.
        return f"{provider}/{path.resolve() if path.is_dir() else path.parent.resolve() / path.name}"
    is_file = name.lower().endswith(".gguf")
    if name.startswith((".", "/", "~")) or (is_file and name.count("/") < 2):
        raise InputError(f"the model {spec} names the {'file' if is_file else 'folder'} {path}, which does not exist.")
    return spec


def has_weights(spec: str) -> bool:
    return spec.startswith(("local/", "vllm/"))


def kept_for_forks(settings: Mapping[str, Any]) -> dict[str, Any]:
    safe = dict(settings)
    if isinstance(safe.get("batch"), bool):
        del safe["batch"]
    if safe.get("base_url"):
        safe["base_url"] = True
    if "engine" in safe:
        safe["engine"] = {key: value for key, value in safe["engine"].items() if key != "hf_token"}
    return safe


def shown_value(spec: str, name: str, value: object) -> object:
    return "(hidden)" if name == "base_url" else kept_for_forks({name: value}).get(name, value)


def without_weights(entry: Mapping[str, Any]) -> dict[str, Any]:
    provider, _, name = entry["spec"].partition("/")
    return {**entry, "spec": f"{provider}/stored/{name.encode().hex()}"} if has_weights(entry["spec"]) else dict(entry)
