"""Tracks an unfinished episode's time, and whether it may be the cause of actor failures."""

import time
from dataclasses import dataclass, field
from typing import Literal

from simulator.runtime.supervisor import ActorFailure
from simulator.study.arm import NO_TICKET, EpisodeRef

# An episode that is present at this many unexplained actor failures is isolated, and after as many again is failed.
_MAX_STRIKES = 3


@dataclass(eq=False, slots=True)
class LiveEpisode:
    episode: EpisodeRef
    isolated: bool = False
    strikes: int = 0
    first_started: float = field(default_factory=time.monotonic)
    # Seconds spent in answered calls, and in the script's and each agent's code since it was last assigned.
    model_seconds: float = 0.0
    code_seconds: dict[str, float] = field(default_factory=dict)
    _last_reply: float = 0.0

    @property
    def seconds(self) -> float:
        """The episode's time without queueing, capped at the wall clock since parts of it overlap."""
        return min(self.model_seconds + sum(self.code_seconds.values()), time.monotonic() - self.first_started)

    def answered(self, latency: float) -> None:
        now = time.monotonic()
        self.model_seconds += min(latency, now - self._last_reply)
        self._last_reply = now
        self.strikes = 0  # It is making progress, unlike an episode that crashes its actor.

    def after_actor_failure(self, failure: ActorFailure) -> Literal["again", "isolate", "fail"]:
        """Decide what to do with the episode after its actor failed. It fails only if it was already isolated."""
        self.code_seconds.clear()
        if failure.ticket == NO_TICKET:
            self.strikes += 1
        if failure.ticket != self.episode.ticket and self.strikes < _MAX_STRIKES:
            return "again"
        if self.isolated:
            return "fail"
        self.isolated, self.strikes = True, 0
        return "isolate"
