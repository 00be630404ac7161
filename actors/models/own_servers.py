"""What we ask of Ollama and of llama.cpp's and vLLM's servers, beside their compatible API."""

import asyncio
import contextlib
import re
from typing import TYPE_CHECKING, Any

from actors.models.errors import PermanentError
from actors.models.http_errors import is_overflow
from actors.models.provider import Request, merged
from actors.models.services import HostedConfig

if TYPE_CHECKING:
    from actors.models.http_client import JsonClient

OLLAMA_FINGERPRINT = "fp_ollama"
# What Ollama's compatible API reads, beside the fields that we send ourselves.
_KNOWN_FIELDS = (
    "frequency_penalty",
    "presence_penalty",
    "stop",
    "temperature",
    "top_p",
    "reasoning",
    "reasoning_effort",
)
# Earlier versions cannot be told not to truncate.
_FIRST_TO_REFUSE = (0, 13)
_TEMPLATE_TOKENS, _TOKENS_PER_MESSAGE = 256, 8
_BYTES_PER_TOKEN = 3

_MESSAGES = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hello."}]


class Ollama:
    """Ollama's own API. Its compatible one silently drops the start of a prompt that is too long."""

    def __init__(self, config: HostedConfig, http: "JsonClient", version: str) -> None:
        self._config, self._http = config, http
        self._can_refuse = tuple(map(int, re.findall(r"\d+", version)[:2])) >= _FIRST_TO_REFUSE
        self._window: int | None = None
        if ignored := [name for name in config.request_fields if name not in _KNOWN_FIELDS]:
            raise PermanentError(
                f"Ollama ignores {ignored[0]}. Move it from the settings of {config.spec} to a Modelfile."
            )

    @classmethod
    async def at(cls, config: HostedConfig, http: "JsonClient") -> "Ollama | None":
        """Return the API if the server is Ollama."""
        if not isinstance((await http.look_up("../api/ps")).get("models"), list):
            return None
        return cls(config, http, str((await http.look_up("../api/version")).get("version")))

    async def window(self) -> int:
        """Return the window that the model is loaded with, often far shorter than its own."""
        if not self._window:
            self._window = await self._loaded_window()
        if not self._window:  # A request without a prompt loads the model.
            status = (await self._http.send("../api/generate", {"model": self._config.name})).status
            self._window = await self._loaded_window() if status < 300 else None
        if window := self._window or self._config.context_window:
            return window
        raise unknown_window(self._config)

    async def prompt_tokens(self, request: Request, messages: list[dict[str, Any]]) -> int | None:
        """Return the tokens of a prompt, or None if it does not fit. 0 means that it certainly fits."""
        window = await self.window()
        size = sum(len(message.content.encode()) for message in request.messages)
        around = _TOKENS_PER_MESSAGE * len(request.messages)
        if size + around + _TEMPLATE_TOKENS < window:
            return 0
        if self._can_refuse:
            # The prompt stays in Ollama's cache, so counting it takes no time from the call itself.
            body = {"model": self._config.name, "messages": messages, "stream": False, "truncate": False}
            think = {"think": request.reasoning_effort != "none"} if request.reasoning_effort else {}
            status, _, answer = await self._http.send("../api/chat", body | think | {"options": {"num_predict": 1}})
            if is_overflow(status, answer):
                return None
            if isinstance(answer, dict) and isinstance(count := answer.get("prompt_eval_count"), int):
                return count if count + 2 < window else None
        return 0 if size // _BYTES_PER_TOKEN + around < window else None

    async def _loaded_window(self) -> int | None:
        names = (self._config.name.lower(), f"{self._config.name.lower()}:latest")
        with contextlib.suppress(LookupError, TypeError, ValueError, AttributeError):
            for model in (await self._http.look_up("../api/ps"))["models"]:
                if str(model.get("name") or model.get("model")).lower() in names:
                    return int(model["context_length"])
        return None


def unknown_window(config: HostedConfig) -> PermanentError:
    return PermanentError(
        f"Ollama drops the start of a prompt that is too long, and does not say what window {config.spec} has. "
        "Check the model's name, or set model.context_window to Ollama's OLLAMA_CONTEXT_LENGTH."
    )


class EffortLevels:
    """Finds two efforts that a server cannot tell apart. Most chat templates have only an on and an off."""

    def __init__(self, config: HostedConfig, http: "JsonClient") -> None:
        self._config, self._http = config, http
        self._accepted: list[str] = []
        self._checking = asyncio.Lock()

    async def check(self, effort: str, *, is_ollama: bool) -> None:
        """Raise PermanentError if the run has used another effort that gives the same prompt."""
        async with self._checking:
            if effort in self._accepted:
                return
            if self._accepted and (prompt := await self._prompt(effort, is_ollama)):
                for other in self._accepted:
                    if prompt == await self._prompt(other, is_ollama):
                        raise PermanentError(
                            f"{self._config.spec} can only switch thinking on or off, so the efforts {other} and "
                            f"{effort} are the same arm. Compare one of them with none."
                        )
            self._accepted.append(effort)

    async def _prompt(self, effort: str, is_ollama: bool) -> Any:
        """Return what the server's template makes of a question, if it says. Nothing is generated."""
        question = {"model": self._config.name, "messages": _MESSAGES} | self._config.thinking_fields(effort)
        question = merged(question, self._config.request_fields)
        if is_ollama:
            question |= {"_debug_render_only": True, "max_tokens": 1}
            return (await self._http.look_up("chat/completions", question)).get("_debug_info")
        if "chat_template" in await self._http.look_up("../props"):  # llama.cpp
            return (await self._http.look_up("../apply-template", question)).get("prompt")
        if "version" in await self._http.look_up("../version"):  # vLLM
            return (await self._http.look_up("../tokenize", question)).get("tokens")
        return None
