"""Detects, as the first episodes end, a treatment that changes nothing.

Two arms with a model never give the same episode, since each call has its own seed. So an episode's replies are played
again, for free, under its control's settings. If nothing differs, its row says so in `same_under`.
"""

import dataclasses
from collections import defaultdict
from collections.abc import Callable
from typing import Any

from actors.base.errors import FailureKind
from actors.models.provider import Reply
from scenarios.framework.branching import Branch
from simulator.runtime.trials import TrackedReplies, TrialEpisode
from simulator.store.folder import Sink
from simulator.store.replies import Replies
from simulator.store.schemas import Row
from simulator.study.arm import Arm
from simulator.study.plan import Plan, models_of
from simulator.study.stored_arms.axes import ArmAxes
from simulator.study.stored_arms.backlog import Backlog

_COMPARED_COLUMNS = ("payoffs", "moves", "messages", "ratings", "measures", "error")
_MAX_WARNINGS = 5
_Replies = dict[Any, Reply]
_NEVER_DIVERGES = Branch(round=2**62)


@dataclasses.dataclass(eq=False)
class _ArmComparison:
    arm: str
    control: str
    has_models: bool
    # Until an episode shows that the setting matters, or two arms of bots have been compared.
    is_open: bool = True


class TreatmentWatch:
    """Passes rows on to `sink`. One to compare waits until its control proves safe to replay."""

    def __init__(self, plan: Plan, backlog: Backlog, replies: Replies, sink: Sink, warn: Callable[[str], None]) -> None:
        self._backlog, self._replies, self._sink, self._warn = backlog, replies, sink, warn
        self._arms = {arm.condition: arm for arm in plan.arms}
        self._positions = {arm.condition: index for index, arm in enumerate(plan.arms)}
        self._by_item = {(arm.name, arm.item_version): arm for arm in plan.arms}
        self._as_treated: dict[str, list[_ArmComparison]] = defaultdict(list)
        self._as_control: dict[str, list[_ArmComparison]] = defaultdict(list)
        for comparison in _comparisons(plan):
            self._as_treated[comparison.arm].append(comparison)
            self._as_control[comparison.control].append(comparison)
        # By condition and seed: a digest of the control's episode (None if unsafe to replay), and the rows awaiting it.
        self._ended: dict[tuple[str, int], int | None] = {}
        self._waiting: dict[tuple[str, int], list[tuple[Row, _Replies]]] = defaultdict(list)
        self._warned: set[object] = set()
        self._moderated: set[str] = set()

    def add_call(self, row: Row) -> None:
        self._sink.add_call(row)

    def add_tool_call(self, row: Row) -> None:
        self._sink.add_tool_call(row)

    def flush(self) -> None:
        self._sink.flush()

    def add_episode(self, row: Row) -> None:
        arm, replies = self._arms[row["condition"]], self._replies.get((row["episode"], row["attempt"]), {})
        if arm.moderator and not row["error"] and arm.name not in self._moderated:
            self._check_moderator(arm, row, replies)
        if any(comparison.is_open for comparison in self._as_control[arm.name]):
            self._ended[arm.condition, row["seed"]] = _digest(row) if _is_replayable(row) else None
        self._compare(row, replies)
        for waiting in self._waiting.pop((arm.condition, row["seed"]), ()):
            self._compare(*waiting)

    def close(self) -> None:
        """Store, uncompared, the rows whose control never ended."""
        while self._waiting:
            for row, _ in self._waiting.popitem()[1]:
                self._sink.add_episode(row)

    def _check_moderator(self, arm: Arm, row: Row, replies: _Replies) -> None:
        self._moderated.add(arm.name)
        has_spoken = any(message.role == "moderator" for message in row["messages"])
        has_acted = has_spoken or any(key.topic.seat is None for key, _ in replies)
        # If the game has no talk, planning has warned of that.
        if not has_acted and arm.scenario_config.factory.build().traits().has_talk:
            self._warn_once(
                (row["moderator"], arm.scenario),
                f"the moderator {row['moderator']} made no call and said nothing in its first episode of "
                f"{arm.scenario}. If that goes on, no effect of it is estimated. It speaks only where the script calls "
                "table.talk or table.consult",
            )

    def _compare(self, row: Row, replies: _Replies) -> None:
        arm, seed = self._arms[row["condition"]], row["seed"]
        due = []
        for comparison in self._as_treated[arm.name]:
            control = self._by_item.get((comparison.control, arm.item_version))
            if control and comparison.is_open and _is_replayable(row):
                due.append((comparison, control))
        for _, control in due:
            is_pending = self._backlog.is_missing(self._positions[control.condition], seed)
            if is_pending and (control.condition, seed) not in self._ended:
                self._waiting[control.condition, seed].append((row, replies))
                return
        same = [control.condition for comparison, control in due if self._is_same(comparison, control, row, replies)]
        self._sink.add_episode(row | {"same_under": same} if same else row)

    def _is_same(self, comparison: _ArmComparison, control: Arm, row: Row, replies: _Replies) -> bool:
        """Warn if a row matches its control. Never true for bots, which the analysis compares."""
        key = control.condition, row["seed"]
        was_stored = self._backlog.has_finished(self._positions[control.condition], row["seed"])
        if self._ended.get(key) is None and not (was_stored and comparison.has_models):
            return False
        if comparison.has_models:
            is_same = _replays_identically(control, row, replies)
        else:
            is_same = self._ended[key] == _digest(row)
        comparison.is_open = is_same and comparison.has_models
        if is_same:
            self._warn_once(
                comparison,
                f"in its first episode, the arm {comparison.arm!r} changed no prompt and no move from "
                f"{comparison.control!r}. If that goes on, no effect of it is estimated",
            )
        return comparison.is_open

    def _warn_once(self, about: object, text: str) -> None:
        if about not in self._warned and len(self._warned) < _MAX_WARNINGS:
            self._warned.add(about)
            self._warn(text)


