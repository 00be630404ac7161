"""An engine's speed, worked out from the times of its calls."""

import bisect
import itertools
from collections.abc import Sequence
from typing import NamedTuple

from actors.models.vllm_trace import CallTiming

# The share of the output tokens that is left out at each end, where the engine warms up or runs dry.
_MARGIN = 0.2


class Throughput(NamedTuple):
    tokens_per_second: float
    # The mean number of calls that the engine held, decoding or queued.
    calls_in_engine: float
    # These two are over all calls.
    output_tokens: int
    cached_share: float


def throughput_of(timings: Sequence[CallTiming]) -> Throughput | None:
    """Return the speed while the middle three fifths of the output were written, or None if that took no time."""
    calls = sorted(timings, key=lambda call: call.finished)
    written = list(itertools.accumulate(call.output_tokens for call in calls))
    first, last = (bisect.bisect_left(written, share * written[-1]) for share in (_MARGIN, 1 - _MARGIN))
    start, end = calls[first].finished, calls[last].finished
    if start == end:
        return None
    held = sum(max(min(call.finished, end) - max(call.started, start), 0) for call in calls)
    cached = sum(call.cached_tokens for call in calls) / sum(call.input_tokens for call in calls)
    return Throughput((written[last] - written[first]) / (end - start), held / (end - start), written[-1], cached)
