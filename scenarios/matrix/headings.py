"""What the headings of a payoff file say about their columns."""

import re
from collections.abc import Sequence

_NOTES = re.compile(r"notes?|comments?|remarks?|descriptions?|sources?|outcomes?|labels?|id|index", re.IGNORECASE)
_PAYOFF_WORDS = re.compile(r"pay\w*|util\w*|rewards?|scores?|points?|profits?|gains?|values?|u|pi")
_ACTION_WORDS = re.compile(r"actions?|strateg\w+|moves?|choices?")
_FIRST_WORDS = ("row", "rows", "r", "first", "one", "a", "x", "i", "my", "mine", "me", "own", "self")
_SECOND_WORDS = (
    "column",
    "columns",
    "col",
    "c",
    "second",
    "two",
    "b",
    "y",
    "ii",
    "their",
    "theirs",
    "other",
    "opponent",
)
# "Your" comes after "my", and before "their".
_RANKS = dict.fromkeys(_FIRST_WORDS, 0.0) | dict.fromkeys(("you", "your"), 0.5) | dict.fromkeys(_SECOND_WORDS, 1.0)


def is_of_notes(heading: str) -> bool:
    return bool(_NOTES.fullmatch(heading))


def is_of_payoffs(heading: str) -> bool:
    return any(map(_PAYOFF_WORDS.fullmatch, _words(heading)))


def is_of_actions(heading: str) -> bool:
    return any(map(_ACTION_WORDS.fullmatch, _words(heading)))


def are_reversed(headings: Sequence[str]) -> bool | None:
    """Return whether the first of two headings names the second seat, or None if they do not say."""
    first, second = (
        {float(word) if word.isdecimal() else _RANKS[word] for word in own if word.isdecimal() or word in _RANKS}
        for own in _differences(headings)
    )
    return max(first) > max(second) if len(first) == len(second) == 1 and first != second else None


def are_crossed(actions: Sequence[str], payoffs: Sequence[str]) -> bool | None:
    """Return whether each payoff's heading repeats the other seat's name, its own (False), or neither (None)."""

    def share_a_name(first: set[str], second: set[str]) -> bool:
        return any(a.startswith(b) or b.startswith(a) for a in first for b in second)

    owners, paid = _differences(actions), _differences(payoffs)
    is_straight, is_crossed = (all(map(share_a_name, owners, order)) for order in (paid, paid[::-1]))
    return None if is_straight == is_crossed else is_crossed


def _differences(headings: Sequence[str]) -> tuple[set[str], set[str]]:
    first, second = map(_words, headings)
    return first - second, second - first


def _words(heading: str) -> set[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|['\u2019]s\b", " ", heading[:200])
    return set(re.findall(r"[^\W\d_]+|\d+", spaced.casefold()))
