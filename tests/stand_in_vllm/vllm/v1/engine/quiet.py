"""The stand-in for benchmarks. It takes a fixed time for a reply, and logs no calls."""

import asyncio
import json
import os
from pathlib import Path
from types import SimpleNamespace

SECONDS = 0.5


class QuietLLM:
    errored = False
    tokenizer = SimpleNamespace(decode=lambda tokens, skip_special_tokens: "")
    model_config = SimpleNamespace(max_model_len=8192)
    vllm_config = SimpleNamespace(scheduler_config=SimpleNamespace(max_num_seqs=128))

    def __init__(self):
        self.renderer, self._begun = self, None
        self._log = Path(os.environ["STAND_IN_LOG"])
        with self._log.open("a") as file:
            file.write("loaded\n")

    async def render_chat_async(self, conversations, options):
        return conversations, [{"prompt_token_ids": [0] * 600}]

    async def _wait_to_begin(self):
        """Calls would leave no CPU time for the replicas that are still starting."""
        while "begin" not in self._log.read_text():
            await asyncio.sleep(2)
        with self._log.open("a") as file:
            file.write("answering\n")

    async def generate(self, prompt, sampling, request_id, **reasoning):
        self._begun = self._begun or asyncio.ensure_future(self._wait_to_begin())
        await self._begun
        await asyncio.sleep(SECONDS)
        reply = {
            name: part["enum"][0] if "enum" in part else part.get("minimum", f"Let us both share. {sampling.seed}")
            for name, part in sampling.structured_outputs.json["properties"].items()
        }
        completion = SimpleNamespace(text=json.dumps(reply), finish_reason="stop", token_ids=[0] * 50)
        yield SimpleNamespace(outputs=[completion], prompt_token_ids=[0] * 600, num_cached_tokens=512)

    def shutdown(self):
        pass
