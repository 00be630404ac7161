"""The queue of each model, and the limits that it shares with the other models of its provider."""

import bisect
import math
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import msgspec

from actors.models.config import ModelConfig
from actors.models.prices import Pricing
from actors.models.provider import Request, standard_schema
from simulator.runtime.calls.limits import Concurrency, RateLimits
from simulator.runtime.options import EPISODE_TIMEOUT, Options
from simulator.runtime.workers.messages import CallModel

SERVERS, ENGINES = "gateway", "engines"

DEFAULT_MAX_IN_FLIGHT = 64
# Low for English. A server that counts more raises the estimate.
_TOKENS_PER_BYTE = 1 / 3
# What a provider may add around a prompt: a chat template, instructions for the schema.
_OVERHEAD_TOKENS = 500


@dataclass(eq=False)
class Call:
    """An unanswered call. If its episode is reassigned and makes the same call, only `message` is replaced."""

    message: CallModel
    queue: "ModelQueue"
    pricing: Pricing | None
    # When each failed try ended, and how many of them were 429s, or were lost with an actor.
    faults: list[float] = field(default_factory=list)
    refusals: int = 0
    losses: int = 0
    # When it first outlasted the episode's time limit.
    timed_out_at: float | None = None
    # Set while a budget or a token limit cannot cover the request's own cap.
    lowered_cap: int | None = None

    @property
    def request(self) -> Request:
        return self.message.request

    @cached_property
    def size(self) -> int:
        return len(msgspec.json.encode((self.request.messages, standard_schema(self.request.schema))))

    @property
    def cap(self) -> int:
        return self.lowered_cap or self.request.max_tokens

    @property
    def as_sent(self) -> Request:
        return msgspec.structs.replace(self.request, max_tokens=self.cap) if self.lowered_cap else self.request

    @property
    def likely_input_tokens(self) -> int:
        return math.ceil(self.size * self.queue.tokens_per_byte)

    @property
    def likely_tokens(self) -> int:
        return self.likely_input_tokens + self.cap

    @property
    def max_output_tokens(self) -> int:
        return self.cap + self.queue.tokens_past_cap

    @property
    def max_input_tokens(self) -> int:
        """An upper bound, since no token is shorter than a byte."""
        return math.ceil(self.size * max(self.queue.tokens_per_byte, 1)) + _OVERHEAD_TOKENS


@dataclass(eq=False)
class ModelQueue:
    config: ModelConfig
    concurrency: Concurrency
    rates: list[RateLimits]
    waiting: deque[Call] = field(default_factory=deque)
    in_flight: int = 0
    # How many calls the loaded engines take at once. None until they have been asked to load.
    capacity: int | None = None
    tokens_per_byte: float = _TOKENS_PER_BYTE
    # The most by which a reply has passed its cap. xAI's does not cover thinking.
    tokens_past_cap: int = 0

    @cached_property
    def role(self) -> str:
        """The role of the actors that make this model's calls. Each embedded model has a process to itself."""
        return {"local": self.config.spec, "vllm": ENGINES}.get(self.config.provider, SERVERS)

    @cached_property
    def has_weights(self) -> bool:
        return self.config.has_weights

    def add(self, call: Call) -> None:
        if self.config.provider == "local":  # Oldest episode first, or they would push each other out of its cache.
            bisect.insort(self.waiting, call, key=lambda each: each.message.episode.ticket)
        else:
            self.waiting.append(call)

    def has_room(self, gateways: int) -> bool:
        """Whether another call may be sent.

        Calls wait at a gateway only if it is the sole one, and so can count them, and no rate limit would be upset.
        """
        if self.has_weights and self.in_flight >= (self.capacity or 0):
            return False
        return self.concurrency.has_room(may_wait=gateways == 1 and not self.rates)


def queues_for(models: Mapping[int, ModelConfig], options: Options) -> dict[int, ModelQueue]:
    """Return each model's queue.

    The run's limits hold for each provider (an API at one address), and a model's own limits for it alone.
    """
    variants: dict[tuple[tuple[str, str], str], list[int]] = {}
    for number, config in models.items():
        provider = (config.provider, "" if config.has_weights else config.server)
        variants.setdefault((provider, config.engine_key if config.has_weights else config.spec), []).append(number)
    shared: dict[tuple[str, str], tuple[Concurrency, list[RateLimits]]] = {}
    queues: dict[int, ModelQueue] = {}
    for (provider, _), numbers in variants.items():
        configs = [models[number] for number in numbers]
        if provider not in shared and configs[0].has_weights:
            shared[provider] = (Concurrency(options.max_in_flight or 10**9), [])
        elif provider not in shared:
            most = options.max_in_flight or DEFAULT_MAX_IN_FLIGHT
            # A call that waits at a gateway looks like a slow one, which matters only to a short time limit.
            ahead = most // 4 if options.episode_timeout >= EPISODE_TIMEOUT else 0
            shared[provider] = (Concurrency(most, ahead), _rates(options.rpm, options.tpm))
        concurrency, rates = shared[provider]
        rpm = min((config.rpm for config in configs if config.rpm), default=None)
        tpm = min((config.tpm for config in configs if config.tpm), default=None)
        queues |= dict.fromkeys(numbers, ModelQueue(configs[0], concurrency, rates + _rates(rpm, tpm)))
    return queues


def queues_for_source(models: Mapping[int, ModelConfig], options: Options) -> dict[int, ModelQueue]:
    """Return the queues of models whose replies the caller supplies. Only the run's limits hold, and nothing loads."""
    most, rates = options.max_in_flight or DEFAULT_MAX_IN_FLIGHT, _rates(options.rpm, options.tpm)
    return {number: ModelQueue(config, Concurrency(most), rates, capacity=most) for number, config in models.items()}


def identity(message: CallModel) -> tuple[object, ...]:
    """Return what makes two messages the same call, whichever run or actor sent them."""
    return message.episode.id, message.episode.attempt, message.key, message.request_hash


def _rates(rpm: int | None, tpm: int | None) -> list[RateLimits]:
    return [RateLimits(rpm, tpm)] if rpm or tpm else []
