"""The Ray actor that holds one vLLM engine and its GPUs."""

import asyncio
import contextlib
import gc
import os
import re
import tempfile
from collections.abc import Iterator

import psutil

from actors.core.wire_format import decoder, encode
from actors.models.errors import CallLostError
from actors.models.provider import Reply, Request
from actors.models.vllm_engine import EngineDied, VllmEngine
from actors.models.vllm_setup import VllmConfig, batch_size
from actors.models.weights import cached_adapter
from simulator.runtime.on_ray import cleanup
from simulator.runtime.on_ray.channels import ChannelServer
from simulator.runtime.workers.actor import GC_THRESHOLD, Batch
from simulator.runtime.workers.gateway import try_call
from simulator.runtime.workers.messages import CancelCall, SendCall
from simulator.store.prompt_changes import PromptDecoder

_TAIL_BYTES = 1 << 18
_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_ERROR_LINE = re.compile(r"\b\w*(?:Error|Exception): .*")


_decode = decoder(SendCall | CancelCall)


class Replica(ChannelServer):
    def __init__(self, config: VllmConfig) -> None:
        super().__init__()
        self._prompts = PromptDecoder()
        self._calls: dict[int, asyncio.Task[None]] = {}
        self._engine = VllmEngine(config)
        # The engine's own processes must not outlive a killed actor and keep its GPUs.
        self._watcher = cleanup.start_cleanup([psutil.Process()])
        # Why an engine failed is often said only by those processes, in output that they inherit.
        self._output = tempfile.TemporaryFile()  # noqa: SIM115
        for stream in (1, 2):
            os.dup2(self._output.fileno(), stream)

    async def keep_adapter(self, digest: str, files: dict[str, bytes]) -> None:
        """Store an adapter where the engine looks first, since its folder may be on no other node."""
        cached_adapter(digest, lambda: files)

    async def start(self, environment: dict[str, str]) -> int:
        """Load the engine, and return how many calls it decodes at once."""
        os.environ.update(environment)
        with self._with_root_cause():
            engine = await self._engine.start()
        gc.freeze()
        gc.set_threshold(GC_THRESHOLD)
        return batch_size(engine)

    async def deliver(self, batch: Batch) -> None:
        for message in map(_decode, batch):
            if isinstance(message, SendCall):
                request = self._prompts.restore(message.request, message.kept)
                self._calls[message.number] = asyncio.create_task(self._answer(message.number, request))
            elif call := self._calls.pop(message.number, None):
                call.cancel()

    async def complete(self, request: Request) -> Reply:
        """Raises CallLostError if the engine has died, since another replica may still answer."""
        try:
            with self._with_root_cause():
                return await self._engine.complete(request)
        except EngineDied as error:
            raise CallLostError(str(error)) from None

    async def _answer(self, number: int, request: Request) -> None:
        self._to_owner.put(encode(await try_call(self, self._engine.config, number, request)))
        self._calls.pop(number, None)

    async def last_line(self) -> str:
        """Return the engine's last line of output. Its progress bars end theirs with a carriage return."""
        lines = [line.strip() for line in re.split(r"[\r\n]", _COLOUR.sub("", self._tail()))]
        return next((line[-200:] for line in reversed(lines) if line), "")

    async def ping(self) -> None:
        """Returns at once, unless this actor is dead or frozen."""

    async def close(self) -> None:
        try:
            await self._engine.close()
        finally:
            cleanup.kill_all(psutil.Process().children(recursive=True))

    @contextlib.contextmanager
    def _with_root_cause(self) -> Iterator[None]:
        try:
            yield
        except EngineDied as error:
            causes = _ERROR_LINE.findall(self._tail()) if "root cause" in str(error) else []
            raise EngineDied(_without_token(f"{error} It said: {causes[0][:400]}" if causes else str(error))) from None

    def _tail(self) -> str:
        size = os.fstat(self._output.fileno()).st_size
        tail = os.pread(self._output.fileno(), _TAIL_BYTES, max(size - _TAIL_BYTES, 0))
        return _without_token(tail.decode(errors="replace"))


def _without_token(text: str) -> str:
    text = text.replace(token, "[key]") if (token := os.environ.get("HF_TOKEN")) else text
    return re.sub(r"\bhf_[A-Za-z0-9]{20,}", "[key]", text)
