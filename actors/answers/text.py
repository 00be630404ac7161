"""The answer types that are free text."""

import operator
from typing import Any

from actors.answers.reading import AnswerError, closing_json, replace_surrogates, strip_decoration, values_under
from actors.answers.specs import MAX_WORDS, Spec
from actors.base.phrases import say, word
from actors.base.templates import quoted
from actors.base.type_checks import type_checked

MAX_MESSAGE_CHARACTERS = 10_000


class Text(Spec[str]):
    """Free text.

    Args:
        words: The word limit that the model is asked to keep to.

    Raises:
        ValueError: `words` is less than 1.

    Example:
        `Text(20).read('{"message": "Hello."}')` returns "Hello."
    """

    _key = "message"

    @type_checked
    def __init__(self, words: int = 40) -> None:
        self.words = operator.index(words)
        if self.words < 1:
            raise ValueError(f"Text needs at least 1 word, not {words}")

    def label(self, value: str) -> str:
        return quoted(value)

    def properties(self) -> dict[str, Any]:
        return {self._key: {"type": "string", MAX_WORDS: self.words}}

    def describe_fields(self) -> str:
        return say('"{field}" (up to {words} words)', field=self._key, words=self.words)

    def read(self, reply: str) -> str:
        # Prose is never passed on: no rule can tell a message from the private thoughts around it.
        if not (given := values_under(closing_json(reply)[0], (self._key, "text", "answer"))):
            raise AnswerError(say('it has no readable "{field}"', field=self._key))
        if any(other != given[0] for other in given):
            raise AnswerError(say("it gives more than one {field}", field=word(self._key)))
        return self.check(given[0])

    def check(self, value: object) -> str:
        if not isinstance(value, str):
            raise AnswerError(say("{value} is not text", value=repr(value)))
        if not value.strip():
            raise AnswerError(say("the {field} is empty", field=word(self._key)))
        if len(value) > MAX_MESSAGE_CHARACTERS:
            limit = {"field": word(self._key), "most": MAX_MESSAGE_CHARACTERS}
            raise AnswerError(say("the {field} is longer than {most} characters", **limit))
        return replace_surrogates(value.strip())


class Statement(Text):
    """Free text under a name of its own, such as a hypothesis or a plan.

    Args:
        key: The name of the reply's JSON field, in lower case.
        words: The word limit that the model is asked to keep to.
    """

    def __init__(self, key: str, words: int) -> None:
        super().__init__(words)
        self._key = key


class NamedMove(Statement):
    """Another seat's move as free text, for when its legal moves are not known."""

    def __init__(self) -> None:
        super().__init__("answer", words=5)

    def describe_fields(self) -> str:
        return say('"answer" (the move alone, spelt as a move is after "chose")')

    def read(self, reply: str) -> str:
        is_lone_move = len(reply.split()) == 1 and "{" not in reply
        return self.check(strip_decoration(reply)) if is_lone_move else super().read(reply)
