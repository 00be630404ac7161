"""Lowers the default cap on replies while a budget or a token limit cannot cover it for every waiting call.

A cap changes a reply only by cutting it off. So a reply that a lowered cap cuts off is thrown away, and its call is
sent again with a higher one: no agent and no row can tell which cap was sent.
"""

import math

from actors.models.config import ModelConfig
from actors.models.prices import max_cost_of
from actors.models.provider import Reply
from simulator.runtime.calls.budget import Budget
from simulator.runtime.calls.queues import Call

_LOWEST_CAP = 1024
# If there is room, a lowered cap is this many times the longest reply so far.
_MARGIN = 2
# A reply that was cut off is taken to be this many times as long as its cap.
_CUT_OFF_LENGTH = 1.5


class ReplyCaps:
    def __init__(self, budget: Budget | None) -> None:
        self._budget = budget if budget and budget.left < math.inf else None
        # By model and purpose, since a model may answer one kind of question at once and think long over another.
        self._longest: dict[tuple[int, str], int] = {}

    def expect(self, call: Call, config: ModelConfig) -> int:
        """Return the lowest cap that the call may be sent with, and have the budget keep room for that."""
        least = full = call.request.max_tokens
        if not (config.max_tokens or config.has_weights):  # A cap that the user has set is sent as it is.
            least = min(max(self._longest.get(_kind(call), 0), _LOWEST_CAP), full)
        if self._budget and call.pricing:
            self._budget.keep_room_for(max_cost_of(call.pricing, call.max_input_tokens, least))
        return least

    def fit(self, call: Call, config: ModelConfig, at_once: int) -> None:
        """Set the cap that the call is sent with. `at_once` calls have to share what is left."""
        if self._budget or call.queue.rates:
            least, cap = self.expect(call, config), self._share(call, 1)
            if longest := self._longest.get(_kind(call)):  # Until a reply shows that, a call may take all there is.
                cap = min(cap, max(_MARGIN * longest, self._share(call, at_once)))
            cap = max(cap, least)
            call.lowered_cap = int(cap) if cap < call.request.max_tokens else None

    def learn(self, call: Call, reply: Reply) -> bool:
        """Note how long a reply was. Return whether it stands, or else was cut off by a lowered cap."""
        if call.lowered_cap and reply.stop_reason == "length":
            self._note(call, int(_CUT_OFF_LENGTH * call.cap))
            return False
        if reply.stop_reason in ("stop", "length"):
            self._note(call, reply.output_tokens or len(reply.text) + len(reply.thinking or ""))
        return True

    def raise_after_rejection(self, call: Call) -> bool:
        """Raise a lowered cap that a server may have refused, if it has taken other calls. Return whether it did.

        A fixed allowance for thinking, as older Claude models have, must fit under the cap.
        """
        if is_suspect := bool(call.lowered_cap) and _kind(call) in self._longest:
            self._note(call, int(_CUT_OFF_LENGTH * call.cap))
        return is_suspect

    def _note(self, call: Call, tokens: int) -> None:
        self._longest[_kind(call)] = max(self._longest.get(_kind(call), 1), tokens)

    def _share(self, call: Call, at_once: int) -> float:
        """Return the tokens of output that the budget and the limits hold for each of `at_once` such calls."""
        tpm = min((rates.tpm for rates in call.queue.rates if rates.tpm), default=math.inf)
        tokens = tpm / at_once - call.likely_input_tokens
        if self._budget and call.pricing:
            for_input = max_cost_of(call.pricing, call.max_input_tokens, 0)
            for_output = max_cost_of(call.pricing, call.max_input_tokens, call.request.max_tokens) - for_input
            if for_output > 0:
                affordable = (self._budget.left / at_once - for_input) / for_output * call.request.max_tokens
                tokens = min(tokens, affordable - call.queue.tokens_past_cap - 1)
        return tokens


def _kind(call: Call) -> tuple[int, str]:
    return call.message.model, call.message.key.topic.purpose
