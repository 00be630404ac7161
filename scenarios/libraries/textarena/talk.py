"""Finds the talk among the stored moves of TextArena's games, which have no channel for it."""

import re
from typing import Any

_NOTATION = re.compile(r"\[Propose\] ?(?:\$[\d.]+|[A-E](?: ?[A-E]){7})|\[[^\[\]]*\]", re.IGNORECASE)


def is_talk(scenario: str, move: Any) -> bool:
    """Return whether a move is a turn of talk, or has words beside its notation that another seat was shown."""
    if move.name == "message":
        return True
    if scenario.startswith("textarena/TwoDollar"):  # It hides the move, and repeats the words before the bracket.
        shown = move.action.partition("[")[0]
    else:
        shown = _NOTATION.sub("", move.action) if move.audience else ""
    return bool(re.search(r"[^\W\d_]{2}", shown))  # A lone letter is notation, as in A4 B2.
