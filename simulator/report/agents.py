"""The report's section on agents: their standings, cross-play, and reward against cost."""

import itertools
import math
from collections.abc import Iterator

import pyarrow as pa

from simulator.analysis import wording
from simulator.analysis.frame import Frame
from simulator.analysis.standings import League, Standing, leagues
from simulator.report import charts
from simulator.report.elements import (
    Answer,
    Figure,
    ReportTable,
    Section,
    even_texts,
    matrix_cells,
    mean_table,
    plain_table,
)

_MOST_GAMES = 6
_MOST_CHARTED = 30
_MOST_TIED = 6


def agents_section(frame: Frame) -> Section:
    found = list(itertools.islice(leagues(frame), _MOST_GAMES + 1))
    sentences = [_ranking_sentence(league) for league in found[:_MOST_GAMES]]
    if len(found) > _MOST_GAMES:
        sentences.append(f"Only the first {_MOST_GAMES} games are ranked.")
    figures = [figure for league in found[:_MOST_GAMES] for figure in _figures(league)]
    return Section([Answer("Which agent does best, and at what cost?", sentences)] if found else [], figures)


def _ranking_sentence(league: League) -> str:
    best, second = league.standings[:2]
    title, top = wording.title(league.measure), best.score.mean or 0
    tied = [s for s in league.standings if math.isclose(s.score.mean or 0, top, rel_tol=1e-12, abs_tol=1e-12)]
    uses_models = any(standing.tokens != 0 for standing in (*tied, second))
    prices = {standing.entrant: f", {_cost_phrase(standing)}" for standing in (*tied, second) if uses_models}
    if len(tied) > 1:
        names = [standing.entrant for standing in tied[:_MOST_TIED]]
        costs = "".join(f" {name} plays{prices[name][1:]}." for name in names if prices)
        names += [f"{len(tied) - _MOST_TIED} more"] if len(tied) > _MOST_TIED else []
        winners = wording.listed(names)
        return f"In {league.game}, {winners} tie for the highest mean {title}, {wording.format_number(top)}.{costs}"
    if league.lead == "higher":
        lead = "is ahead of"
    elif league.is_steady:
        lead = "leads, by the same margin in every seed,"
    elif league.lead == "inconclusive":
        lead = "cannot, given the episodes that are missing, be told apart from"
    else:
        lead = "cannot yet be told apart from"
    return (
        f"In {league.game}, {best.entrant} has the highest mean {title}, "
        f"{wording.format_number(top)}{wording.interval_phrase(best.score)}{prices.get(best.entrant, '')}. "
        f"It {lead} the next, {second.entrant}, "
        f"which has {wording.format_number(second.score.mean)}{prices.get(second.entrant, '')}."
    )


def _cost_phrase(standing: Standing) -> str:
    if standing.tokens == 0:
        return "with no model"
    if not math.isnan(standing.cost):
        return f"for ${wording.format_number(standing.cost)} an episode"
    return "at an unknown cost" if math.isnan(standing.tokens) else f"for {standing.tokens:,.0f} tokens an episode"


def _figures(league: League) -> Iterator[Figure]:
    scores, measure = [standing.score for standing in league.standings], wording.title(league.measure)
    cells, data = mean_table(scores)
    for name, heading in (("tokens", "tokens"), ("cost", "cost (USD)")):
        column = pa.array([getattr(standing, name) for standing in league.standings], pa.float64(), from_pandas=True)
        texts = [heading, *even_texts(column.to_pylist())]  # `from_pandas` has made each NaN a None.
        cells = [[*row, text] for row, text in zip(cells, texts, strict=True)]
        data = data.append_column(name, column)
    charted = league.standings[:_MOST_CHARTED]
    points = [charts.Point(s.entrant, "", s.score.mean, s.score.low, s.score.high) for s in charted]
    caption = "With 95% intervals, over the opponents and seeds that every agent finished."
    caption += " Tokens and cost are for one episode."
    if len(scores) > _MOST_CHARTED:
        caption += f" The best {_MOST_CHARTED} are drawn."
    title = f"Agents by mean {measure} in {league.game}"
    yield Figure(title, caption, charts.intervals(points, measure, [""]), ReportTable(cells, data))
    yield from _cross_play(league)
    yield from _against_cost(league)


def _cross_play(league: League) -> Iterator[Figure]:
    rows = [standing.entrant for standing in league.standings]
    columns = rows if league.is_tournament else list(dict.fromkeys(opponent for _, opponent in league.against))
    if len(columns) < 2:
        return
    titles = ("agent", "opponent", f"the agent's {wording.title(league.measure)}")
    chart = charts.heat_map(league.against, rows, columns, titles)
    cells = matrix_cells(league.against, rows, columns)
    data = pa.Table.from_pylist([{"agent": a, "opponent": o, "mean": mean} for (a, o), mean in league.against.items()])
    caption = f"The row's mean {wording.title(league.measure)} against the column" + (
        ", over both seats." if league.is_tournament else "."
    )
    yield Figure(f"Cross-play in {league.game}", caption, chart, ReportTable(cells, data))


def _against_cost(league: League) -> Iterator[Figure]:
    shown = [standing for standing in league.standings if not math.isnan(standing.tokens)][: 2 * len(charts.COLOURS)]
    if not any(standing.tokens for standing in shown):
        return
    is_priced = not any(math.isnan(standing.cost) for standing in shown) and any(standing.cost for standing in shown)
    x = "US dollars an episode" if is_priced else "tokens an episode"
    figure, (axes,) = charts.panels([league.game], x, wording.title(league.measure))
    for index, standing in enumerate(shown):
        spent = standing.cost if is_priced else standing.tokens
        score, style = standing.score, charts.series_style(index + 1)
        if score.low is not None and score.high is not None:
            axes.plot([spent] * 2, [score.low, score.high], color=style["color"])
        axes.plot(spent, score.mean or 0, linestyle="", label=charts.legend_name(standing.entrant), **style)
    axes.update_datalim([(0, shown[0].score.mean or 0)])
    caption = "The agent's own calls, with its predictors'."
    if not is_priced:
        caption += " Not every model has a price, so it is in tokens."
    if len(shown) < len(league.standings):
        caption += f" Only {len(shown)} of the {len(league.standings)} agents are drawn."
    rows = [
        {"agent": s.entrant, x: s.cost if is_priced else s.tokens}
        | {f"mean {wording.title(league.measure)}": s.score.mean, "low": s.score.low, "high": s.score.high}
        for s in shown
    ]
    yield Figure(f"Reward against cost in {league.game}", caption, charts.as_svg(figure), plain_table(rows))
