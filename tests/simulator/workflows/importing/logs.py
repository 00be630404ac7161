"""Small logs, and what an import made of them."""

from collections import defaultdict
from pathlib import Path
from tempfile import mkdtemp

from simulator import import_log

HEADER = "subject,match,round,action,other_action"


def imported(text, game="prisoners-dilemma", **choices):
    """Import a log whose lines are separated by spaces or line ends."""
    Path("log.csv").write_text("\n".join(text.split()) + "\n")
    return import_log("log.csv", mkdtemp(dir="."), game=game, **choices)


def play_of(results):
    """Return each subject's matches in order, as "own choices:what the other played". A missing move is "-"."""
    moves, matches = defaultdict(list), defaultdict(list)
    for move in results.moves.to_pylist():
        moves[move["episode"], move["seat"]].append(move)
    for row in sorted(results.subjects.to_pylist(), key=lambda row: row["match_order"]):
        own, other = (moves[row["episode"], seat] for seat in (row["seat"], 1 - row["seat"]))
        sides = [move["intended"] for move in own], [move["action"] for move in other]
        matches[row["subject"]].append(":".join("".join((name or "-")[0] for name in side) for side in sides))
    return dict(matches)
