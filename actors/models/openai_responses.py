"""Writes requests and reads responses of OpenAI's Responses API, the only one that serves some of its models."""

from typing import Any

import msgspec

from actors.models.provider import Count, NoReplyError, Reply, StopReason

_INCOMPLETE: dict[str | None, StopReason] = {"max_output_tokens": "length", "content_filter": "refusal"}


class _OutputPart(msgspec.Struct):
    text: str = ""
    refusal: str = ""


class _OutputItem(msgspec.Struct):
    type: str
    phase: str | None = None
    content: list[_OutputPart] | None = None
    summary: list[_OutputPart] | None = None


class _ResponseDetails(msgspec.Struct):
    cached_tokens: Count | None = None
    cache_write_tokens: Count | None = None
    reasoning_tokens: Count | None = None
    reason: str | None = None


class _ResponseUsage(msgspec.Struct):
    input_tokens: Count | None = None
    output_tokens: Count | None = None
    input_tokens_details: _ResponseDetails | None = None
    output_tokens_details: _ResponseDetails | None = None


class _ResponseBody(msgspec.Struct):
    status: str
    output: list[_OutputItem]
    model: str | None = None
    usage: _ResponseUsage | None = None
    incomplete_details: _ResponseDetails | None = None


def request_body(chat: dict[str, Any], max_tokens: int | None) -> dict[str, Any]:
    """Convert the body of a chat completion request. This API takes no seed."""
    shared = ("model", "temperature", "top_p", "prompt_cache_options")
    body: dict[str, Any] = {name: chat[name] for name in shared if name in chat}
    body |= {"input": [_input_item(message) for message in chat["messages"]], "store": False}
    if max_tokens:
        body["max_output_tokens"] = max(max_tokens, 16)
    if "response_format" in chat:
        body["text"] = {"format": {"type": "json_schema", **chat["response_format"]["json_schema"]}}
    if "reasoning_effort" in chat:
        body["reasoning"] = {"effort": chat["reasoning_effort"]}
    return body


def _input_item(message: dict[str, Any]) -> dict[str, Any]:
    if isinstance(message["content"], str):
        return message
    return message | {"content": [block | {"type": "input_text"} for block in message["content"]]}


def read_response(body: object, model: str, constrained: bool) -> Reply:
    """Convert a decoded response to a Reply. Raise NoReplyError if it is not a complete response."""
    try:
        response = msgspec.convert(body, _ResponseBody, strict=False)
    except ValueError:
        raise NoReplyError("the server's response is not one of the Responses API") from None
    if response.status not in ("completed", "incomplete"):
        raise NoReplyError("the server broke off its reply")
    reply_parts: list[_OutputPart] = []
    thinking_parts: list[_OutputPart] = []
    for item in response.output:
        parts = reply_parts if item.type == "message" and item.phase != "commentary" else thinking_parts
        parts += [*(item.summary or ()), *(item.content or ())]
    refusal = "".join(part.refusal for part in reply_parts)
    reason = (response.incomplete_details or _ResponseDetails()).reason
    stop_reason: StopReason = "stop" if response.status == "completed" else _INCOMPLETE.get(reason, "other")
    usage = response.usage or _ResponseUsage()
    return Reply(
        text=refusal or "".join(part.text for part in reply_parts),
        stop_reason="refusal" if refusal else stop_reason,
        model=response.model or model,
        thinking="\n".join(part.text for part in thinking_parts) or None,
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        cached_tokens=(usage.input_tokens_details or _ResponseDetails()).cached_tokens,
        cache_write_tokens=(usage.input_tokens_details or _ResponseDetails()).cache_write_tokens,
        reasoning_tokens=(usage.output_tokens_details or _ResponseDetails()).reasoning_tokens,
        constrained=constrained,
        stop_details=reason,
    )
