"""The one interface to every model: a request in, a reply out."""

from typing import Any, Literal, Protocol, TypeAlias

from msgspec import Struct

from actors.answers.specs import MAX_WORDS

# `overflow`: the prompt did not fit the window. `other`: a reason that we do not know, so no answer is read.
StopReason: TypeAlias = Literal["stop", "length", "refusal", "overflow", "other"]


class ChatMessage(Struct, frozen=True, array_like=True):
    role: Literal["system", "user", "assistant"]
    content: str


class Request(Struct, frozen=True, array_like=True):
    messages: tuple[ChatMessage, ...]
    schema: dict[str, Any]
    seed: int
    max_tokens: int
    temperature: float | None = None
    top_p: float | None = None
    reasoning_effort: str | None = None


class Reply(Struct, frozen=True, array_like=True):
    """Counts that a server does not give are None. Input includes cached tokens, and output reasoning tokens."""

    text: str
    stop_reason: StopReason
    model: str
    thinking: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_tokens: int | None = None
    reasoning_tokens: int | None = None
    cost: float | None = None
    # Whether the schema was sent with the request.
    constrained: bool = False


class Model(Protocol):
    async def complete(self, request: Request) -> Reply:
        """Raises PassingError or PermanentError."""

    async def close(self) -> None: ...


class PassingError(Exception):
    """A fault that may clear by itself: a rate limit, a server error, a dropped connection."""

    def __init__(self, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class PermanentError(Exception):
    """A fault that every later call would meet too."""


def standard_schema(schema: dict[str, Any]) -> dict[str, Any]:
    """The schema without our own keyword, which strict servers would reject."""
    properties = {
        name: {key: value for key, value in part.items() if key != MAX_WORDS}
        for name, part in schema["properties"].items()
    }
    return schema | {"properties": properties}
