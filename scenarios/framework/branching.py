"""Forked episodes, which replay an original up to some point and diverge from there."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from actors import AnswerError, Integer, ModeratorAbilities, Number, SeatChoice, Spec
from actors.answers import OneOf
from actors.base.errors import EpisodeFailed, FailureKind
from actors.base.hash_encoding import hashed_as


@hashed_as("Edit", "kind", "order", "seat", "text", "original")
class Edit(NamedTuple):
    """A replacement for one move or message of the original episode."""

    kind: Literal["move", "message"]
    # The `order` of the row that it replaces.
    order: int
    seat: int | None
    # None puts the original back, for the branch that is the control.
    text: str | None
    original: str


@hashed_as("Branch", "round", "edit", "swaps_moderator", "before", "after")
@dataclass(frozen=True)
class Branch:
    """Where a fork diverges from its original: at the start of `round`, or just after its edit."""

    round: int
    edit: Edit | None = None
    swaps_moderator: bool = False
    # The abilities of the moderators before and after a swap. None for no moderator.
    before: ModeratorAbilities | None = None
    after: ModeratorAbilities | None = None


class Branching:
    """Tracks whether a forked episode has diverged from its original yet."""

    def __init__(self, branch: Branch) -> None:
        self.branch = branch
        self.has_diverged = False
        self.on_divergence: Callable[[], None] = lambda: None

    def is_replaying(self, asked_in: int) -> bool:
        """Return whether a question is replayed. Ratings follow the end of their round, but belong to it."""
        return not self.has_diverged or asked_in < self.branch.round

    def round_starts(self, number: int) -> None:
        if number == self.branch.round and not self.branch.edit:
            self.diverge()
        elif number > self.branch.round and not self.has_diverged:
            raise EpisodeFailed(
                "the move or message that was to be edited did not come up again", FailureKind.ILLEGAL_EDIT
            )

    def edit_among(self, kind: str, orders: Mapping[Any, int]) -> Edit | None:
        """Return the edit, if it replaces one of the coming rows, whose orders are given by seat."""
        edit = self.branch.edit
        is_due = edit and not self.has_diverged and edit.kind == kind and orders.get(edit.seat) == edit.order
        return edit if is_due else None

    def diverge(self) -> None:
        self.has_diverged = True
        self.on_divergence()


def edited_value(edit: Edit, spec: Spec[Any]) -> Any:
    """Return the checked answer that an edit stands for. A move is given by its action or its label."""
    text = edit.original if edit.text is None else edit.text
    value: Any = text
    if isinstance(spec, Integer | Number | SeatChoice):
        value = text if (number := spec.parse_label(text)) is None else number
    elif isinstance(spec, OneOf) and text not in spec.actions:
        value = next((action for action in spec.actions if spec.label(action) == text), text)
    try:
        return spec.check(value)
    except AnswerError as problem:
        raise EpisodeFailed(f"the edited {edit.kind} is illegal: {problem}", FailureKind.ILLEGAL_EDIT) from None
