"""How well `explain` predicts held-out subjects, beside gradient boosting on the same folds.

python -m benchmarks.recorded_play FOLDER [LOG ...]

FOLDER holds each LOG.csv, with a column `fold`, and its LOG.games.json. It also holds baselines.py, whose `boosting`
is the black box. Times are CPU seconds on one thread, without imports or reading.
"""

import json
import runpy
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import threadpoolctl

import mindmeet
from actors.minds.strategies.fitting import predict_held_out
from actors.minds.strategies.library import library
from actors.minds.strategies.recording import UNKNOWN, prescribe
from simulator.analysis.frame import Frame
from simulator.analysis.reading.run_data import open_folders
from simulator.analysis.strategies.recordings import recorded_play


def timed(work, *arguments):
    start = time.process_time()
    return work(*arguments), time.process_time() - start


def boosting(baselines, log):
    """Return the loss of each subject's moves in all, their number, and the seconds."""
    rows = pd.read_csv(log, low_memory=False, dtype={"subject": str})
    moves = baselines["Log"](rows.assign(played=rows.get("played")), json.loads(games_of(log).read_text()))
    chances, seconds = timed(baselines["boosting"], moves)
    known = moves.y >= 0
    losses = pd.Series(-np.log(chances[known, moves.y[known]])).groupby(moves.subject[known])
    return losses.sum(), losses.size(), seconds


def games_of(log):
    return log.with_suffix(".games.json")


def predict(recording, folds):
    strategies = library(recording.games)
    return predict_held_out(recording, prescribe(recording, strategies), strategies, folds)


def shuffled_loss(recording, folds):
    """Return the loss when the subjects' moves are dealt out anew, and that of knowing only each move's share."""
    order = np.random.default_rng(0).permutation(len(folds))
    action = recording.action[order]
    chances = predict(recording._replace(action=action, played=recording.played[order]), folds)
    known = action != UNKNOWN
    shares = np.bincount(action[known]) / known.sum()
    return -np.log(chances[known, action[known]]).mean(), -(shares * np.log(shares)).sum()


def measure(baselines, log, out):
    mindmeet.import_log(log, out, game="matrix")
    results, explaining = timed(mindmeet.explain, out)
    rows = results.predictions.to_pandas().dropna(subset="action")
    chances = [dict(chances)[action] for chances, action in zip(rows.probabilities, rows.action, strict=True)]
    ours = pd.Series(-np.log(chances)).groupby(rows.subject.to_numpy()).sum()
    theirs, moves, seconds = boosting(baselines, log)
    assert len(rows) == moves.sum()
    gap = (ours - theirs).sum() / moves.sum()
    error = np.sqrt(((ours - theirs - gap * moves) ** 2).sum()) / moves.sum()
    (play,), _ = recorded_play(Frame(open_folders([out])), None)
    _, predicting = timed(predict, play.recording, play.folds)
    shuffled, chance = shuffled_loss(play.recording, play.folds)
    print(
        f"{log.stem:18} loss {ours.sum() / moves.sum():.4f}, boosting {theirs.sum() / moves.sum():.4f}, "
        f"gap {gap:+.4f} ± {1.96 * error:.4f}; time over boosting's {seconds:.2f} s: predicting "
        f"{predicting / seconds:.1f}, all of explain {explaining / seconds:.1f}; "
        f"shuffled {shuffled:.3f}, chance {chance:.3f}",
        flush=True,
    )


def main(folder, *names):
    with mock.patch.object(sys, "argv", sys.argv[:1]):  # It is a script, which would read ours.
        baselines = runpy.run_path(str(Path(folder, "baselines.py")))
    logs = [log for log in sorted(Path(folder).glob("*.csv")) if games_of(log).exists()]
    with tempfile.TemporaryDirectory() as scratch, threadpoolctl.threadpool_limits(1):
        for log in logs:
            if not names or log.stem in names:
                measure(baselines, log, Path(scratch, log.stem))


if __name__ == "__main__":
    main(*sys.argv[1:]) if sys.argv[1:] else sys.exit(__doc__)
