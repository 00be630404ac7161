"""Chooses the episodes that the offline report holds, and packs them. An episode is there whole, or not at all."""

import base64
import gzip
import json
from collections.abc import Iterator
from typing import Any

import numpy as np

from simulator.analysis.frame import Frame
from simulator.analysis.reading.episode import Episode
from simulator.analysis.reading.run_data import RunData
from simulator.report.episode_list import ListedMeasure, arm_fields, as_number, list_row, listed_measures
from simulator.report.episode_page import episode_page, replay
from simulator.store.following import LISTED

_MOST_EPISODES = 2000
_MOST_FAILED = 20
_MOST_EXTREMES = 5
_MOST_CALLS = 30_000
_MOST_ROWS = 300_000
_MOST_REPLAYS = 3
_MOST_BYTES = 8 << 20
_MOST_LISTED = 20_000
_MOST_LISTED_VALUES = 400_000
_REPLAY_NOTE = f"Only {_MOST_REPLAYS} episodes are replayed in this file. `mindmeet view` replays any other."


def sample(data: RunData) -> tuple[dict[str, Any], str]:
    """Return the list and the episodes to embed, and a sentence on what was left out."""
    frame, measures = data.frame, listed_measures(data.frame)
    wanted = _by_priority(frame, next(iter(measures.values()), None))
    calls = np.cumsum(frame.spent("calls")[wanted[:_MOST_EPISODES]])
    pages = dict(_pages(data.episodes_at(wanted[: max(int((calls <= _MOST_CALLS).sum()), 1)])))
    listed = sorted(wanted[: max(len(pages), min(_MOST_LISTED, _MOST_LISTED_VALUES // max(len(measures), 1)))])
    rows = frame.episodes.select(LISTED).take(listed).to_pylist()
    index = {
        "conditions": arm_fields(frame.conditions),
        "measures": [[name, measure.title] for name, measure in measures.items()],
        "rows": [list_row(row, int(frame.condition[at])) for at, row in zip(listed, rows, strict=True)],
        "values": {name: list(map(as_number, each.values[listed].tolist())) for name, each in measures.items()},
    }
    return {"index": _packed(index), "episodes": pages}, _left_out(data, len(pages), len(listed))


def as_json(value: object) -> str:
    """Encode a value as JSON that is safe within a script element, whatever its text holds."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c")


def _packed(value: object) -> str:
    return base64.b64encode(gzip.compress(json.dumps(value, separators=(",", ":")).encode(), 6, mtime=0)).decode()


def _by_priority(frame: Frame, headline: ListedMeasure | None) -> list[int]:
    """Order the episodes: the first, some failures and the extremes, and then seed by seed across the arms."""
    by_seed = np.argsort(frame.seed, kind="stable").tolist()
    ranked: list[int] = []
    if headline is not None:
        ranked = np.argsort(headline.values, kind="stable")[: int((~np.isnan(headline.values)).sum())].tolist()
    extremes = [at for pair in zip(ranked[:_MOST_EXTREMES], reversed(ranked), strict=False) for at in pair]
    failed = np.flatnonzero(~frame.ok)[:_MOST_FAILED].tolist()
    return list(dict.fromkeys([by_seed[0], *extremes[:2], *failed, *extremes, *by_seed]))


def _pages(episodes: list[Episode]) -> Iterator[tuple[str, str]]:
    size = rows = replays = 0
    for count in range(len(episodes)):
        episode = episodes.pop(0)  # An episode keeps the rows that it has read.
        page = episode_page(episode)
        if episode.replays:
            replays += 1
            page["replay"] = replay(episode) if replays <= _MOST_REPLAYS else {"note": _REPLAY_NOTE}
        packed = _packed(page)
        size, rows = size + len(packed), rows + len(episode.moves) + len(episode.messages)
        if count and (size > _MOST_BYTES or rows > _MOST_ROWS):
            return
        yield episode.episode, packed


def _left_out(data: RunData, held: int, listed: int) -> str:
    total = len(data.frame)
    if held == total:
        return f"All {total:,} episodes are here, with every prompt." if total > 1 else "The one episode is here."
    in_list = "all of them" if listed == total else f"{listed:,}, so sorting it may miss an extreme of another measure"
    commands = " and ".join(f"`mindmeet view {folder.name}`" for folder in data.episodes_by_folder)
    return (
        f"This file holds the transcripts and prompts of a sample of {held:,} of the {total:,} episodes: the lowest "
        f"and highest on the main measure, some that failed, and the first seeds. The list has {in_list}. "
        f"To see every episode and prompt, run {commands}. The statistics above use every episode."
    )
