"""The model actor: it limits, retries and journals the calls to its models, whatever their provider."""

import asyncio
import random
import time
from collections.abc import Mapping

import msgspec

from actors.answers.reading import split_thinking, storable
from actors.models.base import Model, PassingError, PermanentError, Rejected, Reply, unanswered
from actors.models.config import ModelConfig
from actors.runtime.host import Host
from actors.runtime.protocol import ORCHESTRATOR, Called, Journalled, Outage, Replied, Retrying

_FIRST_WAIT = 0.5
_LONGEST_BACKOFF = 20.0
_LONGEST_RETRY_AFTER = 300.0


class Gateway(Host):
    inbox = Called

    def __init__(self, configs: Mapping[int, ModelConfig], max_in_flight: int) -> None:
        super().__init__()
        self._configs = configs
        self._models: dict[tuple[object, ...], Model] = {}
        self._slots = asyncio.Semaphore(max_in_flight)
        self._last_reply: dict[str, float] = {}
        self._halted = False

    def receive(self, message: Called) -> None:
        self.spawn(self._serve(message))

    async def close(self) -> None:
        await super().close()
        for model in self._models.values():
            await model.close()

    async def _serve(self, call: Called) -> None:
        try:
            await self._with_retries(call)
        except PermanentError as error:
            self._halted = True
            self.halt(str(error))

    async def _with_retries(self, call: Called) -> None:
        config = self._configs[call.model]
        faults: list[float] = []
        for tries in range(1, config.retries + 2):
            async with self._slots:
                if self._halted:
                    return
                try:
                    await self._try(call, config)
                    return
                except PassingError as error:
                    fault = error
                faults.append(time.monotonic())
                backoff = min(_FIRST_WAIT * 2 ** (tries - 1), _LONGEST_BACKOFF) * random.uniform(0.75, 1.25)
                wait = max(backoff, fault.retry_after or 0)
                if tries > config.retries or wait > _LONGEST_RETRY_AFTER:
                    self._give_up(call, fault, faults)
                    return
                self.send(ORCHESTRATOR, Retrying(config.spec, str(fault), tries, config.retries, wait))
                # A rate limit is waited out in the slot, so that the server sees fewer calls. Any other fault may be
                # this call's alone, and must not hold up the rest.
                await asyncio.sleep(wait if fault.rate_limited else 0)
            await asyncio.sleep(0 if fault.rate_limited else wait)

    async def _try(self, call: Called, config: ModelConfig) -> None:
        model, request = self._model(config), call.request
        started = time.monotonic()
        try:
            reply = _cleaned(await model.complete(request))
        except Rejected as error:
            if request.max_tokens <= config.max_tokens:
                if call.role != "predictor":
                    raise
                return self._lose_prediction(call, str(error))
            # The same request was taken before we raised its cap.
            reply = unanswered("overflow", config.name)
        if reply.stop_reason == "overflow" and request.shortest:
            raise PermanentError(
                f"the rules and one question do not fit the window of {config.spec} beside a reply of "
                f"{request.max_tokens} tokens. Lower model.max_tokens, or give the model a longer window."
            )
        self._last_reply[config.spec] = time.monotonic()
        return self._deliver(call, reply, time.monotonic() - started)

    def _deliver(self, call: Called, reply: Reply, latency: float) -> None:
        self.send(ORCHESTRATOR, Journalled(call, reply, latency))
        self.send(call.sender, Replied(call.number, reply))

    def _lose_prediction(self, call: Called, cause: str) -> None:
        self.warn(f"a prediction in episode {call.episode.id} is left unscored: {cause}")
        self._deliver(call, unanswered("error", self._configs[call.model].name), 0.0)

    def _give_up(self, call: Called, error: PassingError, faults: list[float]) -> None:
        spec = self._configs[call.model].spec
        asked = f", and it asks for a wait of {error.retry_after:.0f} s" if error.retry_after else ""
        text = f"{spec} gave no reply in {len(faults)} tries ({error}){asked}."
        last_reply = self._last_reply.get(spec, 0)
        if last_reply <= faults[0]:
            raise PermanentError(f"{text} Check the server and its address.")
        # Only if the server was up to the last is the fault this call's own. An outage must not change a result.
        if call.role == "predictor" and not error.rate_limited and last_reply > faults[-2:][0]:
            self._lose_prediction(call, text)
        else:
            self.send(ORCHESTRATOR, Outage(call.episode.ticket, text))

    def _model(self, config: ModelConfig) -> Model:
        # Sampling settings travel in the request, so a sweep over them loads a model once.
        key = (config.engine_key, config.base_url, config.api_key_env, config.timeout)
        if key not in self._models:
            self._models[key] = self._open(config)
        return self._models[key]

    def _open(self, config: ModelConfig) -> Model:
        """Each SDK takes a second or two to import, so only those in use are."""
        if config.provider == "openai":
            from actors.models.openai_chat import OpenAIChat

            return OpenAIChat(config, self.warn)
        if config.provider == "anthropic":
            from actors.models.anthropic_messages import AnthropicMessages

            return AnthropicMessages(config, self.warn)
        if config.provider == "vllm":
            from actors.models.vllm_engine import VllmEngine

            return VllmEngine(config)
        from actors.models.embedded import Embedded

        return Embedded(config)


def _cleaned(reply: Reply) -> Reply:
    """Thinking is split off here, once, so that no agent can pass it on."""
    text, inline = split_thinking(reply.text)
    thinking = "\n".join(part for part in (reply.thinking, inline) if part)
    return msgspec.structs.replace(reply, text=storable(text), thinking=storable(thinking) or None)
