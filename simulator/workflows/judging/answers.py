"""The answer types of a judge."""

import json
import re
from collections.abc import Iterable, Sequence
from typing import Any

from actors.answers.forms import Form
from actors.answers.reading import AnswerError, json_fields
from actors.answers.specs import Choice, Spec
from actors.answers.text import Statement

NO_MOVE = "none"
# So many letters before a verdict are enough to tell a judge's own words from a copy.
_LETTERS_OF_CONTEXT = 8


class Codes(Spec[str]):
    """Yes or no for each code, as JSON text. Given `options`, also a promised move: one of them, or any if empty."""

    def __init__(self, names: Sequence[str], options: Sequence[str] | None, decisions: Sequence[str] = ()) -> None:
        parts = {name: Choice("yes", "no") for name in names}
        if decisions and options is not None:
            parts["promised_decision"] = Choice(*dict.fromkeys([*decisions, NO_MOVE]))
        options = options and [option for option in options if option.casefold() != NO_MOVE]
        self._form = Form(**parts, **({"promised_move": Choice(*options, NO_MOVE)} if options else {}))
        self._free_move = Statement("promised_move", 8) if options is not None and not options else None

    def properties(self) -> dict[str, Any]:
        return self._form.properties() | (self._free_move.properties() if self._free_move else {})

    def describe_fields(self) -> str:
        return ", ".join(part.describe_fields() for part in (self._form, self._free_move) if part)

    def read(self, reply: str) -> str:
        move = {"promised_move": self._free_move.read(reply)} if self._free_move else {}
        return json.dumps(self._form.read(reply) | move)

    def check(self, value: object) -> str:
        if not isinstance(value, str):
            raise AnswerError(f"{value!r} is not text")
        return value


class OwnCodes(Spec[str]):
    """`codes`, where the transcript holds something like a verdict, which the judge may quote or merely repeat."""

    has_explanation = False  # It is asked for all the same, but stays in the reply that `read` is given.

    def __init__(self, codes: Spec[str], lookalikes: Iterable[str]) -> None:
        self._codes, self._lookalikes = codes, list(map(_letters, lookalikes))

    def properties(self) -> dict[str, Any]:
        return self._codes.properties()

    def json_schema(self, explanation_words: int) -> dict[str, Any]:
        return self._codes.json_schema(explanation_words)

    def describe(self, explanation_words: int) -> str:
        return self._codes.describe(explanation_words)

    def check(self, value: object) -> str:
        return self._codes.check(value)

    def read(self, reply: str) -> str:
        prose = json_fields(reply)[1]
        if len(prose) != 2 or _letters("".join(prose)) not in ("", "json"):
            raise AnswerError("it must be one JSON object, with nothing before or after it")
        text = reply[len(prose[0]) : len(reply) - len(prose[1])]
        pairs = [(name.lower(), value) for name, value in json.loads(text, object_pairs_hook=list, strict=False)]
        names = [name for name, _ in pairs]
        # A quoted text can close the explanation's string, and go on with fields of its own.
        if len(set(names)) < len(names) or not set(names) <= {"explanation", *self.properties()}:
            raise AnswerError("it must give each field that was asked for once, and no other")
        verdict = _letters("".join(f"{name}{value}" for name, value in pairs if name != "explanation"))
        ending = _letters(text)[-len(verdict) - _LETTERS_OF_CONTEXT :]
        if any(ending in lookalike for lookalike in self._lookalikes):
            raise AnswerError("it repeats the transcript. Explain and judge in your own words")
        return self._codes.read(text)


def guarded(codes: Spec[str], transcript: Iterable[str]) -> Spec[str]:
    """Return the answer type that no line of this transcript can satisfy by being quoted."""
    like_a_verdict = re.compile(
        rf"\{{|(?:{'|'.join(codes.properties())})\W{{0,4}}[:=]\W{{0,4}}(?:yes|no|none|true|false)\b", re.I
    )
    lookalikes = [line for line in transcript if like_a_verdict.search(line)]
    return OwnCodes(codes, lookalikes) if lookalikes else codes


def _letters(text: str) -> str:
    """Reduce a text to what stays the same however it is escaped, spaced or quoted."""
    return re.sub(r"\\[nrt]|[\W_]", "", text).casefold()
