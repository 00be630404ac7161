"""The declaration of something that is hidden about a seat."""

import operator
from collections.abc import Sequence
from typing import Any

from msgspec import Struct, structs

from actors.answers.beliefs import Number
from actors.answers.specs import Choice, Integer, Spec

# The secret whose truth is the seat's role.
ROLE = "role"


class Secret(Struct, frozen=True):
    """Something that is hidden about a seat, such as a role, a value or a preference. All know that it exists.

    Attributes:
        spec: What it can be: a `Choice`, an `Integer` or a `Number`.
        meaning: What prompts call it, to follow "Your" or "Player 1's". By default its name.
        seats: The seats that have it. By default all.
        each_round: Whether it is drawn anew in every round.

    Example:
        `Secret(Integer(0, 100), "value for this round's lot", each_round=True)`
    """

    spec: Spec[Any]
    meaning: str = ""
    seats: Sequence[int] = ()
    each_round: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.spec, Choice | Integer | Number):
            raise TypeError(f"spec of Secret must be a Choice, an Integer or a Number, not {self.spec!r:.60}")
        if not isinstance(self.meaning, str):
            raise TypeError(f"meaning of Secret must be text, not {self.meaning!r:.60}")
        try:
            structs.force_setattr(self, "seats", tuple(map(operator.index, self.seats)))
        except TypeError:
            raise TypeError(f"seats of Secret must be a list of seats' numbers, not {self.seats!r:.60}") from None
        structs.force_setattr(self, "each_round", bool(self.each_round))

    def is_held_by(self, seat: int) -> bool:
        """Return whether `seat` has this secret."""
        return not self.seats or seat in self.seats
