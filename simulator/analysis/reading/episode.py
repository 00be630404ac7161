"""One stored episode, with its rows."""

from collections.abc import Callable, Sequence
from functools import cache
from types import SimpleNamespace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from simulator.analysis.reading.call_rows import CallRows, CallStream
from simulator.store.parts import ROWS_AT_ONCE
from simulator.store.schemas import TABLES


class RowsByEpisode:
    """Reads a table once, when any episode first needs it. Without `stream`, the calls too are read whole."""

    def __init__(self, read_sorted: Callable[[str], pa.Table], stream: CallStream | None = None) -> None:
        self._read_sorted = read_sorted
        whole = cache(lambda: read_sorted("calls"))
        self._calls = CallRows(stream or (lambda columns: whole().select(columns).to_batches(ROWS_AT_ONCE)))
        self._tables: dict[str, tuple[pa.Table, dict[str, tuple[int, int]]]] = {}

    def rows(self, name: str, episode: str) -> Sequence[SimpleNamespace]:
        if name == "calls":
            return self._calls.of(episode)
        if name not in self._tables:
            table = self._read_sorted(name)
            spans, start = {}, 0  # Each episode's first row and row count.
            for group in pc.value_counts(table["episode"]).to_pylist():
                spans[group["values"]] = (start, group["counts"])
                start += group["counts"]
            self._tables[name] = (table, spans)
        table, spans = self._tables[name]
        return [SimpleNamespace(**row) for row in table.slice(*spans.get(episode, (0, 0))).to_pylist()]


class Episode:
    """One stored episode, as given by iterating over `Results` and as passed to a measure function.

    Each column of `Results.episodes` is an attribute. So is each other table, as a list of this episode's rows.

    Example:
        ```python
        for episode in load("runs/first"):
            print(episode.arm, episode.seed, episode.payoffs, [move.action for move in episode.moves])
        ```
    """

    def __init__(self, row: dict[str, Any], rows: RowsByEpisode) -> None:
        vars(self).update(row, settings=dict(row["settings"]))
        self._rows = rows

    def __getattr__(self, name: str) -> Any:
        if name not in TABLES or name == "episodes":
            raise AttributeError(f"an episode has no {name!r}")
        vars(self)[name] = self._rows.rows(name, self.episode)
        return vars(self)[name]

    def __repr__(self) -> str:
        return f"<Episode {self.episode}: {self.arm}, seed {self.seed}, {self.status}>"
