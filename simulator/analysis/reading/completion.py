"""How much of its plan a run has played, and which episodes its estimates may use.

Short episodes end first, so those that a stopped run has finished are no fair sample. Its unbroken run of seeds is.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from itertools import product, takewhile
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
    # The arms whose very first seed has not ended.
    without_a_seed: set[str]


def completion(episodes: pa.Table, arm_of: Mapping[str, str], studies: Iterable[Planned]) -> Completion:
    """Compare the episodes with the studies that planned them. `arm_of` gives each condition's arm."""
    places = list(zip(episodes["condition"].to_pylist(), episodes["seed"].to_pylist(), strict=True))
    ended: dict[str, set[int]] = defaultdict(set)
    for condition, seed in places:
        ended[condition].add(seed)
    waiting, broke_off, begun = Counter[str](), Counter[str](), set[str]()
    planned, in_turn = set[tuple[str, int]](), set[tuple[str, int]]()
    for conditions, seeds in studies:
        wanted, by_arm = seeds if isinstance(seeds, range) else set(seeds), defaultdict(list)
        for condition in filter(arm_of.__contains__, conditions):
            by_arm[arm_of[condition]].append(condition)
            own = [(condition, seed) for seed in ended[condition] if seed in wanted]
            waiting[condition] = max(waiting[condition], len(seeds) - len(own))
            planned.update(own)
        for arm, stories in by_arm.items():
            whole = list(takewhile(partial(_has_ended, [ended[condition] for condition in stories]), seeds))
            if whole:
                in_turn.update(product(stories, whole))
                broke_off[arm] = max(broke_off[arm], int(len(whole) < len(seeds)))
                begun.add(arm)
    unfinished = Counter[str]()
    for condition, count in waiting.items():
        unfinished[arm_of[condition]] += count
    # Without one whole seed there is no such run. What has ended is then all there is, and all the rest is unknown.
    unbegun = set(+unfinished) - begun
    broke_off |= Counter({arm: unfinished[arm] for arm in unbegun})
    is_late = [place in planned and place not in in_turn and arm_of[place[0]] in begun for place in places]
    return Completion(+unfinished, +broke_off, is_late, unbegun)


def _has_ended(ended: Sequence[set[int]], seed: int) -> bool:
    return all(seed in own for own in ended)
