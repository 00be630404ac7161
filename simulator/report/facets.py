"""Splits the episodes into a panel for each game and a series for each treatment."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from simulator.analysis import default_comparisons, wording
from simulator.analysis.frame import Frame, group_positions
from simulator.analysis.intervals import Ints
from simulator.report import charts


class Series(NamedTuple):
    name: str
    colour: int
    episodes: Ints


class Facets(NamedTuple):
    panels: dict[str, list[Series]]
    # What was pooled or left out, for the caption.
    note: str


def facets(frame: Frame, wanted: NDArray[np.bool_], besides: Sequence[str] = (), by_game: bool = True) -> Facets:
    """Split the `wanted` episodes into panels and series. `besides` names the keys that the chart itself shows."""
    games = [key for key in default_comparisons.game_keys(frame) if key not in besides and by_game]
    options = default_comparisons.moderator_first(frame)
    if not options and not besides:  # Arms with no control are separate studies, which are never pooled.
        games = list(dict.fromkeys([*games, *frame.axes.declared]))
    axis = [k for k in options if k not in (*games, *besides) and len(frame.axes.values[k]) <= len(charts.COLOURS)][:1]
    (groups, labels), chosen = frame.groups([*games, *axis], besides), np.flatnonzero(wanted & frame.in_turn)
    panels: dict[str, list[Series]] = {}
    default_colour = 0 if axis else 1  # The first colour is for controls.
    for number, rows in group_positions(groups[chosen]).items():
        label = dict(labels[number])
        value = label.pop(axis[0]) if axis else None
        colour = frame.axes.values[axis[0]].index(value) if value else default_colour
        series = Series(wording.group_name({axis[0]: value}) if value else "", colour, chosen[rows])
        panels.setdefault(wording.group_name(label), []).append(series)
    keys = frame.axes.grouping_keys(axis[0]) if axis else frame.axes.declared
    pooled = default_comparisons.pooled_over(keys, [*games, *besides])
    note = f" It is {pooled.removeprefix(', ')}." if pooled else ""
    if len(panels) > charts.MOST_PANELS:
        note += f" Only the first {charts.MOST_PANELS} of {len(panels):,} games are drawn."
    return Facets(dict(list(panels.items())[: charts.MOST_PANELS]), note)
