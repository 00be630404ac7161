"""Checks whether a treatment happened at all. One that did not has no effect to estimate, only noise."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from simulator.analysis.intervals import Ints
from simulator.analysis.row_digests import Digests, call_digests, digests
from simulator.study.stored.arm_differences import Change

if TYPE_CHECKING:
    from simulator.analysis.frame import Frame

_PLAY_COLUMNS = {
    "rounds": ("round",),
    "moves": ("round", "order", "seat", "action", "label", "amount"),
    "messages": ("round", "order", "role", "sender", "text"),
    "ratings": ("round", "seat", "target", "quality", "score"),
    "measures": ("round", "seat", "name", "value"),
}
_PROMPT_COLUMNS = ("seat", "purpose", "round", "prompt")
_PAIRS_AT_ONCE = 500


class TreatmentCheck:
    def __init__(self, frame: "Frame") -> None:
        self._frame = frame
        self._same_prompts: dict[bytes, bool] = {}

    def missing(self, treated: Ints, partners: Ints) -> Change | None:
        """Return the change that happened in no pair, or None. A failure may itself be what a setting changed."""
        frame = self._frame
        finished = frame.ok[treated] & frame.ok[partners]
        if not finished.any():
            return None
        if all("fork.repeats_original" in frame.arms[arm].settings for arm in np.unique(frame.arm[treated])):
            return "setting"
        counted = frame.ok[treated] | frame.ok[partners]
        treated, partners = treated[counted], partners[counted]
        arms, at = np.unique(frame.arm[treated] * len(frame.arms) + frame.arm[partners], return_inverse=True)
        changes = [frame.axes.change(*divmod(int(pair), len(frame.arms))) for pair in arms]
        if not changes or None in changes:
            return None
        of_moderator = np.array([change == "moderator" for change in changes])[at]
        if of_moderator.any():
            is_silent = of_moderator & ~self.moderator_spoke[treated] & ~self.moderator_spoke[partners]
            if is_silent.all():
                return "moderator"
            treated, partners = treated[~is_silent], partners[~is_silent]
        return "setting" if self._changed_nothing(treated, partners) else None

    @cached_property
    def moderator_spoke(self) -> NDArray[np.bool_]:
        """Whether the moderator spoke in each episode. Advice and private questions count; pre-fork talk does not."""
        frame = self._frame
        messages = frame.read("messages", ["episode", "role", "round"]).filter(pc.field("role") == "moderator")
        starts = np.array([int(arm.settings.get("fork.at", 0)) for arm in frame.arms])[frame.arm]
        is_own = messages["round"].to_numpy() >= starts[frame.episode_of(messages)]
        return frame.per_episode(messages, is_own.astype(float), total=True) > 0

    def _changed_nothing(self, treated: Ints, partners: Ints) -> bool:
        """Whether each pair played the same, or replays showed that both would under one arm's settings."""
        frame = self._frame
        if self._replayed:
            pairs = zip(treated.tolist(), partners.tolist(), strict=True)
            doubtful = np.array([self._same_under(a).isdisjoint(self._same_under(b)) for a, b in pairs], bool)
            treated, partners = treated[doubtful], partners[doubtful]
        if not len(treated):
            return True
        payoffs = frame.episodes["payoffs"]
        if not payoffs.take(treated).equals(payoffs.take(partners)):
            return False
        if (self._play_digests[treated] != self._play_digests[partners]).any():
            return False
        if (key := treated.tobytes() + partners.tobytes()) not in self._same_prompts:
            starts = range(0, len(treated), _PAIRS_AT_ONCE) if len(frame.calls) else ()
            batches = (slice(start, start + _PAIRS_AT_ONCE) for start in starts)
            self._same_prompts[key] = all(self._have_same_prompts(treated[batch], partners[batch]) for batch in batches)
        return self._same_prompts[key]

    def _same_under(self, episode: int) -> set[str]:
        return {self._frame.episodes["condition"][episode].as_py(), *self._replayed.get(episode, ())}

    @cached_property
    def _replayed(self) -> dict[int, list[str]]:
        column = self._frame.episodes["same_under"]
        rows = pc.indices_nonzero(pc.is_valid(column))
        return dict(zip(rows.to_pylist(), column.take(rows).to_pylist(), strict=True))

    @cached_property
    def _play_digests(self) -> Digests:
        frame = self._frame
        found = [digests(frame, frame.read(name, ["episode", *own]), own) for name, own in _PLAY_COLUMNS.items()]
        total: Digests = np.sum(found, axis=0, dtype=np.uint64)
        return total

    def _have_same_prompts(self, treated: Ints, partners: Ints) -> bool:
        prompts = call_digests(self._frame, np.union1d(treated, partners), _PROMPT_COLUMNS)
        return bool((prompts[treated] == prompts[partners]).all())
