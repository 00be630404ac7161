"""Reads the tool calls in what a `vllm/` model wrote, with the parser of vLLM's that the user names."""

from typing import Any

from msgspec import structs

from actors.models.errors import PermanentError
from actors.models.provider import Reply, Request, ToolCall, tools_of
from actors.models.thinking import split_thinking


def tool_parser(name: str) -> Any:
    """Return the parser's class, or raise PermanentError."""
    from vllm.tool_parsers import ToolParserManager

    try:
        return ToolParserManager.get_tool_parser(name)
    except KeyError:
        known = ", ".join(ToolParserManager.list_registered())
        raise PermanentError(f"vLLM has no tool parser {name!r}. Set model.tool_parser to one of: {known}.") from None


def with_tool_calls(reply: Reply, request: Request, parser: Any, tokenizer: Any) -> Reply:
    from vllm.entrypoints.openai.chat_completion.protocol import ChatCompletionRequest

    # A call that the model only thinks about must not run.
    text, thinking = split_thinking(reply.text)
    asked = ChatCompletionRequest(messages=[], tools=tools_of(request), tool_choice="auto")
    found = parser(tokenizer, asked.tools).extract_tool_calls(text, asked)
    if not (found.tools_called and found.tool_calls):
        return reply
    calls = tuple(ToolCall(call.function.name, call.function.arguments) for call in found.tool_calls)
    return structs.replace(reply, text=found.content or "", thinking=thinking or None, tool_calls=calls)
