"""Which calls can share a batch, and its record, which is on disk from before it is submitted."""

import hashlib
import time
import uuid
import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from actors.base.errors import InputError
from actors.models.batches import BatchApi, EndedBatch, create_batch_api
from actors.models.config import ModelConfig
from actors.models.errors import ModelError
from actors.models.prices import Pricing, max_cost_of
from actors.models.provider import Reply, Request
from simulator.runtime.calls.queues import Call
from simulator.runtime.workers.messages import CallModel
from simulator.store import parts
from simulator.store.replies import REPLAY_COLUMNS, stored_identity


class BatchRecord(msgspec.Struct):
    # Our own name for it, which is known before the provider's id is.
    name: str
    id: str | None
    spec: str
    server: str
    key_variable: str
    # A digest of the settings that its requests were written with.
    form: str
    submitted: float
    calls: int
    max_input_tokens: int
    max_output_tokens: int
    # None if the model had no price.
    max_cost: float | None
    # What earlier batches have shown: the parameters that the model takes, and the most calls to have out at once.
    learned: dict[str, Any]
    most_calls: int | None
    # Of the file of its calls. Earlier formats have none.
    checksum: int | None = None

    def held(self, pricing: Pricing | None) -> float | None:
        """Return the most that the batch could cost. `pricing` is for one that was sent without a price."""
        if self.max_cost is not None or pricing is None:
            return self.max_cost
        return max_cost_of(pricing, self.max_input_tokens, self.max_output_tokens)


class BatchedCall(msgspec.Struct):
    message: CallModel
    # How many earlier batches left it unanswered.
    tries: int
    lowered_cap: int | None = None


def batch_records(folder: Path) -> list[BatchRecord]:
    """Return the batches that are out, oldest first."""
    records = []
    for path in (folder / "journal").glob("batch-*.json"):
        try:
            records.append(msgspec.json.decode(path.read_bytes(), type=BatchRecord))
        except FileNotFoundError:  # A live run collected it just now.
            continue
        except msgspec.MsgspecError as error:
            raise _damaged(path, error) from None
    return sorted(records, key=lambda record: record.submitted)


def describe_batches(records: Sequence[BatchRecord]) -> str:
    calls = sum(record.calls for record in records)
    counted = "1 call" if calls == 1 else f"{calls:,} calls"
    return f"1 batch of {counted} is out." if len(records) == 1 else f"{len(records)} batches of {counted} are out."


class BatchJournal:
    """Writes a run folder's batches. A record is a small JSON file, with its calls in a file beside it."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        for calls_path in (folder / "journal").glob("batch-*.calls"):
            if not calls_path.with_suffix(".json").exists():
                calls_path.unlink()

    def path(self, record: BatchRecord) -> Path:
        return self.folder / "journal" / f"batch-{record.name}.json"

    def add(self, record: BatchRecord, calls: Sequence[BatchedCall]) -> None:
        encoded = pa.BufferOutputStream()
        with pa.CompressedOutputStream(encoded, "zstd") as stream:
            stream.write(msgspec.msgpack.encode(calls))
        content = encoded.getvalue().to_pybytes()
        record.checksum = zlib.crc32(content)
        parts.write_file(self.folder, self.path(record).with_suffix(".calls"), content)
        self.update(record)

    def update(self, record: BatchRecord) -> None:
        parts.write_file(self.folder, self.path(record), msgspec.json.format(msgspec.json.encode(record)) + b"\n")

    def remove(self, record: BatchRecord) -> None:
        self.path(record).unlink()
        self.path(record).with_suffix(".calls").unlink()

    def unanswered_calls(self, record: BatchRecord) -> dict[int, BatchedCall]:
        """Return a batch's calls by position, less any whose replies were journalled just before a kill."""
        path = self.path(record).with_suffix(".calls")
        try:
            if record.checksum not in (None, zlib.crc32(path.read_bytes())):
                raise OSError("its checksum differs")
            with pa.input_stream(path, compression="zstd") as stream:
                calls = msgspec.msgpack.decode(stream.read(), type=list[BatchedCall])
        except (OSError, msgspec.MsgspecError) as error:
            raise _damaged(path, error) from None
        hashes = pa.array([call.message.request_hash for call in calls], pa.string())
        rows = parts.read(self.folder, "calls", REPLAY_COLUMNS, pc.field("request_hash").isin(hashes)).to_pylist()
        answered = set(map(stored_identity, rows))
        return {index: call for index, call in enumerate(calls) if call.message.identity not in answered}


def _damaged(path: Path, error: Exception) -> InputError:
    return InputError(
        f"{path} is damaged ({error}). Restore it, or delete {path.stem}.json to give up that batch and pay again."
    )


@dataclass(eq=False)
class BatchLane:
    """The calls to one model with one key. Sampling settings travel in each request, so they may differ."""

    config: ModelConfig
    warn: Callable[[str], None]
    waiting: list[Call] = field(default_factory=list)
    # Set once the provider has refused a batch for its size. From then on, one batch is out at a time.
    most_calls: int | None = None
    paused_until: float = 0.0
    is_open: bool = False

    @cached_property
    def api(self) -> BatchApi:
        self.is_open = True
        return create_batch_api(self.config, self.warn)

    def draft(self, calls: Sequence[Call]) -> tuple[BatchRecord, list[bytes]]:
        """Write a batch of as many of the first calls as the provider's limits allow, and at least one."""
        name, size = uuid.uuid4().hex, 0
        lines: list[bytes] = []
        for call in calls[: min(self.most_calls or self.api.max_calls, self.api.max_calls)]:
            line = self.api.line(custom_id(name, len(lines)), call.as_sent)
            size += len(line) + 1
            if lines and size > self.api.max_bytes:
                break
            lines.append(line)
        calls = calls[: len(lines)]
        record = BatchRecord(
            name=name,
            id=None,
            spec=self.config.spec,
            server=self.config.server,
            key_variable=self.config.key_variable,
            form=form_of(self.config),
            submitted=time.time(),
            calls=len(calls),
            max_input_tokens=sum(call.max_input_tokens for call in calls),
            max_output_tokens=sum(call.max_output_tokens for call in calls),
            max_cost=sum(call.max_cost for call in calls) if all(call.pricing for call in calls) else None,
            learned=self.api.learned(),
            most_calls=self.most_calls,
        )
        return record, lines

    def read(self, record: BatchRecord, requests: Mapping[str, Request], ended: EndedBatch) -> list[Reply | ModelError]:
        """Read results as their requests were written, without forgetting what later batches have shown."""
        latest = self.api.learned()
        self.api.recall(record.learned)
        outcomes = self.api.read(requests, ended)
        if self.api.learned() == record.learned:
            self.api.recall(latest)
        return outcomes

    async def close(self) -> None:
        if self.is_open:
            await self.api.close()


def form_of(config: ModelConfig) -> str:
    """Return where a model's requests go and how they are written, hashed since it may hold secrets."""
    return hashlib.sha256(f"{config.server} {config.engine_key}".encode()).hexdigest()[:16]


def custom_id(name: str, position: int) -> str:
    return f"{name}-{position}"
