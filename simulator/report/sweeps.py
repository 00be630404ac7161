"""Numeric axes: one makes curves, and two a heat map."""

import re
from collections.abc import Iterator

import numpy as np

from simulator.analysis import questions, wording
from simulator.analysis.frame import Frame, members
from simulator.analysis.means import mean_of
from simulator.report import drawing
from simulator.report.blocks import Figure, Part
from simulator.report.facets import facets

_MOST_AXES = 4
_MOST_POINTS = 200
_MOST_MAPS = 3


def sweeps(frame: Frame) -> Part:
    measure = questions.headline(frame)
    numeric = [
        axis
        for axis in questions.treatments(frame)
        if len(frame.axes.values[axis]) <= _MOST_POINTS
        and all(re.fullmatch(r"-?\d+\.?\d*(e[-+]?\d+)?", value) for value in frame.axes.values[axis])
    ]
    curves = [figure for axis in numeric[:_MOST_AXES] if (figure := _curves(frame, measure, axis))]
    return Part(figures=[*curves, *(_maps(frame, measure, *numeric[:2]) if len(numeric) > 1 else ())])


def _position(frame: Frame, axis: str) -> np.ndarray:
    """Each episode's place among the axis's values, or -1."""
    values = frame.axes.values[axis]
    return np.array([values.index(place[axis]) if axis in place else -1 for place in frame.axes.places])[frame.arm]


def _curves(frame: Frame, measure: str, axis: str) -> Figure | None:
    position, xs = _position(frame, axis), [float(value) for value in frame.axes.values[axis]]
    if not (found := facets(frame, (position >= 0) & ~np.isnan(frame.values(measure)), [axis])).panels:
        return None
    figure, axes = drawing.panels(list(found.panels), axis, wording.title(measure))
    for each, panel in zip(axes, found.panels.values(), strict=True):
        for series in panel:
            rows = sorted(members(position[series.episodes]).items(), key=lambda entry: xs[entry[0]])
            levels = [mean_of(frame, measure, series.episodes[at], {}) for _, at in rows]
            drawing.curve(
                each, [xs[n] for n, _ in rows], [(m.mean, m.low, m.high) for m in levels], series.name, series.colour
            )
        if len(xs) <= 10:
            each.set_xticks(xs, frame.axes.values[axis])
    return Figure(
        f"Sweep of {axis}", f"Mean {wording.title(measure)}, with 95% intervals.{found.note}", drawing.as_svg(figure)
    )


def _maps(frame: Frame, measure: str, down: str, across: str) -> Iterator[Figure]:
    rows, columns, values = _position(frame, down), _position(frame, across), frame.values(measure)
    names = frame.axes.values[down], frame.axes.values[across]
    found = facets(frame, (rows >= 0) & (columns >= 0) & ~np.isnan(values), [down, across])
    every = [
        (f"{game}, {series.name}".removesuffix(", "), series)
        for game, panel in found.panels.items()
        for series in panel
    ]
    for title, series in every[:_MOST_MAPS]:
        own = series.episodes
        cells = {
            (names[0][cell // len(names[1])], names[1][cell % len(names[1])]): float(values[own[at]].mean())
            for cell, at in members(rows[own] * len(names[1]) + columns[own]).items()
        }
        sides = sorted(names[0], key=float), sorted(names[1], key=float)
        chart = drawing.heat_map(cells, *sides, (down, across, wording.title(measure)))
        left_out = f" Only the first {_MOST_MAPS} of {len(every)} such maps are drawn." * (len(every) > _MOST_MAPS)
        yield Figure(
            f"Sweep of {down} and {across}: {title}", f"Mean {wording.title(measure)}.{found.note}{left_out}", chart
        )
