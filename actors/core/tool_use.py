"""One seat's use of its tools in one episode. Each call is journalled before it runs, so that none runs twice."""

import asyncio
import contextlib
import copy
import dataclasses
import hashlib
import json
import time
from typing import Any, NamedTuple, Protocol

from msgspec import structs

from actors.base.templates import as_data, quoted
from actors.core.calls import CallKey
from actors.core.conversation import PromptEntry
from actors.core.tools import Toolbox, ToolContext, ToolResult
from actors.models.provider import ChatMessage, Reply, ToolCall

_NO_CALLS_LEFT = ToolResult("it was not run, since no tool calls are left for this question. Answer now", True)


class ToolUse(NamedTuple):
    """One of the calls that a model's reply asked for."""

    # That of the reply.
    key: CallKey
    # Its place among the reply's calls.
    number: int
    name: str
    arguments: str


def result_key(use: ToolUse) -> tuple[CallKey, str]:
    """Return the key of a call's result among its episode's journalled replies."""
    asked = json.dumps([use.number, use.name, use.arguments])
    return use.key, f"tool {hashlib.sha256(asked.encode()).hexdigest()[:32]}"


class ToolJournal(Protocol):
    """An agent's way to the orchestrator."""

    async def begin(self, use: ToolUse, is_ready: bool) -> ToolResult | None:
        """Return the call's result if it has one. If not and the tool `is_ready`, it is journalled as begun."""

    async def end(self, use: ToolUse, result: ToolResult, seconds: float) -> None:
        """Return once the result is journalled."""

    async def halt(self, text: str) -> None:
        """Stop the run, and wait until that cancels the caller."""


class SeatTools:
    def __init__(self, toolbox: Toolbox, episode: str, journal: ToolJournal) -> None:
        self._copies = copy.deepcopy({name: tool for name, tool in toolbox.tools.items() if tool.is_copied})
        self._toolbox = dataclasses.replace(toolbox, tools={**toolbox.tools, **self._copies})
        self._episode, self._journal = episode, journal
        self.specs = tuple(tool.spec for tool in toolbox.tools.values())
        self.max_calls = toolbox.max_calls
        self._state = "{}"
        # Questions that are asked together take turns, or the state would depend on which reply came first.
        keeps_state = any(tool.keeps_state for tool in toolbox.tools.values())
        self.turn: contextlib.AbstractAsyncContextManager[Any] = (
            asyncio.Lock() if keeps_state else contextlib.nullcontext()
        )

    async def close(self) -> None:
        for tool in self._copies.values():
            await tool.close()

    async def result(self, use: ToolUse, is_allowed: bool) -> ToolResult:
        result = await self._journalled_or_new(use, is_allowed)
        self._state = result.state or self._state
        return result

    async def _journalled_or_new(self, use: ToolUse, is_allowed: bool) -> ToolResult:
        tool = self._toolbox.tools.get(use.name) if is_allowed else None
        is_ready = tool is None or tool.is_ready
        known = await self._journal.begin(use, is_ready)
        if tool and not (known or is_ready):
            try:
                await tool.prepare()
            except ConnectionError as error:  # An outage is no result, so the episode is left unfinished.
                await self._journal.halt(str(error))
            known = await self._journal.begin(use, True)
        if known:
            return known
        topic, started = use.key.topic, time.monotonic()
        context = ToolContext(self._episode, topic.seat, topic.round, json.loads(self._state))
        result = await self._toolbox.run(ToolCall(use.name, use.arguments), context) if is_allowed else _NO_CALLS_LEFT
        await self._journal.end(use, result, time.monotonic() - started)
        return result


class ToolTurns:
    """The calls and results of one question. They follow it in the prompt until it is answered."""

    def __init__(self, tools: SeatTools | None) -> None:
        self._tools = tools
        self.specs, self.calls_left = (tools.specs, tools.max_calls) if tools else ((), 0)
        self.messages: tuple[ChatMessage, ...] = ()

    async def run(self, key: CallKey, reply: Reply) -> bool:
        """Run a reply's calls in order, and return whether any was allowed."""
        assert self._tools
        was_allowed, calls, results = self.calls_left > 0, [], []
        for number, call in enumerate(reply.tool_calls):
            result = await self._tools.result(ToolUse(key, number, call.name, call.arguments), self.calls_left > 0)
            self.calls_left -= 1
            # Mistral's templates need nine letters and digits.
            calls.append(structs.replace(call, id=call.id or f"call{len(self.messages) + number:05}"))
            content = f'{{"error": {quoted(result.text)}}}' if result.is_error else as_data(result.text)
            results.append(ChatMessage("tool", content, call_id=calls[-1].id, is_error=result.is_error))
        self.messages += (ChatMessage("assistant", reply.text, tuple(calls), reply.echo), *results)
        return was_allowed

    def end_with(self, reask: list[PromptEntry]) -> list[PromptEntry]:
        """Allow no more calls, so that the schema can bind. Return the entries unless they must follow calls."""
        self.calls_left = 0
        if not self.messages:
            return reask
        if reask[0].role == "user":  # Some templates take a user's message only after an assistant's.
            self.messages += (ChatMessage("assistant", "..."),)
        self.messages += tuple(ChatMessage(entry.role, entry.text) for entry in reask)
        return []
