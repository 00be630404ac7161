"""Hashes each episode's rows of a table, to tell which episodes went alike."""

import hashlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from simulator.analysis.frame import Frame, Ints

Digests = NDArray[np.uint64]

_MIXER = np.uint64(0x9E3779B97F4A7C15)


def row_digests(frame: Frame, rows: pa.Table, columns: Sequence[str]) -> Digests:
    """Hash each episode's rows, regardless of their order. Only digests from one call can be compared."""
    mixed = np.ones(len(rows), np.uint64)
    for name in columns:
        codes = pc.index_in(rows[name], pc.unique(rows[name])).to_numpy().astype(np.uint64)
        mixed = (mixed + codes) * _MIXER
        mixed ^= mixed >> np.uint64(29)
    found = np.zeros(len(frame) + 1, np.uint64)  # The last is for the rows of other episodes.
    np.add.at(found, frame.episode_of(rows), mixed)
    return found[:-1]


def call_digests(frame: Frame, episodes: Ints, columns: Sequence[str]) -> Digests:
    """Hash these episodes' calls, regardless of their order, without holding them in memory."""
    found = [0] * len(frame)
    for episode, *row in calls_of(frame, episodes, columns):
        found[episode] = (found[episode] + text_digest(repr(row))) % 2**64
    return np.array(found, np.uint64)


def calls_of(frame: Frame, episodes: Ints, columns: Sequence[str]) -> Iterator[tuple[Any, ...]]:
    """Yield the episode's position and these columns, for each call of these episodes' last attempts."""
    ids, attempts = (frame.episodes[name].take(episodes) for name in ("episode", "attempt"))
    places = zip(ids.to_pylist(), attempts.to_pylist(), strict=True)
    positions = dict(zip(places, episodes.tolist(), strict=True))
    names = ["episode", "attempt", *columns]
    for batch in frame.data.stream_calls(names, ids.combine_chunks()):
        for episode, attempt, *row in zip(*(batch[name].to_pylist() for name in names), strict=True):
            if (episode, attempt) in positions:
                yield positions[episode, attempt], *row


def text_digest(text: str) -> int:
    return int.from_bytes(hashlib.sha1(text.encode(), usedforsecurity=False).digest()[:8])
