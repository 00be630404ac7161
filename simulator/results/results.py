"""The tables of a run folder, or of one study within it."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from actors.errors import InputError, explain
from scenarios.floor import checked_number
from simulator.paths import expanded
from simulator.results.episode import Episode, RowsByEpisode
from simulator.results.summary import summarise
from simulator.results.summary_text import summary_text
from simulator.store import parts
from simulator.store.manifest import Manifest
from simulator.store.schemas import TABLES
from simulator.study.plan import Measure, measures_of
from simulator.study.user_files import UserFiles

_SORTED_BY = {"calls": ("episode", "attempt", "round", "seat", "purpose", "target", "hypothesis", "turn", "reask")}


def _table(name: str) -> "cached_property[pa.Table]":
    return cached_property(lambda results: results._sorted(name))


class Results:
    """What `run` and `load` return. Each table is a pyarrow.Table, read when first used.

    Iterating gives each episode with its rows, and printing gives the arms side by side.
    """

    moves = _table("moves")
    messages = _table("messages")
    rounds = _table("rounds")
    ratings = _table("ratings")
    hypotheses = _table("hypotheses")
    plans = _table("plans")
    replays = _table("replays")
    calls = _table("calls")

    def __init__(
        self, folder: Path, arms: Mapping[str, str], seeds: Sequence[int] | None, measures: Sequence[Measure]
    ) -> None:
        """`arms` maps conditions to names, the control first. Without `seeds` the whole folder is meant."""
        self.folder = folder
        self._arms = arms
        self._seeds = seeds
        self._measures = measures
        where = pc.field("condition").isin(pa.array(arms, pa.string()))
        if isinstance(seeds, range) and seeds.step == 1:
            where &= (pc.field("seed") >= seeds.start) & (pc.field("seed") < seeds.stop)
        elif seeds is not None:
            where &= pc.field("seed").isin(pa.array(seeds, pa.int64()))
        rows = parts.read(folder, "episodes", where=where)
        position = pc.index_in(rows["condition"], pa.array(arms, pa.string()))
        first = pc.index_in(pa.array(arms.values(), pa.string()), pa.array(dict.fromkeys(arms.values()), pa.string()))
        rows = rows.set_column(
            rows.column_names.index("arm"), "arm", pa.array(arms.values(), pa.string()).take(position)
        )
        keys = pa.table({"arm": first.take(position), "seed": rows["seed"], "item": position})
        order = pc.sort_indices(keys, [(name, "ascending") for name in keys.column_names])
        self.episodes: pa.Table = rows.take(order)

    @cached_property
    def measures(self) -> pa.Table:
        """What scenarios recorded, and what the measure functions give for each episode that did not fail."""
        computed = [
            {"episode": episode.episode, "name": measure.__name__, "value": _measured(measure, episode)}
            for episode in (self if self._measures else ())
            for measure in self._measures
            if episode.status == "ok"
        ]
        recorded = self._sorted("measures")
        for measure in self._measures:
            if measure.__name__ in recorded["name"].unique().to_pylist():
                raise InputError(f"the scenario already records a measure called {measure.__name__!r}. Rename yours.")
        return pa.concat_tables([recorded, pa.Table.from_pylist(computed, TABLES["measures"])])

    def summary(self) -> pa.Table:
        """Columns `arm`, `name` and `value`: each arm's counts, and its means over the episodes that did not fail."""
        rows = [
            {"arm": arm, "name": name, "value": value}
            for arm, values in self._summary.items()
            for name, value in values.items()
        ]
        return pa.Table.from_pylist(rows, pa.schema({"arm": pa.string(), "name": pa.string(), "value": pa.float64()}))

    def __iter__(self) -> Iterator[Episode]:
        rows = RowsByEpisode(self._sorted)
        for batch in self.episodes.to_batches(max_chunksize=1000):
            for row in batch.to_pylist():
                yield Episode(row, rows)

    def __repr__(self) -> str:
        return summary_text(self._summary) + _caveat(self.episodes)

    @cached_property
    def _summary(self) -> dict[str, dict[str, float | None]]:
        items = Counter(self._arms.values())
        planned = None if self._seeds is None else {arm: count * len(self._seeds) for arm, count in items.items()}
        return summarise(list(items), planned, self.episodes, self.measures, self._read)

    def _read(self, name: str, columns: Sequence[str] | None = None) -> pa.Table:
        # The whole folder's calls include those of unfinished episodes, which were paid for.
        everything = name == "calls" and self._seeds is None
        where = None if everything else pc.field("episode").isin(self.episodes["episode"].combine_chunks())
        return parts.read(self.folder, name, columns, where)

    def _sorted(self, name: str) -> pa.Table:
        """The order does not depend on which episode or call finished first."""
        keys = _SORTED_BY.get(name, ("episode", "order") if "order" in TABLES[name].names else ("episode",))
        return self._read(name).sort_by([(key, "ascending") for key in keys])


def load(folder: str | PathLike[str], *, measures: Sequence[str | Callable[[Episode], Any]] = ()) -> Results:
    """Everything in a run folder, even one that is in use or whose run was killed."""
    path = expanded(folder)
    arms = {condition: arm.name for condition, arm in Manifest.read(path).arms.items()}
    return Results(path.absolute(), arms, None, measures_of(measures, UserFiles(), Path.cwd()) if measures else ())


def _caveat(episodes: pa.Table) -> str:
    embodied = episodes.filter(pc.starts_with(episodes["scenario"], "meltingpot/"))
    kinds = set(pc.map_lookup(embodied["settings"], "bots", "first").to_pylist()) & {"scripted", "stand-in"}
    if not kinds:
        return ""
    return (
        f"\n\nThe background players were {' or '.join(sorted(kinds))} bots, not upstream's trained ones, so these "
        "scores are not comparable with published ones."
    )


def _measured(measure: Measure, episode: Episode) -> float | None:
    try:
        value = measure(episode)
        return None if value is None else checked_number(value, "its result")
    except Exception as error:
        raise InputError(
            f"the measure {measure.__name__} failed on episode {episode.episode}: {explain(error)}. "
            "The episodes are stored; mend it and run again."
        ) from None
