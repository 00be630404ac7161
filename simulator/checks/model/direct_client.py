"""Calling one model outside a run: with retries, and with a count of what it cost."""

import asyncio
from typing import Any, Self

from actors.models.config import ModelConfig
from actors.models.prices import Usage, max_cost_of, pricing_of
from actors.models.provider import Reply, Request, TransientError, create_provider
from actors.models.thinking import clean_reply
from simulator.runtime.calls import retries
from simulator.ui.terminal import log

_CALLS_AT_ONCE = 4


class DirectClient:
    """An async context manager that opens a model, and keeps its replies and their cost."""

    def __init__(self, config: ModelConfig) -> None:
        self.config = config
        self.replies: list[Reply] = []
        self._pricing = pricing_of(config, batched=False)
        # None if the price is unknown.
        self.cost: float | None = 0.0 if self._pricing else None
        self.calls_at_once = config.sequences_at_once if config.has_weights else _CALLS_AT_ONCE

    async def __aenter__(self) -> Self:
        self._model: Any = create_provider(self.config, log.warning)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._model.close()

    async def complete(self, request: Request) -> Reply:
        """Send a request, retrying transient errors. Raises a ModelError once the retries are used up."""
        tries = 0
        while True:
            try:
                reply = clean_reply(await self._model.complete(request))
                break
            except TransientError as error:
                tries += 1
                wait = retries.wait_before_retry(tries, error.retry_after)
                if tries > self.config.retries or wait > retries.LONGEST_RETRY_AFTER:
                    cause = f"{self.config.spec} gave no reply in {tries} tries ({error})."
                    raise TransientError(f"{cause} Check the server and its address.") from None
                log.warning(f"{self.config.spec}: {error}; retry {tries} of {self.config.retries} in {wait:.1f} s")
                await asyncio.sleep(wait)
        self.replies.append(reply)
        if self._pricing and self.cost is not None:
            usage, size = Usage.of(reply), sum(len(message.content.encode()) for message in request.messages)
            self.cost += self._pricing(usage) if usage else max_cost_of(self._pricing, size, request.max_tokens)
        return reply

    async def window(self) -> int | None:
        """Return the tokens that a prompt and its reply may take, if the server says."""
        window: int | None = await self._model.window()
        return window
