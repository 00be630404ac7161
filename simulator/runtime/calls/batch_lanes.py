"""Which calls can share a batch, and how they are cut into batches that the provider takes."""

import hashlib
import time
import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from actors.models.batches import BatchApi, EndedBatch, create_batch_api
from actors.models.config import ModelConfig
from actors.models.prices import max_cost_of
from actors.models.provider import ModelError, Reply, Request
from simulator.runtime.calls.batch_journal import BatchRecord
from simulator.runtime.calls.queues import Call


class DraftBatch(NamedTuple):
    record: BatchRecord
    calls: Sequence[Call]
    lines: list[bytes]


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

    def draft(self, calls: Sequence[Call]) -> DraftBatch:
        """Write a batch of as many of the first calls as the provider's limits allow, and at least one."""
        name, lines, size = uuid.uuid4().hex, list[bytes](), 0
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
            max_cost=sum(map(max_cost, calls)) if all(call.pricing for call in calls) else None,
            learned=self.api.learned(),
            most_calls=self.most_calls,
        )
        return DraftBatch(record, calls, lines)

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
    """Return a digest of where a model's requests go and how they are written. `extra_body` may hold secrets."""
    return hashlib.sha256(f"{config.server} {config.engine_key}".encode()).hexdigest()[:16]


def custom_id(name: str, position: int) -> str:
    return f"{name}-{position}"


def max_cost(call: Call) -> float:
    return max_cost_of(call.pricing, call.max_input_tokens, call.max_output_tokens) if call.pricing else 0.0
