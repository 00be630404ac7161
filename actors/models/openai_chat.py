"""The provider for OpenAI and compatible servers. It learns from a server's errors which parameters it takes."""

import asyncio
import contextlib
import re
from collections.abc import Callable
from typing import Any

import openai
from msgspec import structs

from actors.models import chat_completions, ollama, openai_responses, prompt_cache, services
from actors.models.config import ModelConfig
from actors.models.effort_levels import EffortLevels
from actors.models.hosted import SCHEMA, HostedProvider, Learned, Written
from actors.models.http_client import JsonClient, sdk_options
from actors.models.http_errors import body_text, error_as_reply
from actors.models.provider import (
    NO_SYSTEM_ROLE,
    Abilities,
    Reply,
    Request,
    UnusableReplyError,
    empty_reply,
    merged,
    standard_schema,
    without_system_role,
)

CHAT, RESPONSES = "chat/completions", "responses"
_OTHER_CAP = {"max_tokens": "max_completion_tokens", "max_completion_tokens": "max_tokens"}
_UNSUPPORTED = re.compile(r"unsupported|not supported|unrecogni[sz]ed|unknown|extra.(?:forbidden|inputs)|instead", re.I)
# OpenRouter does not say which parameter it has no company for.
_UNNAMED = "handle the requested parameters"
# Parameters that we add unasked, and how a server that lacks one says so. The user's own are never dropped.
_OPTIONAL_PARAMETERS = {
    "store": re.compile(r"\bstore\b", re.I),
    "chat_template_kwargs": re.compile(r"chat.template.kwargs", re.I),
    "prompt_cache_options": re.compile(r"prompt.cache|breakpoint", re.I),
    "seed": re.compile(rf"\bseed\b|{_UNNAMED}", re.I),
}
_NO_SCHEMA = re.compile(rf"response.format|schema|structured output|guided|grammar|text\.format|{_UNNAMED}", re.I)
_RESPONSES_ONLY = re.compile(r"/responses\b|Responses (?:API|endpoint)|not a chat model|chatCompletion operation", re.I)
_LOGPROBS_LIMIT = re.compile(r"logprobs.*?(?:less than or equal to|at most|<=|between 0 and|max allowed:) (\d+)", re.I)
# OpenAI's newer models cannot end a reply in fewer.
_MIN_REPLY_TOKENS = 16
_WINDOW_FIELDS = ("max_model_len", "context_length", "context_window", "max_context_length", "n_ctx")


class _LearnedOfChat(Learned):
    # The name of the cap's field.
    cap: str = "max_tokens"
    min_tokens: int = 1
    max_logprobs: int = 1 << 10
    has_system_role: bool = True
    uses_responses: bool = False


