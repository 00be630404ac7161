"""The report's section on effects and means: the figures, and the questions that they answer."""

from collections.abc import Sequence

import numpy as np

from scenarios.framework.report_spec import Published
from simulator.analysis import default_comparisons, wording
from simulator.analysis.effects import Effect, effects, measure_effects, with_verdicts
from simulator.analysis.frame import Frame, group_positions
from simulator.analysis.means import Mean, means
from simulator.analysis.standings import leagues
from simulator.report import charts, sentences
from simulator.report.charts import Point
from simulator.report.elements import Answer, Figure, Section, effect_table, mean_table
from simulator.study.arm import StoredArm

_MOST_CHARTED = default_comparisons.MOST_MAIN_ROWS
_MOST_TABLED = 600
_MOST_MEASURES = 12
_MOST_AXES = 4
_MOST_OTHER_FINDINGS = 4


def comparisons_section(frame: Frame) -> Section:
    answers: list[Answer] = []
    figures: list[Figure] = []
    headline = default_comparisons.headline(frame)
    others = default_comparisons.other_measures(frame)[:_MOST_MEASURES]
    axes = default_comparisons.moderator_first(frame)
    has_standings = any(axis.startswith("player") for axis in axes) and next(leagues(frame), None)
    for axis in axes[:_MOST_AXES]:
        subject, cooperation, other_findings = sentences.subject(axis), [], []
        for measure in (headline, *others):
            if rows := _add_effects(frame, measure, axis, figures, is_headline=measure == headline):
                if axis.startswith("player") and has_standings:
                    continue
                if measure == headline:
                    overall = _add_overall(frame, measure, axis, rows, figures)
                    text = [*sentences.overall(axis, measure, overall), *sentences.findings(axis, measure, rows)]
                    answers.append(Answer(sentences.question(axis, measure), text))
                    if beyond := _add_placebo(frame, measure, axis, figures):
                        text = sentences.findings(axis, measure, beyond, is_defined=True)
                        answers.append(Answer("Did the moderator do more than a placebo?", text))
                elif all(row.unapplied for row in rows):
                    continue
                elif any(measure in report.cooperation_measures for report in frame.reports):
                    cooperation += sentences.findings(axis, measure, rows)
                elif shown := [row for row in rows if row.is_significant]:
                    other_findings += sentences.findings(axis, measure, shown)[:1]
        if cooperation:
            answers.append(Answer(f"Did {subject} change how far the players cooperated?", cooperation))
        if rows := _add_ratings(frame, axis, figures):
            answers.append(Answer(f"Did {subject} move the ratings?", sentences.findings(axis, "ratings", rows)))
        if other_findings:
            answers.append(Answer(f"What else did {subject} change?", other_findings[:_MOST_OTHER_FINDINGS]))
    seat = default_comparisons.focal_seat(frame)
    declared = dict.fromkeys(name for report in frame.reports for name in report.seat_measures)
    by_seat = {name: f"{name}.seat{seat}" for name in declared if frame.has(f"{name}.seat{seat}")}
    for measure in (headline, *by_seat.values(), *(name for name in others if name not in by_seat)):
        found, figure = _mean_figure(frame, measure, axes[:1])
        figures += [figure] if figure else []
        if measure == headline and not (answers or has_standings):
            question = f"What was the mean {wording.title(measure)}?"
            answers.append(Answer(question, sentences.describe_means(measure, found)))
    return Section(answers, figures)


