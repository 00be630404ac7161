"""Makes a form from a reply's JSON schema, and a reply from what a person entered in it."""

import json
import math
import re
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import msgspec

from actors.answers.specs import MAX_WORDS
from actors.answers.text import MAX_MESSAGE_CHARACTERS

_MOST_LISTED = 30


class EntryError(ValueError):
    """What was entered does not fit the form. The message is for the person."""


class FormField(msgspec.Struct, frozen=True):
    name: str
    kind: Literal["choice", "integer", "number", "text", "json"]
    is_optional: bool = False
    # For a choice, each value by its text.
    options: dict[str, Any] = {}
    low: float | None = None
    high: float | None = None
    hint: str = ""

    def read(self, entered: str) -> Any:
        """Return the value that the text stands for, or raise EntryError."""
        if not (text := entered.strip()):
            raise EntryError(f"Please fill in “{self.name}”.")
        if len(text) > MAX_MESSAGE_CHARACTERS:
            raise EntryError(f"“{self.name}” takes at most {MAX_MESSAGE_CHARACTERS:,} characters.")
        try:
            return self._value_of(text)
        except (ValueError, RecursionError):
            raise EntryError(f"“{self.name}” must be {self.hint}.") from None

    def _value_of(self, text: str) -> Any:
        if self.kind == "choice":
            exact = [label for label in self.options if label.strip() == text]
            (label,) = exact or [label for label in self.options if _squeezed(label) == _squeezed(text)]
            return self.options[label]
        if self.kind in ("text", "json"):
            return text if self.kind == "text" else msgspec.json.decode(text)
        value = int(text) if self.kind == "integer" else float(text)
        low, high = -math.inf if self.low is None else self.low, math.inf if self.high is None else self.high
        if not (low <= value <= high and abs(value) < 1e300 and re.fullmatch(r"[-+.\deE]+", text)):
            raise ValueError
        return value


def _squeezed(text: str) -> str:
    return "".join(text.split()).casefold()


def form_of(schema: Mapping[str, Any]) -> list[FormField]:
    properties = schema.get("properties", {})
    has_action = "enum" in properties.get("action", {})
    # An offer's terms count with only one of its actions. If they are needed, the game asks again.
    return [_field(name, part, has_action and name != "action") for name, part in properties.items()]


def reply_from(form: Sequence[FormField], entries: Mapping[str, str]) -> str:
    """Return the JSON that a model would have written. Optional fields that are blank are left out."""
    entered = [(field, entries.get(field.name, "")) for field in form]
    values = {field.name: field.read(text) for field, text in entered if text.strip() or not field.is_optional}
    return json.dumps(values, ensure_ascii=False)


def _field(name: str, part: Mapping[str, Any], is_optional: bool) -> FormField:
    kind = part.get("type")
    if "enum" in part or kind == "boolean":
        options = {str(value): value for value in part["enum"]} if "enum" in part else {"yes": True, "no": False}
        hint = " or ".join(f"“{label}”" if "," in label else label for label in options)
        if len(options) > _MOST_LISTED:
            first, *_, last = options
            hint = f"one of {len(options)} answers, from “{first}” to “{last}”"
        return FormField(name, "choice", is_optional, options, hint=hint)
    if kind in ("integer", "number"):
        low, high = part.get("minimum"), part.get("maximum")
        hint = "a whole number" if kind == "integer" else "a number"
        if low is not None:
            hint += f" from {low:.15g}"
        if high is not None:
            hint += f" {'up to' if low is None else 'to'} {high:.15g}"
        return FormField(name, kind, is_optional, low=low, high=high, hint=hint)
    if kind == "string":
        return FormField(name, "text", is_optional, hint=f"up to {part[MAX_WORDS]} words" if MAX_WORDS in part else "")
    return FormField(name, "json", is_optional, hint=f"JSON that fits {json.dumps(part)}")
