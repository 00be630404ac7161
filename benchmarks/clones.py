"""Compares clones with people whom they were not fitted to.

    python benchmarks/clones.py runs/dal-bo-frechette runs/fudenberg --seeds 200
    python benchmarks/clones.py runs/brockbank --seeds 30

Each folder is a log that `mindmeet import` made. For each fold, a population is fitted to the other folds, and its
clones play `--seeds` episodes of each condition. In a dilemma they play each other, with the condition's payoffs,
length and noise, and the figure is the share of choices that were to cooperate. In rock-paper-scissors they play
the bots rps-1 to rps-7, which the log's column `opponent` must name as s1 to s7, and it is the share of rounds won.
A clone is not told its opponent. Both sides are pooled over the folds, and each has its standard error.

The figures are given over all moves, and then like for like. The two differ where some subjects played more matches
than others, or where the log's matches were not as long as their chance of going on would make them.
"""

import argparse
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

import mindmeet
from actors.minds.rule_language.terms import RuleGame
from actors.minds.strategies.fitting import fit
from actors.minds.strategies.library import library
from actors.minds.strategies.recording import UNKNOWN, Recording, prescribe
from actors.minds.strategies.storage import encode_populations
from simulator.analysis.frame import Frame
from simulator.analysis.reading.run_data import open_folders
from simulator.analysis.strategies.recordings import RecordedPlay, numbered, recorded_play

TARGET = 0.05


def read(folder: Path, by: str | None) -> RecordedPlay:
    (play,), _ = recorded_play(Frame(open_folders([folder])), by)
    return play


class Moves(NamedTuple):
    """Some choices: whether each won or else cooperated, its round, its independent unit, and its weight."""

    hit: np.ndarray
    round: np.ndarray
    unit: np.ndarray
    weight: np.ndarray

    def share(self) -> tuple[float, float]:
        """Return the weighted share of hits, and its standard error."""
        mean = np.average(self.hit, weights=self.weight)
        return mean, np.linalg.norm(np.bincount(self.unit, self.weight * (self.hit - mean))) / self.weight.sum()


def moves_of(recording: Recording, rows: np.ndarray, units: np.ndarray) -> Moves:
    hit, rows = recording.action == 0, rows & (recording.action != UNKNOWN)
    if len(recording.games[0].theirs) == 3:
        hit, rows = (recording.action - recording.other_action) % 3 == 1, rows & (recording.other_action != UNKNOWN)
    return Moves(hit[rows], recording.round[rows], units[rows], np.ones(rows.sum()))


def like_for_like(people: Moves, clones: Moves) -> tuple[Moves, Moves]:
    """Weigh the subjects alike, as clones are drawn, and give the clones' rounds the weights that the log's have."""
    weight = 1 / np.bincount(people.unit, people.round == 0).clip(1)[people.unit]
    by_round = np.bincount(people.round, weight, minlength=clones.round.max() + 1)
    own = by_round[clones.round] / np.bincount(clones.round)[clones.round]
    return people._replace(weight=weight), clones._replace(weight=own)


def figures(people: Moves, clones: Moves) -> str:
    (real, real_error), (own, own_error) = people.share(), clones.share()
    verdict = "missed" if abs(own - real) > TARGET else ""
    return f"{real:.3f} ±{real_error:.3f}  {own:.3f} ±{own_error:.3f}  {own - real:+.3f} {verdict:6}"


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
    places = {group: int(people.game[groups == group][0]) for group in np.unique(groups)}

    strategies, cloned = library(people.games), {group: [] for group in places}
    prescriptions = prescribe(people, strategies)
    for fold in np.unique(play.folds).tolist():
        rows = play.folds != fold
        population = fit(people.select(rows), prescriptions._replace(codes=prescriptions.codes[rows]), strategies)
        assert population.games == list(people.games), "every condition needs subjects outside each fold"
        arms = []
        for group, place in places.items():
            # Two conditions may have the same game, so each is given its own subjects.
            own = population.with_subjects([each for each in population.subjects if each.game == place])
            (file := scratch / f"{fold}-{len(arms)}.json").write_bytes(encode_populations([own]))
            arms.append(arm(group, people.games[place], f"clone/{file}"))
        study = mindmeet.Study(scenario="matrix", arms=arms, seeds=range(fold * seeds, (fold + 1) * seeds))
        mindmeet.run(study, out=scratch / f"fold{fold}", runtime="inline")
        played = read(scratch / f"fold{fold}", "arm")
        seats = played.seats.take(played.seat_of)
        is_clone = (seats["seat"].to_numpy() == 0) | (not has_bots)
        episodes = numbered(seats["episode"]) + fold * seeds * len(arms)
        for group, parts in cloned.items():
            parts.append(moves_of(played.recording, is_clone & (seats["group"].to_numpy() == group), episodes))

    print(f"\n{folder.name:18} {'all moves: people, clones':43} like for like: people, clones")
    for group, parts in cloned.items():
        pair = moves_of(people, groups == group, people.subject), Moves(*map(np.concatenate, zip(*parts, strict=True)))
        print(f"{group:18} {figures(*pair)}   {figures(*like_for_like(*pair))}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--seeds", type=int, default=100, help="episodes for each fold and condition")
    given = parser.parse_args()
    for log in given.folders:
        with tempfile.TemporaryDirectory() as temporary:
            compare(log, given.seeds, Path(temporary))
