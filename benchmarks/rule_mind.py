"""rule-mind's figures. Name the parts to run, or none for all.

python -m benchmarks.rule_mind [throws] [partners] [roshambo] [axelrod] [meltingpot]
"""

import sys
import tempfile
import time
from collections import defaultdict
from statistics import fmean
from typing import Any

import numpy as np
from scipy import stats

from scenarios.meltingpot.scenario import SCENARIOS
from simulator import Results, Study, run
from simulator.study.loading.components import catalogues

SILENT = {"talk_rounds": 0, "ratings": "none"}
AXELROD_ROUNDS = 100
ROSHAMBO_MATCHES = 10


def played(folder: str, **study: Any) -> Results:
    return run(Study(**study), tempfile.mkdtemp(dir=folder), runtime="inline", progress=False)


def throws(folder: str) -> None:
    game = {"scenario": "rock-paper-scissors", "seeds": 20, "set": {"rounds": 300}}
    for bot in [*(f"rps-{number}" for number in range(1, 8)), "random"]:
        seconds = []
        for player in ("random", "rule-mind"):
            started = time.process_time()
            results = played(folder, players=[player, bot], **game)
            seconds.append((time.process_time() - started) / 20)
        wins, lead = (results.means(name).to_pylist()[0] for name in ("wins.seat0", "payoff.seat0"))
        print(
            f"{bot}: wins {wins['mean']:.1%} ({wins['low']:.1%} to {wins['high']:.1%}), lead {lead['mean']:.1f} "
            f"({lead['low']:.1f} to {lead['high']:.1f}); {seconds[1]:.2f} s an episode, "
            f"{seconds[1] / seconds[0]:.1f} times random's"
        )


def partners(folder: str) -> None:
    for rounds in (10, 33, 200):
        means = {}
        for player in ("rule-mind", "tit-for-tat", "grim"):
            sweep = {"players": [[player, f"pd-{number}"] for number in range(10)]}
            results = played(
                folder, scenario="prisoners-dilemma", seeds=20, sweep=sweep, set=SILENT | {"rounds": rounds}
            )
            means[player] = round(fmean(episode.payoffs[0] for episode in results), 1)
        print(f"{rounds} rounds: {means}")


def roshambo(folder: str) -> None:
    """The benchmark of arXiv 2303.03196. rule-mind was developed on the bots at even positions only."""
    bots = list(catalogues("player")["roshambo"].names())
    for agent in ("rule-mind", "roshambo/greenberg"):
        sweep = {"players": [[agent, f"roshambo/{bot}"] for bot in bots]}
        game = {"scenario": "rock-paper-scissors", "set": {"rounds": 1000}, "seeds": ROSHAMBO_MATCHES}
        episodes = played(folder, sweep=sweep, **game).episodes.to_pylist()
        returns = np.zeros((len(bots), ROSHAMBO_MATCHES))
        for row in episodes:
            returns[bots.index(row["players"][1].removeprefix("roshambo/")), row["seed"]] = row["payoffs"][0]
        for part, chosen in (("all", slice(None)), ("even", slice(0, None, 2)), ("odd", slice(1, None, 2))):
            means, by_seed = returns[chosen].mean(axis=1), returns[chosen].mean(axis=0)
            margin = stats.t.ppf(0.975, ROSHAMBO_MATCHES - 1) * stats.sem(by_seed)
            print(
                f"{agent}, {part}: return {means.mean():.1f} ± {margin:.1f}, exploitability {-means.min():.1f} "
                f"({bots[chosen][means.argmin()]}), aggregate {means.mean() + means.min():.1f}",
                flush=True,
            )
        print(f"{agent} against greenberg: {returns[bots.index('greenberg')].mean():.1f}")


def axelrod(folder: str) -> None:
    """Its own matches are played here, and the others' by the library. Nobody plays itself."""
    import axelrod

    field = [strategy() for strategy in axelrod.short_run_time_strategies]
    names = [f"axelrod/{type(strategy).__name__}" for strategy in field]
    game = {"scenario": "prisoners-dilemma", "set": SILENT | {"rounds": AXELROD_ROUNDS}}
    ours, control = (
        list(played(folder, sweep={"players": [[own, name] for name in names]}, **game))
        for own in ("rule-mind", "tit-for-tat")
    )
    ours.sort(key=lambda episode: names.index(episode.players[1]))
    # It should score what the library's own Tit For Tat scores below.
    print(f"our tit-for-tat, as a control: {fmean(each.payoffs[0] for each in control) / AXELROD_ROUNDS:.3f} a round")
    scores = defaultdict(list, {"rule-mind": [episode.payoffs[0] for episode in ours]})
    for index, first in enumerate(field):
        scores[str(first)].append(ours[index].payoffs[1])
        for second in field[index + 1 :]:
            match = axelrod.Match((first.clone(), second.clone()), turns=AXELROD_ROUNDS, seed=index)
            match.play()
            for player, score in zip((first, second), match.final_score(), strict=True):
                scores[str(player)].append(score)
    ranked = sorted(scores, key=lambda name: -fmean(scores[name]))
    for name in dict.fromkeys([*ranked[:3], "rule-mind", "Tit For Tat", "Grudger"]):
        print(f"{ranked.index(name) + 1} of {len(ranked)}: {name}, {fmean(scores[name]) / AXELROD_ROUNDS:.3f} a round")


def meltingpot(folder: str) -> None:
    for name in (name for name in SCENARIOS if "in_the_matrix" in name):
        results = played(folder, scenario=name, players="rule-mind", seeds=5)
        (row,), bots = results.means("reward_per_1200_steps").to_pylist(), next(iter(results)).settings["bots"]
        print(f"{name} ({bots}): {row['mean']:.1f} ({row['low']:.1f} to {row['high']:.1f})", flush=True)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (throws, partners, roshambo, axelrod, meltingpot)}
    with tempfile.TemporaryDirectory() as scratch:
        for chosen in sys.argv[1:] or parts:
            parts[chosen](scratch)
