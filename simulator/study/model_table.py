"""The distinct models of a study, each with its settings."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from actors.errors import InputError, unknown
from actors.models import weights
from actors.models.config import ACCESS_SETTINGS, PROVIDERS, ModelConfig
from actors.runtime.sitting import NumberedModel
from actors.settings import settings_of
from simulator.paths import expanded
from simulator.study.keys import Given

_SETTINGS = settings_of(ModelConfig)


class ModelTable:
    def __init__(self, named: Mapping[str, Mapping[str, Any]], folder: Path) -> None:
        self._named = {name: _checked(name, settings, folder) for name, settings in named.items()}
        self._numbered: dict[bytes, NumberedModel] = {}
        self._weights: dict[str, str] = {}

    def settings_for(self, name: Given) -> dict[str, Any]:
        """The settings that come with a model's name."""
        if not isinstance(name.value, str):
            raise InputError(f"model must be one name, not {name.value!r}. To compare several, use [sweep].")
        if name.value in self._named:
            return dict(self._named[name.value])
        if "/" not in name.value:
            hint = f"{unknown('model', name.value, self._named)} " if self._named else f"unknown model {name.value!r}. "
            raise InputError(f"{hint}A model is PROVIDER/NAME, with a provider from: {', '.join(PROVIDERS)}.")
        return {"spec": _located(name.value, name.folder)}

    def numbered(self, settings: Mapping[str, Any]) -> NumberedModel:
        key = msgspec.json.encode(settings, order="sorted")
        if key not in self._numbered:
            config = ModelConfig(**settings)
            config.check()
            self._numbered[key] = NumberedModel(len(self._numbered), config)
        return self._numbered[key]

    def version(self, settings: Mapping[str, Any]) -> object:
        return self.identity(ModelConfig(**settings))

    def identity(self, config: ModelConfig) -> object:
        changed = [(k, v) for k, v in sorted(stored_settings(config).items()) if v != _SETTINGS[k].default]
        if config.has_weights and weights.is_folder(config.name):
            if config.name not in self._weights:
                self._weights[config.name] = weights.fingerprint(
                    weights.fetch(config.name) if config.provider == "local" else Path(config.name)
                )
            return config.provider, self._weights[config.name], config._version, changed
        return config.spec, config._version, changed


def stored_name(config: ModelConfig) -> str:
    return f"{config.provider}/{weights.served_name(config.name)}" if config.has_weights else config.spec


def stored_settings(config: ModelConfig) -> dict[str, Any]:
    settings = {name: getattr(config, name) for name in _SETTINGS if name not in (*ACCESS_SETTINGS, "spec", "engine")}
    return settings | ({"engine": config.engine_behaviour} if config.provider == "vllm" else {})


def _checked(name: str, given: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    for key in given:
        if key not in _SETTINGS:
            raise InputError(f"in models.{name}: {unknown('setting', key, _SETTINGS)}")
    if "spec" not in given:
        raise InputError(f'models.{name} needs a spec, such as spec = "openai/NAME".')
    settings = {key: _SETTINGS[key].convert(value, shown_as=f"models.{name}.{key}") for key, value in given.items()}
    return settings | {"spec": _located(settings["spec"], folder)}


def _located(spec: str, folder: Path) -> str:
    provider, _, name = spec.partition("/")
    if provider not in ("local", "vllm") or not name:
        return spec
    path = folder / expanded(name)
    if path.is_dir():
        return f"{provider}/{path.resolve()}"
    if name.startswith((".", "/", "~")):
        raise InputError(f"the model {spec} names the folder {path}, which does not exist.")
    return spec
