"""Chooses the replica for each call, and passes its reply back."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from actors.core.wire_format import decoder, encode
from actors.models.provider import Request
from actors.models.vllm_setup import with_queue
from simulator.runtime.workers.actor import Batch, Outbox
from simulator.runtime.workers.gateway import cancelled
from simulator.runtime.workers.messages import CallCompleted, CallFailed, CancelCall, SendCall
from simulator.store.prompt_changes import PromptEncoder

# A rough model of an engine, in units of one decoding step. These are assumptions, not measurements.
_CHARACTERS_READ_PER_STEP = 800
_SEQUENCES_THAT_DOUBLE_A_STEP = 32
# A home replica is overloaded once it has twice the load of the idlest, and this many calls more.
_SLACK = 8

_decode = decoder(CallCompleted | CallFailed)


@dataclass(slots=True)
class _EpisodeRoute:
    home: int
    # How many characters of each seat's prompt each replica has read, by (replica, seat).
    read: dict[tuple[int, int | None], int] = field(default_factory=dict)


class Router:
    def __init__(self) -> None:
        self.load: dict[int, int] = {}
        # How many calls each replica decodes at once. More wait in its queue.
        self.batch_sizes: dict[int, int] = {}
        self._episodes: dict[str, _EpisodeRoute] = {}
        self._episodes_homed: dict[int, int] = {}
        self._mean_reply_tokens = 60.0

    def add(self, replica: int, batch_size: int) -> None:
        self.batch_sizes[replica] = batch_size
        self.load[replica] = self._episodes_homed[replica] = 0

    def remove(self, replica: int) -> None:
        self.load.pop(replica, None)
        self.batch_sizes.pop(replica, None)

    def begin(self, request: Request) -> int:
        """Choose a call's replica, and add to its load. An episode's home is preferred for its cache."""
        route, load = request.route, self.load
        episode = self._episodes.get(route.episode) or self._episodes.setdefault(route.episode, _EpisodeRoute(home=-1))
        if episode.home not in load or self._overloaded(episode.home):
            episode.home = self._idlest()
            self._episodes_homed[episode.home] += 1
        length = sum([len(message.content) for message in request.messages])
        chosen = episode.home
        if route.fan_out:
            # Home first, so that it wins a tie. Of the replicas that have not read the prompt, the idlest is best.
            options = [chosen, *(r for r, seat in episode.read if seat == route.seat and r in load), self._idlest()]
            chosen = min(options, key=lambda r: self._cost_in_steps(r, length - episode.read.get((r, route.seat), 0)))
        episode.read[chosen, route.seat] = length
        load[chosen] += 1
        return chosen

    def forget(self, episode: str) -> set[int]:
        """Drop an episode's route, and return the replicas that it used."""
        route = self._episodes.pop(episode, None)
        return {replica for replica, _ in route.read} if route else set()

    def end(self, replica: int, output_tokens: int | None) -> None:
        if replica in self.load:
            self.load[replica] -= 1
        if output_tokens:
            self._mean_reply_tokens += (output_tokens - self._mean_reply_tokens) / 16

    def _idlest(self) -> int:
        """Return the replica whose batch is the least full. Cards differ in their batches."""
        return min(self.load, key=lambda replica: (self._fullness(replica), self._episodes_homed[replica]))

    def _fullness(self, replica: int) -> float:
        return self.load[replica] / self.batch_sizes[replica]

    def _overloaded(self, home: int) -> bool:
        load, batch = self.load[home], self.batch_sizes[home]
        if load <= _SLACK and load < batch:
            return False
        least = min(map(self._fullness, self.load))
        queueing_needlessly = load >= batch and least < 1
        return queueing_needlessly or load > 2 * least * batch + _SLACK

    def _cost_in_steps(self, replica: int, unread: int) -> float:
        """Estimate what one more call costs on a replica. Reading a prompt holds up the whole batch."""
        load = self.load[replica]
        reading = max(unread, 0) / _CHARACTERS_READ_PER_STEP * (1 + load)
        batches_ahead = load // self.batch_sizes[replica]
        return reading + self._mean_reply_tokens * (load / _SEQUENCES_THAT_DOUBLE_A_STEP + batches_ahead)


class _ReplicaChannel(NamedTuple):
    outbox: Outbox
    prompts: PromptEncoder


class ReplicaCalls:
    """One model's calls. It holds no task for a call, only a record."""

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
