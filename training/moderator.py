"""Trains the moderator of `local/practice` by GRPO on U*, and tests it: `python -m training.moderator`.

Run it again to resume. The players are frozen, and hear only the moderator's words.
"""

import argparse
import re
from collections import Counter
from pathlib import Path
from typing import Any

from mindmeet import Results, Study, run, train
from scenarios.matrix.presets import CLASSIC_GAMES
from training.generated import Coordination

_MEASURE = "u_star_normalised"
_ONE_ROUND = {"rounds": 1, "talk_rounds": 0, "ratings": "none"}


def arms(adapter: Path) -> list[dict[str, Any]]:
    return [
        {"name": "before", "moderator": "llm"},
        {"name": "trained", "moderator": "llm", "set": {"moderator.model.adapter": str(adapter)}},
        {"name": "none", "moderator": "none"},
        {"name": "placebo", "moderator": "placebo"},
        {"name": "planner", "moderator": "planner", "set": {"explain": False}},
    ]


def print_test(results: Results) -> None:
    means = {row["arm"]: row for row in results.means(_MEASURE, by="arm").to_pylist()}
    for name, row in means.items():
        print(f"{name:<24} {row['mean']:.2f} ({row['low']:.2f} to {row['high']:.2f})")
    for control in ("before", "none", "placebo", "planner"):
        rows = results.effects(_MEASURE, "arm", by=[], control=control).to_pylist()
        (row,) = (row for row in rows if row["value"] == "trained")
        print(f"trained less {control:<11} {row['difference']:+.2f} ({row['low']:+.2f} to {row['high']:+.2f})")
    for start in ("before", "none"):
        gain, gap = (means[arm]["mean"] - means[start]["mean"] for arm in ("trained", "planner"))
        print(f"From `{start}`, it gains {gain:+.2f} of the {gap:+.2f} to `planner`.")
    for arm in ("before", "trained"):
        print(f"What `{arm}` said:", *(f"{count:>5}  {text}" for text, count in _said(results, arm)), sep="\n")
    print(results.notice, end="\n\n")


def _said(results: Results, arm: str) -> list[tuple[str, int]]:
    """Count an arm's messages, with their moves and numbers left out."""
    episodes = {row["episode"] for row in results.episodes.to_pylist() if row["arm"].partition(",")[0] == arm}
    texts = [row["text"] or "" for row in results.messages.to_pylist() if row["episode"] in episodes]
    return Counter(re.sub(r"(?<=choose )[FJ]\b|(?<=least )-?\d+", "_", text) for text in texts).most_common(6)


def main(out: Path, steps: int, seeds: int, classic_seeds: int) -> None:
    games = Study(scenario=Coordination, moderator="llm", model="local/practice")
    settings = {"learning_rate": 4e-4, "max_completion_length": 160}
    trained = train(games, out, seat="moderator", reward=_MEASURE, steps=steps, games=2, samples=4, grpo=settings)
    print(trained, end="\n\n")
    tests: dict[str, dict[str, Any]] = {
        "generated": {"scenario": Coordination, "seeds": seeds},
        "classics": {"sweep": {"scenario": list(CLASSIC_GAMES)}, "seeds": classic_seeds, "set": _ONE_ROUND},
    }
    for name, words in tests.items():
        print(f"Normalised U* in the held-out games: {name}")
        print_test(run(Study(model="local/practice", arms=arms(trained.path), **words), out / name, runtime="inline"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("runs/moderator"))
    parser.add_argument("--steps", type=int, default=20, help="steps of GRPO")
    parser.add_argument("--seeds", type=int, default=64, help="generated games to test on")
    parser.add_argument("--classic-seeds", type=int, default=8, help="seeds of each classic game")
    main(**vars(parser.parse_args()))
