"""An agent's line to its model in one episode: it names each call, seeds it, and replays it if it is journalled."""

import asyncio
import hashlib
from collections import Counter
from collections.abc import Callable
from typing import Any

import msgspec

from actors.chance import derive
from actors.models.base import ChatMessage, Reply, Request
from actors.models.config import ModelConfig
from actors.runtime.protocol import CallKey, Episode, Recalled, Topic

Send = Callable[[CallKey, str, Request], asyncio.Future[Reply]]


class ModelLink:
    def __init__(self, config: ModelConfig, episode: Episode, journal: list[Recalled], send: Send) -> None:
        self.config = config
        self._episode = episode
        self._journal = {(entry.key, entry.request_hash): entry.reply for entry in journal}
        self._send = send
        self._asked: Counter[Topic] = Counter()
        self._in_flight: set[asyncio.Future[Reply]] = set()
        self._new_calls = 0
        self._closed = False

    def next_turn(self, topic: Topic) -> int:
        """Tells apart questions on the same topic, such as the three messages before round 0."""
        self._asked[topic] += 1
        return self._asked[topic] - 1

    async def call(
        self, key: CallKey, messages: tuple[ChatMessage, ...], schema: dict[str, Any], max_tokens: int
    ) -> Reply:
        if self._closed:
            raise asyncio.CancelledError
        config = self.config
        # 31 bits, which every provider takes.
        seed = derive(self._episode.id, self._episode.attempt, *key.topic, key.turn, key.reask) >> 33
        request = Request(messages, schema, seed, max_tokens, config.temperature, config.top_p, config.reasoning_effort)
        request_hash = hashlib.sha256(msgspec.json.encode(request)).hexdigest()[:32]
        if recalled := self._journal.get((key, request_hash)):
            return recalled
        self._new_calls += 1
        pending = self._send(key, request_hash, request)
        self._in_flight.add(pending)
        pending.add_done_callback(self._in_flight.discard)
        return await asyncio.shield(pending)

    async def close(self) -> int:
        """Wait for calls that are already paid for, and count those that the journal must hold."""
        self._closed = True
        if self._in_flight:
            await asyncio.wait(self._in_flight)
        return self._new_calls
