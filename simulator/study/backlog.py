"""Finds which of a study's episodes a run folder lacks."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import pyarrow as pa

from simulator.study.configs import EpisodeRef
from simulator.study.plan import Plan

STORED_COLUMNS = ["condition", "seed", "attempt", "status"]


class Backlog:
    """The episodes still to play. They are counted without being listed, so a study may be any size."""

    def __init__(self, plan: Plan, stored: pa.Table | None, retry_failed: bool) -> None:
        self._plan = plan
        self._done: dict[int, set[int]] = defaultdict(set)
        self._attempts: dict[tuple[int, int], int] = {}
        self._failed: set[tuple[int, int]] = set()
        arms = {arm.condition: index for index, arm in enumerate(plan.arms)}
        self._seeds = plan.seeds if isinstance(plan.seeds, range) else set(plan.seeds)
        for batch in stored.select(STORED_COLUMNS).to_batches(10_000) if stored else ():
            for condition, seed, attempt, status in zip(*(column.to_pylist() for column in batch), strict=True):
                if condition not in arms or not self._is_planned(arms[condition], seed):
                    continue
                if status != "ok" and retry_failed:
                    self._attempts[arms[condition], seed] = attempt + 1
                else:
                    self._done[arms[condition]].add(seed)
                    if status != "ok":
                        self._failed.add((arms[condition], seed))
        counts = {
            index: len(plan.seeds if plan.seeds_by_arm is None else plan.seeds_by_arm.get(index, ()))
            - len(self._done[index])
            for index in range(len(plan.arms))
        }
        # The number of missing episodes, for each arm that has any.
        self.missing = {index: count for index, count in counts.items() if count}
        self.to_play = sum(self.missing.values())
        self.skipped = sum(map(len, self._done.values()))
        self.retried = len(self._attempts)

    def is_missing(self, arm: int, seed: int) -> bool:
        return seed not in self._done[arm] and self._is_planned(arm, seed)

    def _is_planned(self, arm: int, seed: int) -> bool:
        by_arm = self._plan.seeds_by_arm
        return seed in self._seeds and (by_arm is None or seed in by_arm.get(arm, ()))

    def has_finished(self, arm: int, seed: int) -> bool:
        return seed in self._done[arm] and (arm, seed) not in self._failed

    def episodes(self, arms: Sequence[int]) -> Iterator[EpisodeRef]:
        """Yield the arms' missing episodes seed by seed, so that a run which stops early leaves complete pairs."""
        for seed in self._plan.seeds:
            for arm in arms:
                if self.is_missing(arm, seed):
                    yield self._plan.arms[arm].episode(seed, self._attempts.get((arm, seed), 0), arm)

    def describe(self, folder: object) -> str:
        plural = "" if self.skipped == 1 else "s"
        failed = f" ({len(self._failed):,} failed; --retry-failed plays those again)" if self._failed else ""
        retries = f", {self.retried:,} of them retries" if self.retried else ""
        skipping = f"skipping {self.skipped:,} episode{plural} that {folder} holds already{failed}"
        return f"{skipping}; {self.to_play:,} to play{retries}"
