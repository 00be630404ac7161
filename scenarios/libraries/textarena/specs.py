"""The answer types of TextArena's games."""

import random
from typing import Any

from actors import Choice, Text
from actors.answers import Statement
from actors.answers.specs import STAND_IN

# A move that starts with this asks the table, which alone knows the legal moves, to draw one.
ANY_LEGAL_MOVE = "\x1a"


class BracketedChoice(Choice):
    """One of the legal moves, which may be written without its brackets."""

    def parse_label(self, label: object) -> str | None:
        return super().parse_label(label) or super().parse_label(f"[{label}]")


class WrittenMove(Statement):
    """A move in the game's own notation, where the legal ones are too many to list."""

    def __init__(self, words: int) -> None:
        super().__init__("move", words)

    def describe_fields(self) -> str:
        return f'"move" (in the form that the rules give, up to {self.words} words; other players may read all of it)'

    def properties(self) -> dict[str, Any]:
        return {"move": super().properties()["move"] | {STAND_IN: ANY_LEGAL_MOVE}}

    def fallback(self, rng: random.Random) -> str:
        return f"{ANY_LEGAL_MOVE}{rng.getrandbits(32)}"


class Remark(Text):
    """A turn that is only a message."""

    def fallback(self, rng: random.Random) -> str:
        return "..."
