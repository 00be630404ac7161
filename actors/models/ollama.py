"""Ollama's own API. Its compatible one drops the start of a prompt that is too long, without an error."""

import contextlib
import re
from typing import Any

from actors.models.config import ModelConfig
from actors.models.http_client import JsonClient
from actors.models.http_errors import is_overflow
from actors.models.provider import PermanentError, Request

FINGERPRINT = "fp_ollama"
# What its compatible API reads, beside the fields that we send ourselves.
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


class Ollama:
    def __init__(self, config: ModelConfig, http: JsonClient, version: str) -> None:
        self._config, self._http = config, http
        self._can_refuse = tuple(map(int, re.findall(r"\d+", version)[:2])) >= _FIRST_TO_REFUSE
        self._window: int | None = None
        if ignored := [name for name in config.extra_body if name not in _KNOWN_FIELDS]:
            raise PermanentError(
                f"Ollama ignores {ignored[0]}. Move it from the extra_body of {config.spec} to a Modelfile."
            )

    @classmethod
    async def at(cls, config: ModelConfig, http: JsonClient) -> "Ollama | None":
        """Return the API if the server is Ollama."""
        if not isinstance((await http.look_up("../api/ps")).get("models"), list):
            return None
        return cls(config, http, str((await http.look_up("../api/version")).get("version")))

    async def window(self) -> int:
        """Return the window that the model is loaded with, which is often far shorter than the model's own."""
        if not self._window:
            self._window = await self._loaded_window()
        if not self._window:  # A request without a prompt loads the model.
            status = (await self._http.send("../api/generate", {"model": self._config.name})).status
            self._window = await self._loaded_window() if status < 300 else None
        if window := self._window or self._config.context_window:
            return window
        raise unknown_window(self._config)

    async def prompt_tokens(self, request: Request, messages: list[dict[str, Any]]) -> int | None:
        """Return the tokens of a prompt, or None if it does not fit. 0 stands for a prompt that certainly fits."""
        window, size = await self.window(), sum(len(message.content.encode()) for message in request.messages)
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


def unknown_window(config: ModelConfig) -> PermanentError:
    return PermanentError(
        f"Ollama drops the start of a prompt that is too long, and does not say what window {config.spec} has. "
        "Check the model's name, or set model.context_window to Ollama's OLLAMA_CONTEXT_LENGTH."
    )
