"""Journals every tool call before it runs and again when it ends, so that none runs twice."""

import asyncio
import time
from collections.abc import Collection

from actors.base.errors import FailureKind
from actors.core.tool_use import result_key
from actors.core.tools import ToolResult
from simulator.runtime.calls.dispatcher import DispatchListener
from simulator.runtime.run_state import RunState
from simulator.runtime.workers.messages import BeginTool, EndTool, ToolKnown

# What a call is journalled with as it begins. If its actor or the run dies, that stays its result.
INTERRUPTED = ToolResult("the call was interrupted, and may or may not have taken effect", True)
_STAND_IN_RESULT = ToolResult(" ".join(["result"] * 50))
# How long a run that has stopped waits for the tools that are running.
_SECONDS_TO_END = 5.0
# Episodes share a write, which waits so many times as long as the last one took.
_PAUSE_PER_WRITE, _LONGEST_PAUSE = 4, 0.1


class ToolLedger:
    def __init__(self, listener: DispatchListener, live: Collection[int], run: RunState) -> None:
        self._listener, self._live, self._run = listener, live, run
        # Those whose rows are not on disk yet.
        self._waiting: list[EndTool] = []
        self._timer: asyncio.TimerHandle | None = None
        self._pause = 0.0
        # The calls whose result is still welcome.
        self._running: set[tuple[object, ...]] = set()

    def begin(self, message: BeginTool) -> None:
        episode, key = message.episode, result_key(message.use)
        if episode.ticket not in self._live:
            return
        origin = episode.origin if message.is_replaying else None
        journalled = self._run.replies[origin or (episode.id, episode.attempt)]
        result = None
        if reply := journalled.get(key):
            result = ToolResult.of_reply(reply)
            if result == INTERRUPTED:
                self._running.discard((episode.id, episode.attempt, key))
                text = f"a call of {message.use.name!r:.70} in episode {episode.id} was interrupted"
                self._run.progress.warn(f"{text}. It is not run again, and the model is told so")
        elif origin:
            error = f"its replay calls a tool that the original did not (round {message.use.key.topic.round + 1})"
            self._listener.fail(episode.ticket, error, FailureKind.NOT_REPLAYED)
            return
        elif not self._run.runs_tools:
            result = _STAND_IN_RESULT
        elif message.is_ready:
            self._running.add((episode.id, episode.attempt, key))
            self._record(
                EndTool(message.sender, message.number, episode, message.use, message.order, INTERRUPTED, None)
            )
            return
        self._listener.send(message.sender, ToolKnown(message.number, result))

    def end(self, message: EndTool) -> None:
        """Journal a result, even if its episode is over, unless a later try has gone on without it."""
        identity = (message.episode.id, message.episode.attempt, result_key(message.use))
        if identity in self._running:
            self._running.remove(identity)
            self._record(message)

    async def close(self) -> None:
        """Give the tools that are running a little time to end. The run writes their rows as it closes."""
        deadline = time.monotonic() + _SECONDS_TO_END
        while self._running and time.monotonic() < deadline:
            await asyncio.sleep(0.01)
        self._running.clear()
        if self._timer:
            self._timer.cancel()

    def _record(self, message: EndTool) -> None:
        """Keep a row for the next write, which its agent waits for."""
        if (replies := self._run.replies.get((message.episode.id, message.episode.attempt))) is not None:
            replies[result_key(message.use)] = message.result.as_reply()
        self._run.add_tool_call(message)
        self._waiting.append(message)
        if not self._timer:
            pause = self._pause if len(self._live) > 1 else 0.0
            self._timer = asyncio.get_running_loop().call_later(pause, self._write)

    def _write(self) -> None:
        waiting, self._waiting, self._timer, started = self._waiting, [], None, time.monotonic()
        try:
            self._run.sink.flush()
        except OSError as error:
            self._listener.halt(f"a tool call cannot be written: {error.strerror or error}.")
            return
        self._pause = min(_PAUSE_PER_WRITE * (time.monotonic() - started), _LONGEST_PAUSE)
        for message in waiting:
            self._listener.send(message.sender, ToolKnown(message.number, None))
