"""Runs a simple bot in the table's process, where its answer costs a call and not two messages."""

import asyncio
import contextlib
import contextvars
import inspect
import time
import types
from collections.abc import Callable, Coroutine, Generator, Mapping
from typing import Any

from actors.answers.specs import Choice, Integer
from actors.base.errors import is_built_in
from actors.core.messages import Message
from actors.core.protocol import Answered, AskAgent, Leave
from actors.core.wire_format import decoder, encode
from simulator.runtime.workers.actor import Actor
from simulator.runtime.workers.agent_session import AgentSession
from simulator.runtime.workers.messages import Join
from simulator.runtime.workers.stopwatch import Meter
from simulator.study.arm import AgentConfig

# After so long without a pause, an episode lets the actor's other work run.
_SECONDS_BETWEEN_PAUSES = 0.05
_decode_join, _decode_question, _decode_answer = map(decoder, (Join, AskAgent, Answered))


def can_sit_at_table(config: AgentConfig) -> bool:
    """Whether an agent is a built-in or a plain function, with no model. Async code needs its own task."""
    bot = config.factory.settings.get("bot")
    is_async = inspect.iscoroutinefunction(bot) or inspect.iscoroutinefunction(type(bot).__call__)
    return is_built_in(config.factory.cls) and not is_async and not (config.model or config.needs_predictors)


class TableBot:
    """Takes the messages that an agent's actor would, for one seat of one episode."""

    def __init__(
        self,
        table: Actor,
        configs: Mapping[tuple[int, int | None], AgentConfig],
        meter: Meter,
        deliver: Callable[[Answered], None],
    ) -> None:
        self._table, self._configs, self._meter, self._deliver = table, configs, meter, deliver
        self._context = contextvars.Context()
        self._task: asyncio.Task[None] | None = None

    def receive(self, message: Message) -> None:
        if isinstance(message, AskAgent | Leave):
            if isinstance(message, AskAgent) and type(message.ask.spec) not in (Choice, Integer):
                message = _decode_question(encode(message))  # Its spec may hold the script's own objects.
            self._start(self._answer(message))
        elif isinstance(message, Join):
            join = _decode_join(encode(message))  # A copy, as another actor would get.
            config = self._configs[join.episode.agent_config(join.rules.seat)]
            self._session = AgentSession(config, join.episode, join.rules, None, self._table.warn)
        elif self._task:
            self._task.cancel()

    def _start(self, work: Coroutine[Any, Any, None]) -> None:
        # In a script with several tasks, the others get to ask their questions first, as they would with a model.
        if self._meter.tasks > 1 or time.monotonic() - self._table.stopwatch.step_started > _SECONDS_BETWEEN_PAUSES:
            self._task = self._context.run(self._table.spawn, work, self._meter)
            return
        try:
            awaited = self._context.run(work.send, None)
        except StopIteration:
            return
        self._task = self._context.run(self._table.spawn, _finish(work, awaited), self._meter)

    async def _answer(self, message: AskAgent | Leave) -> None:
        session = self._session
        answer = await (session.answer(message) if isinstance(message, AskAgent) else session.leave(message.events))
        self._deliver(_decode_answer(encode(session.with_new_rows(answer))))


async def _finish(work: Coroutine[Any, Any, None], awaited: object) -> None:
    """Run the rest of a coroutine that has begun, and is waiting for `awaited`."""

    @types.coroutine
    def rest() -> Generator[Any, None, None]:
        with contextlib.suppress(Exception, asyncio.CancelledError):  # The coroutine reads that result itself.
            yield awaited
        yield from work

    await rest()
