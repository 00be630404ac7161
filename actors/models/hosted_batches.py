"""What the batch interfaces share: requests are written, and results checked, as those of ordinary calls are."""

import contextlib
from abc import abstractmethod
from collections.abc import Mapping
from typing import Any

import msgspec

from actors.models import reply_checks
from actors.models.batches import EndedBatch, NewFormError
from actors.models.hosted import HostedProvider, State, Written
from actors.models.provider import ModelError, Reply, Request


class HostedBatches(HostedProvider[State]):
    @abstractmethod
    def _response(self, result: Any) -> tuple[int, Any]:
        """Return the status and body that an ordinary call would have got, or raise a ModelError."""

    def learned(self) -> dict[str, Any]:
        learned: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(self._learned, order="deterministic"))
        return learned

    def recall(self, learned: Mapping[str, Any]) -> None:
        self._learned = msgspec.convert(learned, type(self._learned))

    def read(self, requests: Mapping[str, Request], ended: EndedBatch) -> list[Reply | ModelError]:
        # Taken first, since an error may change how requests are written.
        sent = {custom_id: self._write(request) for custom_id, request in requests.items()}
        for custom_id in sent.keys() & ended.results.keys():
            with contextlib.suppress(ModelError):
                self._took_schema |= sent[custom_id].constrained and self._response(ended.results[custom_id])[0] == 200
        outcomes: list[Reply | ModelError] = []
        for custom_id, request in requests.items():
            try:
                result = ended.results.get(custom_id)
                outcomes.append(self._outcome(request, sent[custom_id], result) if result else ended.otherwise)
            except ModelError as error:
                outcomes.append(error)
        return outcomes

    def _written_for_batch(self, request: Request) -> Written:
        if request.reasoning_effort not in (None, "none"):
            self._learned.asked_effort = request.reasoning_effort
        return self._write(request)

    async def _look_for_thinking(self, results: Mapping[str, Any], route: str) -> None:
        """Find out whether the model thinks when it is asked to, if that is not known and a batch has asked."""
        if self._thinks is not None or not self._learned.asked_effort:
            return
        replies = []
        for result in results.values():
            with contextlib.suppress(ModelError):
                status, body = self._response(result)
                replies += [self._read(body, Written(route, {}, None, False))] if status == 200 else []
        if any(map(reply_checks.has_thought, replies)):
            self._thinks = True
        elif replies:
            await self._find_out_whether_it_thinks(self._learned.asked_effort)

    def _outcome(self, request: Request, sent: Written, result: Any) -> Reply:
        status, body = self._response(result)
        if status == 200:
            return self._checked(request, sent, self._read(body, sent))
        if self._learn(request, sent, status, body):
            self._go_on_without_schemas(body)
        if self._write(request) != sent:
            raise NewFormError("the model does not take one of its parameters")
        return self._error_reply(request, sent, status, {}, body)
