"""What all phases of a run share."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from actors.models.provider import Reply
from simulator.runtime.calls.batch_journal import BatchJournal
from simulator.runtime.calls.budget import Budget
from simulator.runtime.calls.served_models import ServedModels
from simulator.runtime.people.people import People
from simulator.store.folder import Sink
from simulator.store.rows import Replies, Row
from simulator.ui.progress import Progress


@dataclass(frozen=True)
class RunState:
    arm_columns: Sequence[Row]
    # The journalled replies of each unfinished episode.
    replies: Replies
    budget: Budget | None
    sink: Sink
    progress: Progress
    # None in a trial, whose stand-in answers every call at once.
    batches: BatchJournal | None = None
    # None in a trial and a replay too, which must never ask a person.
    people: People | None = None
    # None where no real model answers.
    served: ServedModels | None = None
    # Replies that were read from a damaged journal, by their call's identity, each with its cost and latency.
    recovered: dict[tuple[object, ...], tuple[Reply, float | None, float | None]] = field(default_factory=dict)
