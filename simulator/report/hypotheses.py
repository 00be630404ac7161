"""The report's section on hypotheses: the leaders, values over time, and the reward around the first validation."""

from collections import defaultdict
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from matplotlib.axes import Axes

from simulator.analysis import wording
from simulator.analysis.frame import Frame, floats, group_positions
from simulator.analysis.intervals import estimate
from simulator.analysis.leading_hypotheses import leading_hypotheses
from simulator.report import charts
from simulator.report.elements import Answer, Figure, Section, plain_table
from simulator.report.facets import facets
from simulator.report.leaders import MODERATOR, leaders_parts

_EPISODES_DRAWN = 6
_LINES_DRAWN = 25
_ROUNDS_EITHER_SIDE = 10
_LEADER_LINE: dict[str, Any] = {"color": charts.COLOURS[1], "linewidth": 1.7, "zorder": 3}
_OTHER_LINE: dict[str, Any] = {"color": charts.COLOURS[0], "linewidth": 0.7, "zorder": 2}


def tested_hypotheses(frame: Frame) -> pa.Table:
    """Return the finished episodes' rows of `hypotheses`, each with its episode's position as `at`."""
    columns = ["episode", "seat", "depth", "target", "round", "hypothesis", "value", "validated"]
    rows = frame.read("hypotheses", columns)
    rows = rows.set_column(1, "seat", rows["seat"].fill_null(MODERATOR))
    rows = rows.set_column(2, "depth", rows["depth"].fill_null(1))
    at = frame.episode_of(rows)
    return rows.drop_columns("episode").append_column("at", [at]).filter(np.append(frame.ok & frame.in_turn, False)[at])


def hypotheses_section(frame: Frame) -> Section:
    if not (rows := tested_hypotheses(frame)).num_rows:
        return Section()
    players = rows.filter(pc.field("seat") != MODERATOR)
    firsts = players.filter(pc.field("validated")).group_by(["at", "seat"]).aggregate([("round", "min")])
    holders = len(players.group_by(["at", "seat"]).aggregate([]))
    leaders = leading_hypotheses(rows)
    leading, table = leaders_parts(frame, leaders)
    figures = [table, _values_figure(frame, rows, leaders)]
    if not holders:
        return Section([leading], figures)
    tested = f"Of {wording.counted(holders, 'player')} that tested hypotheses"
    sentences = [f"{tested}, {len(firsts) or 'none'} had one validated at some point."]
    if firsts.num_rows:
        ends = leaders.filter(pc.field("validated") & (pc.field("seat") != MODERATOR))
        kept = len(ends.group_by(["at", "seat"]).aggregate([]))
        sentences[0] += (
            f" At the end, {kept or 'none'} had one. The {'median ' if len(firsts) > 1 else ''}first validation came "
            f"in round {np.median(floats(firsts['round_min'])) + 1:g}."
        )
        figure, changes = _reward_figure(frame, firsts)
        figures, sentences = [*figures, figure], sentences + changes
    return Section([leading, Answer("Did the hypotheses hold, and did that pay?", sentences)], figures)


