"""What we know of particular services: whose key may go where, what each needs, and what it ignores."""

import os
import re
from typing import Annotated, Any, ClassVar
from urllib.parse import urlsplit

from msgspec import Meta

from actors.base.errors import InputError
from actors.models import network
from actors.models.config import NOT_IN_ID, ModelConfig
from actors.models.thinking import thinking_arguments

_DEEPSEEK, _OPENROUTER = "api.deepseek.com", "openrouter.ai"
# Other services' keys are put in OPENAI_API_KEY too. They are shorter or start otherwise, and belong elsewhere.
_VENDOR_KEY = re.compile(r"\bsk-(?:(?P<anthropic>ant-)|proj-|svcacct-|admin-|None-|[\w-]*T3BlbkFJ|(?!or-)[\w-]{40})")
_ACCOUNT_HEADERS = ("openai-organization", "openai-project")
_IGNORED_WHILE_DEEPSEEK_THINKS = ("temperature", "top_p", "presence_penalty", "frequency_penalty")
_DEEPSEEK_EFFORTS = {"minimal": "low", "medium": "high", "xhigh": "high"}


class HostedConfig(ModelConfig):
    """A model on a server that speaks OpenAI's or Anthropic's API."""

    # The number 1 is off: it is the default of local/ models, whose `batch` is a number of calls at once.
    batch: Annotated[
        bool | int, Meta(description="true sends calls in batches: half the price, within a day"), NOT_IN_ID
    ] = False

    scheduling_settings = ("batch",)
    has_batches = True
    reports_constraint = True
    # Where the API's routes start on the vendor's own server.
    api_path: ClassVar[str] = ""

    @property
    def is_batched(self) -> bool:
        return self.batch is True

    @property
    def proxy(self) -> str | None:
        return network.proxy_for(self.url)

    @property
    def vendor(self) -> str | None:
        """The vendor whose own server this is, in any region, if it is reached over TLS."""
        if urlsplit(self.url).scheme != "https":
            return None
        return next((name for name in ("openai", "anthropic") if self._is_at(f"api.{name}.com")), None)

    @property
    def serves_openai_models(self) -> bool:
        return self._is_at("openai.com", "azure.com")

    @property
    def is_openrouter(self) -> bool:
        return self._is_at(_OPENROUTER)

    @property
    def is_own_server(self) -> bool:
        """Whether the server may be one that anyone can run, such as llama.cpp's, vLLM's or Ollama."""
        return not (self.vendor or self.serves_openai_models or self._is_at(_DEEPSEEK, _OPENROUTER))

    @property
    def key(self) -> str:
        """The API key, or "". A vendor's own goes to another server only if `api_key_env` names it."""
        return "" if not self.api_key_env and self._must_withhold(super().key) else super().key

    @property
    def key_advice(self) -> str:
        """What to do about a key that is missing or refused."""
        if self.key:
            return f"Check the key in {self.key_variable}."
        if super().key:
            return (
                f"The key in {self.key_variable} is another company's, so it is not sent to {self.server}. "
                "Set model.api_key_env to the variable that holds this server's key, even if that is the same one."
            )
        own = "" if self.api_key_env or self.vendor else ", or name another in model.api_key_env"
        return f"Set the environment variable {self.key_variable}{own}."

    def may_send(self, header: str, value: str) -> bool:
        if header.lower().startswith("x-stainless-"):  # The SDKs describe the user's machine in these.
            return False
        if header.lower() in _ACCOUNT_HEADERS:  # They go only where OpenAI's key does.
            return self.api_key_env == "OPENAI_API_KEY" or self._must_withhold(self.key) or self.vendor == "openai"
        # A placeholder such as "sk-" is not cut out, since that would disguise a real key.
        return not self._must_withhold(value.replace(self.key, "") if _VENDOR_KEY.search(self.key) else value)

    def headers(self, of_api: dict[str, str]) -> dict[str, str]:
        """Return a call's headers as the vendor's SDK would send them, given those that its API adds."""
        headers = {"Accept": "application/json", "Content-Type": "application/json", "User-Agent": "mindmeet"}
        headers |= {"Authorization": f"Bearer {self.key or 'none'}", **of_api}
        for line in os.environ.get(f"{self.provider.upper()}_CUSTOM_HEADERS", "").split("\n"):
            name, colon, value = line.partition(":")
            if colon:
                headers[name.strip()] = value.strip()
        # Of two names that differ only in case, the later is the user's own.
        latest = {name.lower(): (name, value) for name, value in headers.items()}
        if "@" in urlsplit(self.url).netloc:  # A user and password in the address replace the key.
            del latest["authorization"]
        return {name: value for name, value in latest.values() if value and self.may_send(name, value)}

    def thinking_fields(self, effort: str) -> dict[str, Any]:
        """Return the fields of a chat completion that set this server's thinking to `effort`."""
        if self.is_openrouter:
            return {"reasoning": {"effort": effort}}
        if self._is_at(_DEEPSEEK) and effort == "none":
            return {"thinking": {"type": "disabled"}}
        if self._is_at(_DEEPSEEK):
            return {"thinking": {"type": "enabled"}, "reasoning_effort": effort}
        if self.is_own_server:  # llama.cpp's and vLLM's servers leave thinking to the model's chat template.
            return {"reasoning_effort": effort, "chat_template_kwargs": thinking_arguments(effort)}
        return {"reasoning_effort": effort}

    @classmethod
    def kept_for_forks(cls, given: dict[str, Any]) -> dict[str, Any]:
        # A fork is a few calls, which should not wait a day each.
        return {name: value for name, value in super().kept_for_forks(given).items() if name != "batch"}

    def check_shared(self) -> None:
        super().check_shared()
        if self.batch not in (0, 1):
            raise InputError(f"{self.provider}/ models take no batch size. Set batch to true or false.")

    def check_access(self) -> None:
        try:
            address = urlsplit(self.url)
            usable = address.scheme in ("http", "https") and address.hostname and address.port != 0
        except ValueError:
            usable = False
        if not usable:
            raise InputError(f"the base URL of {self.spec} must look like http://localhost:8000/v1.")
        if not self.key and (self.api_key_env or self.vendor):
            raise InputError(f"{self.spec} needs a key. {self.key_advice}")
        if not (self.key.isascii() and self.key.isprintable()):
            raise InputError(f"{self.key_variable} holds characters that no key has. Set it again.")
        if self._is_at(_DEEPSEEK):
            self._refuse_what_deepseek_ignores()
        network.proxy_for(self.url)
        network.certificates()

    def _read_by_provider(self) -> list[object]:
        # A batch that is out is known by a digest of this list, whose 1 and {} were once settings.
        read: list[object] = [self.spec, 1, self.structured, {}, self.extra_body]
        return [*read, self._cap_as_read(), self.context_window] if self.max_tokens or self.context_window else read

    def _cap_as_read(self) -> object:
        return bool(self.max_tokens)  # Only a cap that is unset is fitted to the server.

    def _refuse_what_deepseek_ignores(self) -> None:
        """A setting that is accepted and then ignored would mislabel an arm."""
        effort = self.reasoning_effort
        if same := _DEEPSEEK_EFFORTS.get(effort or ""):
            raise InputError(f"DeepSeek takes the reasoning_effort {effort} for {same}. Choose none, low, high or max.")
        if effort == "none" or self.request_fields.get("thinking") == {"type": "disabled"}:
            return
        for name in _IGNORED_WHILE_DEEPSEEK_THINKS:
            if name in self.request_fields or getattr(self, name, None) is not None:
                raise InputError(
                    f"DeepSeek ignores {name} while it thinks, which it does unasked. "
                    f"Remove {name} from {self.spec}, or set model.reasoning_effort=none."
                )

    def _must_withhold(self, text: str) -> bool:
        """Whether the text holds a key of OpenAI's or Anthropic's that this server has no claim to."""
        found = _VENDOR_KEY.search(text)
        return found is not None and self.vendor != ("anthropic" if found["anthropic"] else "openai")

    def _is_at(self, *domains: str) -> bool:
        host = (urlsplit(self.url).hostname or "").removesuffix(".")
        return f".{host}".endswith(tuple(f".{domain}" for domain in domains))
