"""Playing one episode against a stand-in for its models, to count its calls and tokens. Nothing of it is stored."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from actors.base.errors import FailureKind
from actors.models.config import PERSON
from actors.models.provider import Reply
from simulator.runtime.options import Options
from simulator.runtime.playing import play
from simulator.runtime.stand_in_model import StandInModel, StandInStyle
from simulator.store.folder import MemorySink
from simulator.store.schemas import Row
from simulator.study.arm import Arm, EpisodeRef
from simulator.ui.progress import Progress

_TIMEOUT_SECONDS = 30
_CALLS_KEPT = 2000
_AT_RANDOM = StandInStyle()


class TrackedReplies(dict[Any, Reply]):
    """Replies that record which of them were never looked up, and which were looked up in vain."""

    def __init__(self, replies: Mapping[Any, Reply]) -> None:
        super().__init__(replies)
        self.unused = set(replies)
        self.missed: set[Any] = set()

    def get(self, key: Any, default: Any = None) -> Any:
        self.unused.discard(key)
        if key not in self:
            self.missed.add(key)
        return super().get(key, default)


class TrialEpisode(MemorySink):
    """Plays the episode when constructed. `cost` is that of the calls with a price; `error` is set if it failed."""

    def __init__(
        self,
        arm: Arm,
        episode: EpisodeRef,
        replies: Mapping[Any, Any],
        style: StandInStyle = _AT_RANDOM,
        seconds: float = _TIMEOUT_SECONDS,
    ) -> None:
        super().__init__()
        self.calls = self.input_tokens = self.output_tokens = 0
        self.cost = 0.0
        self.warnings: list[str] = []
        source, options = partial(StandInModel, style), Options(runtime="inline", episode_timeout=seconds)
        episodes = [episode._replace(arm=0)]
        progress = _SilentProgress(self.warnings)
        stopped = play([arm], episodes, dict(replies), self, source, options=options, progress=progress)
        self.row = self.episode_rows[0] if self.episode_rows else {}
        self.error: str | None = self.row.get("error") or stopped
        self.failure: FailureKind | None = self.row.get("failure", FailureKind.OTHER) if self.error else None
        self.is_cut_short = self.failure == FailureKind.TIMEOUT

    def add_call(self, row: Row) -> None:
        if row["spec"] == PERSON:
            return
        self.calls += 1
        if self.calls <= _CALLS_KEPT:
            super().add_call(row)
        self.input_tokens += row["input_tokens"]
        self.output_tokens += row["output_tokens"]
        self.cost += row["cost"] or 0.0


class _SilentProgress(Progress):
    def __init__(self, warnings: list[str]) -> None:
        super().__init__(1, shown=False)
        self._warnings = warnings

    def ended(self, episode: str, error: str | None) -> None:
        pass

    def warn(self, text: str) -> None:
        self._warnings.append(text)
