"""A run's calls, arranged by what each must wait for."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from actors.models.vllm_trace import EngineCall, TracedCall

# The columns of `calls` that place a call in its episode.
CALL_COLUMNS = ["episode", "seed", "seat", "round", "purpose", "order"]

# The seats that are asked at the same time, each with its call and any re-asks.
Step: TypeAlias = list[list[EngineCall]]


class RecordedWorkload(NamedTuple):
    episodes: list[list[Step]]
    live_episodes: int


def arrange(trace: Sequence[TracedCall], stored_calls: Iterable[Mapping[str, Any]]) -> RecordedWorkload:
    """Arrange the calls of a matrix game, in which seats talk in turn, and act and rate at the same time."""
    rows = {(row["episode"], row["seed"]): row for row in stored_calls}
    episodes: dict[str, dict[object, dict[int | None, list[EngineCall]]]] = defaultdict(dict)
    for traced in sorted(trace, key=lambda traced: traced.timing.started):
        row = rows.get((traced.episode, traced.call.sampling["seed"]))
        if row is None:  # It was withdrawn as its reply left the engine.
            continue
        step = row["round"], row["purpose"], row["order"] if row["purpose"] == "talk" else None
        episodes[traced.episode].setdefault(step, {}).setdefault(row["seat"], []).append(traced.call)
    steps = [[list(seats.values()) for seats in episode.values()] for episode in episodes.values()]
    return RecordedWorkload(steps, _most_episodes_at_once(trace))


def _most_episodes_at_once(trace: Sequence[TracedCall]) -> int:
    times: dict[str, list[float]] = defaultdict(list)
    for traced in trace:
        times[traced.episode] += traced.timing.started, traced.timing.finished
    changes = sorted(change for each in times.values() for change in ((min(each), 1), (max(each), -1)))
    return max(itertools.accumulate(change for _, change in changes))
