"""What a population's prior gains `rule-mind` and `hm.rules`, against clones of people whom it was not fitted to.

    python -m benchmarks.priors runs/dal-bo-frechette --seeds 40
    python -m benchmarks.priors runs/nay --conditions AM18,BR1,KS5 --seeds 40
    python -m benchmarks.priors runs/brockbank --seeds 8
    python -m benchmarks.priors runs/dal-bo-frechette --seeds 10 --hm

Each folder is a log that `mindmeet import` made. For each fold, the prior is fitted to the other folds and the
clones to that fold alone, and every player meets the same clones on the same seeds, in each condition's game.
In a dilemma the figure is the payoff a round, where mutual defection is 0 and mutual cooperation 1. In
rock-paper-scissors it is the share of rounds won less the share lost. Intervals are over the folds' means.

With --hm, a scripted stand-in takes the place of hm's model. It proposes no rule and moves at random, so this
shows only the machinery: how often the likeliest rule that the search had seeded named the clone's next move.
"""

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
from scipy import stats

import mindmeet
from actors.minds.rule_language.terms import RuleGame
from actors.minds.strategies.fitting import fit
from actors.minds.strategies.library import library
from actors.minds.strategies.recording import Recording, prescribe
from actors.minds.strategies.storage import encode_populations
from simulator.analysis.frame import Frame
from simulator.analysis.reading.run_data import open_folders
from simulator.analysis.strategies.recordings import recorded_play
from tests.server import Server

# By name, a player and its settings. The first has the prior.
Players = dict[str, tuple[str, dict[str, Any]]]


def fits(folder: Path, conditions: list[str], scratch: Path) -> Iterator[tuple[list[RuleGame], Path, Path]]:
    """Yield for each fold the games that it played, a fit to the other folds, and a fit to that fold."""
    (play,), _ = recorded_play(Frame(open_folders([folder])), "condition")
    groups = play.seats["group"].to_numpy()[play.seat_of]
    is_kept = np.isin(groups, conditions) if conditions else np.ones(len(groups), bool)
    kept, folds = play.recording.select(is_kept), play.folds[is_kept]
    used, game = np.unique(kept.game, return_inverse=True)
    people = Recording([kept.games[place] for place in used], game, *kept[2:])
    strategies = library(people.games)
    prescribed = prescribe(people, strategies)
    for fold in np.unique(folds).tolist():
        files = scratch / f"others{fold}.json", scratch / f"own{fold}.json"
        for file, rows in zip(files, (folds != fold, folds == fold), strict=True):
            population = fit(people.select(rows), prescribed._replace(codes=prescribed.codes[rows]), strategies)
            file.write_bytes(encode_populations([population]))
        yield [people.games[place] for place in np.unique(game[folds == fold])], *files


def game_settings(game: RuleGame) -> dict[str, Any]:
    length = {"continuation": game.continuation} if game.continuation else {"rounds": game.rounds}
    settings = {"payoffs": game.payoffs, "actions": game.mine, "noise": game.noise}
    return settings | length | {"talk_rounds": 0, "ratings": "none"}


def payoff(results: mindmeet.Results, game: RuleGame) -> float:
    earned = [move.payoff for episode in results for move in episode.moves if move.seat == 0]
    alike = [game.payoffs[move][move][0] for move in range(len(game.mine))]
    if len(alike) == 3:
        return float(np.sign(np.array(earned) - alike[0]).mean())
    return (fmean(earned) - min(alike)) / (max(alike) - min(alike))


def rule_hits(results: mindmeet.Results, game: RuleGame) -> float:
    """Return the share of moves after the first that the search's likeliest rule named. Its row comes first."""
    hits = moves = 0
    for episode in results:
        scored = [row for row in episode.hypotheses if row.seat == 0 and row.rule and row.correct is not None]
        hits += sum({row.round: row.correct for row in reversed(scored)}.values())
        moves += max(move.round for move in episode.moves)
    return hits / moves


def bots(game: RuleGame, prior: Path) -> Players:
    others = ["roshambo/greenberg"] if len(game.mine) == 3 else ["tit-for-tat", "grim", "always-defect"]
    minds: Players = {
        "rule-mind, prior": ("rule-mind", {"prior": prior}),
        "rule-mind": ("rule-mind", {"prior": "none"}),
    }
    return minds | {name: (name, {}) for name in others}


def seeded(prior: Path, server: Server) -> Players:
    settings = {"model": "openai/scripted", "model.base_url": server.url, "hm.rules": True, "hm.seed_rules": 3}
    return {"hm.rules, prior": ("hm", settings | {"hm.prior": prior}), "hm.rules": ("hm", settings)}


def interval(by_fold: np.ndarray, sign: str = " ") -> str:
    mean, margin = by_fold.mean(), stats.t.ppf(0.975, len(by_fold) - 1) * stats.sem(by_fold)
    return f"{mean:{sign}.3f} ({mean - margin:{sign}.3f} to {mean + margin:{sign}.3f})"


def compare(given: argparse.Namespace, scratch: Path, server: Server | None) -> None:
    figures: dict[str, list[float]] = {}
    for fold, (games, prior, clones) in enumerate(fits(given.folder, given.conditions, scratch)):
        seeds = range(fold * given.seeds, (fold + 1) * given.seeds)
        for name, (player, settings) in (seeded(prior, server) if server else bots(games[0], prior)).items():
            by_game = []
            for game in games:
                cast = {"players": [player, f"clone/{clones}"], "set": game_settings(game) | settings}
                study = mindmeet.Study(scenario="matrix", seeds=seeds, **cast)
                results = mindmeet.run(study, tempfile.mkdtemp(dir=scratch), runtime="inline", progress=False)
                if failed := [episode.error for episode in results if episode.error]:
                    raise RuntimeError(failed[0])
                by_game.append((rule_hits if server else payoff)(results, game))
            figures.setdefault(name, []).append(fmean(by_game))
    first, *_ = by_player = np.array(list(figures.values()))
    print(f"{given.folder.name}: {len(first)} folds, {given.seeds} seeds in each")
    for name, by_fold in zip(figures, by_player, strict=True):
        gain = f"   the first's lead: {interval(first - by_fold, '+')}" if name != next(iter(figures)) else ""
        print(f"{name:20} {interval(by_fold)}{gain}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--conditions", type=lambda text: text.split(","), default=[], help="by default, all")
    parser.add_argument("--seeds", type=int, default=40, help="episodes for each fold, condition and player")
    parser.add_argument("--hm", action="store_true", help="measure hm.rules, with a stand-in for its model")
    arguments = parser.parse_args()
    stand_in = Server() if arguments.hm else None
    if stand_in:
        stand_in.script = lambda call: call.fitting(rule="none")
    with tempfile.TemporaryDirectory() as temporary:
        compare(arguments, Path(temporary), stand_in)
    if stand_in:
        stand_in.close()
