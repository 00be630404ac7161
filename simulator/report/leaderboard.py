"""The report's section on a round robin."""

from collections.abc import Iterator

import pyarrow as pa

from simulator.analysis import wording
from simulator.analysis.frame import Frame
from simulator.analysis.leaderboard import Leaderboard, leaderboard
from simulator.report import charts
from simulator.report.elements import Answer, Figure, ReportTable, Section, even_texts, matrix_cells
from simulator.report.leaderboard_text import LEGEND, caveats, games_phrase, standings_cells

_MOST_CHARTED = 30
_MOST_IN_ANSWER = 12
# The sentence above the table has the leader's interval, and the chart has all of them.
_ANSWER_COLUMNS = (0, 1, 3, 4, 5, 6)
_DUELS = "A duel is one seed played in both seats. A margin is in standard deviations of the payoffs."
_PAIR_TABLES = {"won": "Share of duels won", "drawn": "Share of duels drawn", "margin": "Mean margin"}


def leaderboard_section(frame: Frame) -> Section:
    if not (board := leaderboard(frame)):
        return Section()
    rows, is_one_game = board.standings.to_pylist(), len({arm.scenario for arm in frame.arms}) == 1
    if is_one_game and len(rows) == 2 and "moderator" in frame.axes.varying:
        return Section()  # Two players that swap seats are a moderator's test bed, and no tournament.
    leaders = [row["agent"] for row in rows if row["rating"] == rows[0]["rating"]]
    verb = "has" if len(leaders) == 1 else "tie for"
    top = rows[0]
    interval = "" if top["low"] is None else f" (95% interval {round(top['low'])} to {round(top['high'])})"
    winners = f"{wording.listed(leaders)} {verb} the highest rating, {round(top['rating'])}{interval}"
    sentences = [f"In {games_phrase(board)}, {winners}.", *caveats(board), _DUELS]
    if len(rows) > _MOST_IN_ANSWER:
        sentences.append(f"These are the first {_MOST_IN_ANSWER} of {len(rows)} agents.")
    points = [charts.Point(row["agent"], "", row["rating"], row["low"], row["high"]) for row in rows[:_MOST_CHARTED]]
    costs = ["cost (USD)", *even_texts(board.standings["cost"].to_pylist())]
    cells = [[*row[:-1], cost] for row, cost in zip(standings_cells(board), costs, strict=True)]
    chart = charts.intervals(points, "rating", [""])
    standings = Figure(f"Ratings in {games_phrase(board)}", LEGEND, chart, ReportTable(cells, board.standings))
    question = "Which agent won the tournament?" if is_one_game else "Which agent is strongest across the games?"
    answer = Answer(question, sentences, [[row[at] for at in _ANSWER_COLUMNS] for row in cells[: _MOST_IN_ANSWER + 1]])
    return Section([answer], [standings, *_pair_figures(board)])


def _pair_figures(board: Leaderboard) -> Iterator[Figure]:
    agents = board.standings["agent"].to_pylist()
    pooled = board.pairs.group_by(["agent", "opponent"], use_threads=False)
    means = pooled.aggregate([(name, "mean") for name in _PAIR_TABLES]).to_pylist()
    for name, title in _PAIR_TABLES.items():
        values = {(row["agent"], row["opponent"]): row[f"{name}_mean"] for row in means}
        cells = matrix_cells(values, agents, agents)
        data: pa.Table = board.pairs.select(["game", "agent", "opponent", "duels", name])
        caption = "The row against the column" + (", in standard deviations of payoff." if name == "margin" else ".")
        caption += " Every game weighs the same, and the CSV has each apart." if len(board.games) > 1 else ""
        chart = charts.heat_map(values, agents, agents, ("agent", "opponent", title.lower()))
        yield Figure(title, caption, chart, ReportTable(cells, data))
