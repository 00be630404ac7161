"""A model's name and settings, and the checks on them."""

import json
import os
from functools import cached_property
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from msgspec import Meta, Struct, to_builtins

from actors.base.errors import InputError, describe_error, describe_unknown
from actors.base.plugins import plugins
from actors.base.settings import Configurable, Setting, settings_of
from actors.models import network, services
from actors.models.extra_body import check_extra_body

DEFAULT_MODEL = "local/HuggingFaceTB/SmolLM2-135M-Instruct"
# Stands where a model's name would, for a seat that a person answers. It is no provider, so no study can name it.
PERSON = "human/person"
BUILT_IN_PROVIDERS = ("local", "vllm", "openai", "anthropic")
BATCH_PROVIDERS = ("openai", "anthropic")
_VLLM_SETTINGS = ("tensor_parallel", "replicas", "placement_timeout", "load_timeout")
# Settings for how a model is reached, which are no part of an episode's id and are never stored.
ACCESS_SETTINGS = ("base_url", "api_key_env", "retries", "timeout", "price", "rpm", "tpm", *_VLLM_SETTINGS)

# Engine arguments that say where and how fast a model runs, not what it answers.
_CAPACITY_ARGUMENTS = (
    "gpu_memory_utilization",
    "kv_cache_memory_bytes",
    "max_num_seqs",
    "max_num_batched_tokens",
    "enforce_eager",
    "enable_prefix_caching",
    "enable_chunked_prefill",
    "distributed_executor_backend",
    "download_dir",
    "hf_token",
    # llama.cpp's
    "n_threads",
    "cache_ram_mib",
    "verbosity",
)
_LOCAL_SETTINGS = ("backend", "quantisation", "batch")
_SERVER_SETTINGS = ("base_url", "api_key_env", "price", "rpm", "tpm")
_ENGINE_SETTINGS = ("engine", *_VLLM_SETTINGS, *_LOCAL_SETTINGS)
_UNSUPPORTED = {
    "local": (*_SERVER_SETTINGS, *_VLLM_SETTINGS),
    "vllm": (*_SERVER_SETTINGS, *_LOCAL_SETTINGS),
    "anthropic": ("temperature", "top_p", *_ENGINE_SETTINGS),
}
# Engine arguments that we set, and the setting to use instead of each.
_RESERVED_ARGUMENTS = {
    "model": "the model's name",
    "tensor_parallel_size": "tensor_parallel",
    "data_parallel_size": "replicas",
    "pipeline_parallel_size": "tensor_parallel",
    "n_parallel": "batch",
    "n_ctx": "context_window",
}
# Only tokens that are written are paid for, so a cap that no model's thinking reaches costs nothing.
_THINKING_CAP, _ANSWERING_CAP = 32_768, 2048

_Dollars = Annotated[float, Meta(ge=0, le=1e9)]


def provider_names() -> list[str]:
    return list(dict.fromkeys(plugin.name for plugin in plugins("providers")))


def provider_class(name: str) -> Any:
    """Import and return a provider's class. It is done on demand, since each SDK takes a second or two to import."""
    found = next((plugin for plugin in plugins("providers") if plugin.name == name), None)
    if found is None:
        raise InputError(describe_unknown("provider", name, provider_names()))
    try:
        return found.load()
    except Exception as error:
        raise InputError(
            f"the provider {name!r} cannot be loaded from {found.value}: {describe_error(error)}"
        ) from error


class Price(Struct, frozen=True, forbid_unknown_fields=True):
    """US dollars for a million tokens. Reading and writing the cache cost as other input does, unless given."""

    input: _Dollars
    output: _Dollars
    cached_input: _Dollars | None = None
    cache_write: _Dollars | None = None


