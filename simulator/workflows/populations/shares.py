"""The shares of the kinds in each generation, computed from a lineage."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from statistics import fmean, stdev
from typing import Any

import pyarrow as pa

from simulator.ui.terminal import columns

_GENERATIONS_SHOWN = 6


def shares_of(lineage: pa.Table, kinds: Sequence[str]) -> pa.Table:
    """Return each kind's mean share by arm and generation. A population that one kind took over stays as it ended."""
    counts: dict[str, dict[int, dict[int, Counter[str]]]] = defaultdict(lambda: defaultdict(dict))
    held = lineage.select(["arm", "seed", "generation", "kind"]).to_pydict()
    for arm, seed, generation, kind in zip(*held.values(), strict=True):
        counts[arm][seed].setdefault(generation, Counter())[kind] += 1
    last, rows = max(lineage["generation"].to_pylist()), []
    for arm, by_seed in counts.items():
        for generation in range(last + 1):
            states = [history[min(generation, len(history) - 1)] for history in by_seed.values()]
            for kind in kinds:
                shares = [state[kind] / state.total() for state in states]
                error = stdev(shares) / math.sqrt(len(shares)) if len(shares) > 1 else None
                figures = {"share": fmean(shares), "standard_error": error, "taken_over": shares.count(1)}
                rows.append({"arm": arm, "generation": generation, "kind": kind, **figures, "seeds": len(shares)})
    return pa.Table.from_pylist(rows)


def describe_shares(shares: pa.Table) -> str:
    """Return a table for each arm, with the kinds' shares in some of the generations."""
    by_arm: dict[str, dict[str, list[Mapping[str, Any]]]] = defaultdict(lambda: defaultdict(list))
    for row in shares.to_pylist():
        by_arm[row["arm"]][row["kind"]].append(row)
    last = max(shares["generation"].to_pylist())
    shown = sorted({round(last * step / (_GENERATIONS_SHOWN - 1)) for step in range(_GENERATIONS_SHOWN)})
    blocks = []
    for arm, by_kind in by_arm.items():
        lines = [["generation", *map(str, shown), "standard error", "took over"]]
        for kind, rows in by_kind.items():
            end = rows[-1]
            error = "-" if end["standard_error"] is None else f"{end['standard_error']:.2f}"
            taken = f"{end['taken_over']} of {end['seeds']}"
            lines.append([kind, *(f"{rows[generation]['share']:.2f}" for generation in shown), error, taken])
        blocks.append(f"Mean share of each kind in {arm}\n{columns(lines)}")
    return "\n\n".join(blocks)
