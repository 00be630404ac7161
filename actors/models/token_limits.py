"""Finds the limits on tokens that a server does not state, from its free refusals and from its counts."""

import re
from collections.abc import Hashable

import msgspec

from actors.models.http_errors import body_text, error_message, is_overflow, token_limit_exceeded
from actors.models.provider import ChatMessage, Request

_NAMES_THE_CAP = re.compile(r"max.?(?:completion|output|new)?.?tokens|(?:output|completion) tokens", re.I)
_TOO_LARGE = re.compile(r"too (?:large|high|big|many)|exceed|at most|less than|greater than|maximum|range|between|[<>]")
# A number that is no part of a model's name or a date.
_NUMBER = re.compile(r"(?<![\w.-])\d{1,3}(?:,\d{3})+(?!\d)|(?<![\w.-])\d+(?![\w-])")
_WINDOW = re.compile(r"(?:context (?:length|size|window)(?: is| of)?|must be <=)\W{1,3}(\d{3,})", re.I)
_SMALLEST_CAP, _SMALLEST_LIMIT = 256, 1024
_CHARACTERS_PER_TOKEN = 4
# Of what a limit by the minute leaves beside a prompt. The rest is for later prompts, which are longer.
_SHARE_OF_ROOM = 0.9

# No window is smaller, and windows come in steps of the second number.
_SMALLEST_WINDOW, _WINDOW_STEP = 256, 512
# A word takes a token at least. The margin is for servers that only estimate.
_LEAST_TOKENS_PER_WORD = 0.7
# Growth that must show in the count: where a prompt only gained messages, and where its end was also rewritten.
_GAINED_WORDS, _REWRITTEN_WORDS = 5, 40


class FittedCap(msgspec.Struct):
    """What a server's refusals have shown."""

    # The largest cap that it takes.
    limit: int | None = None
    # The smallest size, of a prompt and its cap together, that it has found too large for its window.
    refused_size: int | None = None
    # That window, if the refusal stated it.
    window: int | None = None

    def for_request(self, request: Request, *, is_required: bool) -> int | None:
        """Return the cap to send. None leaves the window as the bound, which is then the tighter one."""
        cap = min(request.max_tokens, self.limit or request.max_tokens)
        while self.refused_size and _size(request, cap) >= self.refused_size and cap >= 2 * _SMALLEST_CAP:
            if not is_required:
                return None
            cap //= 2
        return cap

    def learn(self, request: Request, cap: int, status: int, body: object, *, is_required: bool) -> bool:
        """Take note of an error, and return whether it may have been about the cap that was sent."""
        text = error_message(body)
        names_the_cap = _NAMES_THE_CAP.search(text) or str(cap) in text
        if excess := token_limit_exceeded(status, body):
            return self._lower_to(int((cap - excess) * _SHARE_OF_ROOM))
        # The second says that the cap is too small for the thinking.
        if status in (401, 402, 403, 404, 429) or "budget_tokens" in text:
            return False
        if is_overflow(status, body) and (names_the_cap or not is_required):
            self.refused_size = min(size := _size(request, cap), self.refused_size or size)
            self.window = int(found[1]) if (found := _WINDOW.search(text)) else self.window
            return True
        if status not in (400, 422):
            return False
        # Gemini states the first number that is too large.
        stated = [int(number.replace(",", "")) - ("exclusive" in text) for number in _NUMBER.findall(text)]
        limit = max((each for each in stated if _SMALLEST_CAP <= each < cap - 1), default=0)
        states_a_limit = (
            limit >= _SMALLEST_LIMIT and "token" in body_text(body).lower() and not is_overflow(status, body)
        )
        if states_a_limit or (_NAMES_THE_CAP.search(text) and _TOO_LARGE.search(text)):
            return self._lower_to(limit or cap // 2)
        return False

    def _lower_to(self, limit: int) -> bool:
        if limit >= _SMALLEST_CAP:
            self.limit = min(limit, self.limit or limit)
        return limit >= _SMALLEST_CAP


def _size(request: Request, cap: int) -> int:
    return sum(len(message.content) for message in request.messages) // _CHARACTERS_PER_TOKEN + cap


class TokenCounts:
    """Finds a server's count of a prompt that is impossible unless it dropped a part."""

    def __init__(self) -> None:
        self._highest, self._has_varied = 0, False
        # The first prompt that was given the highest count, and its words, by seat and schema.
        self._at_highest: dict[Hashable, tuple[tuple[ChatMessage, ...], int]] = {}

    def is_impossible(self, request: Request, tokens: int) -> bool:
        self._has_varied |= self._highest not in (0, tokens)
        if tokens > self._highest:
            self._highest, self._at_highest = tokens, {}
        # A server that always gives the same count tells us nothing, unless that count is a window's size.
        if tokens < _SMALLEST_WINDOW or not (self._has_varied or (tokens + 2) % _WINDOW_STEP <= 4):
            return False
        blanks = sum(message.content.count(" ") for message in request.messages)
        if tokens < self._highest and tokens >= _LEAST_TOKENS_PER_WORD * blanks:
            return False
        words = sum(len(message.content.split()) for message in request.messages)
        if tokens == self._highest:  # The count has stopped growing with the prompt.
            key = (request.route.episode, request.route.seat, request.dropped, request.messages[0], str(request.schema))
            earlier, earlier_words = self._at_highest.setdefault(key, (request.messages, words))
            kept = earlier[:-1]  # The last loses its words on the reply's form.
            has_only_gained = not request.aside_from and request.messages[: len(kept)] == kept
            if words - earlier_words > (_GAINED_WORDS if has_only_gained else max(_REWRITTEN_WORDS, words // 10)):
                return True
        return tokens < _LEAST_TOKENS_PER_WORD * words
