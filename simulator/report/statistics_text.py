"""The statistics at the end of a run."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from simulator.analysis import default_comparisons, wording
from simulator.analysis.cautions import cautions
from simulator.analysis.default_factorial import default_factorial
from simulator.analysis.effects import Effect
from simulator.analysis.frame import NORMALISED_U_STAR, Frame
from simulator.analysis.group_gains import group_gains
from simulator.analysis.intervals import MIN_UNITS
from simulator.analysis.means import means
from simulator.analysis.standings import leagues
from simulator.analysis.units import drawn_units
from simulator.ui.terminal import columns, one_line, wrapped

_MOST_ROWS = 32
_MOST_LEAGUES = 4
_TOO_FEW = "One {} is too few for an interval, which takes two. Showing a difference takes at least {}."


def statistics_text(frame: Frame) -> str:
    if not frame.ok.any():
        return ""
    units, unit = drawn_units(frame, np.flatnonzero(frame.ok))
    sections = list(_tables(frame)) if len(np.unique(units)) > 1 else [wrapped(_TOO_FEW.format(unit, MIN_UNITS))]
    return "".join(f"\n\n{text}" for text in [*sections, *map(wrapped, cautions(frame))])


def _tables(frame: Frame) -> Iterator[str]:
    measure, axes = default_comparisons.headline(frame), default_comparisons.treatments(frame)
    declared = frame.axes.grouping_keys(axes[0]) if axes else frame.axes.declared
    if (by := default_comparisons.best_grouping(frame, measure, declared, axes[:1], _MOST_ROWS)) is not None:
        by += axes[:1]
        scale = " (0 is the worst possible, 1 the best)" if measure == NORMALISED_U_STAR else ""
        heading = f"Mean {wording.title(measure)}{scale}{default_comparisons.pooled_over(declared, by)}"
        yield _table(heading, wording.mean_cells(means(frame, measure, by)))
    for league in itertools.islice(leagues(frame), _MOST_LEAGUES):
        scores = [standing.score for standing in league.standings[:_MOST_ROWS]]
        yield _table(f"Agents by mean {wording.title(league.measure)} in {league.game}", wording.mean_cells(scores))
    for axis in axes:
        yield from _effect_tables(frame, measure, axis)
    if table := default_factorial(frame):
        yield _table(table.heading, wording.effect_cells(table.rows)) if table.rows else wrapped(table.problem)
    if default_comparisons.has_personas(frame):
        gains, gaps = group_gains(frame)
        if gains:
            yield _table("Each group's gain in its own normalised payoff", wording.gain_cells(gains))
        if gaps:
            yield _table("Gaps between those gains", wording.gap_cells(gaps))


def _effect_tables(frame: Frame, measure: str, axis: str) -> Iterator[str]:
    apart, pooled = frame.axes.grouping_keys(axis), default_comparisons.pooling_phrase(frame, axis)
    by, rows = default_comparisons.main_effects(frame, measure, axis)
    yield from _effect_table(axis, wording.title(measure) + default_comparisons.pooled_over(apart, by or []), rows)
    values = len(frame.axes.values[axis]) - 1
    is_one_game = not set(apart) & set(default_comparisons.game_keys(frame))
    names = default_comparisons.other_measures(frame)
    if set(by or ()) & set(apart):  # The table above was split, so the headline is shown pooled too.
        names.insert(0, measure)
    names = [name for name in names if is_one_game or default_comparisons.shares_a_scale(frame, name)]
    if len(names) * values <= _MOST_ROWS:
        rows = [
            row._replace(group={"measure": wording.title(name), **row.group})
            for name in names
            for row in default_comparisons.pooled_effects(frame, name, axis)
        ]
        yield from _effect_table(axis, f"each measure{pooled}, corrected one by one", rows[:_MOST_ROWS])
    if len(default_comparisons.RATINGS) * values <= _MOST_ROWS:
        rows = default_comparisons.rating_effects(frame, axis)
        yield from _effect_table(axis, f"the ratings{pooled}", rows[:_MOST_ROWS])


def _effect_table(axis: str, what: str, rows: Sequence[Effect]) -> Iterator[str]:
    if rows:
        yield _table(f"Paired differences from {axis}={rows[0].control} in {what}", wording.effect_cells(rows))


def _table(heading: str, cells: list[list[str]]) -> str:
    return f"{wrapped(heading)}\n{columns([[one_line(cell) for cell in row] for row in cells])}"
