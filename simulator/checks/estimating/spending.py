"""Asks for a budget before a costly run."""

from collections.abc import Iterable
from pathlib import Path

import pyarrow.compute as pc

from actors.base.errors import InputError
from actors.models.prices import Usage, pricing_of
from simulator.checks.estimating.forecast import forecast
from simulator.runtime.allowance import UNBUDGETED_DOLLARS
from simulator.runtime.options import Options
from simulator.store import parts
from simulator.store.folder import is_run_folder
from simulator.study.arm import Arm
from simulator.study.plan import Plan, models_of
from simulator.study.stored.backlog import Backlog

# Few episodes take so much. A run that would be cheap even if all of its did needs no estimate.
_LONG_EPISODE = (100, Usage(input=10_000, output=1_000))
_SECONDS_OF_TRIALS = 1


def cost_to_approve(planned: Plan, backlog: Backlog, path: Path, options: Options, times: float = 1) -> float:
    """Return the estimated cost of playing the backlog so many times, or 0 where that needs no one's approval."""
    calls, usage = _LONG_EPISODE
    pricings = filter(None, map(pricing_of, models_of(planned.arms[arm] for arm in backlog.missing).values()))
    most = backlog.to_play * calls * max((pricing(usage) for pricing in pricings), default=0.0)
    if options.budget is not None or most * times <= UNBUDGETED_DOLLARS:
        return 0.0
    return times * forecast(planned, path, options, _SECONDS_OF_TRIALS).known_cost


def require_budget(cost: float, arms: Iterable[Arm], folders: Iterable[Path] = ()) -> None:
    """Raise InputError if an estimate is too high to run without a budget. What `folders` cost is part of it."""
    if cost <= UNBUDGETED_DOLLARS:
        return
    models = models_of(arms).values()
    unpriced = sorted({config.spec for config in models if not pricing_of(config)})
    for folder in filter(is_run_folder, folders):
        cost -= pc.sum(parts.read(folder, "calls", ["cost"])["cost"]).as_py() or 0.0
    if cost > UNBUDGETED_DOLLARS:
        also = f" That leaves out {', '.join(unpriced)}, which a budget needs model.price for." if unpriced else ""
        raise InputError(
            f"this would cost about ${cost:,.0f} by its estimate, and above ${UNBUDGETED_DOLLARS} a run needs a budget."
            f"{also} Give the most that the folder may cost in all, as --budget USD (budget=USD), or make it smaller. "
            "--dry-run shows the estimate in full."
        )