def _values_figure(frame: Frame, rows: pa.Table, leaders: pa.Table) -> Figure:
    with_rows = np.unique(rows["at"].to_numpy())
    # The first episode of each arm, then the second, and so on.
    ranks = np.concatenate([np.arange(len(own)) for own in group_positions(frame.arm[with_rows]).values()])
    in_turn = with_rows[np.argsort(ranks, kind="stable")]
    firsts = in_turn[: max(int((ranks == 0).sum()), _EPISODES_DRAWN)]
    chosen = firsts[:: max(len(firsts) // _EPISODES_DRAWN, 1)][:_EPISODES_DRAWN]
    histories = [_first_holder_rows(rows.filter(pc.field("at") == at)) for at in chosen]
    titles = [f"{frame.episodes['episode'][at].as_py()[:8]}: {frame.arms[frame.arm[at]].name}" for at in chosen]
    figure, axes = charts.panels(titles, "round", "value")
    table = []
    for ax, at, history in zip(axes, chosen, histories, strict=True):
        lines: dict[int, dict[int, float]] = defaultdict(dict)
        for row in history:
            lines[row["hypothesis"]][row["round"] + 1] = row["value"]
        leader = _first_holder_rows(leaders.filter(pc.field("at") == at))[0]
        winner, episode = leader["hypothesis"], frame.episodes["episode"][at].as_py()[:8]
        for number in sorted(lines, key=lambda number: (number != winner, -len(lines[number])))[:_LINES_DRAWN]:
            _draw_values(ax, lines[number], number == winner)
            table += [
                {"episode": episode, "hypothesis": number, "round": x, "value": y} for x, y in lines[number].items()
            ]
        if leader["first"] is not None:
            _mark_validation(ax, leader["first"] + 1)
        ax.set_ylim(-1.05, 1.05)
        charts.use_integer_ticks(ax)
    caption = (
        f"Drawn are {len(chosen)} of the {len(with_rows):,} episodes with hypotheses, each for its first holder and "
        f"target, and up to {_LINES_DRAWN} of the longest-lived. 1 is always right of late, and -1 always wrong. "
        "A line breaks where its hypothesis was not tested."
    )
    return Figure("Hypothesis values over time", caption, charts.as_svg(figure), plain_table(table))


def _draw_values(axes: Axes, values: dict[int, float], is_leader: bool) -> None:
    rounds = sorted({*values, *(number + 1 for number in values)})[:-1]
    # A value with no neighbour makes no line, so it needs a mark.
    marked = [len(values) < 40 or not (number - 1 in values or number + 1 in values) for number in rounds]
    label = charts.legend_name("the leader at the end" if is_leader else "other hypotheses")
    look, ys = _LEADER_LINE if is_leader else _OTHER_LINE, [values.get(number, np.nan) for number in rounds]
    axes.plot(rounds, ys, marker=".", markersize=3, markevery=marked, label=label, **look)


def _mark_validation(axes: Axes, x: float) -> None:
    axes.axvline(x, color=charts.COLOURS[6], linestyle="--", label=charts.legend_name("validation"))


def _first_holder_rows(rows: pa.Table) -> list[dict[str, Any]]:
    holder = ("seat", "target", "depth")
    found = rows.sort_by([(key, "ascending") for key in (*holder, "round")]).to_pylist()
    return [row for row in found if all(row[key] == found[0][key] for key in holder)]


def _reward_figure(frame: Frame, firsts: pa.Table) -> tuple[Figure, list[str]]:
    moves = frame.read("moves", ["episode", "round", "seat", "payoff"]).filter(pc.field("payoff").is_valid())
    moves = moves.append_column("at", [frame.episode_of(moves)]).join(firsts, ["at", "seat"], join_type="inner")
    episode, reward = moves["at"].to_numpy(), floats(moves["payoff"])
    offset = (moves["round"].to_numpy() - moves["round_min"].to_numpy()).astype(np.int64)
    found = facets(frame, np.bincount(episode, minlength=len(frame)) > 0)
    figure, axes = charts.panels(list(found.panels), "rounds since the first validation", "reward in the round")
    sentences, table = [], []
    for ax, (game, panel) in zip(axes, found.panels.items(), strict=True):
        for series in panel:
            rows = np.flatnonzero(np.isin(episode, series.episodes) & (np.abs(offset) <= _ROUNDS_EITHER_SIDE))
            units = frame.units(episode[rows])[0]
            steps = {step: estimate(reward[rows[at]], units[at]) for step, at in group_positions(offset[rows]).items()}
            ends = reward.min(), reward.max()
            drawn = charts.curve(ax, list(steps), steps.values(), series.name, series.colour, ends)
            table += [{"game": game} | row for row in drawn]
        _mark_validation(ax, 0.5)
        charts.use_integer_ticks(ax)
        own = np.isin(episode, np.concatenate([series.episodes for series in panel]))
        before, after = reward[own & (offset <= 0)], reward[own & (offset > 0)]
        if len(before) and len(after):
            figures = wording.format_number(float(before.mean())), wording.format_number(float(after.mean()))
            sentences.append(f"In {game} their reward a round was {figures[0]} until then, and {figures[1]} after.")
    caption = (
        "With 95% intervals, cut to the rewards seen. It describes, and proves no cause: validation follows rounds "
        f"that were predicted well.{found.note}"
    )
    shown = Figure(
        "Reward before and after validation", caption, charts.as_svg(figure), plain_table(table) if table else None
    )
    return shown, sentences[:3]
