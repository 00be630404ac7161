"""Scores a predicted number by how near it came."""

from collections.abc import Collection
from typing import Any

from actors.answers.beliefs import Number
from actors.answers.specs import Integer, Spec
from actors.core.messages import Action
from actors.minds.move_inference import MIN_PREDICTION_BOUND

# An error of this share of the range earns 0, and one of twice as much counts as a full miss. So a constant guess
# at a number that is spread evenly over the range earns -0.6 on average, and is not validated.
_NEUTRAL_ERROR = 0.1


def span_of(spec: Spec[Any], seen: Collection[Action]) -> float:
    """Return the width of a move's range: that of its spec if it is known, or else the largest number `seen`."""
    if isinstance(spec, Number) or (isinstance(spec, Integer) and spec.low > -MIN_PREDICTION_BOUND):
        return spec.high - spec.low
    return max((abs(move) for move in seen if not isinstance(move, str)), default=0)


def closeness(prediction: Action, move: Action, label: str, span: float) -> float | None:
    """Return a reward from -1 to 1, or None unless both are amounts. A seat's number, as in a vote, is none."""
    if isinstance(move, str) or not span:
        return None
    try:
        float(label)
        error = abs(float(prediction) - move) / span
    except ValueError:
        return None
    return max(-1.0, 1 - error / _NEUTRAL_ERROR)
