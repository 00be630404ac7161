"""The provider for Anthropic's Messages API, and its Message Batches."""

import json
import os
import re
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import msgspec

from actors.base.errors import InputError
from actors.models.batches import (
    CLOCK_MARGIN,
    BatchApi,
    BatchMissingError,
    BatchSearch,
    EndedBatch,
    lookup_error,
    submission_error,
)
from actors.models.errors import NoReplyError, PermanentError, TransientError
from actors.models.hosted import MIN_CACHED_CHARACTERS, SCHEMA, HostedProvider, Learned, Written, split_before_aside
from actors.models.http_errors import body_text, error_message, safe_excerpt
from actors.models.provider import (
    Abilities,
    ChatMessage,
    Reply,
    Request,
    StopReason,
    ToolCall,
    merged,
    place_of_question,
    standard_schema,
)
from actors.models.services import HostedConfig

if TYPE_CHECKING:
    from anthropic.types import Message

_API_VERSION = "2026-10-21"
_TOKEN_VARIABLE = "ANTHROPIC_AUTH_TOKEN"
_STOP_REASONS: dict[str | None, StopReason] = {
    "end_turn": "stop",
    "tool_use": "tool",
    "max_tokens": "length",
    "refusal": "refusal",
    "model_context_window_exceeded": "overflow",
}
_WITHHELD = "[thinking that the server withheld]"
_CACHE_CONTROL = {"type": "ephemeral"}
_NO_SCHEMAS = re.compile(r"output_config\.format|output.format|structured output|schema|grammar", re.I)
_NO_ADAPTIVE_THINKING = re.compile(r"adaptive.{0,20} not supported|tag .{1,2}adaptive", re.I)
_NO_EFFORT = re.compile(r"not support the effort parameter", re.I)
# Later models think unasked, and leave out the text of their thinking unless it is asked for.
_THINKS_ONLY_IF_ASKED = re.compile(r"claude-(?:[a-z]+-)?[1-4](?!\d)")
_SHOWN_THINKING = {"type": "adaptive", "display": "summarized"}
# For models that take thinking tokens instead of an effort: the share of the cap, and the API's minimum.
_THINKING_SHARE = {"low": 0.25, "medium": 0.5, "high": 0.75, "xhigh": 0.85, "max": 0.95}
_MIN_THINKING_TOKENS = 1024

# A result names its error's type. This is the status that an ordinary call would have got with it.
_STATUS_OF_ERROR = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "request_too_large": 413,
    "rate_limit_error": 429,
}


class AnthropicConfig(HostedConfig):
    """The settings of `anthropic/` models. One that is marked `IN_REQUEST` is sent with every call."""

    refused_settings = ("temperature", "top_p")

    @property
    def version(self) -> int:
        return 2 if self.reasoning_effort else 1  # Version 1 sent the effort without turning thinking on.

    @property
    def key_variable(self) -> str:
        has_only_token = os.environ.get(_TOKEN_VARIABLE) and not os.environ.get(super().key_variable)
        return _TOKEN_VARIABLE if has_only_token and not self.api_key_env else super().key_variable

    def check(self) -> None:
        if self.reasoning_effort == "minimal":
            raise InputError("its API takes no minimal reasoning_effort. Choose none or low.")

    def _cap_as_read(self) -> object:
        return self.max_tokens if self.reasoning_effort else super()._cap_as_read()  # Thinking may get a share of it.


class _LearnedOfMessages(Learned):
    adaptive: bool = True
    effort: bool = True
    # The type of thinking that means none. Models differ in which they take, and some take neither.
    off: str = "disabled"


