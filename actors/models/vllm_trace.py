"""A record of what a vLLM engine was asked and when it answered, which `mindmeet bench` plays again."""

import pickle
from pathlib import Path
from typing import Any

from msgspec import Struct

# An engine appends its calls to the file that this environment variable names.
TRACE_VARIABLE = "MINDMEET_VLLM_TRACE"


class EngineCall(Struct, frozen=True):
    """A request in vLLM's own terms."""

    messages: list[dict[str, str]]
    template_arguments: dict[str, Any]
    # The arguments of SamplingParams, but for the schema.
    sampling: dict[str, Any]
    schema: dict[str, Any] | None
    # More arguments of `generate`.
    options: dict[str, Any]
    # Tokens that follow the rendered prompt, to open the thinking.
    opening: tuple[int, ...] = ()


class CallTiming(Struct, frozen=True):
    """When a call entered and left the engine, in seconds on the monotonic clock, and its tokens."""

    started: float
    finished: float
    input_tokens: int
    cached_tokens: int
    output_tokens: int


class TracedCall(Struct, frozen=True):
    episode: str
    call: EngineCall
    timing: CallTiming


class TraceWriter:
    def __init__(self, path: str) -> None:
        self._file = Path(path).open("ab", buffering=0)  # noqa: SIM115

    def add(self, traced: TracedCall) -> None:
        self._file.write(pickle.dumps(traced))

    def close(self) -> None:
        self._file.close()


def read_trace(path: Path) -> list[TracedCall]:
    calls = []
    with path.open("rb") as file:
        while file.peek(1):
            calls.append(pickle.load(file))
    return calls
