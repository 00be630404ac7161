"""A plan beside what its folder holds already, for the checks before a run and for the estimate."""

import itertools
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from actors.base.errors import InputError
from simulator.runtime.options import Options
from simulator.runtime.trials import TrialEpisode
from simulator.store import parts
from simulator.store.folder import RunFolder, is_run_folder, open_folder
from simulator.store.manifest import Manifest
from simulator.store.schemas import Row
from simulator.study.arm import Arm, StoredArm, episode_id
from simulator.study.plan import Plan, models_of
from simulator.study.stored_arms.backlog import STORED_COLUMNS, Backlog, with_stored_default, with_stored_ids


class PaidEpisode(NamedTuple):
    episode: str
    seed: int
    attempt: int
    is_finished: bool
    calls: int
    # None if no call had a price.
    cost: float | None


class PendingRun:
    """`locks` holds the folder's lock. Without it this is a dry run, which only reads.

    In a session, `checked` has the treatments and the servers that its earlier runs have checked.
    """

    def __init__(
        self,
        planned: Plan,
        path: Path,
        options: Options,
        locks: ExitStack | None = None,
        checked: set[object] | None = None,
    ) -> None:
        self.path, self.options, self._locks = path, options, locks
        self.is_new, self.is_dry = not is_run_folder(path), locks is None
        self.is_in_session = checked is not None
        self.checked = set() if checked is None else checked
        self.stored_arms: dict[str, StoredArm] = {}
        episodes = None
        if not self.is_new:
            self.stored_arms = Manifest.read(path).arms if self.is_dry else self.folder.manifest.arms
            if any(arm.is_imported for arm in self.stored_arms.values()):
                raise InputError(f"{path} holds imported play, to which nothing is added. Choose another folder.")
            episodes = parts.read(path, "episodes", STORED_COLUMNS)
        # A session goes on to make plans of its own, from those that it has.
        planned = with_stored_default(planned, self.stored_arms, can_plan_again=not self.is_in_session)
        # With the conditions under which the folder holds its arms.
        self.planned = with_stored_ids(planned, self.stored_arms)
        self.backlog = Backlog(self.planned, episodes, options.retry_failed)
        # The arms that have episodes to play, and their models.
        self.arms = [self.planned.arms[index] for index in self.backlog.missing]
        self.models = list(models_of(self.arms).values())
        # The trials at random that a check has played, by episode.
        self.trials: dict[str, TrialEpisode] = {}

    @cached_property
    def folder(self) -> RunFolder:
        """The folder, locked. A new one is made only now, so that bad input leaves none behind."""
        assert self._locks
        folder = self._locks.enter_context(open_folder(self.path.absolute(), self.options.pay_again))
        if self.is_new and folder.manifest.arms:
            raise InputError(f"another run has made {self.path} in the meantime. Run this again to go on from it.")
        return folder

    def trial(self, arm: Arm, offset: int = 0) -> TrialEpisode:
        """Return an arm's trial on the first seed or a later one. All the checks share it."""
        episode = arm.episode(self.planned.seeds[0] + offset, 0, 0)
        if episode.id not in self.trials:
            self.trials[episode.id] = TrialEpisode(arm, episode, self.planned.original_replies)
        return self.trials[episode.id]

    def finished(self, condition: str) -> Iterator[PaidEpisode]:
        for row in self._ended.get(condition, {}).values():
            if row["status"] == "ok":
                calls, cost = self._calls.get(row["episode"], {}).get(row["attempt"], (0, 0.0))
                yield PaidEpisode(row["episode"], row["seed"], row["attempt"], True, calls, cost)

    def unfinished(self, condition: str, arm: int) -> Iterator[PaidEpisode]:
        """Yield a condition's unfinished episodes that have replies, among an arm's missing seeds."""
        if not self._unended:
            return
        # Only an episode's id is stored with its calls. Seeds start in order, so these are among the first.
        begun = len(self._ended.get(condition, ())) + len(self._unended)
        for missing in itertools.islice(self.backlog.episodes([arm]), begun):
            episode = episode_id(condition, missing.seed)
            if (attempt := self._unended.get(episode)) is not None:
                yield PaidEpisode(episode, missing.seed, attempt, False, *self._calls[episode][attempt])

    @cached_property
    def _ended(self) -> dict[str, dict[str, Row]]:
        """The last attempt that has ended, by condition and episode."""
        ended: dict[str, dict[str, Row]] = defaultdict(dict)
        columns = ["episode", *STORED_COLUMNS]
        for row in () if self.is_new else parts.read(self.path, "episodes", columns).to_pylist():
            ended[row["condition"]][row["episode"]] = row
        return ended

    @cached_property
    def _calls(self) -> dict[str, dict[int, tuple[int, float | None]]]:
        """The number and the cost of the calls, by episode and attempt."""
        calls: dict[str, dict[int, tuple[int, float | None]]] = defaultdict(dict)
        if not self.is_new:
            rows = parts.read(self.path, "calls", ["episode", "attempt", "cost"]).group_by(["episode", "attempt"])
            for row in rows.aggregate([([], "count_all"), ("cost", "sum")]).to_pylist():
                calls[row["episode"]][row["attempt"]] = row["count_all"], row["cost_sum"]
        return calls

    @cached_property
    def _unended(self) -> dict[str, int]:
        """The attempt that has replies and has not ended, by episode."""
        last = {episode: max(attempts) for episode, attempts in self._calls.items()}
        for rows in self._ended.values() if last else ():
            for episode, row in rows.items():
                if row["status"] == "ok" or last.get(episode, -1) <= row["attempt"]:
                    last.pop(episode, None)
        return last
