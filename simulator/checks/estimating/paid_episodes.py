"""What a run folder has paid for each of its episodes."""

import itertools
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from simulator.store import parts
from simulator.study.arm import episode_id
from simulator.study.stored.backlog import Backlog


class Paid(NamedTuple):
    episode: str
    seed: int
    attempt: int
    is_finished: bool
    calls: int
    # None if a call had no price.
    cost: float | None


class PaidEpisodes:
    """The finished episodes, and the unfinished ones that have replies. The folder is read when first needed."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def finished(self, condition: str) -> Iterator[Paid]:
        for episode, seed, attempt in self._ended[0].get(condition, ()):
            yield Paid(episode, seed, attempt, True, *self._calls.get((episode, attempt), (0, 0.0)))

    def unfinished(self, condition: str, backlog: Backlog, arm: int) -> Iterator[Paid]:
        """Yield a condition's unfinished episodes, among the seeds that the plan's arm has still to play."""
        if not self._open_attempts:
            return
        # Only an episode's id is stored with its calls. Seeds start in order, so these are among the first.
        begun = len(self._ended[0].get(condition, ())) + len(self._ended[1]) + len(self._open_attempts)
        for missing in itertools.islice(backlog.episodes([arm]), begun):
            if (attempt := self._open_attempts.get(episode := episode_id(condition, missing.seed))) is not None:
                yield Paid(episode, missing.seed, attempt, False, *self._calls[episode, attempt])

    @cached_property
    def _ended(self) -> tuple[dict[str, list[tuple[str, int, int]]], dict[str, int]]:
        """The id, seed and attempt of each condition's finished episodes, and the last attempt of each failed one."""
        finished, failed = defaultdict(list), {}
        rows = parts.read(self.folder, "episodes", ["condition", "episode", "seed", "attempt", "status"])
        for condition, episode, seed, attempt, status in zip(*rows.to_pydict().values(), strict=True):
            if status == "ok":
                finished[condition].append((episode, seed, attempt))
            else:
                failed[episode] = attempt
        return finished, failed

    @cached_property
    def _calls(self) -> dict[tuple[str, int], tuple[int, float | None]]:
        calls = parts.read(self.folder, "calls", ["episode", "attempt", "cost"])
        totals = calls.group_by(["episode", "attempt"]).aggregate(
            [([], "count_all"), ("cost", "count"), ("cost", "sum")]
        )
        return {
            (row["episode"], row["attempt"]): (row["count_all"], row["cost_sum"] if row["cost_count"] else None)
            for row in totals.to_pylist()
        }

    @cached_property
    def _open_attempts(self) -> dict[str, int]:
        if not self._calls:
            return {}
        finished, failed = {each[0] for episodes in self._ended[0].values() for each in episodes}, self._ended[1]
        return {name: n for name, n in self._calls if name not in finished and n > failed.get(name, -1)}
