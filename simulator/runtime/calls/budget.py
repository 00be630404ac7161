"""A cap on what a run folder may cost. A call is sent only if its maximum cost still fits."""

from collections.abc import Iterable
from pathlib import Path

import pyarrow.compute as pc

from actors.base.errors import InputError
from actors.models.config import ModelConfig
from actors.models.prices import Usage, max_cost_of, pricing_of
from simulator.runtime.calls.batch_journal import batch_records
from simulator.store import parts
from simulator.store.replies import stored_reply

# Until an episode has finished, it is taken to be this long.
_CALLS_PER_EPISODE = 50
# The most that the calls without a row in `calls` could have cost.
_UNANSWERED_FILE = "journal/unanswered-cost"


class Budget:
    def __init__(self, dollars: float, folder: Path, models: Iterable[ModelConfig]) -> None:
        self.dollars = dollars
        self.spent = spent_so_far(folder, models)
        self._folder = folder
        self._unanswered = self._saved = _unanswered(folder)
        self._reserved = self._largest_reservation = 0.0
        self._calls = self._episodes = self._calls_of_episodes = 0
        self._cost_of_calls = 0.0
        self._expects_batches = False
        # A batch that is out counts as spent at its maximum cost. This much of that is for batches being collected.
        self.refundable = 0.0

    def fits(self, max_cost: float) -> bool:
        return not max_cost or self.spent + self._reserved + max_cost <= self.dollars

    @property
    def left(self) -> float:
        """What would be left if the calls and batches that are out cost nothing."""
        return self.dollars - self.spent + self.refundable

    def could_ever_fit(self, max_cost: float) -> bool:
        return max_cost <= self.left

    def reserve(self, max_cost: float) -> None:
        self._reserved += max_cost

    def keep_room_for(self, max_cost: float) -> None:
        """Note the least that a call has to reserve."""
        self._largest_reservation = max(self._largest_reservation, max_cost)

    def settle(self, max_cost: float, cost: float | None, journalled: bool) -> None:
        """Replace a call's reservation with its cost, or with its maximum cost if that is unknown."""
        cost = max_cost if cost is None else cost
        if not journalled:
            self._unanswered += cost
        self._reserved = max(round(self._reserved - max_cost, 12), 0)
        self.spent += cost
        if cost:
            self._calls += 1
            self._cost_of_calls += cost

    def hold(self, max_cost: float, is_counted: bool = False) -> None:
        """Count a batch until it is collected. One that an earlier run submitted `is_counted` already."""
        self.spent += 0.0 if is_counted else max_cost
        self.refundable += max_cost

    def release(self, max_cost: float) -> None:
        self.spent = max(self.spent - max_cost, 0.0)
        self.refundable = max(round(self.refundable - max_cost, 12), 0.0)

    def expect_batches(self) -> None:
        """Take calls to cost all that they reserve, since it would take a whole batch to learn their true cost."""
        self._expects_batches = True

    def add_unjournalled(self, cost: float) -> None:
        self.spent += cost
        self._unanswered += cost

    def save(self) -> None:
        """Write the unjournalled cost to disk. Calls in flight are included, in case this is the last save."""
        if (owed := self._unanswered + self._reserved) != self._saved:
            _write_unanswered(self._folder, owed)
            self._saved = owed

    def exhausted_message(self, next_call: float) -> str:
        unanswered = f" (${self._unanswered:.4f} of it on calls with no stored reply)" if self._unanswered else ""
        if batch_records(self._folder):
            unanswered += ", counting the batches that are out at their most"
        return (
            f"the budget of ${self.dollars:g} is reached: ${self.spent:.4f} is spent{unanswered}, and the next call "
            f"could cost ${next_call:.4f}. Raise the budget."
        )

    def episode_ended(self, calls: int) -> None:
        if calls:
            self._episodes += 1
            self._calls_of_episodes += calls

    def episodes_affordable(self) -> int:
        """Estimate how many more episodes fit, so that the budget buys whole ones rather than the starts of many."""
        expected_cost = self._largest_reservation if self._expects_batches else 0.0
        call_cost = self._cost_of_calls / self._calls if self._calls else expected_cost
        if not call_cost:
            return 1
        length = self._calls_of_episodes / self._episodes if self._episodes else _CALLS_PER_EPISODE
        # The last of the budget is unusable, since it cannot cover a call's maximum cost.
        left = self.left - self._largest_reservation
        return max(int(left / (length * call_cost)), 1)


def record_unjournalled(folder: Path, cost: float) -> None:
    """Count the cost of calls that have no row, such as a probe's, towards the folder's later budgets."""
    if cost:
        _write_unanswered(folder, _unanswered(folder) + cost)


def require_prices(models: Iterable[ModelConfig]) -> None:
    for config in models:
        if not pricing_of(config):
            raise InputError(
                f"a budget needs the price of {config.spec}, which is unknown. Give it in US dollars for a million "
                """tokens, as in --set 'model.price={"input": 2.5, "output": 10}'."""
            )


def spent_so_far(folder: Path, models: Iterable[ModelConfig]) -> float:
    """Return what a folder's calls have cost, and the most that its batches still out could cost.

    A call stored without a cost counts at today's price, and one without token counts at one token per byte.
    """
    configs = {config.spec: config for config in models}
    pricings = {spec: pricing_of(config, batched=False) for spec, config in configs.items()}
    costs = parts.read(folder, "calls", ["cost"])["cost"]
    spent: float = (pc.sum(costs).as_py() or 0.0) + _unanswered(folder)
    for record in batch_records(folder):
        config = configs.get(record.spec)
        if (held := record.held(pricing_of(config, batched=True) if config else None)) is None:
            raise _unknown_cost(folder, record.spec)
        spent += held
    if not costs.null_count:
        return spent
    for batch in parts.batches(parts.parts(folder, "calls").values(), "calls"):
        for call in batch.filter(pc.is_null(batch["cost"])).to_pylist():
            if not (pricing := pricings.get(call["spec"])):
                raise _unknown_cost(folder, call["spec"])
            usage = Usage.of(stored_reply(call))
            written = call["output_tokens"] or len(f"{call['reply']}{call['thinking'] or ''}".encode())
            spent += pricing(usage) if usage else max_cost_of(pricing, len(call["prompt"].encode()), written)
    return spent


def _unknown_cost(folder: Path, spec: str) -> InputError:
    return InputError(
        f"{folder} holds calls to {spec} whose cost is unknown, so a budget cannot count them. "
        "Keep that model in the study with a price, or choose another folder."
    )


def _write_unanswered(folder: Path, cost: float) -> None:
    draft = (folder / _UNANSWERED_FILE).with_suffix(".tmp")
    draft.write_text(f"{cost!r}\n")
    draft.replace(folder / _UNANSWERED_FILE)


def _unanswered(folder: Path) -> float:
    try:
        return float((folder / _UNANSWERED_FILE).read_text())
    except (FileNotFoundError, ValueError):
        return 0.0