class AnthropicMessages(HostedProvider[_LearnedOfMessages]):
    """Anthropic."""

    abilities = Abilities(schema=True, tools=True)
    config_class = AnthropicConfig
    config: AnthropicConfig
    _no_schema = _NO_SCHEMAS
    _requires_cap = True
    _caches = True

    def __init__(self, config: AnthropicConfig, warn: Callable[[str], None] = print) -> None:
        import anthropic

        super().__init__(config, warn, _LearnedOfMessages(), {"anthropic-version": _API_VERSION})
        self._sdk: Any = anthropic

    @staticmethod
    def open_batches(config: AnthropicConfig, warn: Callable[[str], None]) -> BatchApi:
        return AnthropicBatches(config, warn)

    async def window(self) -> int | None:
        tokens = (await self._http.look_up(f"v1/models/{self.config.name}")).get("max_input_tokens")
        return tokens if isinstance(tokens, int) else None

    def _adapt(self, request: Request, sent: Written, error_body: object) -> bool:
        text, thinking = body_text(error_body), sent.body.get("thinking", {})
        is_about_thinking = thinking and "thinking" in text and "thinking" not in self.config.request_fields
        if _NO_ADAPTIVE_THINKING.search(text) or (is_about_thinking and not request.reasoning_effort):
            self._learned.adaptive = False
        elif _NO_EFFORT.search(text):
            self._learned.effort = False
        elif is_about_thinking and request.reasoning_effort == "none":
            if thinking["type"] == "between_tools" or "between_tools" not in text:
                raise PermanentError(
                    f"{self.config.spec} cannot stop thinking ({safe_excerpt(self.config, error_message(error_body))})."
                    " Give it a reasoning_effort other than none, or choose another model."
                )
            self._learned.off = "between_tools"
        else:
            return False
        return True

    def _thinking(self, request: Request, cap: int) -> dict[str, Any] | None:
        effort, learned = request.reasoning_effort, self._learned
        if "thinking" in self.config.request_fields:
            return None
        if effort == "none":
            return {"type": learned.off}
        if not effort:
            return _SHOWN_THINKING if learned.adaptive and not _THINKS_ONLY_IF_ASKED.search(self.config.name) else None
        if learned.adaptive:
            return _SHOWN_THINKING
        # Not a share of `cap`, which a tight budget lowers, since the arm would then think less.
        usual_cap = min(self.config.reply_cap, learned.fitted_cap.limit or self.config.reply_cap)
        tokens = max(int(usual_cap * _THINKING_SHARE[effort]), _MIN_THINKING_TOKENS)
        if usual_cap <= tokens:
            raise PermanentError(
                f"{self.config.spec} thinks for at least {_MIN_THINKING_TOKENS} tokens, which leaves none for a reply. "
                "Raise model.max_tokens, say to 4096."
            )
        if cap < min(request.max_tokens, usual_cap):  # Near the end of the window.
            tokens = max(min(tokens, cap // 2), _MIN_THINKING_TOKENS)
        return {"type": "enabled", "budget_tokens": tokens}

    def _write(self, request: Request) -> Written:
        system, *turns = request.messages
        cap, effort = self._cap(request) or request.max_tokens, request.reasoning_effort
        output: dict[str, Any] = {}
        if request.schema and SCHEMA not in self._learned.dropped:
            schema = self._sdk.transform_schema(standard_schema(request.schema))
            output["format"] = {"type": "json_schema", "schema": schema}
        if effort not in (None, "none") and self._learned.effort:
            output["effort"] = effort
        messages, place = _messages(turns), place_of_question(request) - 1
        body = {"model": self.config.name, "system": system.content, "messages": messages, "max_tokens": cap}
        if self._caches and request.aside_from > MIN_CACHED_CHARACTERS:
            history, question = split_before_aside(turns[place].content, request.aside_from)
            messages[place]["content"] = [*history[:-1], history[-1] | {"cache_control": _CACHE_CONTROL}, question]
        elif self._caches:
            body["cache_control"] = _CACHE_CONTROL
        if request.tools:
            tools = [
                {"name": t.name, "description": t.description, "input_schema": t.parameters} for t in request.tools
            ]
            body |= {"tools": tools, "tool_choice": {"type": "auto" if request.may_call else "none"}}
        optional = {"thinking": self._thinking(request, cap), "output_config": output}
        body |= {name: value for name, value in optional.items() if value}
        return Written("v1/messages", merged(body, self.config.request_fields), cap, "format" in output)

    def _read(self, body: Any, sent: Written) -> Reply:
        kind = self._sdk.types.Message
        try:
            message = body if isinstance(body, kind) else kind.model_construct(**body)
            return self._read_reply(message, sent.constrained)
        except (ValueError, AttributeError, TypeError, RecursionError) as error:  # The SDK checks no field.
            raise NoReplyError(f"the server's response is not a message ({type(error).__name__})") from None

    def _read_reply(self, message: "Message", constrained: bool) -> Reply:
        usage = message.usage
        cached, details = usage.cache_read_input_tokens, message.stop_details
        cause: str | None = None if message.stop_reason in _STOP_REASONS else message.stop_reason
        if details:
            cause = ": ".join(filter(None, (details.category, details.explanation)))
        # Thinking that is redacted or left out is still thinking.
        thoughts = [block for block in message.content if block.type in ("thinking", "redacted_thinking")]
        calls = [block for block in message.content if block.type == "tool_use"]
        # The API takes its blocks back only as it wrote them, signatures and all, and takes no empty text.
        kept = (block for block in message.content if block.type != "text" or block.text.strip())
        reply = Reply(
            text="".join(block.text for block in message.content if block.type == "text"),
            stop_reason=_STOP_REASONS.get(message.stop_reason, "other"),
            model=message.model or self.config.name,
            thinking="\n".join(getattr(block, "thinking", "") or _WITHHELD for block in thoughts) or None,
            # Unlike OpenAI's, this API's input_tokens leaves out what was read from or written to the cache.
            input_tokens=usage.input_tokens + (usage.cache_creation_input_tokens or 0) + (cached or 0),
            output_tokens=usage.output_tokens,
            cached_tokens=cached,
            cache_write_tokens=usage.cache_creation_input_tokens,
            reasoning_tokens=usage.output_tokens_details.thinking_tokens if usage.output_tokens_details else None,
            constrained=constrained,
            stop_details=cause,
            tool_calls=tuple(
                ToolCall(call.name, json.dumps(call.input, ensure_ascii=False), call.id) for call in calls
            ),
            echo=json.dumps([block.to_dict(mode="json", warnings=False) for block in kept]) if calls else None,
        )
        return msgspec.convert(msgspec.structs.astuple(reply), Reply, strict=False)


def _messages(turns: Sequence[ChatMessage]) -> list[dict[str, Any]]:
    messages: list[dict[str, Any]] = []
    for turn in turns:
        if turn.role != "tool":
            messages.append({"role": turn.role, "content": json.loads(turn.echo) if turn.echo else turn.content})
            continue
        if messages[-1]["role"] == "assistant":  # The results of one reply's calls must share a message.
            messages.append({"role": "user", "content": []})
        result = {"tool_use_id": turn.call_id, "content": turn.content, "is_error": turn.is_error}
        messages[-1]["content"].append({"type": "tool_result", **result})
    return messages


class AnthropicBatches(AnthropicMessages, BatchApi):
    max_calls = 100_000
    max_bytes = 255_000_000
    # The cache would expire before the next batch, and writing it costs extra.
    _caches = False

    def __init__(self, config: AnthropicConfig, warn: Callable[[str], None]) -> None:
        super().__init__(config, warn)
        # Without a key of ours, the SDK would look for one itself.
        key = {"auth_token" if config.key_variable == _TOKEN_VARIABLE else "api_key": config.key or "none"}
        self._client = self._sdk.AsyncAnthropic(open_telemetry=False, **key, **self._http.sdk_options())
        # For each ended batch that a search has opened, the id of one of its requests.
        self._first_ids: dict[str, str] = {}

    def line(self, custom_id: str, request: Request) -> bytes:
        return msgspec.json.encode({"custom_id": custom_id, "params": self._written_for_batch(request).body})

    async def submit(self, name: str, lines: Sequence[bytes]) -> str:
        with self._errors(submission_error):
            # Sent as it was measured. The SDK's typed `create` would encode it again, to another size.
            content = b'{"requests":[' + b",".join(lines) + b"]}"
            kind = self._sdk.types.messages.MessageBatch
            batch = await self._client.post("/v1/messages/batches", cast_to=kind, content=content)
            return msgspec.convert(batch.id, str)

    async def find(self, name: str, calls: int, submitted: float) -> BatchSearch:
        """These batches carry no name, so one of the right size and time is known only by its results."""
        is_undecided = False
        with self._errors(lookup_error):
            async for batch in self._client.messages.batches.list(limit=100):  # The newest come first.
                later = batch.created_at.timestamp() - submitted
                if later < -CLOCK_MARGIN:
                    break
                counts = batch.request_counts
                size = counts.processing + counts.succeeded + counts.errored + counts.canceled + counts.expired
                if later > CLOCK_MARGIN or size != calls:
                    continue
                if batch.processing_status != "ended":
                    is_undecided = True
                elif (await self._first_id(batch.id)).startswith(name):
                    return BatchSearch(batch.id)
        return BatchSearch(None, is_undecided)

    async def fetch(self, batch_id: str) -> EndedBatch | None:
        with self._errors(lookup_error):
            if (await self._client.messages.batches.retrieve(batch_id)).processing_status != "ended":
                return None
            lines = await self._results(batch_id)
            results = {line.custom_id: line.result async for line in lines}
        await self._look_for_thinking(results, "v1/messages")
        return EndedBatch(results, NoReplyError("its result is missing"))

    def _response(self, result: Any) -> tuple[int, Any]:
        try:
            if result.type == "succeeded":
                return 200, result.message
            if result.type != "errored":
                raise TransientError("expired" if result.type == "expired" else "cancelled")
            error = result.error.error
            return _STATUS_OF_ERROR.get(error.type, 500), {"error": {"type": error.type, "message": error.message}}
        except (AttributeError, TypeError):
            raise NoReplyError("its result cannot be read") from None

    async def _first_id(self, batch_id: str) -> str:
        if batch_id not in self._first_ids:
            lines = await self._results(batch_id)
            first = await anext(lines, None)
            await lines.close()
            self._first_ids[batch_id] = first.custom_id if first else ""
        return self._first_ids[batch_id]

    async def _results(self, batch_id: str) -> Any:
        try:
            return await self._client.messages.batches.results(batch_id)
        except self._sdk.APIError:
            raise
        except self._sdk.AnthropicError:
            raise BatchMissingError("it has no address for its results") from None
