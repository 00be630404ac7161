"""Runs a safetensors model that we cannot convert on this machine's CPU, through mistral.rs."""

import asyncio
import json
import os
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from typing import Any

import psutil

from actors.models import weights
from actors.models.config import ModelConfig
from actors.models.local.grammar import enforced_schema
from actors.models.local.preparation import PreparedModel
from actors.models.provider import (
    NO_SYSTEM_ROLE,
    OPEN_WEIGHTS_TEMPERATURE,
    PermanentError,
    Reply,
    Request,
    empty_reply,
    engine_stop_reason,
    without_system_role,
)

_CACHED_PROMPTS = 20
_CALLS_THAT_SKIP_DRAWS = 3
_MAX_SKIPPED_DRAWS = 64
# On a CPU the engine never evicts from its prefix cache (mistral.rs issue 1961), so it is reloaded at this growth.
_MOST_GROWTH_BYTES = min(psutil.virtual_memory().total // 4, 4 << 30)
# The allocator may keep what a reload frees, which must not set off one reload after another.
_LEAST_CALLS_PER_LOAD = 20


class MistralRs:
    def __init__(self, config: ModelConfig, prepared: PreparedModel) -> None:
        self._config = config
        self._prepared = prepared
        self.window: int | None = None
        # A Runner takes one request at a time.
        self._thread = ThreadPoolExecutor(max_workers=1)
        self._runner: Any = None
        self._calls = 0
        self._loaded_bytes = 0

    async def start(self) -> None:
        try:
            await asyncio.get_running_loop().run_in_executor(self._thread, self._load)
        except (ValueError, RuntimeError) as error:
            raise self._permanent_error(error) from None

    async def complete(self, request: Request) -> Reply:
        if not self._loaded_bytes:
            await self.start()
        return await asyncio.get_running_loop().run_in_executor(self._thread, self._complete, request)

    async def close(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)

    def _complete(self, request: Request) -> Reply:
        name = weights.served_name(self._config.name)
        constrained = self._config.structured != "never"
        schema = enforced_schema(request.schema, obeys_word_limits=not self._prepared.is_small)
        try:
            if self._calls >= _LEAST_CALLS_PER_LOAD and _resident_bytes() - self._loaded_bytes > _MOST_GROWTH_BYTES:
                self._load()
            self._skip_random_draws(request.seed)
            response = self._send(
                messages=[{"role": message.role, "content": message.content} for message in request.messages],
                max_tokens=request.max_tokens,
                temperature=OPEN_WEIGHTS_TEMPERATURE if request.temperature is None else request.temperature,
                top_p=request.top_p,
                enable_thinking=False,
                grammar=json.dumps(schema) if constrained else None,
                grammar_type="json_schema" if constrained else None,
            )
        except (ValueError, RuntimeError) as error:
            if "sequence length is greater" in str(error):
                return empty_reply("overflow", name)
            if NO_SYSTEM_ROLE.search(str(error)) and request.messages[0].role == "system":
                return self._complete(without_system_role(request))
            raise self._permanent_error(error) from None
        choice, usage = response.choices[0], response.usage
        return Reply(
            text=choice.message.content or "",
            stop_reason=engine_stop_reason(choice.finish_reason, usage.completion_tokens, request),
            model=name,
            thinking=choice.message.reasoning_content,
            input_tokens=usage.prompt_tokens,
            output_tokens=usage.completion_tokens,
            cached_tokens=usage.prompt_tokens_details.cached_tokens if usage.prompt_tokens_details else None,
            constrained=constrained,
            served_by=f"mistral.rs {version('mistralrs')}, Q8_0",
        )

    def _permanent_error(self, error: Exception) -> PermanentError:
        cause = str(error).partition("\n")[0]
        return PermanentError(f"{self._config.spec} cannot be run ({cause}). Choose another model.")

    def _load(self) -> None:
        os.environ.setdefault("RUST_LOG", "off")
        from mistralrs import ModelDType, Runner, Which

        which: Any = Which.Plain(model_id=str(self._prepared.path), dtype=ModelDType.F32)
        self._runner = None  # Frees the last one first.
        self._runner = Runner(which=which, in_situ_quant="Q8_0", token_source="none", prefix_cache_n=_CACHED_PROMPTS)
        self._calls, self._loaded_bytes = 0, self._loaded_bytes or _resident_bytes()

    def _skip_random_draws(self, seed: int) -> None:
        """Skip some random draws.

        The engine takes no seed on a CPU, and starts every process on the same stream. Two runs with different seeds
        but the same first prompt would otherwise be copies of each other, posing as independent repeats.
        """
        self._calls += 1
        if self._calls <= _CALLS_THAT_SKIP_DRAWS:
            draws = 1 + seed % _MAX_SKIPPED_DRAWS
            self._send(messages="Hello", max_tokens=draws, temperature=1.0, ignore_eos=True)

    def _send(self, **parameters: Any) -> Any:
        from mistralrs import ChatCompletionRequest

        return self._runner.send_chat_completion_request(ChatCompletionRequest(model="default", **parameters))


def _resident_bytes() -> int:
    return psutil.Process().memory_info().rss
