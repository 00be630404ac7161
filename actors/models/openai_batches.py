"""OpenAI's Batch API: a file of requests is uploaded, and files of replies and errors come back."""

import contextlib
import json
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal

import msgspec
import openai

from actors.models.batches import (
    CLOCK_MARGIN,
    BatchSearch,
    BatchTooLargeError,
    EndedBatch,
    broken_connection,
    lookup_error,
    submission_error,
)
from actors.models.hosted_batches import HostedBatches
from actors.models.http_errors import safe_excerpt
from actors.models.openai_chat import OpenAIChat
from actors.models.provider import ModelError, NoReplyError, Request, TransientError

_ENDED = ("completed", "failed", "expired", "cancelled")
# The key of the batch's metadata that holds our name for it.
_NAME_KEY = "mindmeet"


class OpenAIBatches(OpenAIChat, HostedBatches[Any]):
    max_calls = 50_000
    max_bytes = 200_000_000

    def line(self, custom_id: str, request: Request) -> bytes:
        body = self._written_for_batch(request).body
        return msgspec.json.encode({"custom_id": custom_id, "method": "POST", "url": self._endpoint, "body": body})

    async def submit(self, name: str, lines: Sequence[bytes]) -> str:
        try:
            with self._errors(submission_error):
                file = (f"mindmeet-{name}.jsonl", b"\n".join([*lines, b""]))
                file_id = (await self._client.files.create(file=file, purpose="batch")).id
        except NoReplyError as error:  # A file alone starts nothing.
            raise TransientError(str(error), error.retry_after) from None
        with self._errors(submission_error):
            batch = await self._client.batches.create(
                completion_window="24h", endpoint=self._endpoint, input_file_id=file_id, metadata={_NAME_KEY: name}
            )
            return msgspec.convert(batch.id, str)

    async def find(self, name: str, calls: int, submitted: float) -> BatchSearch:
        with self._errors(lookup_error):
            async for batch in self._client.batches.list(limit=100):  # The newest come first.
                if (batch.metadata or {}).get(_NAME_KEY) == name:
                    return BatchSearch(batch.id)
                if batch.created_at < submitted - CLOCK_MARGIN:
                    break
        return BatchSearch(None)

    async def fetch(self, batch_id: str) -> EndedBatch | None:
        with self._errors(lookup_error):
            batch = await self._client.batches.retrieve(batch_id)
            if batch.status not in _ENDED:
                return None
            results = {}
            for file_id in filter(None, (batch.error_file_id, batch.output_file_id)):
                for line in (await self._client.files.content(file_id)).content.splitlines():
                    with contextlib.suppress(ValueError, LookupError, TypeError):  # One bad line spoils no other.
                        result = json.loads(line)
                        results[result["custom_id"]] = result
            errors = (batch.errors and batch.errors.data) or []
            text = safe_excerpt(self.config, f"batch {batch.status}: {errors[0].message}" if errors else batch.status)
        await self._look_for_thinking(results, self._endpoint.removeprefix("/v1/"))
        if any(error.code == "token_limit_exceeded" for error in errors):  # The account's limit on queued tokens.
            return EndedBatch(results, BatchTooLargeError(text))
        is_billed = batch.status == "completed"
        return EndedBatch(results, NoReplyError("its result is missing") if is_billed else TransientError(text))

    def _response(self, result: Any) -> tuple[int, Any]:
        match result:
            case {"response": {"status_code": int(status), "body": body}}:
                return status, body
            case {"error": {"code": code}}:  # Such as batch_expired or batch_cancelled.
                raise TransientError(safe_excerpt(self.config, str(code)))
        raise NoReplyError("its result cannot be read")

    def _marked(self, messages: list[dict[str, Any]], request: Request) -> list[dict[str, Any]]:
        """Mark nothing. The cache would expire before the next batch, and writing it costs extra."""
        return messages

    @property
    def _endpoint(self) -> Literal["/v1/responses", "/v1/chat/completions"]:
        return "/v1/responses" if self._learned.uses_responses else "/v1/chat/completions"

    @contextlib.contextmanager
    def _errors(self, classify: Callable[..., ModelError]) -> Iterator[None]:
        try:
            yield
        except openai.APIStatusError as error:
            raise classify(self.config, error.status_code, error.response.headers, error.body) from None
        except openai.APIConnectionError as error:
            raise broken_connection(self.config, error) from None
        except (ValueError, AttributeError, TypeError) as error:  # The SDK does not check a 200.
            raise NoReplyError(f"the server's response is not a batch ({type(error).__name__})") from None
