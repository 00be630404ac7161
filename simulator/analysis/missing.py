"""What is missing from each episode, and from an estimate that rests on it."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from actors.models.config import PERSON
from scenarios.framework.belief_scores import SCORE_RANGES
from simulator.analysis.intervals import Flags, Floats, Ints
from simulator.store.code_table import MODEL_LABELLED, PROMISES_KEPT

if TYPE_CHECKING:
    from simulator.analysis.frame import Frame


class Missing(NamedTuple):
    """Counts of episodes. One episode may be of several kinds."""

    failed: int = 0
    # It failed at first, and a later attempt took its place.
    retried: int = 0
    # It was planned in one of these arms, and has not ended.
    unfinished: int = 0
    # It is a copy of another.
    repeated: int = 0
    # A prompt lost some history to fit the window.
    cut: int = 0
    # A rating, belief or code behind the measure could not be read.
    unread: int = 0
    # A random move or a silence stood in for an unusable reply, of any seat or of the moderator.
    fallback: int = 0
    # A move was asked for again after an unusable reply.
    reasked: int = 0


class MissingData:
    """Marks the episodes of a frame. Each array has an entry per episode."""

    def __init__(self, frame: "Frame") -> None:
        self._frame = frame
        self.retried: Flags = frame.ok & (frame.episodes["attempt"].to_numpy() > 0)

    @cached_property
    def fallback(self) -> Flags:
        read, is_invalid = self._frame.read, ~pc.field("valid")
        moves, plans = (
            self._having(read(name, ["episode", "valid"]).filter(is_invalid)) for name in ("moves", "plans")
        )
        return moves | plans | self._having(read("messages", ["episode", "text"]).filter(pc.field("text").is_null()))

    @cached_property
    def cut(self) -> Flags:
        calls = self._frame.read("calls", ["episode", "attempt", "stop_reason", "dropped"])
        # Earlier formats do not count what was dropped, but cut the history after an overflow.
        calls = calls.filter(pc.coalesce(pc.field("dropped") > 0, pc.field("stop_reason") == "overflow"))
        return self._having(self._of_last_attempts(calls))

    @cached_property
    def doubtful(self) -> Flags:
        """The episodes whose true outcome could be anything: it is unknown, or is not what the arm alone gave."""
        return ~self._frame.ok | self.retried | self.fallback | self.cut

    @cached_property
    def reasked(self) -> Floats:
        """The share of its moves that a seat's model was asked for again, for the seat with the most."""
        frame = self._frame
        calls = frame.read("calls", ["episode", "attempt", "seat", "purpose", "reask", "spec"])
        calls = calls.filter((pc.field("purpose") == "act") & (pc.field("reask") <= 1) & (pc.field("spec") != PERSON))
        seats = calls.group_by(["episode", "attempt", "seat"]).aggregate([("reask", "sum"), ("reask", "count")])
        seats = self._of_last_attempts(seats.filter(pc.field("reask_sum") > 0))
        again, asked = (seats[name].to_numpy() for name in ("reask_sum", "reask_count"))
        shares = np.zeros(len(frame))
        np.maximum.at(shares, frame.episode_of(seats), again / np.maximum(asked - again, again))
        return np.where(frame.ok, shares, 0.0)

    @cached_property
    def unread_beliefs(self) -> Flags:
        return self._having(self._frame.read("beliefs", ["episode", "valid"]).filter(~pc.field("valid")))

    @cached_property
    def unjudged(self) -> Flags:
        """The episodes with talk that ended only after a model had judged the others."""
        read = self._frame.read
        if not (judged := self._having(read("codes").filter(pc.field("labelled_by") == "model"))).any():
            return judged
        is_talk = (pc.field("role") == "player") & (pc.list_value_length(pc.field("audience")) > 0)
        return self._having(read("messages", ["episode", "role", "audience"]).filter(is_talk)) & ~judged

    def unread(self, measure: str) -> Floats:
        """Return the share of each episode's answers behind a measure that could not be read."""
        measure = measure.removeprefix("measure.")
        if measure.startswith(tuple(SCORE_RANGES)):
            return self.unread_beliefs.astype(float)
        if measure.startswith(PROMISES_KEPT + MODEL_LABELLED):  # Any unread message may have held a promise.
            codes = self._frame.measure_rows().filter(pc.ends_with(pc.field("name"), MODEL_LABELLED))
            return (self._having(codes.filter(pc.field("value").is_null())) | self.unjudged).astype(float)
        if MODEL_LABELLED in measure:
            return np.where(self.unjudged, 1.0, self._frame.null_share(measure))
        if measure.startswith("rating."):
            return self._frame.null_share(measure)
        return np.zeros(len(self._frame))

    def failed(self, episodes: Ints, measures: Sequence[str]) -> int:
        """Count the episodes that failed, or that a judge failed to code for these measures."""
        frame, episodes = self._frame, np.unique(episodes)
        uncoded = self._any_unread([name for name in measures if MODEL_LABELLED in name])
        return int((~frame.ok | uncoded)[episodes].sum())

    def count(self, episodes: Ints, measures: Sequence[str]) -> Missing:
        """Count what is missing from these episodes. The caller, which knows the units, fills in `repeated`."""
        frame, episodes = self._frame, np.unique(episodes)
        return Missing(
            failed=int((~frame.ok[episodes]).sum()),
            retried=int(self.retried[episodes].sum()),
            unfinished=int(frame.unfinished[np.unique(frame.arm[episodes])].sum()),
            cut=int(self.cut[episodes].sum()),
            unread=int(self._any_unread(measures)[episodes].sum()),
            fallback=int(self.fallback[episodes].sum()),
            reasked=int((self.reasked[episodes] > 0).sum()),
        )

    def _any_unread(self, measures: Sequence[str]) -> Flags:
        found = np.zeros(len(self._frame), bool)
        for measure in measures:
            found |= self.unread(measure) > 0
        return found

    def _of_last_attempts(self, calls: pa.Table) -> pa.Table:
        last_attempt = np.append(self._frame.episodes["attempt"].to_numpy(), -1)[self._frame.episode_of(calls)]
        return calls.filter(calls["attempt"].to_numpy() == last_attempt)

    def _having(self, rows: pa.Table) -> Flags:
        return self._frame.ok & self._frame.has_rows_in(rows)
