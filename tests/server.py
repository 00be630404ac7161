"""A scripted stand-in for the OpenAI and Anthropic APIs, served over loopback HTTP to the real SDKs."""

import asyncio
import hashlib
import inspect
import json
import math
import re
import threading
import time
from dataclasses import dataclass, field

from aiohttp import web

_NO_PART_OF_A_REPLY = ("max_tokens", "max_completion_tokens", "cache_control")


@dataclass
class Call:
    body: dict
    headers: dict
    number: int
    sender: str
    target: str
    time: float

    @property
    def messages(self):
        system = [{"role": "system", "content": self.body["system"]}] if "system" in self.body else []
        return system + [
            message | {"content": "".join(block["text"] for block in message["content"])}
            if isinstance(message["content"], list)
            else message
            for message in self.body["messages"]
        ]

    @property
    def prompt(self):
        return "\n".join(message["content"] for message in self.messages)

    @property
    def last(self):
        return self.messages[-1]["content"]

    @property
    def seat(self):
        match = re.match(r"You are Player (\d+)", self.messages[0]["content"])
        return int(match[1]) if match else None

    @property
    def schema(self):
        if "response_format" in self.body:
            return self.body["response_format"]["json_schema"]["schema"]
        return self.body.get("output_config", {}).get("format", {}).get("schema")

    @property
    def kind(self):
        """What is asked for, by its key."""
        form = re.findall(r"JSON object with (.*)", self.prompt)[-1]
        return next(
            key
            for key in ("answer", "message", "trust", "hypothesis", "strategy", "reflection", "plan")
            if f'"{key}"' in form
        )

    @property
    def is_reask(self):
        return "could not be used" in self.last

    def fitting(self, **fields):
        """A reply that fits the schema, and depends on nothing but the request."""
        body = {name: value for name, value in self.body.items() if name not in _NO_PART_OF_A_REPLY}
        digest = int(hashlib.sha256(json.dumps(body, sort_keys=True).encode()).hexdigest(), 16)
        if self.schema is None:
            options = {"answer": {"enum": ["F", "J"]}, "message": {"type": "string"}}
            qualities = {name: {} for name in ("trust", "cooperation", "communication", "respect", "consistency")}
            properties = qualities if self.kind == "trust" else {self.kind: options[self.kind]}
        else:
            properties = self.schema["properties"]
        reply = {}
        for name, part in properties.items():
            if part.get("type") == "array":
                reply[name] = self._plan(part["items"]["properties"], digest)
            elif "enum" in part:
                reply[name] = part["enum"][digest % len(part["enum"])]
            elif part.get("type") == "string":
                reply[name] = f"{name} {digest % 10**6}"
            elif part.get("type") == "number":
                reply[name] = (
                    part["minimum"] + (part["maximum"] - part["minimum"]) * (1 + (digest >> 8 * len(reply)) % 20) / 20
                )
            else:
                low, high = part.get("minimum", 1), part.get("maximum", 10)
                reply[name] = low + digest % (high - low + 1)
        if len(shares := [name for name, part in properties.items() if part.get("type") == "number"]) > 1:
            total = sum(reply[name] for name in shares)
            reply |= {name: round(reply[name] / total, 4) for name in shares}
        return json.dumps(reply | {name: value for name, value in fields.items() if name in reply})

    def _plan(self, fields, digest):
        """For Melting Pot: it collects one kind of what it knows of and hunts, or uses things in the kitchen."""
        if "at" in fields:
            places = fields["at"]["enum"]
            return [{"do": "interact", "at": places[(digest >> 8 * step) % len(places)]} for step in range(4)]
        known = re.findall(r"(?m)^- \w+:.*\(.*", self.last) or re.findall("Least.*", self.last)
        cells = re.findall(r"\((\d+),(\d+)\)", sorted(known)[0])[:3]
        plan = [{"do": "move_to", "x": int(x), "y": int(y)} for x, y in cells]
        return [*plan, {"do": "hunt", "x": 11, "y": 7}]


@dataclass
class Says:
    text: str | None
    stop: str | None = None
    extra: dict = field(default_factory=dict)
    logprobs: list | None = None


