"""Calls, tokens and cost, and a range of them."""

from collections.abc import Iterable
from typing import NamedTuple


class Workload(NamedTuple):
    """What some episodes take. A figure is None where it is unknown."""

    calls: float | None = 0
    input_tokens: float | None = 0
    output_tokens: float | None = 0
    cost: float | None = 0.0
    # The time that the calls take, added up.
    seconds: float | None = 0.0

    def times(self, factor: float) -> "Workload":
        return Workload(*(None if value is None else value * factor for value in self))


class WorkloadRange(NamedTuple):
    """A workload and its bounds. `planned` is the one to budget with."""

    planned: Workload = Workload()
    least: Workload = Workload()
    most: Workload = Workload()

    def times(self, factor: float) -> "WorkloadRange":
        return WorkloadRange(*(workload.times(factor) for workload in self))


def sum_ranges(ranges: Iterable[WorkloadRange]) -> WorkloadRange:
    return WorkloadRange(*map(sum_workloads, zip(*ranges, strict=True)))


def sum_workloads(workloads: Iterable[Workload]) -> Workload:
    return Workload(*(None if None in values else sum(values) for values in zip(*workloads, strict=True)))


def range_around(planned: Workload, workloads: Iterable[Workload]) -> WorkloadRange:
    """Return `planned` with the least and the most of each figure. One that is unknown anywhere stays as planned."""
    columns = [own[:1] if None in own else own for own in zip(planned, *workloads, strict=True)]
    return WorkloadRange(planned, Workload(*map(min, columns)), Workload(*map(max, columns)))
