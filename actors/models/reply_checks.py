"""Signs in a reply that the server did not do what its arm says: thinking or its absence, and a truncated prompt."""

from collections.abc import Hashable

from msgspec import structs

from actors.answers.specs import Choice
from actors.models.provider import ChatMessage, Reply, Request
from actors.models.thinking import split_thinking

# Some servers count the marks around an empty thinking block.
_MARKER_TOKENS = 8
_HARD_QUESTION = (
    ChatMessage("system", "You work problems out with care."),
    ChatMessage(
        "user",
        "How many whole numbers below 5,000 leave the remainder 3 when divided by 17, and have digits that add up "
        'to a prime? Is that count odd or even? Reply as a JSON object with "answer": "odd" or "even".',
    ),
)
# Just above the least that Claude may be given to think in. Thinking that is cut off shows all the same.
_PROBE_TOKENS = 1280
# No window is smaller, and windows come in steps of the second number.
_SMALLEST_WINDOW, _WINDOW_STEP = 256, 512
# A word takes a token at least. The margin is for servers that only estimate.
_LEAST_TOKENS_PER_WORD = 0.7
# Growth that must show in the count: where a prompt only gained messages, and where its end was also rewritten.
_GAINED_WORDS, _REWRITTEN_WORDS = 5, 40


def has_thought(reply: Reply) -> bool:
    """Whether there is any sign of thinking."""
    return bool(reply.reasoning_tokens or (reply.thinking or "").strip() or split_thinking(reply.text)[1])


def has_plainly_thought(reply: Reply) -> bool:
    """Whether the model thought beyond doubt. Tags inside its JSON are only something that it says."""
    if (reply.reasoning_tokens or 0) > _MARKER_TOKENS or (reply.thinking or "").strip():
        return True
    return not reply.text.lstrip().startswith(("{", "```")) and bool(split_thinking(reply.text)[1])


def hard_question(effort: str | None, seed: int) -> Request:
    """Return a request that a model which thinks only where it helps will think about."""
    return Request(_HARD_QUESTION, Choice("odd", "even").json_schema(0), seed, _PROBE_TOKENS, reasoning_effort=effort)


def simplest_schema_request() -> Request:
    """Return a tiny request whose schema every server takes, if it takes any."""
    return structs.replace(hard_question(None, 0), max_tokens=16)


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
