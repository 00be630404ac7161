"""What the providers of servers share: they learn from free refusals what a server takes, and check what it sends."""

import asyncio
import math
from abc import abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, Generic, NamedTuple, TypeVar

import msgspec

from actors.models import reply_checks, services
from actors.models.config import ModelConfig
from actors.models.http_client import HttpResponse, JsonClient
from actors.models.http_errors import embedded_error, error_as_reply, error_message, reply_or_raise, safe_excerpt
from actors.models.provider import PermanentError, Provider, Reply, Request, UnusableReplyError
from actors.models.reply_cap import FittedCap

SCHEMA = "response_format"
_REFUSED = (400, 404, 422, 501)
_HARD_QUESTIONS = 3
# A server may keep a few tokens of its window for itself.
_WINDOW_SLACK = 8


class Learned(msgspec.Struct):
    """What a server's refusals have shown. A batch stores it, so that its results are read as they were asked for."""

    # Parameters that we add unasked, and that it does not take.
    dropped: frozenset[str] = frozenset()
    fitted_cap: FittedCap = msgspec.field(default_factory=FittedCap)
    # An effort above none that a batch has asked for, if any has.
    asked_effort: str | None = None


class Written(NamedTuple):
    """A request as it is sent."""

    route: str
    body: dict[str, Any]
    cap: int | None
    constrained: bool


State = TypeVar("State", bound=Learned)


