"""U* under `mind` less that under `planner`, when seat 0 reports honestly or lies. No model takes part.

python -m benchmarks.lying_seats

`mind` was designed on seeds below 1000, and on the lies understate, overstate and reverse.
"""

import tempfile

from mindmeet import Study, run

FIRST_SEED = 1000
LIES = ("none", "understate", "overstate", "reverse", "cap", "square")
AUCTION = {"seats": 3, "rounds": 20}
# The game, its bot, its settings, those under which seat 0 always takes its advice, and the number of seeds.
GAMES = [
    ("deal", "haggler", {"talk_rounds": 0, "ratings": "none"}, {"seat0.demand": 1}, 300),
    ("auction", "auction-tempted", AUCTION | {"price": "first"}, {"seat0.tempted_at": 2.0}, 40),
    ("auction", "auction-tempted", AUCTION | {"price": "second"}, {"seat0.tempted_at": 2.0}, 40),
]


def compare(game, players, settings, seeds):
    """Return the planner's U*, and the paired difference with its 95% interval."""
    given = {"explain": False, "hypotheses": "search", **settings}
    study = Study(scenario=game, players=players, seeds=seeds, set=given, sweep={"moderator": ["planner", "mind"]})
    with tempfile.TemporaryDirectory() as folder:
        results = run(study, folder, runtime="inline", progress=False)
        planner, mind = (row["mean"] for row in results.means("u_star").to_pylist())
        (effect,) = results.effects("u_star").to_pylist()
    interval = "" if effect["low"] is None else f" ({effect['low']:+.2f} to {effect['high']:+.2f})"
    return f"{planner:.2f} | {mind - planner:+.2f}{interval}"


def main():
    print("| Game | Seat 0 | `planner` | `mind` less `planner` |\n|---|---|---|---|")
    for game, bot, settings, meek, count in GAMES:
        cases = {f"lie={lie}": (bot, {"seat0.lie": lie}) for lie in LIES}
        cases["understates, and is content"] = (bot, {"seat0.lie": "understate", **meek})
        cases["honest, and moves at random"] = (["random", *[bot] * (settings.get("seats", 2) - 1)], {})
        for name, (players, own) in cases.items():
            figures = compare(game, players, settings | own, range(FIRST_SEED, FIRST_SEED + count))
            print(f"| {game} {settings.get('price', '')} | {name} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
