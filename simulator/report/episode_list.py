"""The data of the list of episodes, for the report and the live view alike."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from actors.base.keys import hide_keys
from simulator.study.arm import StoredArm
from simulator.ui.terminal import one_line

if TYPE_CHECKING:
    from simulator.analysis.frame import Frame

_MOST_ERROR_CHARACTERS = 200


class ListedMeasure(NamedTuple):
    title: str
    # One for each episode of the frame, with NaN where it has none.
    values: np.ndarray


def arm_fields(arms: Iterable[StoredArm]) -> list[dict[str, Any]]:
    """Return what can be filtered by, for each condition. `pair` is shared by those that meet the same draws."""
    return [
        {
            "arm": one_line(arm.name),
            "scenario": one_line(arm.scenario),
            "item": one_line(arm.item or ""),
            "player": list(map(one_line, arm.players)),
            "moderator": one_line(arm.moderator),
            "pair": arm.item_version,
        }
        for arm in arms
    ]


def listed_measures(frame: "Frame") -> dict[str, ListedMeasure]:
    """Return every measure that some episode has, the headline first."""
    from simulator.analysis import default_comparisons, wording  # Slow to import, and the first page does without.

    if not frame.ok.any():
        return {}
    names = dict.fromkeys([default_comparisons.headline(frame), *frame.measured])
    return {name: ListedMeasure(one_line(wording.title(name)), frame.values(name)) for name in names if frame.has(name)}


def list_row(row: dict[str, Any], condition: int) -> dict[str, Any]:
    return {
        "id": row["episode"],
        "condition": condition,
        "seed": row["seed"],
        "status": row["status"],
        "payoffs": row["payoffs"] and list(map(as_number, row["payoffs"])),
        "error": row["error"] and one_line(hide_keys(row["error"])[:_MOST_ERROR_CHARACTERS]),
    }


def as_number(value: float | None) -> float | None:
    """Round a value for JSON, which has no NaN."""
    return float(f"{value:.10g}") if value is not None and np.isfinite(value) else None
