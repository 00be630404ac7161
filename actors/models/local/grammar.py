"""Turns a reply's schema into the form that llama.cpp enforces through llguidance."""

import math
from typing import Any

from actors.models.provider import standard_schema

# Left free, a small model spends a third of its tokens on blank lines and indentation.
_ONE_LINE = {"whitespace_flexible": False, "key_separator": ": ", "item_separator": ", "}
# JSON spends several tokens on each of these, so a run of them would reach the cap before the word limit.
_CONTROL = r"\x00-\x1f\x7f"
_ESCAPED = rf'"\\{_CONTROL}'
_CHARACTERS_PER_WORD = 7
_LONGEST_SENTENCE = 150


def enforced_schema(schema: dict[str, Any], obeys_word_limits: bool) -> dict[str, Any]:
    """Return the schema with each word limit as a pattern, a strict one unless `obeys_word_limits`."""
    pattern = _lenient_pattern if obeys_word_limits else _well_within
    return standard_schema(schema, lambda words: {"pattern": pattern(words)}) | {"x-guidance": _ONE_LINE}


def _lenient_pattern(words: int) -> str:
    """Return a pattern that ends only an overlong text. It allows quotes and line breaks."""
    return _text_pattern(_CONTROL, rf"(?:[^{_CONTROL}]|\n)", _CHARACTERS_PER_WORD * words, words)


def _well_within(words: int) -> str:
    """Return a pattern that ends a text after a sentence or two, since a small model never would."""
    return _text_pattern(_ESCAPED, f"[^{_ESCAPED}]", math.isqrt(20 * words), words)


def _text_pattern(banned: str, character: str, free: int, words: int) -> str:
    """Return a pattern for a text that is not blank, and ends with the sentence in which it passes `free` characters.

    The last sentence starts at one fixed place. If it could start anywhere, llguidance would track every such place
    at once, and give up at about a thousand characters.
    """
    last_sentence = rf"[^{banned}.!?]{{0,{min(4 * words, _LONGEST_SENTENCE)}}}[.!?]?"
    return rf"^[^\s{banned}](?:{character}{{0,{free}}}|{character}{{{free}}}{last_sentence})$"
