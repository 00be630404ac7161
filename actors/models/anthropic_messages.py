"""The provider for Anthropic's Messages API."""

import re
from collections.abc import Callable
from typing import Any

import anthropic
import msgspec
from anthropic.types import Message

from actors.models import prompt_cache
from actors.models.config import ModelConfig
from actors.models.hosted import SCHEMA, HostedProvider, Learned, Written
from actors.models.http_client import JsonClient, sdk_options
from actors.models.http_errors import body_text, error_message, safe_excerpt
from actors.models.provider import (
    Abilities,
    NoReplyError,
    PermanentError,
    Reply,
    Request,
    StopReason,
    merged,
    standard_schema,
)

_STOP_REASONS: dict[str | None, StopReason] = {
    "end_turn": "stop",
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
# For models that take a number of thinking tokens instead of an effort: the share of the cap, and the API's minimum.
_THINKING_SHARE = {"low": 0.25, "medium": 0.5, "high": 0.75, "xhigh": 0.85, "max": 0.95}
_MIN_THINKING_TOKENS = 1024


class _LearnedOfMessages(Learned):
    adaptive: bool = True
    effort: bool = True
    # The type of thinking that means none. Models differ in which they take, and some take neither.
    off: str = "disabled"


class AnthropicMessages(HostedProvider[_LearnedOfMessages]):
    """Anthropic."""

    abilities = Abilities(schema=True)
    _requires_cap = True
    _caches = True

    def __init__(self, config: ModelConfig, warn: Callable[[str], None] = print) -> None:
        super().__init__(config, warn, _LearnedOfMessages())
        # Without a key of ours, the SDK would look for one itself.
        is_token, key = config.key_variable == "ANTHROPIC_AUTH_TOKEN", config.key or "none"
        self._client = anthropic.AsyncAnthropic(
            api_key=None if is_token else key,
            auth_token=key if is_token else None,
            open_telemetry=False,
            **sdk_options(config),
        )
        self._http = JsonClient(config, self._client.base_url, self._client.default_headers)

    async def window(self) -> int | None:
        tokens = (await self._http.look_up(f"v1/models/{self.config.name}")).get("max_input_tokens")
        return tokens if isinstance(tokens, int) else None

    async def close(self) -> None:
        await self._http.close()
        await self._client.close()

    def _adapt(self, request: Request, sent: Written, error_body: object) -> bool:
        text, thinking = body_text(error_body), sent.body.get("thinking", {})
        is_about_thinking = thinking and "thinking" in text and "thinking" not in self.config.extra_body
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

    def _blames_schema(self, error_body: object) -> bool:
        return bool(_NO_SCHEMAS.search(body_text(error_body)))

    def _thinking(self, request: Request, cap: int) -> dict[str, Any] | None:
        effort, learned = request.reasoning_effort, self._learned
        if "thinking" in self.config.extra_body:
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
            schema = anthropic.transform_schema(standard_schema(request.schema))
            output["format"] = {"type": "json_schema", "schema": schema}
        if effort not in (None, "none") and self._learned.effort:
            output["effort"] = effort
        messages: list[dict[str, Any]] = [{"role": turn.role, "content": turn.content} for turn in turns]
        body = {"model": self.config.name, "system": system.content, "messages": messages, "max_tokens": cap}
        if self._caches and request.aside_from > prompt_cache.MIN_CACHED_CHARACTERS:
            history, question = prompt_cache.split_before_aside(turns[-1].content, request.aside_from)
            messages[-1]["content"] = [*history[:-1], history[-1] | {"cache_control": _CACHE_CONTROL}, question]
        elif self._caches:
            body["cache_control"] = _CACHE_CONTROL
        optional = {"thinking": self._thinking(request, cap), "output_config": output}
        body |= {name: value for name, value in optional.items() if value}
        return Written("v1/messages", merged(body, self.config.extra_body), cap, "format" in output)

    def _read(self, body: Any, sent: Written) -> Reply:
        try:
            message = body if isinstance(body, Message) else Message.model_construct(**body)
            return self._read_reply(message, sent.constrained)
        except (ValueError, AttributeError, TypeError, RecursionError) as error:  # The SDK checks no field.
            raise NoReplyError(f"the server's response is not a message ({type(error).__name__})") from None

    def _read_reply(self, message: Message, constrained: bool) -> Reply:
        usage = message.usage
        cached, details = usage.cache_read_input_tokens, message.stop_details
        unknown_reason = None if message.stop_reason in _STOP_REASONS else message.stop_reason
        # Thinking that is redacted or left out is still thinking.
        thoughts = [block for block in message.content if block.type in ("thinking", "redacted_thinking")]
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
            stop_details=": ".join(filter(None, (details.category, details.explanation)))
            if details
            else unknown_reason,
        )
        return msgspec.convert(msgspec.structs.astuple(reply), Reply, strict=False)
