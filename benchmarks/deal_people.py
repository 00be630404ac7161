"""How people did in Deal or No Deal, by the game's own scorer.

python benchmarks/deal_people.py test.txt    # from facebookresearch/end-to-end-negotiator, CC BY-NC 4.0
"""

import sys
from pathlib import Path
from statistics import fmean

from scenarios.bargaining.deal_or_no_deal.contexts import read_games


def main(path: Path) -> None:
    games = read_games(path)
    results = [game.result for game in games if game.result]
    if not results:
        sys.exit(f"{path} holds contexts, but no dialogues.")
    print(f"dialogues       {len(results)}")
    for ending in ("agreed", "no_deal", "invalid"):
        print(f"{ending:16}{fmean(result.ending == ending for result in results):.1%}")
    print(f"score           {fmean(sum(result.points) / 2 for result in results):.3f}")
    print(f"Pareto optimal  {fmean(bool(r.is_pareto_optimal) for r in results if r.ending == 'agreed'):.1%} of deals")
    print(f"U*              {fmean(2 * min(result.points) for result in results):.3f}")
    print(f"best U*         {fmean(game.context.best_u_star() for game in games):.3f}")


if __name__ == "__main__":
    main(Path(sys.argv[1])) if len(sys.argv) == 2 else sys.exit(__doc__)
