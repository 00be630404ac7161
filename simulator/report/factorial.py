"""The report's section on crossed factors, planned contrasts, and whether an effect holds under every variant."""

import re
from collections.abc import Callable

from simulator.analysis import default_comparisons, wording
from simulator.analysis.default_factorial import default_factorial
from simulator.analysis.effects import Effect, effects
from simulator.analysis.frame import Frame
from simulator.report import charts, sentences
from simulator.report.elements import Answer, Figure, Section, effect_table

# Settings that change how a game is presented, and should not change a result.
VARIANTS = ("wording", "language", "labels", "option_order", "payoff_scale", "templates")
_MOST_CHARTED = 60
_MOST_ROWS_DRAWN = 200
_MOST_NAMED = 6


def factorial_section(frame: Frame) -> Section:
    if not (table := default_factorial(frame)):
        return Section()
    if not table.rows:
        return Section([Answer("What did the planned contrasts show?", [table.problem])])
    planned = [row for row in table.rows if row.group["term"] == "planned"]
    interactions = [row for row in table.rows if row.group["term"] == "interaction"]
    answers = (
        [Answer("What did the planned contrasts show?", [*map(_sentence, planned[:_MOST_NAMED])])] if planned else []
    )
    if interactions:
        shown = [row for row in interactions if row.is_significant]
        count = f"{len(shown) or 'None'} of {wording.counted(len(interactions), 'interaction')} reached significance."
        if len(interactions) == 1:
            count = f"The interaction {'reached' if shown else 'did not reach'} significance."
        caveat = [] if shown else ["That does not show that there are none: the table gives each one's interval."]
        named = [*shown, *(row for row in interactions if row.verdict == "inconclusive")][:_MOST_NAMED]
        answers.append(Answer("Do the factors interact?", [count, *map(_sentence, named), *caveat]))
    caption = "A main effect is averaged over the other factors."
    caption += " An interaction (\N{MULTIPLICATION SIGN}) is a difference of such differences."
    x = f"difference in {wording.title(default_comparisons.headline(frame))}"
    return Section(answers, [_figure(table.heading, caption, x, table.rows, _term_name)])


def robustness_section(frame: Frame) -> Section:
    variants = [key for key in VARIANTS if key in frame.axes.varying]
    axis = next((a for a in default_comparisons.moderator_first(frame) if a not in (*VARIANTS, "arm")), None)
    if not (variants and axis):
        return Section()
    measure, others = default_comparisons.headline(frame), frame.axes.grouping_keys(axis)
    others = [key for key in others if key not in (*variants, "arm")]
    by = default_comparisons.best_grouping(frame, measure, others, [*variants, axis], _MOST_CHARTED)
    if not (
        rows := effects(
            frame, measure, axis, [*(others if by is None else by), *variants], frame.axes.usual_control(axis)
        )
    ):
        return Section()
    lines = []
    for value in list(dict.fromkeys(row.value for row in rows))[:_MOST_NAMED]:
        own = [row for row in rows if row.value == value]
        if sizes := [row.difference or 0 for row in own if row.pairs and not row.unapplied]:
            higher, lower = (sum(row.verdict == verdict for row in own) for verdict in ("higher", "lower"))
            lines.append(
                f"In {wording.counted(len(own), 'variant')}, the effect of {sentences.value_name(axis, value)} on "
                f"{wording.title(measure)} runs from {wording.format_interval(min(sizes), max(sizes), signed=True)}. "
                f"It is significantly above 0 in {higher}, and below in {lower}."
            )
    title = f"Effect of {axis} on {wording.title(measure)} under every variant"
    title += default_comparisons.pooled_over(others, others if by is None else by)
    caption = f"Paired differences from {axis}={rows[0].control}."
    caption += " To test whether a variant changes the effect, read its interaction."
    values = {row.value for row in rows}
    x = f"{wording.title(measure)}: {rows[0].value if len(values) == 1 else 'each value'} less {axis}={rows[0].control}"
    name = wording.effect_name if len(values) > 1 else lambda row: wording.group_name(row.group)
    figure = _figure(title, caption, x, rows, name)
    return Section([Answer("Does the effect hold under every variant?", lines)] if lines else [], [figure])


def _sentence(row: Effect) -> str:
    where = wording.group_name({key: value for key, value in row.group.items() if key != "term"})
    name = row.value if where == "all" else f"In {where}, {row.value}"
    if not row.pairs or row.unapplied:
        return f"{name}: {wording.verdict(row)}."
    interval = "" if row.low is None else f" (95% interval {wording.format_interval(row.low, row.high, signed=True)})"
    return f"{name} is {wording.format_number(row.difference, signed=True)}{interval}: {wording.verdict(row)}."


def _term_name(row: Effect) -> str:
    """Name a term briefly, as in "moderator (llm - none) x wording (1 - 0)". A line breaks only between its factors."""
    factors = [re.sub("^(.*?): (.*)", r"\1 (\2)", part) for part in row.value.split("; ")]
    name = " \N{MULTIPLICATION SIGN} ".join(
        each.replace(" - ", " \N{MINUS SIGN} ").replace(" ", "\N{NO-BREAK SPACE}" if len(each) < 40 else " ")
        for each in factors
    )
    group = {key: value for key, value in row.group.items() if key != "term" or value == "planned"}
    return f"{wording.group_name(group)}: {name}".removeprefix("all: ")


def _figure(title: str, caption: str, axis_label: str, rows: list[Effect], name: Callable[[Effect], str]) -> Figure:
    points = [charts.effect_point(name(row), "", row) for row in rows[:_MOST_ROWS_DRAWN]]
    is_charted = any(point.value is not None for point in points)
    caption += " With 95% intervals. A filled mark is significant after Holm's correction over this table."
    if len(rows) > _MOST_ROWS_DRAWN:
        caption += f" The first {_MOST_ROWS_DRAWN} are drawn."
    chart = charts.intervals(points, axis_label, [""], zero=True) if is_charted else None
    return Figure(title, caption, chart, effect_table(rows))
