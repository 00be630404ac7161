"""The report's section on stated beliefs: their scores, and how well they are calibrated."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scenarios.framework.belief_scores import MIN_PROBABILITY, SCORE_RANGES
from simulator.analysis import default_comparisons, wording
from simulator.analysis.frame import Frame, floats, group_positions
from simulator.analysis.intervals import Floats, Ints, estimate
from simulator.analysis.means import means
from simulator.report import charts
from simulator.report.elements import Answer, Figure, ReportTable, Section, mean_table
from simulator.report.facets import facets

_BINS = 10
_MOST_NAMES = 4
_MOST_GROUPS = 50
_SCORES = {
    "brier_": "a Brier score of {}",
    "log_score_": "a log score of {}",
    "abs_error_": "a mean absolute error of {}",
    "best_response_": "a best response to them in a share of {}",
}


def beliefs_section(frame: Frame) -> Section:
    rows = frame.read("beliefs", ["episode", "name", "kind", "value", "probabilities", "valid", "truth", "true_value"])
    rows = rows.filter(np.append(frame.ok & frame.in_turn, False)[frame.episode_of(rows)])
    names = sorted(pc.unique(rows["name"]).to_pylist())
    sentences, figures = [], list[Figure]()
    for name in names[:_MOST_NAMES]:
        own = rows.filter(pc.field("name") == name)
        sentences.append(_describe(frame, name, own))
        figures += filter(None, [_score_figure(frame, name), _calibration_figure(frame, name, own)])
    if len(names) > _MOST_NAMES:
        sentences.append(f"Only the first {_MOST_NAMES} of {len(names)} kinds of belief are shown.")
    return Section([Answer("How good were the stated beliefs?", sentences)] if names else [], figures)


def _describe(frame: Frame, name: str, rows: pa.Table) -> str:
    usable = rows.filter(pc.field("valid"))
    scored = len(usable.filter(pc.field("truth").is_valid() | pc.field("true_value").is_valid()))
    text = f"Of {wording.counted(len(rows), 'belief')} named {name!r}, {scored:,} could be scored"
    text += f", and {len(rows) - len(usable):,} had no usable reply." if len(usable) < len(rows) else "."
    scores = [
        phrase.format(wording.format_number(float(np.nanmean(frame.values(start + name)))))
        for start, phrase in _SCORES.items()
        if frame.has(start + name)
    ]
    over = "Over the episodes of all arms together" if len(frame.arms) > 1 else "Over the episodes"
    return f"{text} {over}: {', '.join(scores)}." if scores else text


def _score_figure(frame: Frame, name: str) -> Figure | None:
    rows = []
    for measure in (start + name for start in SCORE_RANGES if frame.has(start + name)):
        by = default_comparisons.best_grouping(frame, measure, frame.axes.declared, [], _MOST_GROUPS)
        found = [] if by is None else means(frame, measure, by)
        rows += [row._replace(group={"measure": wording.title(measure), **row.group}) for row in found if row.episodes]
    caption = (
        "A Brier score is 0 at best. At worst it is 1 for a probability, and 2 for a distribution. The log score is "
        f"the natural logarithm of the probability given to the truth, taken as at least {MIN_PROBABILITY}."
    )
    return Figure(f"Scores of the beliefs named {name}", caption, None, mean_table(rows)) if rows else None


def _calibration_figure(frame: Frame, name: str, rows: pa.Table) -> Figure | None:
    episode, stated, happened = _forecasts(frame, rows.filter(pc.field("valid")))
    if not len(episode):
        return None
    found = facets(frame, np.bincount(episode, minlength=len(frame)) > 0)
    figure, axes = charts.panels(list(found.panels), "stated probability", "share that came true", height=2.9)
    bins, table = np.minimum((stated * _BINS + 1e-9).astype(np.int64), _BINS - 1), []
    for ax, (game, panel) in zip(axes, found.panels.items(), strict=True):
        ax.plot([0, 1], [0, 1], color="#444444", linewidth=0.8, linestyle="--")
        for series in panel:
            own = np.flatnonzero(np.isin(episode, series.episodes))
            units, groups = frame.units(episode[own])[0], list(group_positions(bins[own]).values())
            xs, ys = (
                [float(stated[own[at]].mean()) for at in groups],
                [estimate(happened[own[at]], units[at]) for at in groups],
            )
            charts.curve(ax, xs, ys, series.name, series.colour, (0, 1))
            label = ", ".join(filter(None, (game, series.name)))
            table += [(label, len(at), x, y.mean) for at, x, y in zip(groups, xs, ys, strict=True)]
        ax.set(xlim=(-0.04, 1.04), ylim=(-0.04, 1.04))
    columns = ["group", "probabilities", "stated", "came true"]
    cells = [columns, *([label, f"{count:,}", f"{x:.2f}", f"{y:.2f}"] for label, count, x, y in table)]
    data = pa.Table.from_pylist([dict(zip(columns, row, strict=True)) for row in table])
    caption = f"Every stated probability, in {_BINS} bins, with 95% intervals. Calibrated beliefs lie on the diagonal."
    return Figure(
        f"Calibration of the beliefs named {name}",
        caption + found.note,
        charts.as_svg(figure),
        ReportTable(cells, data),
    )


def _forecasts(frame: Frame, rows: pa.Table) -> tuple[Ints, Floats, Floats]:
    """Return the episode, the probability and the outcome of every event that a belief with a truth was about."""
    single = rows.filter((pc.field("kind") == "probability") & pc.field("true_value").is_valid())
    events = list(zip(frame.episode_of(single), floats(single["value"]), floats(single["true_value"]), strict=True))
    spread = rows.filter(pc.field("truth").is_valid())
    columns = (frame.episode_of(spread), spread["probabilities"].to_pylist(), spread["truth"].to_pylist())
    for at, probabilities, truth in zip(*columns, strict=True):
        events += [(at, probability, 1 / len(truth) if option in truth else 0) for option, probability in probabilities]
    episode, stated, happened = np.array(events, float).reshape(-1, 3).T
    return episode.astype(np.int64), stated, happened
