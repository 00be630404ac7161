"""How much of its plan a run has played, and which episodes its estimates may use.

Short episodes end first, so those that a stopped run has finished are no fair sample. Its unbroken run of seeds is.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import pyarrow as pa

# A study's conditions, and its seeds in the order of play.
Planned = tuple[Iterable[str], Sequence[int]]


class Completion(NamedTuple):
    # By arm, the planned episodes that have not ended.
    unfinished: Counter[str]
    # By arm, those of them at which its run of seeds broke off. They were probably the long ones.
    broke_off: Counter[str]
    # For each episode, whether it ended out of turn, after that break.
    is_out_of_turn: list[bool]


def completion(episodes: pa.Table, arm_of: Mapping[str, str], studies: Iterable[Planned]) -> Completion:
    """Compare the episodes with the studies that planned them. `arm_of` gives each condition's arm."""
    places = list(zip(episodes["condition"].to_pylist(), episodes["seed"].to_pylist(), strict=True))
    ended: dict[str, set[int]] = defaultdict(set)
    for condition, seed in places:
        ended[condition].add(seed)
    waiting, broke_off = Counter[str](), Counter[str]()
    planned, in_turn = set[tuple[str, int]](), set[tuple[str, int]]()
    for conditions, seeds in studies:
        wanted, by_arm = seeds if isinstance(seeds, range) else set(seeds), defaultdict(list)
        for condition in filter(arm_of.__contains__, conditions):
            by_arm[arm_of[condition]].append(condition)
            own = [(condition, seed) for seed in ended[condition] if seed in wanted]
            waiting[condition] = max(waiting[condition], len(seeds) - len(own))
            planned.update(own)
        for arm, stories in by_arm.items():
            unbroken, lacking = _unbroken_run(seeds, [ended[condition] for condition in stories])
            in_turn.update((condition, seed) for condition in stories for seed in unbroken)
            broke_off[arm] = max(broke_off[arm], lacking)
    unfinished = Counter[str]()
    for condition, count in waiting.items():
        unfinished[arm_of[condition]] += count
    return Completion(+unfinished, +broke_off, [place in planned and place not in in_turn for place in places])


def _unbroken_run(seeds: Sequence[int], ended: Sequence[set[int]]) -> tuple[Sequence[int], int]:
    """Return the first seeds that ended in all of an arm's stories, and how many unknown episodes go with them."""
    for position, seed in enumerate(seeds):
        if lacking := sum(seed not in own for own in ended):
            # Without one whole seed, the first seed's stories are all that there is.
            return (seeds[:position], 1) if position else (seeds[:1], lacking)
    return seeds, 0
