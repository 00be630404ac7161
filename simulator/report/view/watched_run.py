"""What the view knows of a run: its plan, its ended episodes and those that have only calls so far."""

import threading
from collections.abc import Callable, Hashable, Iterator
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import Generic, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from simulator.analysis.reading.episode import Episode, RowsByEpisode
from simulator.analysis.reading.run_data import in_stable_order
from simulator.store import manifest
from simulator.store.following import LISTED, FollowedFolder
from simulator.store.manifest import Manifest
from simulator.store.schemas import EPISODES
from simulator.study.arm import episode_id
from simulator.study.study import parse_seeds

Value = TypeVar("Value")


class Remembered(Generic[Value]):
    """A value that is computed again only once its key has changed, and by one thread at a time."""

    def __init__(self, key: Callable[[], Hashable], compute: Callable[[], Value]) -> None:
        self._key, self._compute, self._lock = key, compute, threading.Lock()
        self._last: tuple[Hashable, Value] | None = None

    @property
    def was_computed(self) -> bool:
        return self._last is not None

    def __call__(self) -> Value:
        with self._lock:
            key = self._key()  # Taken first, so that a change during the work is noticed next time.
            if self._last is None or self._last[0] != key:
                self._last = key, self._compute()
            return self._last[1]


class WatchedRun:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.files = FollowedFolder(path)
        self.manifest = Remembered(self._manifest_state, lambda: Manifest.read(path))
        self.planned = Remembered(self._manifest_state, self._planned)
        self.ended = Remembered(self.state, self.files.episodes)
        self.calls = Remembered(lambda: self.files.state("calls"), self.files.call_totals)
        self.unfinished = Remembered(self.state, self._unfinished)
        self._places: dict[str, tuple[str, int] | tuple[None, None]] = {}

    def state(self) -> tuple[tuple[str, int, float], ...]:
        return self.files.state("episodes", "calls")

    def episode(self, episode: str) -> Episode | None:
        """Return an episode that has ended."""
        if pc.index(self.ended()["episode"], episode).as_py() < 0:
            return None
        row = self.files.rows("episodes", episode).to_pylist()[-1]
        row["arm"] = self.manifest().arms[row["condition"]].name
        return Episode(row, RowsByEpisode(lambda name: in_stable_order(name, self.files.rows(name, episode))))

    def calls_of(self, episode: str) -> list[SimpleNamespace]:
        calls = self.files.rows("calls", episode).drop_columns("messages")  # Unused, and most of the memory.
        return [SimpleNamespace(**row) for row in calls.to_pylist()]

    def _manifest_state(self) -> Hashable:
        try:
            stat = (self.path / manifest.FILE).stat()
        except OSError:
            return object()  # Reading it will say what is wrong.
        return stat.st_ino, stat.st_mtime_ns

    def _planned(self) -> int:
        """Count the episodes that the folder's studies ask for. One that several ask for counts once."""
        stored = self.manifest()

        @cache
        def seeds_of(studies: tuple[int, ...]) -> int:
            seeds = [parse_seeds(stored.studies[at].seeds) for at in studies]
            return len(seeds[0]) if len(seeds) == 1 else len(set[int]().union(*seeds))

        studies = list(enumerate(stored.studies))
        return sum(seeds_of(tuple(at for at, study in studies if arm in study.arms)) for arm in stored.arms)

    def _unfinished(self) -> pa.Table:
        """Return, in the `LISTED` columns, the episodes with calls from an attempt that has not ended."""
        # Calls are written first and so read first. The other order would list an episode that has just ended.
        calls, ended = self.calls(), self.ended()
        ended_attempt = ended["attempt"].take(pc.index_in(calls["episode"], ended["episode"].combine_chunks()))
        calls = calls.filter(pc.greater(calls["attempt"], ended_attempt.fill_null(-1)))
        rows = calls.group_by("episode").aggregate([("attempt", "max"), ("round_max", "max")])
        ids = rows["episode"].to_pylist()
        self._find_places(set(ids) - self._places.keys())
        columns = {
            "episode": ids,
            "attempt": rows["attempt_max"],
            "condition": [self._places[each][0] for each in ids],
            "seed": [self._places[each][1] for each in ids],
            "status": ["unfinished"] * len(ids),
            "error": [None] * len(ids),
            "payoffs": [None] * len(ids),
        }
        schema = pa.schema([EPISODES.field(name) for name in LISTED])
        return pa.table(columns, schema).append_column("round", pc.add(rows["round_max_max"], np.int32(1)))

    def _find_places(self, ids: set[str]) -> None:
        """Find the condition and seed of each id. Calls do not hold them, but the id is their hash."""
        for place in self._planned_places() if ids else ():
            if (found := episode_id(*place)) in ids:
                self._places[found] = place
                ids.remove(found)
                if not ids:
                    return
        self._places |= dict.fromkeys(ids, (None, None))

    def _planned_places(self) -> Iterator[tuple[str, int]]:
        for study in reversed(self.manifest().studies):
            yield from ((condition, seed) for seed in parse_seeds(study.seeds) for condition in study.arms)
