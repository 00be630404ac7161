"""Finds two efforts that an open model's server cannot tell apart. Most chat templates have only an on and an off."""

import asyncio
from typing import Any

from actors.models import services
from actors.models.config import ModelConfig
from actors.models.http_client import JsonClient
from actors.models.provider import PermanentError, merged

_MESSAGES = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hello."}]


class EffortLevels:
    def __init__(self, config: ModelConfig, http: JsonClient) -> None:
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
        """Return what the server's template makes of a question, or None if it does not say. Nothing is generated."""
        question = {"model": self._config.name, "messages": _MESSAGES} | services.thinking_fields(self._config, effort)
        question = merged(question, self._config.extra_body)
        if is_ollama:
            answer = await self._http.look_up(
                "chat/completions", question | {"_debug_render_only": True, "max_tokens": 1}
            )
            return answer.get("_debug_info")
        if "chat_template" in await self._http.look_up("../props"):  # llama.cpp
            return (await self._http.look_up("../apply-template", question)).get("prompt")
        if "version" in await self._http.look_up("../version"):  # vLLM
            return (await self._http.look_up("../tokenize", question)).get("tokens")
        return None
