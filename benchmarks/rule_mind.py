"""rule-mind's figures. Name the parts to run, or none for all.

python -m benchmarks.rule_mind [throws] [partners] [axelrod] [meltingpot]
"""

import sys
import tempfile
import time
from collections import defaultdict
from statistics import fmean
from typing import Any

from actors import Ask, Player
from scenarios.meltingpot.catalogue import SCENARIOS
from simulator import Results, Study, run

SILENT = {"talk_rounds": 0, "ratings": "none"}
AXELROD_ROUNDS = 100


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


class FromAxelrod(Player):
    number: int = 0

    async def start(self) -> None:
        import axelrod

        self.own, self.other = axelrod.short_run_time_strategies[self.number](), axelrod.Player()
        self.own.set_match_attributes(length=self.rules.rounds, game=axelrod.Game())
        self.own.set_seed(self.rng.randrange(2**31))
        self.actions = {"cooperate": axelrod.Action.C, "defect": axelrod.Action.D}

    async def act(self, ask: Ask) -> str:
        view = self.view(ask)
        if view.mine:
            mine, theirs = self.actions[view.mine[-1]], self.actions[view.theirs[-1]]
            self.own.update_history(mine, theirs)
            self.other.update_history(theirs, mine)
        return "cooperate" if self.own.strategy(self.other) == self.actions["cooperate"] else "defect"


def axelrod(folder: str) -> None:
    """Its own matches are played here, and the others' by the library. Nobody plays itself."""
    import axelrod

    field = [strategy() for strategy in axelrod.short_run_time_strategies]
    settings, sweep = SILENT | {"rounds": AXELROD_ROUNDS}, {"number": range(len(field))}
    game = {"scenario": "prisoners-dilemma", "set": settings, "sweep": sweep}
    ours, control = (list(played(folder, players=[own, FromAxelrod], **game)) for own in ("rule-mind", "tit-for-tat"))
    ours.sort(key=lambda episode: int(episode.settings["seat1.number"]))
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
    parts = {part.__name__: part for part in (throws, partners, axelrod, meltingpot)}
    with tempfile.TemporaryDirectory() as scratch:
        for chosen in sys.argv[1:] or parts:
            parts[chosen](scratch)