class OpenAIChat(HostedProvider[_LearnedOfChat]):
    """OpenAI, or with --base-url any compatible server."""

    abilities = Abilities(schema=True, seed=True, probabilities=True)

    def __init__(self, config: ModelConfig, warn: Callable[[str], None] = print) -> None:
        # OpenAI's reasoning models refuse max_tokens. Ollama and DeepSeek silently ignore its successor.
        self._first_cap = "max_completion_tokens" if services.serves_openai_models(config) else "max_tokens"
        super().__init__(config, warn, _LearnedOfChat(cap=self._first_cap))
        self._extra_body = merged(services.standing_fields(config), config.extra_body)
        self._marks_cache = prompt_cache.caches_only_at_marks(config.name)
        self._client = openai.AsyncOpenAI(api_key=config.key or "none", **sdk_options(config))
        self._http = JsonClient(
            config, self._client.base_url, {**self._client.auth_headers, **self._client.default_headers}
        )
        self._is_identified, self._identifying = not services.is_own_server(config), asyncio.Lock()
        self._ollama: ollama.Ollama | None = None
        self._levels = EffortLevels(config, self._http) if services.is_own_server(config) else None

    async def complete(self, request: Request) -> Reply:
        if not self._is_identified:
            await self._identify()
        if self._levels and request.reasoning_effort not in (None, "none"):
            await self._levels.check(request.reasoning_effort, is_ollama=bool(self._ollama))
        if not self._ollama:
            return await super().complete(request)
        window = await self._ollama.window()
        tokens = await self._ollama.prompt_tokens(request, self._write(request).body["messages"])
        if tokens is None:
            return empty_reply("overflow", self.config.name)
        # Ollama writes on past its window, by forgetting the start of the prompt.
        room = window - tokens
        reply = await super().complete(structs.replace(request, max_tokens=min(request.max_tokens, room)))
        total = (reply.input_tokens or 0) + (reply.output_tokens or 0)
        ran_out = total > window or (reply.stop_reason == "length" and room < request.max_tokens)
        return self._as_overflow(reply) if ran_out else reply

    async def window(self) -> int | None:
        """Ask Ollama or llama.cpp, or look in the list of models. Many have it there, under no standard field."""
        await self._identify()
        if self._ollama:
            return await self._ollama.window()
        with contextlib.suppress(ValueError, LookupError, TypeError, AttributeError):
            models = (await self._http.look_up("models"))["data"]
            for model in models:
                if model["id"] == self.config.name or len(models) == 1:
                    details = (model.get("meta") or {}) | model
                    if stated := next(filter(None, map(details.get, _WINDOW_FIELDS)), None):
                        return int(stated)
        with contextlib.suppress(ValueError, LookupError, TypeError):
            return int((await self._http.look_up("../props"))["default_generation_settings"]["n_ctx"])
        return None

    async def close(self) -> None:
        await self._http.close()
        await self._client.close()

    async def _identify(self) -> None:
        async with self._identifying:
            if not self._is_identified:
                self._ollama = await ollama.Ollama.at(self.config, self._http)
                self._is_identified = True

    def _write(self, request: Request) -> Written:
        learned, cap = self._learned, self._cap(request)
        cap = cap and max(cap, learned.min_tokens)
        prompt = request if learned.has_system_role else without_system_role(request)
        chat = chat_completions.request_body(prompt, standard_schema(request.schema))
        chat |= {"model": self.config.name, "store": False} | ({learned.cap: cap} if cap else {})
        if effort := chat.pop("reasoning_effort", None):
            chat |= services.thinking_fields(self.config, effort)
        if request.top_logprobs:
            chat["top_logprobs"] = min(request.top_logprobs, learned.max_logprobs)
        if self._marks_cache and "prompt_cache_options" not in learned.dropped:
            chat |= {"prompt_cache_options": {"mode": "explicit"}, "messages": self._marked(chat["messages"], prompt)}
        chat = {name: value for name, value in chat.items() if name not in learned.dropped}
        body = openai_responses.request_body(chat, cap) if learned.uses_responses else chat
        return Written(
            RESPONSES if learned.uses_responses else CHAT, merged(body, self._extra_body), cap, SCHEMA in chat
        )

    def _marked(self, messages: list[dict[str, Any]], request: Request) -> list[dict[str, Any]]:
        if sum(len(message.content) for message in request.messages) < prompt_cache.MIN_CACHED_CHARACTERS:
            return messages
        return prompt_cache.marked_for_openai(messages, request.aside_from)

    def _learn(self, request: Request, sent: Written, status: int, body: object) -> bool:
        reply = error_as_reply(self.config, request, status, body) if request.top_logprobs else None
        if reply and reply.stop_reason == "length":
            self._learned.min_tokens = _MIN_REPLY_TOKENS
        return super()._learn(request, sent, status, body)

    def _adapt(self, request: Request, sent: Written, error_body: object) -> bool:
        learned, text = self._learned, body_text(error_body)
        ours = [name for name in _OPTIONAL_PARAMETERS if name in sent.body and name not in self.config.extra_body]
        if sent.route == CHAT and _RESPONSES_ONLY.search(text):
            learned.uses_responses = True
        elif NO_SYSTEM_ROLE.search(text):
            if learned.has_system_role:
                self.warn(f"{self.config.spec} has no system role; the rules go at the start of the first message")
            learned.has_system_role = False
        elif self._first_cap in sent.body and self._first_cap in text and _UNSUPPORTED.search(text):
            learned.cap = _OTHER_CAP[self._first_cap]
        elif limit := _LOGPROBS_LIMIT.search(text):
            learned.max_logprobs = min(learned.max_logprobs, int(limit[1]))
        elif rejected := next((name for name in ours if _OPTIONAL_PARAMETERS[name].search(text)), None):
            if rejected == "seed" and rejected not in learned.dropped:
                self.warn(f"{self.config.spec} does not take seed; going on without it")
            learned.dropped |= {rejected}
        else:
            return False
        return True

    def _blames_schema(self, error_body: object) -> bool:
        return bool(_NO_SCHEMA.search(body_text(error_body)))

    def _read(self, body: Any, sent: Written) -> Reply:
        read = chat_completions.read_response if sent.route == CHAT else openai_responses.read_response
        reply = read(body, self.config.name, sent.constrained)
        # A proxy may pass on nothing but the compatible API, and a deployment may have any name.
        if body.get("system_fingerprint") == ollama.FINGERPRINT and not (self._ollama or self.config.context_window):
            raise UnusableReplyError(str(ollama.unknown_window(self.config)))
        self._marks_cache = self._marks_cache or prompt_cache.caches_only_at_marks(reply.model)
        return reply

    @property
    def _may_truncate(self) -> bool:
        return super()._may_truncate and not self._ollama
