"""What an agent is told and asked. Rounds and seats count from 0; the moderator's seat is None."""

from typing import Any, TypeAlias

from msgspec import Struct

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

    def _only_for(self, seat: int) -> "Scored":
        hidden: tuple[None, ...] = (None,) * len(self.payoffs)
        payoffs, totals = ((*hidden[:seat], shown[seat], *hidden[seat + 1 :]) for shown in (self.payoffs, self.totals))
        return Scored(self.round, payoffs, totals)


Event: TypeAlias = Said | Told | Observed | Scored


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
