"""Finding the answer in a messy reply. When in doubt nothing is found: asking again beats guessing."""

import json
import re
from collections.abc import Sequence
from typing import Any

Pairs = list[tuple[str, Any]]

_TAG = r"(?:think|thinking|thought|reasoning)"
_THINK_BLOCK = re.compile(rf"<{_TAG}>(.*?)(?:</{_TAG}>|\Z)", re.DOTALL | re.IGNORECASE)
_THINK_WITHOUT_OPENING = re.compile(rf"\A(.*)</{_TAG}>", re.DOTALL | re.IGNORECASE)

_OBJECT_START = re.compile(r'\{\s*"')
_BROKEN_JSON = re.compile(r"""\{\s*["']""")
_DECORATION = re.compile(r"[*`\"\u201c\u201d]|(?<!\w)['_]+|['_]+(?!\w)|\\boxed")
_DECLARATION = (
    r"(?:(?:^|[.,;] *|\bmy |\bfinal )(?:answer|choice|move|decision|action|offer)(?: is:?| ?[:=])"
    r"|\bthe answer is:?"
    r"|\bI(?: will| shall| am going to|['\u2019]ll|['\u2019]m going to)?"
    r" (?:choose|pick|play|select|go with|offer):?)"
)
_HEDGE = re.compile(r"\b(?:if|unless|whether|suppose|supposing|when|whenever|either|maybe|perhaps|or)\b|\?", re.I)
_RETRACTION = re.compile(r"\b(?:actually|instead|wait|on second thought|switch|rather|however|but)\b", re.I)


class Unreadable(Exception):
    """Why a reply is no answer, in words that are fit to show the model."""

    def __init__(self, reason: str, partial: object = None) -> None:
        super().__init__(reason)
        self.partial = partial


def storable(text: str) -> str:
    """JSON can spell half a surrogate pair, which UTF-8, and so Arrow, cannot hold."""
    return text.encode(errors="replace").decode()


def split_thinking(text: str) -> tuple[str, str]:
    """(the reply proper, its thinking). A block that is never closed runs to the end."""
    thoughts = _THINK_BLOCK.findall(text)
    text = _THINK_BLOCK.sub("", text)
    if unopened := _THINK_WITHOUT_OPENING.match(text):
        thoughts.insert(0, unopened[1])
        text = text[unopened.end() :]
    return text.strip(), "\n".join(thought.strip() for thought in thoughts).strip()


def json_fields(text: str) -> Pairs:
    """The lower-cased keys and the values of every JSON object in the text, nested and repeated ones included."""
    fields: Pairs = []
    found: Pairs = []

    def collect(pairs: Pairs) -> dict[str, Any]:
        found.extend((key.strip().lower(), value) for key, value in pairs)
        return dict(pairs)

    decoder = json.JSONDecoder(object_pairs_hook=collect, strict=False)
    position = 0
    while start := _OBJECT_START.search(text, position):
        found.clear()
        try:
            _, position = decoder.raw_decode(text, start.start())
            fields += found
        except (ValueError, RecursionError):
            position = start.end()
    return fields


def values_under(fields: Pairs, keys: Sequence[str]) -> list[Any]:
    """The values of the first of these keys that is present."""
    for key in keys:
        if values := [value for name, value in fields if name == key and not isinstance(value, dict)]:
            return values
    return []


def undecorated(text: str) -> str:
    return _DECORATION.sub("", text)


def bare(text: str) -> str:
    """The text without the emphasis, brackets and full stop that models put around a lone answer."""
    return re.sub(r"(?i)^option ", "", undecorated(text).lstrip(" \t\n#>([{").rstrip(" \t\n.!)]}"))


def stated_answers(text: str, token: str) -> list[str]:
    """The matches of the pattern `token` that prose puts forward as its answer, rather than merely mentions."""
    whole = rf"(?<![\w-])({token})(?![\w%]|[.,/-]\w)"
    if _BROKEN_JSON.search(text):  # Only the answer's own key counts: the rest may be an explanation.
        return re.findall(rf"""["'](?:answer|action|choice)["']\s*:\s*["']?({token})["']?\s*[,}}](?!\d)""", text, re.I)
    text = undecorated(text)
    stated = [match[1] for line in text.splitlines() if (match := re.fullmatch(f"({token})", bare(line), re.I))]
    for sentence in map(str.strip, re.findall(r"(?:[^.!?\n]|\.\d)+[.!?]?", re.sub(r":\s+", ": ", text))):
        for match in re.finditer(rf"{_DECLARATION} *(?:option )?[(\[]?{whole}", sentence, re.I):
            # A reason may hedge ("I choose F because if ..."); the statement itself may not.
            rest = re.split(r"\b(?:because|since)\b", sentence[match.end() :], flags=re.I)[0]
            if not _HEDGE.search(f"{sentence[: match.start()]} {rest}"):
                stated.append(match[1])
    mentioned = re.findall(whole, text, re.I)
    if not stated and re.match(rf"\s*{whole}(?:[.,:;!]| [-\u2013\u2014(])", text, re.I):
        return mentioned
    if stated and _RETRACTION.search(text):
        return stated + mentioned
    return stated
