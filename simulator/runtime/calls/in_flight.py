"""The tries of calls that are at a gateway, and what each holds of the limits and the budget."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass

from actors.core.messages import Message
from simulator.runtime.calls.budget import Budget
from simulator.runtime.calls.limits import RateWindow, Reservation
from simulator.runtime.calls.queues import ENGINES, Call
from simulator.runtime.workers.messages import CancelCall, ForgetEpisode, SendCall
from simulator.store.prompt_changes import PromptEncoder

# Shared by all runs, so that a kept gateway's late reply is never taken for that of another call.
_numbers = itertools.count()


@dataclass(slots=True)
class Flight:
    call: Call
    gateway: str
    sent: float
    max_cost: float
    tokens: list[tuple[RateWindow, Reservation]]
    # The model's last reply before this try was sent.
    last_reply: float
    withdrawn: bool = False


class CallsInFlight:
    def __init__(self, send: Callable[[str, Message], None], budget: Budget | None, has_router: bool) -> None:
        self._send = send
        self._budget = budget
        # By number, oldest first.
        self.flights: dict[int, Flight] = {}
        # Each gateway's calls in flight, by its role.
        self.gateways: dict[str, dict[str, int]] = defaultdict(dict)
        # Calls sent to one of these would pile up, and then go out all at once.
        self.silent_gateways: Collection[str] = ()
        self._routers = self.gateways[ENGINES] if has_router else {}
        self._prompts: dict[str, PromptEncoder] = {}

    def add_gateway(self, role: str, address: str) -> None:
        self.gateways[role][address], self._prompts[address] = 0, PromptEncoder()

    def remove_gateway(self, role: str, address: str) -> None:
        self.gateways[role].pop(address, None)
        self._prompts.pop(address, None)

    def idlest_gateway(self, role: str) -> str | None:
        gateways = self.gateways[role]
        if len(gateways) == 1 and not self.silent_gateways:
            return next(iter(gateways))
        responsive = (gateway for gateway in gateways if gateway not in self.silent_gateways)
        return min(responsive, key=gateways.__getitem__, default=None)

    def send(self, call: Call, gateway: str, now: float, max_cost: float, last_reply: float) -> None:
        queue, message = call.queue, call.message
        queue.in_flight += 1
        queue.concurrency.in_flight += 1
        self.gateways[queue.role][gateway] += 1
        if self._budget:
            self._budget.reserve(max_cost)
        tokens = [entry for rates in queue.rates for entry in rates.take(call.likely_tokens)] if queue.rates else []
        number = next(_numbers)
        self.flights[number] = Flight(call, gateway, now, max_cost, tokens, last_reply)
        request, kept = self._prompts[gateway].shorten(message.episode.id, call.as_sent)
        self._send(gateway, SendCall(number, message.model, request, kept, queue.concurrency.most))

    def end(self, number: int, cost: float | None, journalled: bool) -> Flight:
        flight = self.flights.pop(number)
        queue = flight.call.queue
        queue.in_flight -= 1
        queue.concurrency.in_flight -= 1
        self.gateways[queue.role][flight.gateway] -= 1
        if self._budget:
            self._budget.settle(flight.max_cost, cost, journalled)
        return flight

    def withdraw(self, number: int) -> None:
        self.flights[number].withdrawn = True
        self._send(self.flights[number].gateway, CancelCall(number))

    def sent_before(self, time: float) -> list[tuple[int, Flight]]:
        return list(itertools.takewhile(lambda entry: entry[1].sent < time, self.flights.items()))

    def forget(self, episode: str) -> None:
        for encoder in self._prompts.values():
            encoder.forget(episode)
        for router in self._routers:
            self._send(router, ForgetEpisode(episode))