def first_token(probabilities):
    """A reply of one token, with its alternatives."""
    ranked = sorted(probabilities, key=probabilities.get, reverse=True)
    return Says(ranked[0], "length", logprobs=[{"token": t, "logprob": math.log(probabilities[t])} for t in ranked])


def error(status, message="boom", headers=None, **fields):
    return web.json_response({"error": {"message": message, **fields}}, status=status, headers=headers)


DROP = object()


class Server:
    """`script(call)` returns text, Says, a response, DROP, or None for a fitting reply. It may be async."""

    def __init__(self, host="127.0.0.1"):
        self._host = host
        self.calls = []
        self.clock = time.monotonic
        self.answered = []
        self.script = lambda call: None
        # What a GET of each path returns.
        self.pages = {}
        self.in_flight = self.most_in_flight = 0
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        asyncio.run_coroutine_threadsafe(self._start(), self._loop).result()

    async def _start(self):
        app = web.Application(client_max_size=1 << 26)
        app.add_routes(self.routes())
        self._runner = web.AppRunner(app, shutdown_timeout=0.1, handler_cancellation=True)
        await self._runner.setup()
        await web.TCPSite(self._runner, self._host, 0).start()
        self.root = f"http://{self._host}:{self._runner.addresses[0][1]}"
        self.url = f"{self.root}/v1"

    def routes(self):
        return [web.post("/{rest:.*}", self._handle), web.get("/{rest:.*}", self._page)]

    def close(self):
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _page(self, request):
        return web.json_response(self.pages[request.path]) if request.path in self.pages else error(404)

    async def _handle(self, request):
        body = await request.json()
        call = Call(body, dict(request.headers), len(self.calls), request.remote, request.path_qs, self.clock())
        result = await self.answer(call)
        if result is DROP:
            request.transport.abort()
            return web.Response()
        if isinstance(result, web.Response):
            return result
        return web.json_response(self.reply(call, result))

    async def answer(self, call):
        """Record a call, and return what the script makes of it."""
        self.calls.append(call)
        self.in_flight += 1
        self.most_in_flight = max(self.most_in_flight, self.in_flight)
        try:
            result = self.script(call)
            return await result if inspect.isawaitable(result) else result
        finally:
            self.in_flight -= 1

    def reply(self, call, result):
        """The body of the response for what the script returned."""
        if result is None and call.body.get("logprobs"):
            labels = re.findall(r"Reply with (.*) alone", call.prompt)[-1].split(" or ")
            result = first_token(dict.fromkeys(labels, 0.9 / len(labels)))
        says = result if isinstance(result, Says) else Says(call.fitting() if result is None else result)
        self.answered.append(call)
        shape = _anthropic if call.target.partition("?")[0].endswith("messages") else _openai
        return shape(call, says)


def _openai(call, says):
    message = {"role": "assistant", "content": says.text, **says.extra}
    logprobs = says.logprobs and {"content": [{**says.logprobs[0], "top_logprobs": says.logprobs}]}
    return {
        "id": "completion",
        "object": "chat.completion",
        "created": 0,
        "model": f"{call.body['model']}-2026",
        "choices": [{"index": 0, "message": message, "finish_reason": says.stop or "stop", "logprobs": logprobs}],
        "usage": {
            "prompt_tokens": 100,
            "completion_tokens": 20,
            "prompt_tokens_details": {"cached_tokens": 60},
            "completion_tokens_details": {"reasoning_tokens": 5},
        },
    }


def _anthropic(call, says):
    return {
        "id": "message",
        "type": "message",
        "role": "assistant",
        "model": f"{call.body['model']}-2026",
        "content": [*says.extra.get("blocks", []), {"type": "text", "text": says.text}],
        "stop_reason": says.stop or "end_turn",
        "stop_details": says.extra.get("stop_details"),
        "usage": {
            "input_tokens": 10,
            "cache_creation_input_tokens": 30,
            "cache_read_input_tokens": 60,
            "output_tokens": 20,
            "output_tokens_details": {"thinking_tokens": 5},
        },
    }
