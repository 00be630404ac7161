"""A run's rows in memory, for episodes that need no folder."""

import pyarrow as pa

from simulator.store.journal import extract_table, journal_kind
from simulator.store.journalled_prompts import add_prompt_change, with_whole_prompts
from simulator.store.prompt_changes import PromptEncoder
from simulator.store.rows import Row
from simulator.store.schemas import JOURNALS, TABLES


class MemorySink:
    """Keeps rows as they come. A call's also has its `request`, and an episode's its records and kind of `failure`."""

    def __init__(self) -> None:
        self.call_rows: list[Row] = []
        self.episode_rows: list[Row] = []

    def add_call(self, row: Row) -> None:
        self.call_rows.append(row)

    def add_episode(self, row: Row) -> None:
        self.episode_rows.append(row)

    def flush(self) -> None:
        pass

    def table(self, name: str) -> pa.Table:
        """Return the table that a run folder would hold under this name."""
        rows = self.episode_rows
        if name == "calls":
            rows, prompts = [dict(row) for row in self.call_rows], PromptEncoder()
            for row in rows:
                add_prompt_change(row, prompts)
        journalled = pa.RecordBatch.from_pylist(rows, JOURNALS[journal_kind(name)])
        batches = [extract_table(batch, name) for batch in with_whole_prompts([journalled])]
        return pa.Table.from_batches(batches, TABLES[name])
