"""The user's tools: what a model is told of each, and running one on the arguments that a model wrote."""

import asyncio
import inspect
import json
import re
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, get_type_hints

import msgspec

from actors.answers.reading import replace_surrogates
from actors.base.errors import InputError, describe_unknown
from actors.base.keys import hide_keys
from actors.models.provider import Reply, ToolCall, ToolSpec

LONGEST_RESULT = 10_000
_LONGEST_STATE = 100_000
# What every provider takes as a tool's name.
_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")


@dataclass(frozen=True)
class ToolContext:
    """Given to a tool that has a parameter of this type. The model neither sees nor sets that parameter.

    Attributes:
        episode: The episode's id.
        seat: The caller's seat, or None for the moderator.
        round: The current round, counted from 0.
        state: JSON data that this seat's tools share for this episode. It is journalled after each call that
            succeeds, so a resume or a fork has it without running the earlier calls again.

    Example:
        ```python
        def count(context: ToolContext) -> int:
            context.state["calls"] = context.state.get("calls", 0) + 1
            return context.state["calls"]
        ```
    """

    episode: str
    seat: int | None
    round: int
    state: dict[str, Any]


class ToolResult(NamedTuple):
    text: str
    is_error: bool = False
    # The seat's state as JSON, if the call changed it.
    state: str | None = None

    def as_reply(self) -> Reply:
        """Return it in the form in which it is kept among its episode's journalled replies."""
        return Reply(self.text, "error" if self.is_error else "stop", "", thinking=self.state)

    @classmethod
    def of_reply(cls, reply: Reply) -> "ToolResult":
        return cls(reply.text, reply.stop_reason == "error", reply.thinking)


class ToolFailed(Exception):
    """A call has failed, and this message is all that the model is told."""


class Tool(ABC):
    spec: ToolSpec
    keeps_state = False
    # Whether each seat of each episode needs a deep copy, since it may remember what it is told.
    is_copied = False

    @property
    def is_ready(self) -> bool:
        return True

    async def prepare(self) -> None:  # noqa: B027
        """Get ready, or raise ConnectionError. Called only once a call is known to be needed."""

    @abstractmethod
    async def run(self, arguments: dict[str, Any], context: ToolContext) -> object: ...

    async def close(self) -> None:  # noqa: B027
        """Release whatever `prepare` took."""


class FunctionTool(Tool):
    """A Python function. Its docstring and its type hints tell the model how to call it."""

    def __init__(self, function: Callable[..., Any]) -> None:
        name = checked_name(getattr(function, "__name__", type(function).__name__))
        self._function = function
        try:
            hints = get_type_hints(function, include_extras=True)
            given = inspect.signature(function).parameters.values()
            named = [each for each in given if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
            if any(each.kind == each.POSITIONAL_ONLY for each in named):
                raise TypeError("one can be given only by position")
            self._context_names = [each.name for each in named if hints.get(each.name) is ToolContext]
            named = [each for each in named if each.name not in self._context_names]
            self._types = {each.name: hints.get(each.name, Any) for each in named}
            self._required = [each.name for each in named if each.default is each.empty]
            schemas, definitions = msgspec.json.schema_components(self._types.values())
        except (NameError, TypeError, ValueError) as error:
            raise InputError(
                f"the parameters of the tool {name} cannot be described to a model ({error}). Give them types "
                "such as int, float, str, bool, Literal, list, dict or a dataclass."
            ) from None
        parameters = {
            "type": "object",
            "properties": dict(zip(self._types, schemas, strict=True)),
            "required": self._required,
            "additionalProperties": False,
        }
        parameters |= {"$defs": definitions} if definitions else {}
        self.spec = ToolSpec(name, inspect.getdoc(function) or "", parameters)
        self.keeps_state = bool(self._context_names)

    async def run(self, arguments: dict[str, Any], context: ToolContext) -> object:
        call = partial(self._function, **self._checked(arguments), **dict.fromkeys(self._context_names, context))
        value = call() if inspect.iscoroutinefunction(self._function) else await _in_thread(call)
        return await value if inspect.isawaitable(value) else value

    def _checked(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        checked = {}
        for name, value in arguments.items():
            if name not in self._types:
                raise ToolFailed(describe_unknown("argument", name, self._types))
            try:
                checked[name] = msgspec.convert(value, self._types[name], strict=False)
            except msgspec.ValidationError as error:
                raise ToolFailed(f"the argument {name} is not valid: {error}") from None
        if missing := [name for name in self._required if name not in arguments]:
            raise ToolFailed(f"it needs a value for {', '.join(missing)}")
        return checked


@dataclass(frozen=True)
class Toolbox:
    """The tools of one seat in one arm, by name."""

    tools: Mapping[str, Tool]
    # For each question.
    max_calls: int
    timeout: float
    # Of the tools' code and descriptions.
    digest: str

    async def run(self, call: ToolCall, context: ToolContext) -> ToolResult:
        """Run a call that a model wrote. Whatever goes wrong is a result too."""
        state, limit = json.dumps(context.state), asyncio.timeout(self.timeout)
        try:
            if call.name not in self.tools:
                raise ToolFailed(describe_unknown("tool", call.name[:100], self.tools))
            if (arguments := call.read_arguments()) is None:
                raise ToolFailed("the arguments are not a JSON object")
            async with limit:
                value = await self.tools[call.name].run(arguments, context)
            if len(changed := json.dumps(context.state)) > _LONGEST_STATE:
                raise ToolFailed(f"the tools may keep at most {_LONGEST_STATE:,} characters")
            text = value if isinstance(value, str) else msgspec.json.encode(value, enc_hook=_plain).decode()
        except (Exception, SystemExit) as error:
            # Without the line of code that raised it, which may hold what the seat must not know.
            cause = str(error) if isinstance(error, ToolFailed) else f"{type(error).__name__}: {error}"
            return ToolResult(_storable(f"no result within {self.timeout:g} s" if limit.expired() else cause), True)
        return ToolResult(_storable(text), False, None if changed == state else hide_keys(changed))


def checked_name(name: str) -> str:
    if not _NAME.fullmatch(name):
        raise InputError(f"a tool cannot be called {name!r:.80}. Name it with at most 64 letters, digits, _ and -.")
    return name


def _plain(value: Any) -> object:
    return value.tolist() if hasattr(value, "tolist") else str(value)


def _storable(text: str) -> str:
    # Keys are hidden before the cut, which could leave a part of one.
    start = hide_keys(replace_surrogates(text[: 2 * LONGEST_RESULT]))
    if len(text) <= LONGEST_RESULT:
        return start
    return f"{start[:LONGEST_RESULT]} [cut: it had {len(text):,} characters]"


async def _in_thread(call: Callable[[], Any]) -> Any:
    """Call a function in a daemon thread, so that one which hangs holds up neither other episodes nor the exit."""
    outcome: Future[Any] = Future()
    outcome.set_running_or_notify_cancel()

    def work() -> None:
        try:
            outcome.set_result(call())
        except BaseException as error:  # A future cannot carry StopIteration.
            outcome.set_exception(ToolFailed(f"{type(error).__name__}: {error}"))

    threading.Thread(target=work, daemon=True).start()
    return await asyncio.wrap_future(outcome)
