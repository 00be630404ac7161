"""What one command may spend when it is given no budget."""

import math
import sys
from pathlib import Path

from simulator.runtime.calls.budget import Budget

# A run whose estimate is above this needs a budget.
UNBUDGETED_DOLLARS = 20
# A little more, so that a run whose estimate was about right is not stopped.
_STOP_DOLLARS = 25


class Allowance(Budget):
    """Stops a run whose real cost passes the estimate that let it start.

    Unlike a budget it reserves nothing, so it slows no run, and the calls that are out may take it past its limit.
    """

    def __init__(self, folder: Path) -> None:
        super().__init__(math.inf, folder / "unwritten", ())  # The folder's earlier runs do not count.

    def fits(self, max_cost: float) -> bool:
        return not max_cost or self.spent < _STOP_DOLLARS

    could_ever_fit = fits

    def settle(self, max_cost: float, cost: float | None, journalled: bool) -> None:
        self.spent += cost or 0.0

    def hold(self, max_cost: float, is_counted: bool = False) -> None:
        pass

    def release(self, max_cost: float) -> None:
        pass

    def add_unjournalled(self, cost: float) -> None:
        pass

    def save(self) -> None:
        pass

    def episodes_affordable(self) -> int:
        return sys.maxsize

    def exhausted_message(self, next_call: float) -> str:
        return f"it has cost ${self.spent:,.2f}, which is more than its estimate. To go on, give it a --budget."
