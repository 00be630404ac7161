"""The table `predictions`, and its scores beside those of a simple baseline."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from actors.minds.strategies.recording import UNKNOWN
from simulator.analysis.frame import Floats
from simulator.analysis.strategies.recordings import RecordedPlay
from simulator.analysis.strategies.stored import SCHEMAS, PredictionScore


def prediction_table(play: RecordedPlay, probabilities: Floats) -> pa.Table:
    """Return a row for each move that was the subject's own choice."""
    recording = play.recording
    rows, names = np.flatnonzero(recording.action != UNKNOWN), pa.array(recording.games[0].theirs)
    keys = names.take(np.tile(np.arange(len(names)), len(rows)))
    by_action = pa.MapArray.from_arrays(np.arange(len(rows) + 1) * len(names), keys, probabilities[rows].ravel())
    seats = play.seats.take(play.seat_of[rows])
    columns = {name: seats[name] for name in ("subject", "episode", "seat", "fold")}
    moves = {"round": recording.round[rows], "action": names.take(recording.action[rows]), "probabilities": by_action}
    return pa.table(columns | moves, SCHEMAS["predictions"])


def from_last_round(play: RecordedPlay) -> Floats:
    """Predict each move by what the subjects of other folds did after the same two moves, or at the start."""
    recording, folds, game = play.recording, play.folds, play.recording.games[0]
    cell = (recording.played + 1) * (len(game.mine) + 1) + recording.other_action + 1
    last, is_known = np.where(recording.round == 0, 0, np.roll(cell, 1)), recording.action != UNKNOWN
    counts = np.zeros((folds.max() + 1, last.max() + 1, len(game.theirs)))
    np.add.at(counts, (folds[is_known], last[is_known], recording.action[is_known]), 1)
    elsewhere = counts.sum(axis=0) - counts + 0.5
    probabilities: Floats = (elsewhere / elsewhere.sum(axis=2, keepdims=True))[folds, last]
    return probabilities


def score(predictor: str, plays: Sequence[RecordedPlay], predictions: Sequence[Floats]) -> PredictionScore:
    """Score a predictor over several recordings. A tie for the likeliest move counts as a guess among those."""
    moves, hits, loss = 0, 0.0, 0.0
    for play, probabilities in zip(plays, predictions, strict=True):
        rows = np.flatnonzero(play.recording.action != UNKNOWN)
        made = (rows, play.recording.action[rows])
        is_likeliest = np.isclose(probabilities, probabilities.max(axis=1, keepdims=True))
        moves += len(rows)
        hits += float((is_likeliest[made] / is_likeliest[rows].sum(axis=1)).sum())
        loss -= float(np.log(probabilities[made]).sum())
    return PredictionScore(predictor, moves, hits / moves, loss / moves)
