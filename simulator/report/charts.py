"""Charts as SVG, in one style. Matplotlib is not even imported until an output asks for a drawing."""

import io
import math
import textwrap
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, ParamSpec

import numpy as np

from simulator.analysis.effects import Effect
from simulator.ui.terminal import one_line

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Calling it draws the chart, and returns its SVG.
Chart = Callable[[], str]
Arguments = ParamSpec("Arguments")

# Okabe and Ito's palette, which is safe for colour-blind readers. Grey comes first, for the control.
COLOURS = ("#666666", "#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#000000")
# It rises in lightness, which every eye sees.
HEAT = "cividis"
_STRIPE = "#f6f6f6"
_MARKERS = "osD^vP<X"
_WIDTH = 9.4
_PHONE_WIDTH = 3.7
# A chart's 9-point text is 11 pixels high at this many pixels an inch. A narrower screen scrolls it.
_LEAST_PIXELS_AN_INCH = 89
_STYLE = Path(__file__).parent / "assets" / "charts.mplstyle"


class Point(NamedTuple):
    row: str
    series: str
    value: float | None
    low: float | None = None
    high: float | None = None
    is_filled: bool = True


def _deferred(draw: Callable[Arguments, str]) -> Callable[Arguments, Chart]:
    """Make a function that draws return a `Chart` instead."""

    def styled(*arguments: Arguments.args, **named: Arguments.kwargs) -> str:
        import matplotlib

        with matplotlib.rc_context(fname=_STYLE), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")  # The browser draws the text, in its own fonts.
            return draw(*arguments, **named)

    return wraps(draw)(lambda *arguments, **named: partial(styled, *arguments, **named))


def _figure(width: float, height: float) -> "Figure":
    from matplotlib.figure import Figure

    return Figure((width, height), layout="constrained")


def fit_text(text: str, width: int = 44, lines: int = 2) -> str:
    """Wrap a name to fit. A long one loses its middle, since names often differ only at the end."""
    text, room = one_line(text), width * lines - 4
    text = text if len(text) <= room else f"{text[: room // 2]}...{text[-room // 2 + 3 :]}"
    return textwrap.fill(text, width, break_on_hyphens=False)


