"""The statistics of the episodes so far, by the same code as the report's."""

import threading
import time
from typing import Any, NamedTuple

import pyarrow as pa

from simulator.analysis.reading.run_data import open_folders
from simulator.report.episode_list import ListedMeasure, listed_measures
from simulator.report.view.watched_run import WatchedRun
from simulator.ui.terminal import printable

_MOST_ROWS = 60
_MOST_AXES = 4
# The statistics read the whole folder. Resting between takes leaves the processors to the run.
_REST_FACTOR = 5


class InterimStatistics(NamedTuple):
    episodes: pa.Array
    measures: dict[str, ListedMeasure]
    tables: list[dict[str, Any]]


class InterimAnalysis:
    def __init__(self, run: WatchedRun) -> None:
        self._run, self._lock = run, threading.Lock()
        self._state: object = None
        self._rests_until = 0.0
        self.last: InterimStatistics | None = None

    def current(self) -> InterimStatistics:
        """Return the statistics, taken again if episodes or codes have changed and the rest is over."""
        with self._lock:
            codes = [path.stat().st_mtime_ns for path in self._run.path.glob("codes/*.parquet")]
            state = self._run.files.state("episodes"), len(self._run.ended()), codes
            if self.last is None or (state != self._state and time.monotonic() >= self._rests_until):
                started = time.process_time()
                self.last, self._state = self._take(), state
                self._rests_until = time.monotonic() + _REST_FACTOR * (time.process_time() - started)
            return self.last

    def _take(self) -> InterimStatistics:
        # Slow to import, and the first page does without them.
        from simulator.analysis import default_comparisons, wording
        from simulator.analysis.leaderboard import leaderboard
        from simulator.analysis.leading_hypotheses import leading_hypotheses
        from simulator.analysis.means import means
        from simulator.report.hypotheses import tested_hypotheses
        from simulator.report.leaderboard_text import games_phrase, standings_cells
        from simulator.report.leaders import leaders_parts

        data = open_folders([self._run.path])
        ids = data.episodes["episode"].combine_chunks()
        if not len(ids) or not (measures := listed_measures(frame := data.frame)):
            return InterimStatistics(ids, {}, [])
        measure = next(iter(measures))
        tables: list[dict[str, Any]] = []

        def add(title: str, cells: list[list[str]]) -> None:
            tables.append({"title": printable(title), "cells": [list(map(printable, row)) for row in cells]})

        axes = default_comparisons.moderator_first(frame)
        has_moderators = "moderator" in frame.axes.varying
        if board := None if has_moderators else leaderboard(frame):
            add(f"Standings in {games_phrase(board)}", standings_cells(board)[: _MOST_ROWS + 1])
            axes = [axis for axis in axes if not axis.startswith("player")]
        for axis in axes[:_MOST_AXES]:
            keys = frame.axes.grouping_keys(axis)
            by, rows = default_comparisons.main_effects(frame, measure, axis)
            if by is not None and rows:
                what = f"{wording.title(measure)}{default_comparisons.pooled_over(keys, by)}"
                add(f"Effect of {axis} on {what}, against {axis}={rows[0].control}", wording.effect_cells(rows))
        keys = frame.axes.declared
        if not tables and (by := default_comparisons.best_grouping(frame, measure, keys, [], _MOST_ROWS)) is not None:
            what = f"{wording.title(measure)}{default_comparisons.pooled_over(keys, by)}"
            add(f"Mean {what}", wording.mean_cells(means(frame, measure, by)))
        if (tested := tested_hypotheses(frame)).num_rows:
            answer, _ = leaders_parts(frame, leading_hypotheses(tested))
            part = {"title": answer.question, "sentences": list(map(printable, answer.sentences))}
            tables.insert(len(tables) if board or has_moderators else 0, part)
        if missing := data.what_is_missing():
            tables.append({"title": "What is missing", "sentences": list(map(printable, missing))})
        return InterimStatistics(ids, measures, tables)
