"""The provider of `local/` models, which runs each on whichever engine can load it."""

import asyncio
from collections.abc import Callable, Iterable

from actors.base.errors import InputError
from actors.models.chat_template import ThinkingSwitch
from actors.models.config import ModelConfig
from actors.models.local.llama_cpp import LlamaCpp, server_parameters
from actors.models.local.mistral_rs import MistralRs
from actors.models.local.preparation import PreparedModel, prepare
from actors.models.local.template import thinking_switch
from actors.models.provider import Abilities, PermanentError, Provider, Reply, Request


class LocalEngine(Provider):
    """A GGUF or safetensors model on this machine. NAME is a repository or a path."""

    abilities = Abilities(schema=True, seed=True, probabilities=True)

    def __init__(self, config: ModelConfig, warn: Callable[[str], None] = print) -> None:
        super().__init__(config, warn)
        self._loading: asyncio.Task[LlamaCpp | MistralRs] | None = None
        self._loaded: LlamaCpp | MistralRs | None = None

    async def start(self) -> LlamaCpp | MistralRs:
        """Load the engine if that has not been done, and return it."""
        if self._loaded is None:
            self._loading = self._loading or asyncio.create_task(self._load())
            self._loaded = await asyncio.shield(self._loading)
        return self._loaded

    async def calls_at_once(self) -> int:
        await self.start()
        return self.config.batch

    async def complete(self, request: Request) -> Reply:
        return await (await self.start()).complete(request)

    async def window(self) -> int | None:
        return (await self.start()).window

    async def close(self) -> None:
        if self._loaded:
            await self._loaded.close()

    async def _load(self) -> LlamaCpp | MistralRs:
        try:
            prepared = await asyncio.to_thread(prepare, self.config)
        except InputError as error:
            raise PermanentError(str(error)) from None
        engine = (LlamaCpp if prepared.backend == "llama.cpp" else MistralRs)(self.config, prepared)
        await engine.start()
        return engine


async def check_local_models(models: Iterable[tuple[ModelConfig, PreparedModel]]) -> None:
    """Raise InputError for a setting that one of these models cannot follow. None is loaded."""
    switches: dict[str, ThinkingSwitch] = {}
    for config, prepared in models:
        if prepared.backend != "llama.cpp":
            continue
        if config.engine:
            server_parameters(config, prepared)
        try:
            await switches.setdefault(config.engine_key, thinking_switch(config, prepared)).mode(
                config.reasoning_effort
            )
        except PermanentError as error:
            raise InputError(str(error)) from None
