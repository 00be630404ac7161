"""What the judges' own run folder holds for each transcript.

A retry is a further episode of `Coding`, which asks only what the one before left unread. Its seed follows from that
one's, so nothing that was read is paid for again, and a retry resumes like any run.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import pyarrow.compute as pc

from simulator.analysis.reading.episode import RowsByEpisode
from simulator.store import parts
from simulator.store.folder import is_run_folder
from simulator.study.arm import episode_id
from simulator.study.loading.fingerprint import digest
from simulator.workflows.judging.coding import UNREADABLE


class Try(NamedTuple):
    seed: int
    # The questions that it asks, or None for all.
    only: frozenset[str] | None
    # By question. None if the try has not been finished.
    answers: dict[str, str] | None


class StoredCodings:
    def __init__(self, folder: Path) -> None:
        self._finished: set[str] = set()
        if is_run_folder(folder):
            finished = parts.read(folder, "episodes", ["episode"], pc.field("status") == "ok")
            self._finished = set(finished["episode"].to_pylist())
        columns = ["episode", "name", "action"]
        self._rows = RowsByEpisode(lambda name: parts.read(folder, name, columns).sort_by("episode"))

    def tries(self, condition: str, seed: int) -> Iterator[Try]:
        """Yield one judge's tries at a transcript, until one leaves nothing unread or is not finished."""
        only = None
        while (episode := episode_id(condition, seed)) in self._finished:
            answers = {move.name: move.action for move in self._rows.rows("moves", episode)}
            yield Try(seed, only, answers)
            if not (only := frozenset(name for name, answer in answers.items() if answer == UNREADABLE)):
                return
            seed = int(digest((seed, sorted(only)))[:13], 16)
        yield Try(seed, only, None)

    def answers(self, condition: str, seed: int) -> dict[str, str]:
        """Return the last answer to each question."""
        return {name: text for each in self.tries(condition, seed) for name, text in (each.answers or {}).items()}
