"""Shows a model the fields of its reply in the episode's language, and translates them back."""

import json
import re
from typing import Any

from actors.answers.reading import AnswerError, closing_json, json_fields
from actors.answers.specs import Spec, explanation_field
from actors.base.phrases import ENGLISH, Phrases

_QUOTED = r'"(?:[^"\\]|\\.)*+"'
_STRING = re.compile(rf"{_QUOTED}(\s*+:)?", re.S)


class TranslatedFields:
    """The schema of one question as its model sees it. In English nothing is changed."""

    def __init__(self, spec: Spec[Any], explanation_words: int, phrases: Phrases) -> None:
        self._phrases = phrases
        self._explanation = explanation_field(spec, explanation_words)
        self.schema = spec.json_schema(explanation_words)
        self._shown: dict[str, str] = {}
        if phrases is not ENGLISH:
            fields = self.schema.get("properties", {})
            shown = {name: phrases.translate_words(name) if name.isidentifier() else name for name in fields}
            if len({name.lower() for name in shown.values()}) == len(fields):  # Two fields must never become one.
                self._shown = shown
                renamed = {shown[name]: field for name, field in fields.items()}
                required = [shown[name] for name in self.schema.get("required", ())]
                self.schema = self.schema | {"properties": renamed, "required": required}

    def in_text(self, text: str) -> str:
        """Translate the fields that a text names in double quotes."""
        if not self._shown:
            return text
        return re.sub(r'"(\w+)"', lambda found: f'"{self._shown.get(found[1], found[1])}"', text)

    def answer_alone(self, reply: str) -> str:
        """Return a reply's JSON without the explanation, which would fill later prompts' window."""
        fields, prose = json_fields(reply)
        if not fields:
            return reply
        return self._without_explanation(reply[len(prose[0]) : len(reply) - len(prose[-1])])

    def _without_explanation(self, text: str) -> str:
        """Remove the explanation from JSON, whether the model put it first, as asked, or last."""
        if self._explanation is None:
            return text
        names = "|".join(map(re.escape, (self._explanation, self._shown.get(self._explanation, self._explanation))))
        field = rf'\s*+"(?:{names})"\s*+:\s*+{_QUOTED}\s*+'
        return re.sub(rf"(?is)(?<=\A\{{){field},?\s*+|,{field}(?=\}}\Z)", "", text)

    def for_reading(self, reply: str) -> str:
        """Return the reply with the fields' own names, and no explanation, so that no answer type can pass it on.

        The rules that find an answer in prose know only English. So in another language a reply must be JSON, or a
        lone label.
        """
        fields, lead = closing_json(reply)
        if not fields:
            if self._phrases is not ENGLISH and len(reply.split()) > 1:
                raise AnswerError(self._phrases.say("it does not end with a JSON object"))
            return reply
        if self._phrases is ENGLISH:
            return lead + self.answer_alone(reply)
        names = {shown.lower(): name for name, shown in self._shown.items()}

        def rename(found: re.Match[str]) -> str:
            try:
                key = json.loads(found[0].removesuffix(found[1])).strip().lower() if found[1] else None
            except ValueError:
                return found[0]
            return f"{json.dumps(names[key])}:" if key in names else found[0]

        # A stray quotation mark in the prose before the JSON must not pair with one inside it.
        return lead + _STRING.sub(rename, self.answer_alone(reply))
