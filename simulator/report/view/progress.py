"""How far a run has come, what it has spent and why episodes failed."""

import re
import time
from collections import Counter
from typing import Any

import pyarrow.compute as pc

from actors.base.keys import hide_keys
from simulator.report.view.watched_run import WatchedRun
from simulator.store.damage import lost_parts
from simulator.store.lineage import holds_population
from simulator.ui.terminal import one_line

_MOST_CAUSES = 20
_CAUSE_CHARACTERS = 160
# What differs between failures of one cause: where it happened, and the reply that is quoted.
_PLACE = re.compile(r"\b(seat|[Pp]layer|[Rr]ound|step) \d+")
_QUOTED = re.compile(r"""(?<!\w)(['"]).*?(?:\1(?!\w)|$)""")


def cause_of(error: str) -> str:
    return _QUOTED.sub("\u2026", _PLACE.sub(r"\1 N", one_line(hide_keys(error)[:1000])))[:_CAUSE_CHARACTERS].strip()


def progress(run: WatchedRun) -> dict[str, Any]:
    state, ended = run.state(), run.ended()
    causes, is_population = Counter[str](), holds_population(run.path)
    for error in pc.value_counts(pc.drop_null(ended["error"])).to_pylist():
        causes[cause_of(error["values"])] += error["counts"]
    return {
        "name": one_line(run.path.name),
        "version": str(hash(state)),
        # A population's games are drawn as it goes, so their number is not known.
        "planned": len(ended) if is_population else max(run.planned(), len(ended)),
        "population": is_population,
        "finished": len(ended) - causes.total(),
        "failed": causes.total(),
        "causes": causes.most_common(_MOST_CAUSES),
        "otherCauses": max(len(causes) - _MOST_CAUSES, 0),
        # Only the lock could tell whether the run is alive, and trying it could turn a starting run away.
        "secondsSinceWrite": max(time.time() - max(changed for _, _, changed in state), 0) if state else None,
        "loss": lost_parts(run.path, run.manifest().parts),
    }


def spend(run: WatchedRun) -> dict[str, Any]:
    """Return the totals of every call, those of failed and unfinished episodes included."""
    calls = run.calls()

    def total(column: str) -> Any:
        return pc.sum(calls[column]).as_py() or 0

    return {
        "calls": total("count_all") - total("by_person_sum"),
        "tokens": total("input_tokens_sum") + total("output_tokens_sum"),
        "uncounted": total("count_all") - total("input_tokens_count"),
        "cost": total("cost_sum"),
        "unpriced": total("count_all") - total("cost_count"),
        "unfinished": len(run.unfinished()),
    }
