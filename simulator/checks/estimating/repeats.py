"""Finds what a run would pay for again, because an edit or an upgrade has outdated what its folder holds."""

from collections.abc import Mapping
from typing import NamedTuple

from simulator.checks.estimating.paid_episodes import Paid, PaidEpisodes
from simulator.report.wording import counted
from simulator.study.arm import StoredArm
from simulator.study.plan import Plan
from simulator.study.stored.backlog import Backlog, OutdatedArm, outdated_arms

_NAMES_SHOWN = 6


class Repeats(NamedTuple):
    """What has changed and what it costs, as text, and how to avoid the cost if there is one."""

    text: str
    advice: str | None


def find_repeats(
    planned: Plan, backlog: Backlog, stored: Mapping[str, StoredArm], paid: PaidEpisodes
) -> Repeats | None:
    # An arm may have been edited several times, and each of its seeds is played only once more.
    repeated: dict[tuple[int, int], Paid] = {}
    latest: dict[int, OutdatedArm] = {}
    for old in outdated_arms(planned, stored):
        held = [each for each in paid.finished(old.condition) if backlog.is_missing(old.arm, each.seed)]
        for each in (*held, *paid.unfinished(old.condition, backlog, old.arm)):
            repeated[old.arm, each.seed], latest[old.arm] = each, old
    if not (found := list(latest.values())):
        return None
    arms = f"{len({planned.arms[old.arm].name for old in found}):,} of this study's arms"
    causes, ways = [], []
    if upgraded := _listed([name for old in found for name in old.upgraded]):
        causes.append(f"mindmeet has been upgraded since this folder played {arms}, and these now differ: {upgraded}.")
        ways.append("use the mindmeet that played them")
    if edited := _listed([name for old in found for name in old.edited]):
        causes.append(f"{edited} changed after this folder played {arms}.")
        ways.append("undo the edit")
    text = f"{' '.join(causes)} The stored episodes stay readable, but are neither resumed nor pooled"
    episodes = counted(len(repeated), "episode")
    if not (calls := sum(each.calls for each in repeated.values())):
        return Repeats(f"{text}. That means {episodes} to play again, with no model.", None)
    costs = [each.cost for each in repeated.values()]
    cost = "an unknown cost" if None in costs else f"${sum(filter(None, costs)):,.2f}"
    return Repeats(
        f"{text}. That means {episodes} to pay for again, which took {counted(calls, 'call')} and {cost}.",
        f"To go on, add --pay-again (pay_again=True) or choose another folder. To keep them, {' and '.join(ways)}.",
    )


def _listed(names: list[str]) -> str:
    names = list(dict.fromkeys(names))
    more = f" and {len(names) - _NAMES_SHOWN:,} more" if len(names) > _NAMES_SHOWN else ""
    return ", ".join(names[:_NAMES_SHOWN]) + more
