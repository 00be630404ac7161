"""Compares clones with people whom they were not fitted to.

    python benchmarks/clones.py runs/dal-bo-frechette runs/fudenberg --seeds 200
    python benchmarks/clones.py runs/brockbank --seeds 30

Each folder is a log that `mindmeet import` made. For each fold, a population is fitted to the other folds, and its
clones play `--seeds` episodes of each condition. In a dilemma they play each other, with the condition's payoffs,
length and noise, and the figure is the share of choices that were to cooperate. In rock-paper-scissors they play
the bots rps-1 to rps-7, which the log's column `opponent` must name as s1 to s7, and it is the share of rounds won.
A clone is not told its opponent. Both sides are pooled over the folds, and each has its standard error.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

import mindmeet
from actors.minds.rule_language.terms import RuleGame
from actors.minds.strategies.fitting import fit
from actors.minds.strategies.library import library
from actors.minds.strategies.recording import UNKNOWN, Recording, prescribe
from actors.minds.strategies.storage import encode_populations
from simulator.analysis.frame import Frame
from simulator.analysis.reading.run_data import open_folders
from simulator.analysis.strategies.recordings import RecordedPlay, recorded_play

TARGET = 0.05


def read(folder: Path, by: str | None) -> RecordedPlay:
    (play,), _ = recorded_play(Frame(open_folders([folder])), by)
    return play


def share(recording: Recording, rows: np.ndarray, units: np.ndarray) -> tuple[float, float]:
    """Return the share of these moves that won, or else cooperated, and its standard error over the units."""
    is_win = (recording.action - recording.other_action) % 3 == 1
    if len(recording.games[0].theirs) == 3:
        hits, rows = is_win, rows & (recording.other_action != UNKNOWN)
    else:
        hits = recording.action == 0
    rows = rows & (recording.action != UNKNOWN)
    mean = hits[rows].mean()
    return mean, np.linalg.norm(np.bincount(units[rows], hits[rows] - mean)) / rows.sum()


def arm(group: str, game: RuleGame, clone: str) -> dict:
    payoffs = [[[own, other] for other, own in row] for row in zip(*game.payoffs, strict=True)]
    length = {"continuation": game.continuation} if game.continuation else {"rounds": game.rounds}
    settings = {"payoffs": payoffs, "actions": game.theirs, "noise": game.noise, "talk_rounds": 0, "ratings": "none"}
    opponent = f"rps-{group.removeprefix('s')}" if len(game.theirs) == 3 else clone
    return {"name": group, "players": [clone, opponent], "set": settings | length}


def compare(folder: Path, seeds: int, scratch: Path) -> None:
    play = read(folder, "condition")
    if has_bots := len(play.recording.games[0].theirs) == 3:
        play = read(folder, "opponent")
    people, groups = play.recording, play.seats["group"].to_numpy()[play.seat_of]
    games = {group: people.games[people.game[groups == group][0]] for group in np.unique(groups)}
    # Conditions that differ in nothing that a game here can state are one condition.
    names = {group: "+".join(g for g in games if games[g] == game) for group, game in games.items()}
    if not has_bots:
        groups, games = np.array([names[group] for group in groups]), {names[g]: game for g, game in games.items()}

    strategies, arms = library(people.games), []
    prescriptions = prescribe(people, strategies)
    for fold in np.unique(play.folds).tolist():
        rows = play.folds != fold
        population = fit(people.select(rows), prescriptions._replace(codes=prescriptions.codes[rows]), strategies)
        (file := scratch / f"{fold}.json").write_bytes(encode_populations([population]))
        arms = [arm(group, game, f"clone/{file}") for group, game in games.items()]
        study = mindmeet.Study(scenario="matrix", arms=arms, seeds=range(fold * seeds, (fold + 1) * seeds))
        mindmeet.run(study, out=scratch / f"fold{fold}", runtime="inline")

    played = [scratch / f"fold{fold}" for fold in np.unique(play.folds)]
    (cloned,), _ = recorded_play(Frame(open_folders(played)), "arm")
    clones, seats = cloned.recording, cloned.seats.take(cloned.seat_of)
    is_clone = seats["seat"].to_numpy() == 0 if has_bots else True
    arm_of = np.array([name.partition(",")[0] for name in seats["group"].to_pylist()])
    episodes = np.unique(seats["episode"].to_numpy(), return_inverse=True)[1]
    print(f"\n{folder.name:18} {'people':>14} {'clones':>14} {'difference':>15}")
    for group in games:
        real, real_error = share(people, groups == group, people.subject)
        own, own_error = share(clones, (arm_of == group) & is_clone, episodes)
        figures = f"{real:7.3f} ±{real_error:.3f} {own:7.3f} ±{own_error:.3f}"
        gap = f"{own - real:+8.3f} ±{np.hypot(real_error, own_error):.3f}"
        print(f"{group:18} {figures} {gap}{'  missed' * bool(abs(own - real) > TARGET)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--seeds", type=int, default=100, help="episodes for each fold and condition")
    given = parser.parse_args()
    for log in given.folders:
        with tempfile.TemporaryDirectory() as temporary:
            compare(log, given.seeds, Path(temporary))