def series_style(index: int) -> dict[str, Any]:
    marker = _MARKERS[(index + index // len(COLOURS)) % len(_MARKERS)]
    return {"color": COLOURS[index % len(COLOURS)], "marker": marker}


@_deferred
def panels(drawings: Sequence[tuple[str, Callable[["Axes"], object]]], x: str, y: str, height: float = 2.5) -> str:
    """Draw a grid of panels, given each one's title and a function that fills it."""
    across = 2 if len(drawings) == 4 else min(len(drawings), 3)
    down = math.ceil(len(drawings) / across)
    figure = _figure(_WIDTH, down * height + 0.7) if across > 1 else _figure(6.4, height + 1.5)
    for index, (title, draw) in enumerate(drawings):
        axes = figure.add_subplot(down, across, index + 1)
        axes.set_title(fit_text(title, 96 // across, 3))
        axes.grid()
        draw(axes)
    figure.supylabel(fit_text(y, 40), fontsize=9)
    for axes in figure.axes[-across:]:
        axes.set_xlabel(fit_text(x, 38))
    return _with_legend(figure)


def limit_ticks(axes: "Axes", most: int = 6, are_whole: bool = True) -> None:
    from matplotlib.ticker import MaxNLocator

    axes.xaxis.set_major_locator(MaxNLocator(nbins=most, integer=are_whole, min_n_ticks=1 if are_whole else 2))


def _with_legend(figure: "Figure", kind: str = "") -> str:
    entries: dict[str, Any] = {}
    for axes in figure.axes:
        handles, labels = axes.get_legend_handles_labels()
        entries |= {label: handle for label, handle in zip(labels, handles, strict=True) if label not in entries}
    if entries:
        longest = max(len(label.partition("\n")[0]) for label in entries)
        across = max(int(figure.get_figwidth() * 12 // (longest + 7)), 1)
        figure.legend(entries.values(), entries, loc="outside upper left", ncols=min(across, len(entries)))
        figure.set_figheight(figure.get_figheight() + 0.22 * ((len(entries) - 1) // across))
    return _saved(figure, kind)


def _saved(figure: "Figure", kind: str = "") -> str:
    from matplotlib.backends.backend_svg import FigureCanvasSVG

    # `savefig` would draw everything twice.
    file = io.StringIO()
    no_metadata = dict.fromkeys(("Date", "Creator", "Format", "Type"))
    FigureCanvasSVG(figure).print_svg(file, metadata=no_metadata)  # type: ignore[no-untyped-call]
    least = math.ceil(figure.get_figwidth() * _LEAST_PIXELS_AN_INCH)
    return f'<svg class="{kind}" style="min-width: {least}px"{file.getvalue().partition("<svg")[2]}'


def _for_phone(figure: "Figure", names: Sequence[str], row_height: float, x: str) -> str:
    """Draw a chart of intervals again, narrow, with each row's name above its marks."""
    (axes,), x = figure.axes, fit_text(x, 44, 3)
    handles, labels = axes.get_legend_handles_labels()
    labels = [fit_text(label.replace("\n", " ").strip(), 40, 3) for label in labels]
    name_height = 0.15 * max(name.count("\n") + 1 for name in names) + 0.06
    above, below = 0.1 + sum(0.2 + 0.15 * label.count("\n") for label in labels), 0.55 + 0.15 * x.count("\n")
    step = name_height + row_height * 0.8
    height = above + len(names) * step + below
    figure.set_layout_engine("none")
    figure.set_size_inches(_PHONE_WIDTH, height)
    axes.set_position((0.05, below / height, 0.9, len(names) * step / height))
    figure.legends.clear()
    if labels:
        figure.legend(handles, [f" {label}" for label in labels], loc="upper left", borderaxespad=0)
    share = name_height / step
    for line in axes.lines:
        if line.get_gid() != "zero":  # Each row's marks move down, to make room for its name.
            ys = np.asarray(line.get_ydata(), float)
            line.set_ydata(ys.round() + share / 2 + (ys - ys.round()) * (1 - share))
    for row, name in enumerate(names):
        ground = {"facecolor": _STRIPE if row % 2 else "white", "linewidth": 0, "pad": 1}
        axes.text(0.01, row - 0.5 + 0.04 / step, name, transform=axes.get_yaxis_transform(), va="top", bbox=ground)
    axes.set(yticks=[], xlabel=x)
    axes.spines["left"].set_visible(False)
    limit_ticks(axes, 4, are_whole=False)
    return _saved(figure, "narrow")


def legend_name(series: str) -> str | None:
    """Return a legend label. It starts with a space, since Matplotlib hides one that starts with "_"."""
    return f" {fit_text(series, 60)}" if series else None


@_deferred
def intervals(
    points: Sequence[Point], x: str, series: Sequence[str] = ("",), marks: Sequence[Point] = (), zero: bool = False
) -> str:
    """Draw rows of dots with their intervals. `marks` are reference values, drawn in another style.

    It returns two drawings, of which the page shows the one that fits the screen. The first is the one to save.
    """
    rows = {row: index for index, row in enumerate(dict.fromkeys(point.row for point in points))}
    drawn = [name for name in series if any(point.series == name for point in points)]
    names = [fit_text(row, 44, 3) for row in rows]
    row_height = max(0.32, 0.15 * len(drawn) + 0.08)
    wide_row = max([row_height, *(0.16 * (name.count("\n") + 1) for name in names)])
    figure = _figure(_WIDTH, 1.1 + len(rows) * wide_row)
    axes, named = figure.add_subplot(), set()

    def height(point: Point) -> float:
        return rows[point.row] + ((drawn.index(point.series) + 0.5) / len(drawn) - 0.5) * 0.7

    for point in sorted(points, key=lambda point: (drawn.index(point.series), not point.is_filled)):
        if point.value is not None:
            style = series_style(series.index(point.series) if len(series) > 1 else 1)
            if point.low is not None and point.high is not None and math.isfinite(point.high - point.low):
                axes.plot([point.low, point.high], [height(point)] * 2, color=style["color"], linewidth=1.6)
            elif point.low is not None:  # The interval has no end.
                axes.axhline(height(point), color=style["color"], linewidth=1.6, linestyle=":")
            label = None if point.series in named else legend_name(point.series)
            named.add(point.series)
            face = style["color"] if point.is_filled else "white"
            axes.plot(point.value, height(point), markerfacecolor=face, linestyle="", label=label, **style)
    for index, name in enumerate(dict.fromkeys(mark.series for mark in marks)):
        own = [mark for mark in marks if mark.series == name and mark.value is not None]
        look: dict[str, Any] = {"marker": "|", "markersize": 15, "color": "black"}
        if name != "coin flips":
            look = {"marker": "*x+1234"[index % 7], "markersize": 9, "color": "#B2182B"}
        xs, ys = [mark.value or 0 for mark in own], [rows[mark.row] for mark in own]
        axes.plot(xs, ys, linestyle="", label=legend_name(name), **look)
    if zero:
        axes.axvline(0, color="#444444", linewidth=0.8, zorder=1, gid="zero")
    axes.set_yticks(range(len(rows)), names)
    axes.set(ylim=(len(rows) - 0.5, -0.5), xlabel=fit_text(x, 90))
    axes.tick_params(axis="y", length=0)
    axes.grid(axis="x")
    for row in range(1, len(rows), 2):
        axes.axhspan(row - 0.5, row + 0.5, color=_STRIPE, zorder=0)
    return _with_legend(figure, "wide") + _for_phone(figure, names, row_height, x)


def ranked(points: Sequence[Point], x: str, y: str) -> Chart:
    """Draw more intervals than can be named, from the lowest value to the highest."""
    known = sorted((point for point in points if point.value is not None), key=lambda point: point.value or 0)
    values, lows, highs = np.array([point[2:5] for point in known], float).reshape(-1, 3).T

    def draw(axes: "Axes") -> None:
        ranks, faces = np.arange(len(known)) + 1, [COLOURS[1] if point.is_filled else "white" for point in known]
        axes.vlines(ranks, lows, highs, COLOURS[1], alpha=0.3, linewidth=1)
        axes.scatter(ranks, values, 9, faces, edgecolors=COLOURS[1], linewidths=0.5, zorder=3)

    return panels([("", draw)], f"{x}, from lowest to highest", y)


def differences(
    rows: Sequence[Effect], names: Iterable[tuple[str, str]], x: str, series: Sequence[str] = ("",)
) -> Chart | None:
    """Chart effects around 0, unless none is estimated. `names` has each one's row and series."""
    points = [
        Point(*name, None if row.unapplied else row.difference, row.low, row.high, row.is_significant)
        for name, row in zip(names, rows, strict=True)
    ]
    is_empty = all(point.value is None for point in points)
    return None if is_empty else intervals(points, x, series, zero=True)


@_deferred
def heat_map(
    cells: Mapping[tuple[str, str], float], rows: Sequence[str], columns: Sequence[str], names: tuple[str, str, str]
) -> str:
    """Draw a heat map. `names` are the titles of the rows, the columns and the values."""
    grid = np.array([[cells.get((row, column), np.nan) for column in columns] for row in rows])
    figure = _figure(min(3.8 + 0.62 * len(columns), _WIDTH), min(1.7 + 0.42 * len(rows), 9))
    axes = figure.add_subplot()
    low, high = np.nanmin(grid), np.nanmax(grid)
    top = high if high > low + 1e-9 else low + 1  # Values that are all alike still get a readable scale.
    image = axes.imshow(grid, cmap=HEAT, vmin=low, vmax=top, aspect="auto", interpolation="none")
    figure.colorbar(image, label=fit_text(names[2], 30)).outline.set_visible(False)
    slant: dict[str, Any] = {"rotation": 35, "ha": "right"} if max(map(len, columns)) > 6 else {}
    steps = [math.ceil(len(side) / 30) for side in (rows, columns)]
    axes.set_yticks(range(0, len(rows), steps[0]), [fit_text(row, 34, 1) for row in rows[:: steps[0]]])
    axes.set_xticks(range(0, len(columns), steps[1]), [fit_text(each, 28, 1) for each in columns[:: steps[1]]], **slant)
    axes.set(ylabel=fit_text(names[0]), xlabel=fit_text(names[1]))
    if max(grid.shape) <= 14:
        for (row, column), value in np.ndenumerate(grid):
            if not np.isnan(value):
                text = f"{value:.3g}" if abs(value) < 1000 else f"{value:.0f}"
                # Not quite white or black, which the dark theme would swap.
                colour = "#fefefe" if value - low <= 0.48 * (high - low) else "#010101"
                axes.text(column, row, text, ha="center", va="center", color=colour)
    return _with_legend(figure)
