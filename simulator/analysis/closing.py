"""The statistics at the end of a run."""

import textwrap
from collections.abc import Iterator, Sequence

import numpy as np

from simulator.analysis import questions, wording
from simulator.analysis.cautions import cautions
from simulator.analysis.effects import Effect, effects
from simulator.analysis.frame import FAIRNESS, Frame
from simulator.analysis.intervals import LEAST_UNITS
from simulator.analysis.means import means
from simulator.analysis.sharing import has_personas, sharing
from simulator.results.summary_text import columns
from simulator.terminal import one_line

_MOST_ROWS = 32
_WIDTH = 110


def closing_text(frame: Frame) -> str:
    if not frame.ok.any():
        return ""
    sections = [_too_few(frame)] if _too_few(frame) else list(_tables(frame))
    return "".join(f"\n\n{text}" for text in [*sections, *map(_wrapped, cautions(frame))])


def _too_few(frame: Frame) -> str:
    units, unit = frame.units(np.flatnonzero(frame.ok))
    if len(np.unique(units)) > 1:
        return ""
    return _wrapped(
        f"One {unit} is too few for an interval. It takes at least {LEAST_UNITS} to show any difference, and with "
        "two or more the number that yours needs is estimated here."
    )


def _tables(frame: Frame) -> Iterator[str]:
    measure, axes = questions.headline(frame), questions.treatments(frame)
    declared = frame.axes.apart(axes[0]) if axes else frame.axes.declared
    if (by := questions.finest(frame, measure, declared, axes[:1], _MOST_ROWS)) is not None:
        by += axes[:1]
        scale = " (0 is the worst possible, 1 the best)" if measure == FAIRNESS else ""
        heading = f"Mean {wording.title(measure)}{scale}{questions.pooled_over(declared, by)}"
        yield _table(heading, wording.mean_cells(means(frame, measure, by)))
    for axis in axes:
        apart = frame.axes.apart(axis)
        if (by := questions.finest(frame, measure, apart, [axis], _MOST_ROWS)) is not None:
            what = wording.title(measure) + questions.pooled_over(apart, by)
            yield from _effect_table(axis, what, effects(frame, measure, axis, by))
        is_one_game = not set(apart) & set(questions.game_keys(frame))
        others = [
            name for name in questions.other_measures(frame) if is_one_game or questions.shares_a_scale(frame, name)
        ]
        if len(others) * (len(frame.axes.values[axis]) - 1) <= _MOST_ROWS:
            rows = [
                row._replace(group={"measure": wording.title(name), **row.group})
                for name in others
                for row in effects(frame, name, axis, [])
            ]
            what = f"the other measures{questions.pooled_over(apart, [])}, each corrected by itself"
            yield from _effect_table(axis, what, rows)
    if has_personas(frame):
        gains, gaps = sharing(frame)
        yield from [_table("Each group's gain in its own normalised payoff", wording.gain_cells(gains))] * bool(gains)
        yield from [_table("Gaps between those gains", wording.gap_cells(gaps))] * bool(gaps)


def _effect_table(axis: str, what: str, rows: Sequence[Effect]) -> Iterator[str]:
    if rows:
        yield _table(f"Paired differences from {axis}={rows[0].control} in {what}", wording.effect_cells(rows))


def _table(heading: str, cells: list[list[str]]) -> str:
    return f"{_wrapped(heading)}\n{columns([[one_line(cell) for cell in row] for row in cells])}"


def _wrapped(text: str) -> str:
    return textwrap.fill(one_line(text), _WIDTH, break_on_hyphens=False)