def _comparisons(plan: Plan) -> list[_ArmComparison]:
    arms = {arm.name: arm for arm in plan.arms}
    if len(arms) < 2 or any(arm.origin for arm in arms.values()):
        return []
    names, axes = list(arms), ArmAxes([plan.stored_arms[arm.condition] for arm in arms.values()])
    pairs = dict.fromkeys(
        pair for axis in axes.declared for pair in axes.controls(axis, axes.usual_control(axis)).pairs
    )
    comparisons = []
    for pair in pairs:
        treated, control = (arms[names[number]] for number in pair)
        if axes.change(*pair) and _moderator_and_models(treated) == _moderator_and_models(control):
            comparisons.append(_ArmComparison(treated.name, control.name, bool(models_of([treated]))))
    return comparisons


def _moderator_and_models(arm: Arm) -> tuple[object, ...]:
    numbers = [config.model and config.model.number for config in arm.agent_configs.values()]
    # A replay would give the control the other arm's results, whatever its own tools return.
    tools = [config.tools and (config.tools.digest, config.tools.timeout) for config in arm.agent_configs.values()]
    return arm.moderator and arm.moderator.name, numbers, tools


def _is_replayable(row: Row) -> bool:
    """Whether an episode is safe to play in this process. Code that hung or killed its actor is not."""
    return not row["error"] or row["failure"] == FailureKind.INVALID_ANSWER


def _digest(row: Row) -> int:
    return hash(repr([row[name] for name in _COMPARED_COLUMNS]))


def _replays_identically(control: Arm, row: Row, replies: _Replies) -> bool:
    origin, tracked = (row["episode"], row["attempt"]), TrackedReplies(replies)
    config = dataclasses.replace(control.scenario_config, branch=_NEVER_DIVERGES)
    arm = dataclasses.replace(control, scenario_config=config)
    trial = TrialEpisode(arm, arm.episode(row["seed"], 0, 0)._replace(origin=origin), {origin: tracked})
    return not (trial.calls or tracked.unused) and bool(trial.row) and _digest(trial.row) == _digest(row)
