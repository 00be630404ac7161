"""A stand-in for a chat server that costs as little CPU as it can, and notes when each call arrives."""

import asyncio
import contextlib
import json
import subprocess
import sys
import time
import urllib.request
from collections.abc import Iterator

import msgspec
from aiohttp import web

SENTENCE = "I suggest that we both take the option that is best for the two of us, in every round."


class Probe:
    def __init__(self, url: str) -> None:
        self.url = url

    def arrivals(self) -> list[float]:
        """The wall-clock time of each call since this was last asked."""
        with urllib.request.urlopen(f"{self.url}/arrivals") as response:
            return json.load(response)

    def steady_rate(self) -> float:
        """Calls a second over the middle three fifths of the calls, which leaves out start-up and the tail."""
        times = self.arrivals()
        first, last = len(times) // 5, len(times) * 4 // 5
        return (last - first) / (times[last] - times[first])


@contextlib.contextmanager
def timing_server(delay: float = 0) -> Iterator[Probe]:
    with subprocess.Popen([sys.executable, __file__, str(delay)], stdout=subprocess.PIPE, text=True) as process:
        try:
            yield Probe(f"http://127.0.0.1:{int(process.stdout.readline())}/v1")
        finally:
            process.kill()


async def _serve(delay: float) -> None:
    times: list[float] = []

    async def complete(request: web.Request) -> web.Response:
        times.append(time.time())
        body = msgspec.json.decode(await request.read())
        fields = body["response_format"]["json_schema"]["schema"]["properties"]
        reply = {
            name: part["enum"][0] if "enum" in part else SENTENCE if part["type"] == "string" else 5
            for name, part in fields.items()
        }
        if delay:
            await asyncio.sleep(delay)
        message = {"role": "assistant", "content": json.dumps(reply)}
        completion = {
            "id": "completion",
            "object": "chat.completion",
            "created": 0,
            "model": body["model"],
            "choices": [{"index": 0, "message": message, "finish_reason": "stop"}],
            "usage": {"prompt_tokens": 600, "completion_tokens": 30, "total_tokens": 630},
        }
        return web.Response(body=msgspec.json.encode(completion), content_type="application/json")

    async def arrivals(_: web.Request) -> web.Response:
        response = web.json_response(times)
        times.clear()
        return response

    app = web.Application()
    app.add_routes([web.post("/v1/chat/completions", complete), web.get("/v1/arrivals", arrivals)])
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    print(runner.addresses[0][1], flush=True)
    await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(_serve(float(sys.argv[1])))