class ModelConfig(Configurable):
    """A model's name and settings. Each annotated attribute is a setting, and can be passed by name.

    Raises:
        InputError: A setting is unknown, or its value does not fit its type.

    Example:
        `ModelConfig(spec="openai/NAME", temperature=0.5).name` is "NAME".
    """

    spec: Annotated[str, Meta(description="PROVIDER/NAME")] = DEFAULT_MODEL
    revision: Annotated[
        str | None, Meta(description="Your name for the weights behind spec. For local/ and vllm/, the Hub's revision")
    ] = None
    temperature: Annotated[
        Annotated[float, Meta(ge=0, le=2)] | None,
        Meta(description="Unset: the server's own, or 0.7 for local/ and vllm/"),
    ] = None
    top_p: Annotated[Annotated[float, Meta(gt=0, le=1)] | None, Meta(description="Unset: the server's own")] = None
    max_tokens: Annotated[
        Annotated[int, Meta(ge=1, le=1_000_000)] | None,
        Meta(description="Cap on a reply, thinking included; doubled after a cut-off. Unset: room for long thinking"),
    ] = None
    reasoning_effort: Annotated[
        Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"] | None,
        Meta(description="Unset: the server's own; local/ and vllm/ answer at once"),
    ] = None
    context_window: Annotated[
        Annotated[int, Meta(ge=1)] | None, Meta(description="Tokens. Unset: history is cut when the model says so")
    ] = None
    structured: Annotated[
        Literal["auto", "always", "never"],
        Meta(description="Send a JSON schema; auto sends none if the server takes none"),
    ] = "auto"
    extra_body: Annotated[dict[str, Any], Meta(description='More fields for every request, as in {"top_k": 20}')] = {}  # noqa: RUF012
    base_url: Annotated[str | None, Meta(description="Address of a compatible server")] = None
    api_key_env: Annotated[str | None, Meta(description="Environment variable that holds the key")] = None
    retries: Annotated[int, Meta(ge=0, le=1000, description="Tries after a rate limit, 5xx or lost connection")] = 7
    # Long enough for a reply that thinks up to the cap, which would otherwise be given up and paid for again.
    timeout: Annotated[
        float, Meta(gt=0, description="Seconds to wait for a server's reply, or for vLLM's next token")
    ] = 1800.0
    price: Annotated[
        Price | None, Meta(description='US dollars for a million tokens, as in {"input": 2.5, "output": 10}')
    ] = None
    rpm: Annotated[Annotated[int, Meta(ge=1)] | None, Meta(description="Requests a minute to this model")] = None
    tpm: Annotated[Annotated[int, Meta(ge=1)] | None, Meta(description="Tokens a minute, in and out")] = None

    tensor_parallel: Annotated[int, Meta(ge=1, le=1024, description="vllm/: GPUs of one node for each replica")] = 1
    replicas: Annotated[
        Annotated[int, Meta(ge=1, le=10_000)] | None, Meta(description="vllm/: unset, as many as the GPUs hold")
    ] = None
    engine: Annotated[
        dict[str, Any], Meta(description='vllm/ and local/: more engine arguments, as in {"dtype": "float16"}')
    ] = {}  # noqa: RUF012
    placement_timeout: Annotated[
        Annotated[float, Meta(gt=0)] | None, Meta(description="vllm/: seconds to wait for GPUs")
    ] = None
    load_timeout: Annotated[float, Meta(gt=0, description="vllm/: seconds to wait for a replica to load")] = 3600.0

    backend: Annotated[
        Literal["auto", "llama.cpp", "mistral.rs"], Meta(description="local/: auto is llama.cpp wherever it can be")
    ] = "auto"
    quantisation: Annotated[
        str | None, Meta(description="local/: such as Q4_0, or a GGUF repository's Q4_K_M. Unset: Q8_0")
    ] = None
    batch: Annotated[
        bool | Annotated[int, Meta(ge=1, le=256)],
        Meta(
            description="openai/ and anthropic/: true for the batch interface, at half the price. "
            "local/: calls at once. Above 1 is faster, but runs no longer repeat"
        ),
    ] = 1

    @property
    def version(self) -> int:
        """The provider's version, a part of every episode's id. Raise it when a request gets another kind of reply."""
        if self.provider not in BUILT_IN_PROVIDERS:
            return int(provider_class(self.provider).version)
        if self.provider == "anthropic" and self.reasoning_effort:
            return 2  # Version 1 sent the effort without turning thinking on.
        return 2 if self.provider == "local" and self.backend != "mistral.rs" else 1

    @property
    def reply_cap(self) -> int:
        """The cap on a reply: `max_tokens`, or else enough for a model that may think at length."""
        may_think = not self.has_weights or self.reasoning_effort not in (None, "none")
        return self.max_tokens or (_THINKING_CAP if may_think else _ANSWERING_CAP)

    @property
    def unsupported_settings(self) -> tuple[str, ...]:
        """The settings that this provider does not take."""
        return _UNSUPPORTED.get(self.provider, _ENGINE_SETTINGS)

    @property
    def has_weights(self) -> bool:
        """Whether we run the model ourselves, rather than call a server."""
        return self.provider in ("local", "vllm")

    @property
    def is_person(self) -> bool:
        """Whether a person answers, and no model."""
        return self.spec == PERSON

    @property
    def has_batches(self) -> bool:
        return self.provider in BATCH_PROVIDERS

    @property
    def reports_constraint(self) -> bool:
        return self.provider in BUILT_IN_PROVIDERS

    @property
    def proxy(self) -> str | None:
        return network.proxy_for(self.url) if self.has_batches else None

    def stored_settings(self) -> dict[str, Any]:
        left_out = {*ACCESS_SETTINGS, *self.unsupported_settings, "spec", "extra_body"} - {"temperature", "top_p"}
        settings = {name: getattr(self, name) for name in settings_of(ModelConfig) if name not in left_out}
        if self.quantisation:
            settings["quantisation"] = self.quantisation.upper()
        if self.has_weights:
            settings["engine"] = self.engine_behaviour
        if self.extra_body:
            settings["extra_body"] = to_builtins(self.extra_body, order="deterministic")
        return settings

    def choosing_settings(self) -> dict[str, Any]:
        names = ("revision", "quantisation", "structured", "reasoning_effort", "extra_body", "engine", "backend")
        return {name: value for name, value in self.stored_settings().items() if value and name in names}

    @property
    def is_batched(self) -> bool:
        """Whether calls go through the provider's batch interface."""
        return self.batch is True

    @cached_property
    def engine_key(self) -> str:
        """A key that is equal for all configs that one loaded engine, or one client of a server, can serve."""
        loaded = [self.backend, self.quantisation, self.batch] if self.provider == "local" else []
        loaded += [self.context_window, self.revision] if self.has_weights else []
        if not self.has_weights and (self.max_tokens or self.context_window):
            # Only a cap that is unset is fitted to the server, and Claude's thinking may be a share of the cap.
            is_shared_with_thinking = self.provider == "anthropic" and self.reasoning_effort
            loaded += [self.max_tokens if is_shared_with_thinking else bool(self.max_tokens), self.context_window]
        shared = [self.spec, self.tensor_parallel, self.structured, self.engine, self.extra_body]
        return json.dumps([*shared, *loaded], sort_keys=True, default=str)

    @property
    def engine_behaviour(self) -> dict[str, Any]:
        """The engine arguments that can change the replies, rather than only their speed."""
        return {name: value for name, value in sorted(self.engine.items()) if name not in _CAPACITY_ARGUMENTS}

    @property
    def sequences_at_once(self) -> int:
        """How many calls one engine works on at a time. For vLLM it is a guess until the engine has loaded."""
        return self.batch if self.provider == "local" else int(self.engine.get("max_num_seqs") or 256)

    @property
    def provider(self) -> str:
        """The part of `spec` before the first slash."""
        return self.spec.partition("/")[0]

    @property
    def name(self) -> str:
        """The part of `spec` after the first slash."""
        return self.spec.partition("/")[2]

    @property
    def address(self) -> str | None:
        """The server's URL, from `base_url` or the environment variable `PROVIDER_BASE_URL`, if either is set."""
        return self.base_url or os.environ.get(f"{self.provider.upper()}_BASE_URL") or None

    @property
    def url(self) -> str:
        """The same, or else the provider's own."""
        return self.address or f"https://api.{self.provider}.com"

    @property
    def server(self) -> str:
        """The host and port that calls go to."""
        return urlsplit(self.url).netloc.rpartition("@")[2].lower()

    @property
    def key_variable(self) -> str:
        """The name of the environment variable that holds the API key."""
        if self.api_key_env:
            return self.api_key_env
        usual = f"{self.provider.upper()}_API_KEY"
        token_only = not os.environ.get(usual) and os.environ.get("ANTHROPIC_AUTH_TOKEN")
        return "ANTHROPIC_AUTH_TOKEN" if self.provider == "anthropic" and token_only else usual

    @property
    def key(self) -> str:
        """The API key, or "" if it is not set. A vendor's own goes to another server only if `api_key_env` names it."""
        key = os.environ.get(self.key_variable, "").strip()
        is_found_unasked = self.provider in BATCH_PROVIDERS and not self.api_key_env
        return "" if is_found_unasked and services.must_withhold(self, key) else key

    @property
    def key_advice(self) -> str:
        """What to do about a key that is missing or refused."""
        if self.key:
            return f"Check the key in {self.key_variable}."
        if os.environ.get(self.key_variable, "").strip():
            return (
                f"The key in {self.key_variable} is another company's, so it is not sent to {self.server}. "
                "Set model.api_key_env to the variable that holds this server's key, even if that is the same one."
            )
        own = "" if self.api_key_env or services.vendor_at(self) else ", or name another in model.api_key_env"
        return f"Set the environment variable {self.key_variable}{own}."

    def check(self) -> None:
        """Raise InputError if the provider is unknown, or the settings do not fit it or each other."""
        if self.provider not in provider_names():
            problem = describe_unknown("provider", self.provider, provider_names())
            advice = "A provider of your own is registered by an installed package: see docs/how-to/provider.md."
            raise InputError(f"in the model {self.spec!r}: {problem} {advice}")
        if not self.name:
            raise InputError(f"the model {self.spec!r} has no name. Write {self.provider}/NAME.")
        self._check_batch()
        check_extra_body(self)
        for name in self.unsupported_settings:
            if name != "batch" and getattr(self, name) != getattr(ModelConfig, name):
                raise InputError(f"{self.provider}/ models take no {name}. Remove it from {self.spec}.")
        for name in self.engine:
            if name in _RESERVED_ARGUMENTS:
                raise InputError(f"engine cannot set {name}. Use {_RESERVED_ARGUMENTS[name]} instead.")
        if self.backend == "mistral.rs":
            self.check_for_mistral_rs()
        for table, name in ((self.engine, "structured_outputs_config"), (self.extra_body, "chat_template_kwargs")):
            if not isinstance(table.get(name, {}), dict):
                raise InputError(f"{name} must be a table of names and values, not {table[name]!r}.")
        if type(self.engine.get("max_num_seqs", 1)) is not int or self.engine.get("max_num_seqs", 1) < 1:
            raise InputError("the engine's max_num_seqs must be a whole number, at least 1.")
        if self.provider == "anthropic" and self.reasoning_effort == "minimal":
            raise InputError(f"anthropic/ models take no minimal reasoning_effort. Give {self.spec} none or low.")
        if self.context_window and self.max_tokens and self.context_window <= self.max_tokens:
            raise InputError(
                f"context_window ({self.context_window}) leaves no room for a prompt beside max_tokens "
                f"({self.max_tokens}). Raise the one or lower the other."
            )
        # The value is never echoed: a key pasted here by mistake must not reach a log.
        if self.api_key_env is not None and not (self.api_key_env.isidentifier() and len(self.api_key_env) <= 64):
            raise InputError("api_key_env takes the name of an environment variable, not the key itself.")

    def _check_batch(self) -> None:
        is_flag = isinstance(self.batch, bool)
        if self.provider == "local":
            if is_flag:
                raise InputError(f"the batch of {self.spec} is a number of calls at once. Give one, or remove it.")
        elif self.provider in BATCH_PROVIDERS:
            if not is_flag and self.batch != 1:
                raise InputError(f"{self.provider}/ models take no batch size. Set batch to true or false.")
        elif self.is_batched or self.batch > 1:
            raise InputError(f"{self.provider}/ models take no batch. Remove it from {self.spec}.")

    def check_for_mistral_rs(self) -> None:
        """Raise InputError for a setting that mistral.rs does not take."""
        for name in ("quantisation", "batch", "engine", "extra_body", "reasoning_effort"):
            if getattr(self, name) != getattr(ModelConfig, name):
                raise InputError(f"{self.spec} runs on mistral.rs, which takes no {name}. Remove it, or name a GGUF.")

    def check_access(self) -> None:
        """Raise InputError if the server's address or key certainly cannot work. The server is not called."""
        if self.provider not in BUILT_IN_PROVIDERS:
            provider_class(self.provider)  # Only that provider knows whether it needs an address or a key.
            return
        try:
            address = urlsplit(self.url)
            usable = address.scheme in ("http", "https") and address.hostname and address.port != 0
        except ValueError:
            usable = False
        if not usable:
            raise InputError(f"the base URL of {self.spec} must look like http://localhost:8000/v1.")
        if not self.key and (self.api_key_env or services.vendor_at(self)):
            raise InputError(f"{self.spec} needs a key. {self.key_advice}")
        if not (self.key.isascii() and self.key.isprintable()):
            raise InputError(f"{self.key_variable} holds characters that no key has. Set it again.")
        services.refuse_ignored_settings(self)
        network.proxy_for(self.url)
        network.certificates()


def model_config(**settings: object) -> ModelConfig:
    return ModelConfig(**settings)


def shared_settings() -> dict[str, Setting]:
    return {name: setting for name, setting in settings_of(ModelConfig).items() if name != "spec"}


def model_settings() -> dict[str, Setting]:
    return shared_settings()


def settings_by_provider() -> dict[str, dict[str, Setting]]:
    return {}


def is_stored(setting: Setting) -> bool:
    return setting.name not in (*ACCESS_SETTINGS, "batch interface")
