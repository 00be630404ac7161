"""The tools of an MCP server, reached through the official SDK."""

import asyncio
import contextlib
import importlib.util
import json
import tempfile
from collections.abc import AsyncIterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from actors.base.errors import InputError
from actors.base.keys import hide_keys
from actors.core.tools import Tool, ToolContext, ToolFailed, checked_name
from actors.models.provider import ToolSpec

_SECONDS_TO_CONNECT = 60


class McpServer:
    """A URL, or a command that speaks MCP on its standard streams. A copy has a connection of its own.

    The SDK gives a command only a few variables such as PATH and HOME, and so none of our keys.
    """

    def __init__(self, name: str, target: str | Sequence[str], folder: Path) -> None:
        self._name, self._target, self._folder = name, target, folder
        self._holder: asyncio.Task[None] | None = None
        self._connected: asyncio.Future[Any] | None = None
        self.client: Any = None

    def __reduce__(self) -> tuple[Any, ...]:
        return McpServer, (self._name, self._target, self._folder)

    def tools(self) -> list["McpTool"]:
        """Connect just long enough to list them."""
        if not importlib.util.find_spec("mcp"):
            raise InputError("MCP servers need the SDK, which is not installed. Install it with `uv sync --extra mcp`.")
        try:
            with ThreadPoolExecutor(1) as thread:  # A notebook's thread has an event loop already.
                listed = thread.submit(asyncio.run, self._list()).result()
        except ConnectionError as error:
            raise InputError(str(error)) from None
        specs = [ToolSpec(checked_name(each.name), each.description or "", each.input_schema) for each in listed]
        only_reads = all(each.annotations and each.annotations.read_only_hint for each in listed)
        is_copied = not (only_reads or isinstance(self._target, str))
        return [McpTool(self, spec, is_copied) for spec in sorted(specs, key=lambda spec: spec.name)]

    async def connect(self) -> None:
        if not (self._holder and self._connected) or self._holder.done():
            self._connected = asyncio.get_running_loop().create_future()
            # The SDK must be left by the task that entered it. Not create_task, which would charge it to an episode.
            self._holder = asyncio.Task(self._hold(self._connected))
        await asyncio.shield(self._connected)

    async def close(self) -> None:
        holder, self._holder, self.client = self._holder, None, None
        if holder:
            holder.cancel()
            await asyncio.wait([holder])

    async def _list(self) -> list[Any]:
        async with self._session() as client, asyncio.timeout(_SECONDS_TO_CONNECT):
            page = await client.list_tools()
            listed = list(page.tools)
            while page.next_cursor:
                page = await client.list_tools(cursor=page.next_cursor)
                listed += page.tools
            return listed

    async def _hold(self, connected: asyncio.Future[Any]) -> None:
        try:
            async with self._session() as client:
                self.client = client
                connected.set_result(None)
                await asyncio.Event().wait()
        except ConnectionError as error:
            self.client = None
            if not connected.done():
                connected.set_exception(error)
        finally:
            connected.cancel()

    @contextlib.asynccontextmanager
    async def _session(self) -> AsyncIterator[Any]:
        from mcp import Client, StdioServerParameters, stdio_client

        with tempfile.TemporaryFile("w+", errors="replace") as log:  # It would write over the progress bar.
            server: Any = self._target
            if not isinstance(server, str):
                folder = self._folder if self._folder.is_dir() else None
                server = stdio_client(StdioServerParameters(command=server[0], args=server[1:], cwd=folder), log)
            try:
                async with asyncio.timeout(_SECONDS_TO_CONNECT) as limit, Client(server) as client:
                    limit.reschedule(None)
                    yield client
            except Exception as error:
                log.seek(0)
                last_words = " ".join(hide_keys(log.read()).strip().splitlines()[-1:])[:300]
                cause = last_words or _innermost(error)
                text = f"the MCP server {self._name} does not answer ({cause}). Check that it runs by itself."
                raise ConnectionError(hide_keys(text)) from None


class McpTool(Tool):
    def __init__(self, server: McpServer, spec: ToolSpec, is_copied: bool) -> None:
        self._server, self.spec = server, spec
        self.is_copied = self.keeps_state = is_copied

    @property
    def is_ready(self) -> bool:
        return self._server.client is not None

    async def prepare(self) -> None:
        await self._server.connect()

    async def close(self) -> None:
        await self._server.close()

    async def run(self, arguments: dict[str, Any], context: ToolContext) -> object:
        from mcp import MCPError
        from mcp.types import CONNECTION_CLOSED

        await self._server.connect()  # Another episode's call may have lost the connection just now.
        client = self._server.client
        caller = {"mindmeet": {"episode": context.episode, "seat": context.seat}}
        try:
            result = await client.call_tool(self.spec.name, arguments, meta=caller)
        except Exception as error:
            is_lost = not isinstance(error, MCPError) or error.code == CONNECTION_CLOSED
            if is_lost and client is self._server.client:  # The next call connects again, or stops the run.
                await self._server.close()
            raise ToolFailed(_innermost(error)) from None
        parts = [part.text if part.type == "text" else f"[{part.type}, which is not shown]" for part in result.content]
        text = "\n".join(parts) or json.dumps(result.structured_content)
        if result.is_error:
            raise ToolFailed(text)
        return text


def _innermost(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return f"{type(error).__name__}: {error}".removesuffix(": ")
