"""The interface to a provider's batch API, which answers many requests within a day, at half the price."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from actors.models.config import ModelConfig
from actors.models.http_errors import connection_error, status_error
from actors.models.provider import ModelError, NoReplyError, PermanentError, Reply, Request, TransientError

# How far this machine's clock may be from the provider's, when a batch is looked for by its time.
CLOCK_MARGIN = 86_400


class BatchTooLargeError(TransientError):
    """The provider will not take so much at once. Nothing was billed."""


class NewFormError(TransientError):
    """The model lacks a parameter that was sent, and the request will be written differently from now on."""


class BatchMissingError(PermanentError):
    """The provider does not know the batch, or no longer has its results."""


class EndedBatch(NamedTuple):
    # The provider's own record of each request, by the id that we gave it.
    results: Mapping[str, Any]
    # Why a request has no record.
    otherwise: ModelError


class BatchSearch(NamedTuple):
    id: str | None
    # Whether a batch that is still running may yet turn out to be the one.
    is_undecided: bool = False


class BatchApi(Protocol):
    """One model's batches. Every method that calls the provider makes one try, or raises a ModelError."""

    max_calls: int
    max_bytes: int

    def learned(self) -> dict[str, Any]:
        """Return, as plain data, what errors have shown of the parameters that the model takes."""

    def recall(self, learned: Mapping[str, Any]) -> None:
        """Write requests, and read their results, as when `learned` was returned."""

    def line(self, custom_id: str, request: Request) -> bytes:
        """Encode one request of a batch."""

    async def submit(self, name: str, lines: Sequence[bytes]) -> str:
        """Start a batch and return its id. After a NoReplyError, and no other, it may have started all the same."""

    async def find(self, name: str, calls: int, submitted: float) -> BatchSearch:
        """Look for a batch whose id was never received. The ids of its requests start with `name`."""

    async def fetch(self, batch_id: str) -> EndedBatch | None:
        """Return a batch's results, or None while it is running."""

    def read(self, requests: Mapping[str, Request], ended: EndedBatch) -> list[Reply | ModelError]:
        """Return the outcome of each request, in order."""

    async def close(self) -> None: ...


def submission_error(config: ModelConfig, status: int, headers: Mapping[str, str], body: object) -> ModelError:
    """Classify an HTTP error in answer to a new batch."""
    if status in (404, 405, 501):
        return PermanentError(f"{config.server} has no batch interface (HTTP {status}). Remove model.batch.")
    if status == 413:
        return BatchTooLargeError("HTTP 413: the batch is too large")
    error = status_error(config, status, headers, body)
    if not isinstance(error, TransientError):
        return PermanentError(str(error))
    return error if status == 429 else NoReplyError(str(error), error.retry_after)


def broken_connection(config: ModelConfig, error: Exception) -> ModelError:
    """Take any failed connection for one that may have delivered its request. Only the list of batches can tell."""
    return connection_error(config, error, was_sent=True)


def lookup_error(config: ModelConfig, status: int, headers: Mapping[str, str], body: object) -> ModelError:
    """Classify an HTTP error in answer to a question about batches."""
    return BatchMissingError(f"HTTP {status}") if status in (404, 410) else status_error(config, status, headers, body)