def _add_effects(frame: Frame, measure: str, axis: str, figures: list[Figure], is_headline: bool) -> list[Effect]:
    apart = frame.axes.grouping_keys(axis)
    limits = (_MOST_CHARTED if is_headline else _MOST_CHARTED // 2, _MOST_TABLED)
    coarse, fine = (default_comparisons.best_grouping(frame, measure, apart, [axis], most) for most in limits)
    shown: list[Effect] = []
    for by in [coarse, *([fine] if is_headline and fine != coarse else [])]:
        if by is not None and (rows := effects(frame, measure, axis, by, frame.axes.usual_control(axis))):
            what = f"{wording.title(measure)}{default_comparisons.pooled_over(apart, by)}"
            figures.append(_effect_figure(frame, axis, what, rows, is_charted=by == coarse))
            shown = shown or rows
    return shown


def _add_overall(frame: Frame, measure: str, axis: str, rows: Sequence[Effect], figures: list[Figure]) -> list[Effect]:
    """Add the effects with all that can be pooled, if that makes fewer than `rows`."""
    if len({row.value for row in rows}) == len(rows) or not default_comparisons.shares_a_scale(frame, measure):
        return []
    if not 0 < len(pooled := default_comparisons.pooled_effects(frame, measure, axis)) < len(rows):
        return []
    what = f"{wording.title(measure)}{default_comparisons.pooling_phrase(frame, axis)}"
    figure = _effect_figure(frame, axis, what, pooled, is_charted=False)
    figures.append(figure._replace(title=f"Overall effect of {axis} on {what}"))
    return pooled


def _add_placebo(frame: Frame, measure: str, axis: str, figures: list[Figure]) -> list[Effect]:
    """Add each real moderator's difference from the placebo, unless that is the control or a contrast plans it."""
    values = frame.axes.values[axis]
    if axis != "moderator" or "placebo" not in values or (frame.axes.usual_control(axis) or values[0]) == "placebo":
        return []
    if any("placebo" in contrast.get(axis, ()) for contrast in frame.analysis.contrasts):
        return []
    apart = frame.axes.grouping_keys(axis)
    if (by := default_comparisons.best_grouping(frame, measure, apart, [axis], _MOST_CHARTED)) is None:
        return []
    measured = measure_effects(frame, measure, axis, by, "placebo")
    if rows := with_verdicts([each for each in measured if each.effect.value != "none"]):
        what = f"{wording.title(measure)}{default_comparisons.pooled_over(apart, by)}"
        figure = _effect_figure(frame, axis, what, rows, is_charted=True)
        figures.append(figure._replace(title=f"Difference from the placebo in {what}"))
    return rows


def _add_ratings(frame: Frame, axis: str, figures: list[Figure]) -> list[Effect]:
    is_few = len(frame.axes.values[axis]) * len(default_comparisons.RATINGS) <= _MOST_CHARTED
    if rows := default_comparisons.rating_effects(frame, axis) if is_few else []:
        what = f"ratings{default_comparisons.pooling_phrase(frame, axis)}"
        figures.append(_effect_figure(frame, axis, what, rows, is_charted=True))
    return rows


def _effect_figure(frame: Frame, axis: str, what: str, rows: Sequence[Effect], is_charted: bool) -> Figure:
    control, values = rows[0].control, frame.axes.values[axis]
    in_rows = len(values) > len(charts.COLOURS) or not any(row.group for row in rows)
    points = [
        charts.effect_point(wording.effect_name(row), "", row)
        if in_rows
        else charts.effect_point(wording.group_name(row.group), sentences.value_name(axis, row.value), row)
        for row in rows
    ]
    series = (
        [""]
        if in_rows
        else [
            sentences.value_name(axis, value)
            for value in dict.fromkeys([frame.axes.usual_control(axis) or control, *values])
        ]
    )
    is_charted = is_charted and any(point.value is not None for point in points)
    chart = charts.intervals(points, f"difference from {axis}={control}", series, zero=True) if is_charted else None
    units = " or ".join(dict.fromkeys(row.unit for row in rows))
    caption = f"Paired differences from {axis}={control}, with 95% intervals, resampled by {units}."
    if is_charted:
        caption += " A filled mark is significant after Holm's correction over this table."
    for cause in dict.fromkeys(row.unapplied for row in rows if row.unapplied):
        caption += f" Nothing is estimated where {wording.UNAPPLIED[cause]}."
    return Figure(f"Effect of {axis} on {what}", caption, chart, effect_table(rows))


def _mean_figure(frame: Frame, measure: str, axis: Sequence[str]) -> tuple[list[Mean], Figure | None]:
    keys = frame.axes.grouping_keys(axis[0]) if axis else frame.axes.declared
    by = default_comparisons.best_grouping(frame, measure, keys, axis, _MOST_CHARTED)
    is_charted = by is not None
    if by is None:
        by = default_comparisons.best_grouping(frame, measure, keys, axis, _MOST_TABLED)
    if by is None:
        return [], None
    rows, (groups, _) = means(frame, measure, [*by, *axis]), frame.groups([*by, *axis])
    values = frame.axes.values[axis[0]] if axis and by else []
    series = values if len(values) <= len(charts.COLOURS) else []
    points, marks, sources, episodes = [], [], {}, group_positions(groups)
    for number, row in enumerate(rows):
        if row.mean is None:
            continue
        value = row.group.get(axis[0]) if series else None
        name = wording.group_name({key: each for key, each in row.group.items() if not (value and key == axis[0])})
        points.append(Point(name, sentences.value_name(axis[0], value) if value else "", row.mean, row.low, row.high))
        if row.random is not None:
            marks.append(Point(name, "coin flips", row.random))
        for each in _published(frame, measure, episodes[number]):
            marks.append(Point(name, f"published: {', '.join(filter(None, (each.label, each.source)))}", each.value))
            sources[each.source] = f" Published: {each.source} {each.note}"
    if not points:
        return [], None
    series_names = [*(sentences.value_name(axis[0], value) for value in series), ""]
    chart = charts.intervals(points, wording.title(measure), series_names, marks) if is_charted else None
    rows = [row for row in rows if row.episodes or (row.failed and measure == default_comparisons.headline(frame))]
    title = f"Mean {wording.title(measure)}{default_comparisons.pooled_over(keys, by)}"
    caption = f"With 95% intervals, which allow for whatever is missing.{''.join(sources.values())}"
    return rows, Figure(title, caption, chart, mean_table(rows))


def _published(frame: Frame, measure: str, episodes: np.ndarray) -> list[Published]:
    """Return the published figures that hold for every arm of these episodes."""
    first, *others = (
        [each for each in frame.reports[arm].published if each.measure == measure and _applies(each, frame.arms[arm])]
        for arm in np.unique(frame.arm[episodes])
    )
    return [each for each in first if all(each in other for other in others)]


def _applies(figure: Published, arm: StoredArm) -> bool:
    wanted = arm.players if figure.players is None else figure.players
    if len(wanted) != len(arm.players) or figure.moderator not in (None, arm.moderator):
        return False
    return all(name in (None, player) for name, player in zip(wanted, arm.players, strict=True))
