"""The leaderboard as plain text that fits one screen."""

from collections.abc import Iterator

from simulator.analysis import wording
from simulator.analysis.intervals import MIN_UNITS
from simulator.analysis.leaderboard import Leaderboard
from simulator.analysis.summary import Summary
from simulator.ui.terminal import columns, figure, one_line, wrapped

LEGEND = (
    "A duel is one seed played twice, with the seats swapped. Ratings are on Elo's scale, margins are in standard "
    "deviations of a game's payoffs, and the score is the mean payoff from a seat's lowest (0) to its highest (1). "
    "Tokens and cost are for one episode."
)
_MOST_AGENTS = 20
_MOST_GAMES_NAMED = 6
_TOTALS = ("episodes", "failed", "unfinished", "retried", "fallback_moves", "missing_messages", "calls")


def leaderboard_text(board: Leaderboard, summary: Summary) -> str:
    totals = {name: int(sum(values.get(name) or 0 for values in summary.values())) for name in _TOTALS}
    counts = ", ".join(f"{name.replace('_', ' ')} {count:,}" for name, count in totals.items() if count)
    cells = [[one_line(cell) for cell in row] for row in standings_cells(board)[: _MOST_AGENTS + 1]]
    hidden = board.standings.num_rows - _MOST_AGENTS
    more = [f"The report has the other {hidden} agents."] if hidden > 0 else []
    notes = " ".join([*more, LEGEND, *caveats(board)])
    return "\n".join(
        [wrapped(f"Standings in {games_phrase(board)}"), columns(cells), "", wrapped(notes), f"In all: {counts}."]
    )


def games_phrase(board: Leaderboard) -> str:
    games = board.games
    return wording.listed(games) if len(games) <= _MOST_GAMES_NAMED else f"{len(games)} games"


def standings_cells(board: Leaderboard) -> list[list[str]]:
    cells = [["agent", "rating", "95% interval", "won", "drawn", "margin", "score", "tokens", "cost (USD)"]]
    for row in board.standings.to_pylist():
        interval = "-" if row["low"] is None else f"{round(row['low'])} to {round(row['high'])}"
        shares = (f"{row[name]:.0%}" for name in ("won", "drawn"))
        tokens = figure(None if row["tokens"] is None else round(row["tokens"]))
        measured = (f"{round(row['margin'], 2) + 0.0:+.2f}", f"{row['score']:.2f}", tokens, figure(row["cost"]))
        cells.append([row["agent"], str(round(row["rating"])), interval, *shares, *measured])
    return cells


def caveats(board: Leaderboard) -> Iterator[str]:
    if board.seeds < MIN_UNITS:
        yield f"With {wording.counted(board.seeds, board.unit)}, there are too few to tell agents apart."
    if not board.is_competitive:
        yield "Not every game is zero-sum. The rating rewards beating the opponent, and the score earning much."
    if missing := wording.missing_phrase(board.missing._replace(repeated=0)):
        yield f"The intervals allow for what is missing from the episodes: {missing}."
    if board.left_out:
        yield (
            f"It leaves out {wording.counted(board.left_out, 'episode')}: those of a duel that did not finish, or of a "
            "game in which some pair finished none."
        )
