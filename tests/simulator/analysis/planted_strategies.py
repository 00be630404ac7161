"""Subjects who follow known strategies, written here without the rule language, and what `explain` makes of them."""

import numpy as np
import pyarrow as pa

from actors.minds.rule_language.terms import RuleGame
from actors.minds.strategies.library import library, strategy_named
from actors.minds.strategies.recording import Recording, prescribe
from simulator.analysis.strategies.explanation import Explained
from simulator.analysis.strategies.recordings import RecordedPlay

ACTIONS = ("cooperate", "defect")
DILEMMA = RuleGame(ACTIONS, ACTIONS, (((3, 3), (0, 5)), ((5, 0), (1, 1))))
# Whether each defects, given its own and the other's earlier defections.
PLAYERS = {
    "always-defect": lambda own, other: True,
    "always-cooperate": lambda own, other: False,
    "grim": lambda own, other: any(own) or any(other),
    "tit-for-tat": lambda own, other: other[-1:] == [1],
    "win-stay-lose-shift": lambda own, other: own[-1:] != other[-1:],
    "tit-for-two-tats": lambda own, other: other[-2:] == [1, 1],
    "suspicious-tit-for-tat": lambda own, other: other[-1:] != [0],
    "two-tits-for-tat": lambda own, other: any(other[-2:]),
    "false-cooperator": lambda own, other: bool(own),
    "alternator": lambda own, other: len(own) % 2,
    "random": None,
}


def planted_rows(groups, rounds, matches=1, error=0.0, defection=0.5, seed=0):
    """Yield (group, subject, match, round, action, other's action). `groups` lists each one's subjects' strategies.

    `error` is one rate or several to draw from, and `defection` is the opponents' chance to defect.
    """
    rng = np.random.default_rng(seed)
    subjects = [(group, name) for group, names in enumerate(groups) for name in names]
    for subject, (group, name) in enumerate(subjects):
        rate = rng.choice(np.ravel(error)) if PLAYERS[name] else 0.5
        for match in range(matches):
            own, other = [], []
            for number, (slip, move) in enumerate((rng.random((rounds, 2)) < [rate, defection]).tolist()):
                own.append(int(bool(PLAYERS[name] and PLAYERS[name](own, other)) != slip))
                other.append(int(move))
                yield group, subject, match, number, own[-1], other[-1]


def explained(groups, names=(), session_size=0, **design):
    group, subject, _, number, action, other = np.array(list(planted_rows(groups, **design))).T
    recording = Recording([DILEMMA], 0 * subject, subject, number, action, other, action)
    labels = group[number == 0].astype(str)
    seats = pa.table({"subject": subject[number == 0].astype(str), "group": labels, "published_group": labels})
    seats = seats.append_column("session", pa.array(subject[number == 0] // session_size if session_size else labels))
    play = RecordedPlay(recording, seats, np.cumsum(number == 0) - 1)
    strategies = [strategy_named(name, [DILEMMA]) for name in names] or library([DILEMMA])
    found = Explained(play, strategies, prescribe(recording, strategies), bool(names), {})
    return found.subjects().to_pylist(), found.shares().to_pylist()


def random_mixes(count, size, seed, names=tuple(PLAYERS)):
    """Return each group's true shares, of one to five strategies, and its subjects' strategies."""
    rng = np.random.default_rng(seed)
    chosen = [rng.choice(names, rng.integers(1, 6), replace=False).tolist() for _ in range(count)]
    shares = [dict(zip(each, rng.dirichlet([2] * len(each)), strict=True)) for each in chosen]
    return shares, [rng.choice(list(each), size, p=list(each.values())).tolist() for each in shares]


def claims(subjects, groups):
    """Return each stated probability, and whether it was of the planted strategy."""
    truth = [name for names in groups for name in names]
    rows = [row for row in subjects if row["rule"]]
    return np.array([(row["probability"], row["strategy"] == truth[int(row["subject"])]) for row in rows])


def covered(shares, truth):
    """Return whether each planted share lies in its interval, or if it is not listed, within that of the others."""
    rows = {(int(row["group"]), row["strategy"]): row for row in shares}
    unlisted = [{"low": 0, "high": rows.get((g, "other strategies"), {"high": 0})["high"]} for g in range(len(truth))]
    found = [(rows.get((g, name), unlisted[g]), share) for g, own in enumerate(truth) for name, share in own.items()]
    return [row["low"] <= round(share, 9) <= row["high"] for row, share in found]
