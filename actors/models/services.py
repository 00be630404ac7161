"""What we know of particular services: whose key may go where, what each needs in a request, and what it ignores."""

import re
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from actors.base.errors import InputError
from actors.models.thinking import thinking_arguments

if TYPE_CHECKING:
    from actors.models.config import ModelConfig

DEEPSEEK, OPENROUTER = "api.deepseek.com", "openrouter.ai"

# Other services' keys are put in OPENAI_API_KEY too. They are shorter or start otherwise, and belong elsewhere.
_VENDOR_KEY = re.compile(r"\bsk-(?:(?P<anthropic>ant-)|proj-|svcacct-|admin-|None-|[\w-]*T3BlbkFJ|(?!or-)[\w-]{40})")
_OPENAI_MODELS = re.compile(r"(?:^|\.)(?:openai\.com|azure\.com)$")
_OPENROUTER_FIELDS = {
    # It would otherwise cut the middle out of a long prompt. The second is the older way to say so.
    "plugins": [{"id": "context-compression", "enabled": False}],
    "transforms": [],
    # One company, which honours every parameter and keeps no prompts. Without `sort`, each call draws one at random.
    "provider": {"require_parameters": True, "data_collection": "deny", "sort": "price", "allow_fallbacks": False},
}
_IGNORED_WHILE_DEEPSEEK_THINKS = ("temperature", "top_p", "presence_penalty", "frequency_penalty")
_DEEPSEEK_EFFORTS = {"minimal": "low", "medium": "high", "xhigh": "high"}


def host_of(config: "ModelConfig") -> str:
    return (urlsplit(config.url).hostname or "").removesuffix(".")


def vendor_at(config: "ModelConfig") -> str | None:
    """Return "openai" or "anthropic" if the server is that vendor's own, in any region, and is reached over TLS."""
    found = re.search(r"(?:^|\.)api\.(openai|anthropic)\.com$", host_of(config))
    return found[1] if found and urlsplit(config.url).scheme == "https" else None


def must_withhold(config: "ModelConfig", text: str) -> bool:
    """Whether the text holds a key of OpenAI's or Anthropic's that this server has no claim to."""
    if not (found := _VENDOR_KEY.search(text)):
        return False
    return vendor_at(config) != ("anthropic" if found["anthropic"] else "openai")


def serves_openai_models(config: "ModelConfig") -> bool:
    return bool(_OPENAI_MODELS.search(host_of(config)))


def is_own_server(config: "ModelConfig") -> bool:
    """Whether the server may be one that anyone can run, such as llama.cpp's, vLLM's or Ollama."""
    return not (vendor_at(config) or serves_openai_models(config) or _is_at(config, DEEPSEEK, OPENROUTER))


def standing_fields(config: "ModelConfig") -> dict[str, Any]:
    """Return the fields that this service needs in every request."""
    return _OPENROUTER_FIELDS if _is_at(config, OPENROUTER) else {}


def thinking_fields(config: "ModelConfig", effort: str) -> dict[str, Any]:
    """Return the fields of a chat completion that set this server's thinking to `effort`."""
    if _is_at(config, OPENROUTER):
        return {"reasoning": {"effort": effort}}
    if _is_at(config, DEEPSEEK):
        is_off = effort == "none"
        return {"thinking": {"type": "disabled" if is_off else "enabled"}} | ({} if is_off else _effort(effort))
    # llama.cpp's and vLLM's servers leave thinking to the model's chat template.
    return _effort(effort) | ({"chat_template_kwargs": thinking_arguments(effort)} if is_own_server(config) else {})


def refuse_ignored_settings(config: "ModelConfig") -> None:
    """Raise InputError for a setting that the service accepts and then ignores, so that an arm would be mislabelled."""
    if _is_at(config, DEEPSEEK):
        _refuse_what_deepseek_ignores(config)
    elif config.provider == "openai" and vendor_at(config) == "anthropic" and config.reasoning_effort:
        raise InputError(f"Anthropic ignores the reasoning_effort of an openai/ model. Write anthropic/{config.name}.")


def _refuse_what_deepseek_ignores(config: "ModelConfig") -> None:
    if same := _DEEPSEEK_EFFORTS.get(config.reasoning_effort or ""):
        raise InputError(
            f"DeepSeek takes the reasoning_effort {config.reasoning_effort} for {same}. Choose none, low, high or max."
        )
    if config.reasoning_effort == "none" or config.extra_body.get("thinking") == {"type": "disabled"}:
        return
    for name in _IGNORED_WHILE_DEEPSEEK_THINKS:
        if name in config.extra_body or getattr(config, name, None) is not None:
            raise InputError(
                f"DeepSeek ignores {name} while it thinks, which it does unasked. "
                f"Remove {name} from {config.spec}, or set model.reasoning_effort=none."
            )


def _is_at(config: "ModelConfig", *hosts: str) -> bool:
    return f".{host_of(config)}".endswith(tuple(f".{host}" for host in hosts))


def _effort(effort: str) -> dict[str, Any]:
    return {"reasoning_effort": effort}
