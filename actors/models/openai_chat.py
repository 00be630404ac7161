"""OpenAI's Chat Completions, which compatible servers speak too."""

import json
import re
from collections.abc import Callable
from typing import Any

import httpx2
import msgspec
import openai

from actors.models.base import Reply, Request, StopReason, Unheard, standard_schema
from actors.models.config import ModelConfig
from actors.models.http_errors import body_text, reply_or_raise, unreachable

_PER_REQUEST_HEADERS = ("x-stainless-retry-count", "x-stainless-read-timeout")
_STOP_REASONS: dict[str | None, StopReason] = {
    None: "stop",
    "stop": "stop",
    "eos": "stop",
    "length": "length",
    "content_filter": "refusal",
}
# Parameters that we add unasked, and how a server that lacks one says so. The user's own are never dropped.
_OPTIONAL = {
    "response_format": re.compile(r"response.format|json.schema|structured output|guided", re.I),
    "max_completion_tokens": re.compile(r"max_completion_tokens(?!.*(?:too large|at most|maximum))", re.I),
    "seed": re.compile(r"\bseed\b", re.I),
}


class _Details(msgspec.Struct):
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None
    reasoning_tokens: int | None = None


class _Usage(msgspec.Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    prompt_tokens_details: _Details | None = None
    completion_tokens_details: _Details | None = None


class _Part(msgspec.Struct):
    type: str
    text: str = ""


class _Message(msgspec.Struct):
    content: str | list[_Part] | None = None
    refusal: str | None = None
    reasoning_content: str | None = None
    reasoning: str | None = None


class _Choice(msgspec.Struct):
    message: _Message
    finish_reason: str | None = None


class _Completion(msgspec.Struct):
    """What we read of a response. The SDK checks none of it, and compatible servers stray."""

    choices: list[_Choice]
    model: str | None = None
    usage: _Usage | None = None


class OpenAIChat:
    def __init__(self, config: ModelConfig, warn: Callable[[str], None]) -> None:
        self._config = config
        self._warn = warn
        self._dropped = {"response_format"} if config.structured == "never" else set()
        self._client = openai.AsyncOpenAI(
            api_key=config.key or "none",
            base_url=config.address,
            max_retries=0,
            timeout=openai.Timeout(config.timeout, connect=min(config.timeout, 10)),
            http_client=openai.DefaultAioHttpClient(),
        )
        base = self._client.base_url  # The SDK would join a relative path to it anew for every call.
        self._url = str(base.copy_with(path=f"{base.path.rstrip('/')}/chat/completions"))
        # These describe the user's machine to the server, and building them takes a tenth of a call's CPU time.
        unsent = [name for name in self._client.default_headers if name.lower().startswith("x-stainless-")]
        self._options: openai.RequestOptions = {
            "security": {"bearer_auth": True},
            "headers": dict.fromkeys([*unsent, *_PER_REQUEST_HEADERS], openai.omit),
        }

    async def complete(self, request: Request) -> Reply:
        while True:
            parameters = self._parameters(request)
            try:
                # The SDK's typed `create` would walk every message of the history in Python.
                response = await self._client.post(
                    self._url,
                    cast_to=httpx2.Response,
                    content=msgspec.json.encode(parameters),
                    options=self._options,
                )
            except openai.APIStatusError as error:
                if not self._drop_rejected(parameters, error):
                    return reply_or_raise(self._config, error.status_code, error.response.headers, error.body)
            except openai.APIConnectionError as error:
                raise unreachable(self._config, error) from None
            else:
                return self._reply(response.content, constrained="response_format" in parameters)

    async def close(self) -> None:
        await self._client.close()

    def _parameters(self, request: Request) -> dict[str, Any]:
        schema = {"name": "reply", "strict": True, "schema": standard_schema(request.schema)}
        parameters = {
            "model": self._config.name,
            "messages": [{"role": message.role, "content": message.content} for message in request.messages],
            "response_format": {"type": "json_schema", "json_schema": schema},
            "max_tokens" if "max_completion_tokens" in self._dropped else "max_completion_tokens": request.max_tokens,
            "seed": request.seed,
            "temperature": request.temperature,
            "top_p": request.top_p,
            "reasoning_effort": request.reasoning_effort,
        }
        return {name: value for name, value in parameters.items() if value is not None and name not in self._dropped}

    def _drop_rejected(self, sent: dict[str, Any], error: openai.APIStatusError) -> bool:
        if error.status_code not in (400, 422, 501):
            return False
        for name, complaint in _OPTIONAL.items():
            insisted = name == "response_format" and self._config.structured == "always"
            if name in sent and not insisted and complaint.search(body_text(error.body)):
                if name not in self._dropped:
                    self._dropped.add(name)
                    instead = "sending max_tokens" if name == "max_completion_tokens" else "going on without it"
                    self._warn(f"{self._config.spec} does not take {name}; {instead}")
                return True
        return False

    def _reply(self, body: bytes, constrained: bool) -> Reply:
        try:
            # msgspec's own parser refuses a lone surrogate.
            completion = msgspec.convert(json.loads(body), _Completion)
            choice = completion.choices[0]
        except (ValueError, IndexError):
            raise Unheard("the server's response is not a chat completion") from None
        if choice.finish_reason in ("error", "abort"):
            raise Unheard("the server broke off its reply")
        message, usage = choice.message, completion.usage or _Usage()
        content = message.content or ""
        text = content if isinstance(content, str) else "".join(part.text for part in content if part.type == "text")
        return Reply(
            text=message.refusal or text,
            stop_reason="refusal" if message.refusal else _STOP_REASONS.get(choice.finish_reason, "other"),
            model=completion.model or self._config.name,
            thinking=message.reasoning_content or message.reasoning,
            input_tokens=usage.prompt_tokens,
            output_tokens=usage.completion_tokens,
            cached_tokens=(usage.prompt_tokens_details or _Details()).cached_tokens,
            cache_write_tokens=(usage.prompt_tokens_details or _Details()).cache_write_tokens,
            reasoning_tokens=(usage.completion_tokens_details or _Details()).reasoning_tokens,
            constrained=constrained,
        )
