"""What an agent is told and asked. Rounds and seats count from 0; the moderator's seat is None."""

from typing import Any, TypeAlias

from msgspec import Struct, field

from actors.answers.specs import Spec

Action: TypeAlias = str | int


class Message(Struct, frozen=True, tag=True, array_like=True):
    """Anything that crosses a channel."""


class Rules(Message, frozen=True):
    """All that an agent knows of a game before it starts."""

    seat: int | None
    seats: int
    text: str
    rounds: int | None = None
    # Each seat's actions, where they are fixed and known to this agent.
    specs: tuple[Spec[Any], ...] = ()
    # payoffs[i][j] is (seat 0's, seat 1's) when seat 0 takes its action i and seat 1 its action j.
    payoffs: tuple[tuple[tuple[float, float], ...], ...] = ()
    # This seat's private values, where its text states some: what a truthful report would say.
    values: dict[str, int] = field(default_factory=dict)
    # A packed Agenda, for the moderator of a game that `payoffs` does not describe.
    _agenda: bytes = b""
    # Whether the actions are amounts given to the others, so that the largest is cooperation.
    _is_giving: bool = False


class Said(Message, frozen=True):
    round: int
    sender: int | None
    text: str
    # Set when only the moderator and this seat heard it.
    private_to: int | None = None


class Told(Message, frozen=True):
    """A statement by the game itself."""

    round: int
    text: str
    # Set if it reports a round's outcome: the same as data, for the agents that live beside that game.
    _outcome: bytes = b""


class Observed(Message, frozen=True):
    """A seat's move: `action` is its meaning, and `label` how models are shown it."""

    round: int
    seat: int
    action: Action
    label: str
    # The table's count of `choose` calls at this move, and at this seat's move before it. Never in a prompt.
    _step: int = 0
    _step_before: int = -1


class Scored(Message, frozen=True):
    """The end of a round. A payoff that this agent may not see is None."""

    round: int
    payoffs: tuple[float | None, ...]
    totals: tuple[float | None, ...]

    def _only_for(self, seat: int | None) -> "Scored":
        hidden: tuple[None, ...] = (None,) * len(self.payoffs)
        if seat is None:
            return Scored(self.round, hidden, hidden)
        payoffs, totals = ((*hidden[:seat], shown[seat], *hidden[seat + 1 :]) for shown in (self.payoffs, self.totals))
        return Scored(self.round, payoffs, totals)


class Advice(Message, frozen=True):
    """A move that the moderator recommends, which only that seat hears. The table fills in the label."""

    round: int
    seat: int
    action: Action
    text: str = ""
    label: str = ""
    # What every seat is advised in this round, if all are told.
    proposal: tuple[Action, ...] = ()
    # What the moderator plays for the seat if it delegates and another does not.
    _guard: Action | None = None


class Reported(Message, frozen=True):
    """A seat's answer to a survey, which only the moderator hears."""

    round: int
    seat: int
    values: dict[str, int]


Event: TypeAlias = Said | Told | Observed | Scored | Advice | Reported


class Ask(Message, frozen=True):
    round: int
    question: str
    spec: Spec[Any]
    # The seat that is rated, or questioned in private.
    target: int | None = None
    # The other seats that are choosing at the same time.
    alongside: tuple[int, ...] = ()
    # Whether they are known to have the same spec.
    common: bool = False
    _step: int = 0
