"""Passes one model's calls to its replicas and their replies back. It holds no task for a call, only a record."""

from collections.abc import Callable
from typing import NamedTuple

from actors.core.wire_format import decoder, encode
from actors.models.provider import Request
from actors.models.vllm_engine import with_queue
from simulator.runtime.replicas.routing import Router
from simulator.runtime.workers.actor import Batch, Outbox
from simulator.runtime.workers.gateway import cancelled
from simulator.runtime.workers.messages import CallCompleted, CallFailed, CancelCall, SendCall
from simulator.store.prompt_changes import PromptEncoder

_decode = decoder(CallCompleted | CallFailed)


class _ReplicaChannel(NamedTuple):
    outbox: Outbox
    prompts: PromptEncoder


class ReplicaCalls:
    def __init__(
        self,
        report_result: Callable[[CallCompleted | CallFailed], None],
        lose_replica: Callable[[int, str], None],
    ) -> None:
        self._report_result = report_result
        self._lose_replica = lose_replica
        self._router = Router()
        self._channels: dict[int, _ReplicaChannel] = {}
        # Each call's replica.
        self._in_flight: dict[int, int] = {}
        self._last_fault = ""

    def add(self, replica: int, batch_size: int) -> Outbox:
        """Start routing to a replica, and return the messages for it."""
        self._router.add(replica, batch_size)
        self._channels[replica] = _ReplicaChannel(Outbox(), PromptEncoder())
        return self._channels[replica].outbox

    def remove(self, replica: int, fault: str) -> None:
        """Report a replica's calls as lost, so that the orchestrator sends them again."""
        self._router.remove(replica)
        del self._channels[replica]
        self._last_fault = fault
        for number in [number for number, held_by in self._in_flight.items() if held_by == replica]:
            self._end(CallFailed(number, "lost", fault))

    def capacity(self, without: int | None = None) -> int:
        """Return how many calls the replicas should hold, decoding or queued."""
        return sum(with_queue(size) for replica, size in self._router.batch_sizes.items() if replica != without)

    def send(self, number: int, request: Request) -> None:
        if not self._channels:
            self._report_result(CallFailed(number, "lost", self._last_fault))
            return
        replica = self._router.begin(request)
        outbox, prompts = self._channels[replica]
        outbox.put(encode(SendCall(number, 0, *prompts.shorten(request.route.episode, request), 0)))
        self._in_flight[number] = replica

    def receive(self, replica: int, batch: Batch) -> bool:
        """Pass on a replica's results, and return whether any was a reply."""
        has_answered = False
        for result in map(_decode, batch):
            if isinstance(result, CallFailed) and result.kind == "lost":
                self._lose_replica(replica, result.text)
            elif result.number in self._in_flight:
                has_answered |= isinstance(result, CallCompleted)
                self._end(result)
        return has_answered

    def cancel(self, number: int) -> None:
        if number in self._in_flight:
            self._channels[self._in_flight[number]].outbox.put(encode(CancelCall(number)))
            self._end(cancelled(number))

    def forget(self, episode: str) -> None:
        for replica in self._router.forget(episode) & self._channels.keys():
            self._channels[replica].prompts.forget(episode)

    def _end(self, result: CallCompleted | CallFailed) -> None:
        replica = self._in_flight.pop(result.number)
        self._router.end(replica, result.reply.output_tokens if isinstance(result, CallCompleted) else None)
        self._report_result(result)
