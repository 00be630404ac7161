"""What all phases of a run share."""

from collections.abc import Sequence

from simulator.runtime.calls.batch_journal import BatchJournal
from simulator.runtime.calls.budget import Budget
from simulator.runtime.calls.served_models import ServedModels
from simulator.runtime.people.people import People
from simulator.store.folder import RunFolder, Sink
from simulator.store.replies import Replies, recovered_replies
from simulator.store.schemas import Row
from simulator.ui.progress import Progress


class RunState:
    def __init__(
        self,
        arm_columns: Sequence[Row],
        replies: Replies,
        sink: Sink,
        progress: Progress,
        budget: Budget | None,
        folder: RunFolder | None,
        people: People | None,
    ) -> None:
        self.arm_columns = arm_columns
        self.replies = replies
        self.sink = sink
        self.progress = progress
        self.budget = budget
        self.people = people
        self.batches = BatchJournal(folder.path) if folder else None
        self.served = ServedModels(folder) if folder else None
        self.recovered = recovered_replies(folder.path) if folder else {}
        if budget and budget.dollars < float("inf"):
            budget.spent += sum(cost or 0.0 for _, cost, _ in self.recovered.values())
