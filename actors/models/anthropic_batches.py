"""Anthropic's Message Batches."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import anthropic
import httpx2
import msgspec
from anthropic.types.messages import MessageBatch

from actors.models.anthropic_messages import AnthropicMessages
from actors.models.batches import (
    CLOCK_MARGIN,
    BatchSearch,
    EndedBatch,
    broken_connection,
    lookup_error,
    submission_error,
)
from actors.models.config import ModelConfig
from actors.models.hosted_batches import HostedBatches
from actors.models.provider import ModelError, NoReplyError, Request, TransientError

# A result names its error's type. This is the status that an ordinary call would have got with it.
_STATUS_OF_ERROR = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "request_too_large": 413,
    "rate_limit_error": 429,
}


class AnthropicBatches(AnthropicMessages, HostedBatches[Any]):
    max_calls = 100_000
    max_bytes = 255_000_000
    # The cache would expire before the next batch, and writing it costs extra.
    _caches = False

    def __init__(self, config: ModelConfig, warn: Callable[[str], None] = print) -> None:
        super().__init__(config, warn)
        # For each ended batch that a search has opened, the id of one of its requests.
        self._first_ids: dict[str, str] = {}

    def line(self, custom_id: str, request: Request) -> bytes:
        return msgspec.json.encode({"custom_id": custom_id, "params": self._written_for_batch(request).body})

    async def submit(self, name: str, lines: Sequence[bytes]) -> str:
        with self._errors(submission_error):
            # Sent as it was measured. The SDK's typed `create` would encode it again, to another size.
            content = b'{"requests":[' + b",".join(lines) + b"]}"
            batch = await self._client.post("/v1/messages/batches", cast_to=MessageBatch, content=content)
            return msgspec.convert(batch.id, str)

    async def find(self, name: str, calls: int, submitted: float) -> BatchSearch:
        """These batches carry no name, so one of the right size and time is known only by its results."""
        is_undecided = False
        with self._errors(lookup_error):
            async for batch in self._client.messages.batches.list(limit=100):  # The newest come first.
                later = batch.created_at.timestamp() - submitted
                if later < -CLOCK_MARGIN:
                    break
                counts = batch.request_counts
                size = counts.processing + counts.succeeded + counts.errored + counts.canceled + counts.expired
                if later > CLOCK_MARGIN or size != calls:
                    continue
                if batch.processing_status != "ended":
                    is_undecided = True
                elif (await self._first_id(batch.id)).startswith(name):
                    return BatchSearch(batch.id)
        return BatchSearch(None, is_undecided)

    async def fetch(self, batch_id: str) -> EndedBatch | None:
        with self._errors(lookup_error):
            if (await self._client.messages.batches.retrieve(batch_id)).processing_status != "ended":
                return None
            lines = await self._client.messages.batches.results(batch_id)
            results = {line.custom_id: line.result async for line in lines}
        await self._look_for_thinking(results, "v1/messages")
        return EndedBatch(results, NoReplyError("its result is missing"))

    def _response(self, result: Any) -> tuple[int, Any]:
        try:
            if result.type == "succeeded":
                return 200, result.message
            if result.type != "errored":
                raise TransientError("expired" if result.type == "expired" else "cancelled")
            error = result.error.error
            return _STATUS_OF_ERROR.get(error.type, 500), {"error": {"type": error.type, "message": error.message}}
        except (AttributeError, TypeError):
            raise NoReplyError("its result cannot be read") from None

    async def _first_id(self, batch_id: str) -> str:
        if batch_id not in self._first_ids:
            lines = await self._client.messages.batches.results(batch_id)
            first = await anext(lines, None)
            await lines.close()
            self._first_ids[batch_id] = first.custom_id if first else ""
        return self._first_ids[batch_id]

    @contextlib.contextmanager
    def _errors(self, classify: Callable[..., ModelError]) -> Iterator[None]:
        try:
            yield
        except anthropic.APIStatusError as error:
            raise classify(self.config, error.status_code, error.response.headers, error.body) from None
        except (anthropic.APIConnectionError, httpx2.HTTPError) as error:  # The SDK does not wrap a broken stream.
            raise broken_connection(self.config, error) from None
        except anthropic.AnthropicError:  # An ended batch without an address for its results.
            raise classify(self.config, 404, {}, "") from None
        except (ValueError, AttributeError, TypeError) as error:  # The SDK does not check a 200.
            raise NoReplyError(f"the server's response is not a batch ({type(error).__name__})") from None
