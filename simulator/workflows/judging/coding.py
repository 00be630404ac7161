"""The scenario in which a judge codes one transcript."""

import json
import re
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any, Self

from actors.answers.forms import Form
from actors.answers.reading import AnswerError, json_fields
from actors.answers.specs import Choice, Spec
from actors.answers.text import Statement
from actors.base.errors import InvalidAnswer
from actors.base.templates import render
from actors.core.messages import Action, Ask, Event, Told
from actors.core.player import Player
from scenarios.framework.table import Table
from simulator.checks.model_task import ModelTask
from simulator.workflows.judging.codebook import Code, Sees
from simulator.workflows.judging.transcripts import NO_MOVE, WHOLE_EPISODE, codes_for, unpacked, worded

UNREADABLE = "{}"
# So many letters before a verdict are enough to tell a judge's own words from a copy.
_LETTERS_OF_CONTEXT = 8


class Assignments(dict[int, tuple[bytes, frozenset[str] | None]]):
    """By seed, the packed transcript to code and, for a retry, the questions that are still unread."""

    def __deepcopy__(self, memo: object) -> Self:
        return self  # Each episode's settings are copied, and this is too large for that.


class Coding(ModelTask):
    _version = 1
    # No setting, since the id would then change whenever the folder grew.
    _assignments: Assignments

    codes: dict[str, Code]
    sees: Sees | None = None

    def rules(self, seat: int) -> str:
        return render(self, "judge", codes=self.codes)

    async def play(self, table: Table) -> None:
        (judge,), (packed, unread) = table.seats, self._assignments[self.seed]
        transcript = unpacked(packed)
        questions = transcript.questions(self.codes).keys()
        asked, decisions = questions if unread is None else unread, transcript.decisions
        promise = next((name for name, code in self.codes.items() if code.names_move), None)
        for line in transcript.lines:
            judge.tell(worded(line, partial(render, self)))
            if line.kind == "message" and str(line.order) in asked:
                options = transcript.options[line.seat or 0] if promise else None
                question = render(self, "judge_message", seat=line.seat, promise=promise, decisions=decisions)
                question = "\n".join([*transcript.shown_with(line, self.sees, partial(render, self)), question])
                spec = Codes(codes_for(self.codes, line), options, decisions)
                await judge.choose(question, spec, name=str(line.order))
        if WHOLE_EPISODE in asked:
            spec = Codes(codes_for(self.codes, None), None)
            await judge.choose(render(self, "judge_episode"), spec, name=WHOLE_EPISODE)
        table.end_round([0])


class Judge(Player):
    """Codes each message on what came before it. It is never shown its own earlier answers."""

    _version = 1
    uses_model = True

    def instructions(self) -> str:
        return self.rules.text

    async def act(self, ask: Ask) -> Action:
        told = [event.text for event in self.history if isinstance(event, Told)]
        spec = guarded(ask.spec, [*told, *ask.question.splitlines()])
        try:
            codes: str = await self.ask_model(ask.question, spec, purpose="code")
        except InvalidAnswer:
            return UNREADABLE
        return codes

    def shown_event(self, event: Event) -> Event | None:
        return event if isinstance(event, Told) else None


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
