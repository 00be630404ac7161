"""An episode's state from its first deal to its end, and what the loss of an actor says about it."""

from dataclasses import dataclass, field
from typing import Literal

from actors.runtime.protocol import Episode
from actors.runtime.stopwatch import NO_TICKET
from simulator.runtime.staff import Loss

# Losses that no episode was seen to cause, before one that was there for all is isolated, and then failed.
_STRIKES = 3


@dataclass(eq=False, slots=True)
class Play:
    episode: Episode
    alone: bool = False
    strikes: int = 0
    # Seconds on the wall, at a model, and in its script and agents (in this deal, by whose they are).
    elapsed: float = 0.0
    at_a_model: float = 0.0
    in_code: dict[str, float] = field(default_factory=dict)

    @property
    def seconds(self) -> float:
        """Its time, queueing aside. What ran side by side is never more than what has passed."""
        return min(self.at_a_model + sum(self.in_code.values()), self.elapsed)

    def after(self, loss: Loss) -> Literal["again", "isolate", "fail"]:
        """Only an episode that takes an actor down while it has it to itself is failed."""
        self.in_code.clear()
        self.strikes += loss.ticket == NO_TICKET
        if loss.ticket != self.episode.ticket and self.strikes < _STRIKES:
            return "again"
        if self.alone:
            return "fail"
        self.alone, self.strikes = True, 0
        return "isolate"
