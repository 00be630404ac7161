"""The report's section on play: cooperation by round, outcomes against the frontier, and the ratings."""

from collections import Counter

import numpy as np
import pyarrow.compute as pc

from scenarios.framework.report_spec import RoundChart
from scenarios.framework.scenario import Scenario
from simulator.analysis import default_comparisons
from simulator.analysis.frame import Frame, floats, group_positions
from simulator.analysis.intervals import Floats, Ints, estimate
from simulator.analysis.means import mean_of
from simulator.report import charts
from simulator.report.elements import Figure, Section, mean_table, plain_table
from simulator.report.facets import facets
from simulator.study.loading.components import registered

_MOST_STEPS = 40
_MOST_DOTS = 150
_MOST_CONTEXTS = 500
_COOPERATION = RoundChart("Cooperation by round", "cooperation", action="cooperate")


def play_section(frame: Frame) -> Section:
    by_title = {chart.title: chart for chart in (_COOPERATION, *(c for report in frame.reports for c in report.charts))}
    figures = [_round_figure(frame, chart) for chart in by_title.values()]
    figures += [_outcome_figure(frame), _rating_figure(frame)]
    return Section(figures=[figure for figure in figures if figure])


def _round_figure(frame: Frame, chart: RoundChart) -> Figure | None:
    declared = [next((own for own in report.charts if own.title == chart.title), None) for report in frame.reports]
    is_cooperation = chart.title == _COOPERATION.title
    if not (any(declared) or (is_cooperation and (frame.has("cooperation") or frame.has("coordination")))):
        return None
    episode, rounds, share = _move_shares(frame, declared, is_cooperation)
    has_rows = np.bincount(episode, minlength=len(frame)) > 0
    if not (found := facets(frame, has_rows & frame.ok)).panels:
        return None
    figure, axes = charts.panels(list(found.panels), "round", chart.axis_label)
    table = []
    for ax, (game, panel) in zip(axes, found.panels.items(), strict=True):
        for series in panel:
            rows = np.flatnonzero(np.isin(episode, series.episodes, kind="table"))
            width = int(rounds[rows].max()) // _MOST_STEPS + 1
            units = frame.units(episode[rows])[0]
            steps = {
                step * width + 1: estimate(share[rows[at]], units[at])
                for step, at in group_positions(rounds[rows] // width).items()
            }
            drawn = charts.curve(ax, list(steps), steps.values(), series.name, series.colour, (0, 1))
            table += [{"game": game} | row for row in drawn]
        ax.set_ylim(-0.04, 1.04)
        charts.use_integer_ticks(ax)
    meaning = " It is the share that cooperate, that match where coordination is the point, or that is given."
    caption = (
        f"The mean over each round's moves as played, with 95% intervals.{meaning if is_cooperation else ''} "
        f"A long game is shown in {_MOST_STEPS} steps.{found.note}"
    )
    return Figure(chart.title, caption, charts.as_svg(figure), plain_table(table))


def _move_shares(frame: Frame, declared: list[RoundChart | None], is_cooperation: bool) -> tuple[Ints, Ints, Floats]:
    """Return each charted move's episode, round and value. `declared` has an entry for each arm."""
    moves = frame.read("moves", ["episode", "round", "seat", "action", "amount", "delegated"])
    if is_cooperation:  # A move that a contract or a mediator made is no cooperation.
        moves = moves.filter(pc.invert(moves["delegated"].fill_null(False)))
    episode, rounds = frame.episode_of(moves), moves["round"].to_numpy().astype(np.int64)
    arm, actions = frame.arm[episode], pc.utf8_lower(moves["action"])
    share = floats(moves["amount"]) / np.array([(chart and chart.out_of) or np.nan for chart in declared])[arm]
    wanted = [chart.action.lower() if chart and chart.action else None for chart in declared]
    if is_cooperation and frame.has("cooperation"):
        # A user's game may mean something else by the word, and then its moves do not add up to its measure.
        recorded, cooperated = frame.values("cooperation"), floats(pc.equal(actions, "cooperate"))
        differs = ~np.isclose(frame.per_episode(moves, cooperated), recorded) & ~np.isnan(recorded)
        for number in np.setdiff1d(frame.arm[~np.isnan(recorded)], frame.arm[differs]):
            wanted[number] = wanted[number] if declared[number] else "cooperate"
    is_seated = moves["seat"].to_numpy() < floats(pc.list_value_length(frame.episodes["players"]))[episode]
    for name in set(filter(None, wanted)):
        is_wanted = np.array([action == name for action in wanted])[arm]
        is_charted = is_wanted & is_seated & np.isnan(floats(moves["amount"]))
        share = np.where(is_charted, floats(pc.equal(actions, name)), share)
    if is_cooperation and frame.has("coordination"):
        action = pc.index_in(moves["action"], pc.unique(moves["action"])).to_numpy()
        rows = np.flatnonzero(~np.isnan(frame.values("coordination"))[episode])
        rows = rows[np.lexsort((rounds[rows], episode[rows]))]
        first, second = rows[:-1], rows[1:]
        is_pair = (episode[first] == episode[second]) & (rounds[first] == rounds[second])
        share[first[is_pair]] = action[first[is_pair]] == action[second[is_pair]]
    known = ~np.isnan(share) & (episode >= 0)
    return episode[known], rounds[known], share[known]


def _outcome_figure(frame: Frame) -> Figure | None:
    has_frontier = np.array([bool(arm.frontier) for arm in frame.conditions])[frame.condition]
    for episodes in frame.episodes_of.values():
        if not has_frontier[episodes].any() and len(finished := episodes[frame.ok[episodes]]):
            has_frontier[episodes] = bool(_item_frontier(frame, int(finished[0])))
    if not (found := facets(frame, has_frontier & frame.ok)).panels:
        return None
    totals = np.column_stack([frame.values("payoff.seat0"), frame.values("payoff.seat1")])
    figure, axes = charts.panels(list(found.panels), "seat 0's total", "seat 1's total", height=2.9)
    table: list[tuple[object, ...]] = []
    for ax, (game, panel) in zip(axes, found.panels.items(), strict=True):
        frontier = _mean_frontier(frame, np.concatenate([series.episodes for series in panel]))
        ax.plot(*frontier.T, color="black", linewidth=1.2, marker=".", label=charts.legend_name("Pareto frontier"))
        table += [(game, "", "frontier", *corner, None) for corner in frontier.tolist()]
        for series in panel:
            dots, counts = np.unique(totals[series.episodes], axis=0, return_counts=True)
            common, style = np.argsort(-counts, kind="stable")[:_MOST_DOTS], charts.series_style(series.colour)
            sizes = 10 + 220 * counts[common] / counts.sum()
            ax.scatter(dots[common, 0], dots[common, 1], sizes, style["color"], alpha=0.35, linewidth=0)
            mean = totals[series.episodes].mean(axis=0)
            table.append((game, series.name, "mean", *mean.tolist(), len(series.episodes)))
            table += [(game, series.name, "outcome", *dots[at].tolist(), int(counts[at])) for at in common]
            label = charts.legend_name(f"mean, {series.name}".removesuffix(", "))
            ax.plot(*mean, linestyle="", markersize=7, markeredgecolor="white", label=label, zorder=3, **style)
        ends = min(ax.get_xlim()[0], ax.get_ylim()[0]), max(ax.get_xlim()[1], ax.get_ylim()[1])
        ax.plot(ends, ends, color="#999999", linestyle=":", linewidth=1, label=charts.legend_name("equal totals"))
        ax.set(xlim=ends, ylim=ends, aspect="equal")
    caption = (
        f"Faint dots are the commonest {_MOST_DOTS} outcomes, larger where more frequent. Where episodes differ in "
        f"their story or context, the frontier is that of the mean outcome.{found.note}"
    )
    columns = ("game", "series", "point", "seat 0's total", "seat 1's total", "episodes")
    rows = [dict(zip(columns, row, strict=True)) for row in table]
    return Figure("Outcomes against the Pareto frontier", caption, charts.as_svg(figure), plain_table(rows))


def _mean_frontier(frame: Frame, episodes: Ints) -> Floats:
    """Return the mean of the games' best outcomes, for each way to weigh the two seats."""
    games: Counter[tuple[tuple[float, float], ...]] = Counter()
    for condition, count in Counter(frame.condition[episodes].tolist()).items():
        games[tuple(frame.conditions[condition].frontier)] += count
    if games.pop((), None):
        sample = episodes[:: len(episodes) // _MOST_CONTEXTS + 1].tolist()
        games.update(_item_frontier(frame, episode) for episode in sample)
    angles = np.linspace(0.001, np.pi / 2 - 0.001, 90)
    weights = np.array([np.cos(angles), np.sin(angles)])
    best = [np.array(corners)[(np.array(corners) @ weights).argmax(axis=0)] for corners in games]
    frontier: Floats = np.unique(np.average(best, axis=0, weights=list(games.values())), axis=0)
    return frontier


def _item_frontier(frame: Frame, episode: int) -> tuple[tuple[float, float], ...]:
    scenario = registered("scenario").get(frame.arms[frame.arm[episode]].scenario, Scenario)
    item = frame.episodes["item"][episode].as_py()
    return tuple(scenario.item_frontier(item)) if item else ()


def _rating_figure(frame: Frame) -> Figure | None:
    names = [name for name in default_comparisons.RATINGS if frame.has(name)]
    if not names:
        return None
    found = facets(frame, np.ones(len(frame), bool), by_game=False)
    labelled = [(f"{panel}, {s.name}".removeprefix("all, "), s) for panel, own in found.panels.items() for s in own]
    rows = [
        mean_of(frame, name, series.episodes, {"measure": name.partition(".")[2], "arm": label or None})
        for name in names
        for label, series in labelled
    ]
    points = [charts.Point(str(m.group["measure"]), m.group["arm"] or "", m.mean, m.low, m.high) for m in rows]
    chart = charts.intervals(points, "rating, from 1 to 10", [label for label, _ in labelled])
    caption = f"What the players thought of each other, with 95% intervals.{found.note}"
    return Figure("The five ratings", caption, chart, mean_table(rows))