class HostedProvider(Provider, Generic[State]):
    _http: JsonClient
    # Whether the API has no way to leave out the cap.
    _requires_cap = False

    def __init__(self, config: ModelConfig, warn: Callable[[str], None], learned: State) -> None:
        super().__init__(config, warn)
        self._learned = learned
        if config.structured == "never":
            learned.dropped |= {SCHEMA}
        self._took_schema = False
        # Whether the model thinks when it is asked to. The vendors refuse an effort that they do not honour.
        self._thinks: bool | None = (
            True if services.vendor_at(config) or services.serves_openai_models(config) else None
        )
        self._schema_probe, self._thinking_probe = asyncio.Lock(), asyncio.Lock()
        self._counts = reply_checks.TokenCounts()
        # The window, once the server has been asked. 0 if it does not say.
        self._stated_window: int | None = None

    @abstractmethod
    def _write(self, request: Request) -> Written: ...

    @abstractmethod
    def _read(self, body: Any, sent: Written) -> Reply:
        """Convert a decoded response, or raise NoReplyError."""

    @abstractmethod
    def _adapt(self, request: Request, sent: Written, error_body: object) -> bool:
        """Change what is sent from now on, if the refusal asks for that, and return whether it does."""

    @abstractmethod
    def _blames_schema(self, error_body: object) -> bool: ...

    async def complete(self, request: Request) -> Reply:
        reply, sent = await self._exchange(request)
        if self._lacks_thinking(request, reply):
            await self._find_out_whether_it_thinks(request.reasoning_effort)
        if self._stated_window is None and self._ended_early(reply, sent):
            self._stated_window = await self.window() or 0
        if sent.cap is None and self._ended_early(reply, sent) and not self._ran_out(reply):
            self._requires_cap = True  # Given no cap, the server has used a small one of its own.
            reply, sent = await self._exchange(request)
        return self._checked(request, sent, reply)

    async def _exchange(self, request: Request) -> tuple[Reply, Written]:
        """Send a request until the server takes it, or refuses it for good. Each change is made once, so that ends."""
        while True:
            sent = self._write(request)
            status, headers, body = await self._send(sent)
            if status < 300:
                self._took_schema |= sent.constrained
                return self._read(body, sent), sent
            if self._learn(request, sent, status, body):
                await self._find_out_whether_it_takes_schemas()
                self._go_on_without_schemas(body)
            if self._write(request) == sent:
                return self._error_reply(request, sent, status, headers, body), sent

    async def _send(self, sent: Written) -> HttpResponse:
        response = await self._http.send(sent.route, sent.body)
        if response.status < 300 and (embedded := embedded_error(self.config, response.body)):
            return HttpResponse(embedded[0], response.headers, embedded[1])
        return response

    def _cap(self, request: Request) -> int | None:
        return self._learned.fitted_cap.for_request(request, is_required=self._requires_cap)

    def _learn(self, request: Request, sent: Written, status: int, body: object) -> bool:
        """Learn what can be learnt from an error. Return whether it is left to be blamed on the schema."""
        is_ours = self.config.max_tokens is None
        fitted = self._learned.fitted_cap
        if is_ours and sent.cap and fitted.learn(request, sent.cap, status, body, is_required=self._requires_cap):
            return False
        # An error about one prompt may mention any parameter.
        if status not in _REFUSED or error_as_reply(self.config, request, status, body):
            return False
        if self._adapt(request, sent, body):
            return False
        return sent.constrained and self.config.structured == "auto" and self._blames_schema(body)

    def _error_reply(
        self, request: Request, sent: Written, status: int, headers: Mapping[str, str], body: object
    ) -> Reply:
        as_sent = msgspec.structs.replace(request, max_tokens=sent.cap or request.max_tokens)
        return reply_or_raise(self.config, as_sent, status, headers, body)

    async def _find_out_whether_it_takes_schemas(self) -> None:
        """Try the simplest schema, so that the answer does not depend on which question happened to come first."""
        async with self._schema_probe:
            if self._took_schema or SCHEMA in self._learned.dropped:
                return
            request, sent = reply_checks.simplest_schema_request(), None
            while self._write(request) != sent:  # A refusal of something else changes what is sent.
                sent = self._write(request)
                status, headers, body = await self._send(sent)
                if status >= 300 and self._learn(request, sent, status, body):
                    self._go_on_without_schemas(body)
                    return
                if status >= 300 and status not in _REFUSED:
                    reply_or_raise(self.config, request, status, headers, body)
            self._took_schema = True

    def _go_on_without_schemas(self, error_body: object) -> None:
        if self._took_schema:
            raise PermanentError(
                f"{self.config.spec} takes schemas, but rejected that of one question "
                f"({safe_excerpt(self.config, error_message(error_body))}). Some answers would be held to their form "
                "and others not. Set model.structured=never to send none."
            )
        if SCHEMA not in self._learned.dropped:
            self._learned.dropped |= {SCHEMA}
            self.warn(f"{self.config.spec} does not take {SCHEMA}, so none of its calls has a schema")

    def _lacks_thinking(self, request: Request, reply: Reply) -> bool:
        """Whether thinking was asked for, and neither this reply nor an earlier one has shown any."""
        if self._thinks or request.reasoning_effort in (None, "none") or reply.stop_reason != "stop":
            return False
        if reply_checks.has_thought(reply):
            self._thinks = True
        return not self._thinks

    async def _find_out_whether_it_thinks(self, effort: str | None) -> None:
        """Tell a model that skips thinking on an easy question from one that never thinks."""
        async with self._thinking_probe:
            for seed in range(_HARD_QUESTIONS):
                if self._thinks is None:
                    reply, _ = await self._exchange(reply_checks.hard_question(effort, seed))
                    self._thinks = self._thinks or reply_checks.has_thought(reply) or None
            self._thinks = bool(self._thinks)

    @staticmethod
    def _ended_early(reply: Reply, sent: Written) -> bool:
        return reply.stop_reason == "length" and (sent.cap is None or (reply.output_tokens or sent.cap) < sent.cap)

    def _checked(self, request: Request, sent: Written, reply: Reply) -> Reply:
        """Return the reply, as an overflow if the window ran out. Raise UnusableReplyError if it belies its arm."""
        spec, effort = self.config.spec, request.reasoning_effort
        if effort == "none" and reply_checks.has_plainly_thought(reply):
            raise UnusableReplyError(
                f"{spec} thought although its reasoning_effort is none, so its server does not switch thinking off "
                "for this model. Remove model.reasoning_effort, or choose another model."
            )
        if self._lacks_thinking(request, reply):
            raise UnusableReplyError(
                f"{spec} shows no thinking although its reasoning_effort is {effort}, even for a hard question. "
                "Choose a model that thinks, or remove model.reasoning_effort. A server of your own may need a "
                "reasoning parser, or model.structured=never, since a schema can leave no room to think."
            )
        tokens = reply.input_tokens or 0
        if tokens and self._may_truncate and self._counts.is_impossible(request, tokens):
            raise UnusableReplyError(
                f"{spec} counted only {tokens:,} tokens in a prompt that must have more, so its server drops a part "
                "of long prompts. Give it a longer window, or set model.context_window to the one that it has."
            )
        return self._as_overflow(reply) if self._ended_early(reply, sent) and self._ran_out(reply) else reply

    @property
    def _may_truncate(self) -> bool:
        return services.is_own_server(self.config) and not self.config.context_window

    def _ran_out(self, reply: Reply) -> bool:
        """Whether it was the window that ended a reply, rather than a limit that the server does not state."""
        window = self._stated_window or self._learned.fitted_cap.window or self.config.context_window or math.inf
        return (reply.input_tokens or 0) + (reply.output_tokens or 0) >= window - _WINDOW_SLACK

    @staticmethod
    def _as_overflow(reply: Reply) -> Reply:
        return msgspec.structs.replace(
            reply, stop_reason="overflow", stop_details="the window ran out during the reply"
        )
