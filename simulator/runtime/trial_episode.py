"""Playing one episode against a stand-in for its models, to count its calls and tokens. Nothing of it is stored."""

from collections import defaultdict
from collections.abc import Mapping
from functools import partial
from typing import Any

from actors.models.config import PERSON, ModelConfig
from actors.models.provider import Model, Reply
from simulator.runtime.backend import InlineBackend
from simulator.runtime.calls.limits import Concurrency
from simulator.runtime.calls.queues import ModelQueue
from simulator.runtime.calls.run_state import RunState
from simulator.runtime.event_loop import run_coroutine
from simulator.runtime.options import Options
from simulator.runtime.orchestrator import Orchestrator
from simulator.runtime.replicas.load_schedule import Phase
from simulator.runtime.stand_in_model import StandInModel, StandInStyle
from simulator.runtime.topology import Topology
from simulator.runtime.workers.gateway import Gateway
from simulator.store.rows import Row
from simulator.study.arm import Arm
from simulator.study.configs import EpisodeRef
from simulator.study.plan import models_of
from simulator.ui.progress import Progress

_TIMEOUT_SECONDS = 30
_CALLS_KEPT = 2000
_AT_RANDOM = StandInStyle()


class TrackedReplies(dict[Any, Reply]):
    """Replies that record which of them were never looked up, and which were looked up in vain."""

    def __init__(self, replies: Mapping[Any, Reply]) -> None:
        super().__init__(replies)
        self.unused = set(replies)
        self.missed: set[Any] = set()

    def get(self, key: Any, default: Any = None) -> Any:
        self.unused.discard(key)
        if key not in self:
            self.missed.add(key)
        return super().get(key, default)


class TrialEpisode:
    """Plays the episode when constructed. `cost` is that of the calls with a price; `error` is set if it failed."""

    def __init__(
        self,
        arm: Arm,
        episode: EpisodeRef,
        replies: Mapping[Any, Any],
        style: StandInStyle = _AT_RANDOM,
        seconds: float = _TIMEOUT_SECONDS,
    ) -> None:
        self.row: Row = {}
        self.call_rows: list[Row] = []
        self.calls = self.input_tokens = self.output_tokens = 0
        self.cost = 0.0
        self.error: str | None = None
        self.warnings: list[str] = []
        models = models_of([arm])
        queues = {number: ModelQueue(config, Concurrency(64), []) for number, config in models.items()}
        topology = Topology([arm], Phase([0], {}), queues, on_ray=False)
        builders = topology.builders | dict.fromkeys(topology.gateway_roles, partial(_StandInGateway, models, style))
        run_state = RunState([{}], defaultdict(dict, replies), None, self, _SilentProgress(self.warnings))
        options = Options(runtime="inline", episode_timeout=seconds)
        orchestrator = Orchestrator(iter([episode._replace(arm=0)]), 1, topology, run_state, options)
        run_coroutine(partial(orchestrator.run, InlineBackend(orchestrator, builders)))
        self.error = self.error or orchestrator.stopped
        self.is_cut_short = "(episode-timeout)" in (self.error or "")

    def add_call(self, row: Row) -> None:
        if row["spec"] == PERSON:
            return
        self.calls += 1
        if self.calls <= _CALLS_KEPT:
            self.call_rows.append(row)
        self.input_tokens += row["input_tokens"]
        self.output_tokens += row["output_tokens"]
        self.cost += row["cost"] or 0.0

    def add_episode(self, row: Row) -> None:
        self.row, self.error = row, row["error"]

    def flush(self) -> None:
        pass


class _SilentProgress(Progress):
    def __init__(self, warnings: list[str]) -> None:
        super().__init__(1, shown=False)
        self._warnings = warnings

    def ended(self, episode: str, error: str | None) -> None:
        pass

    def warn(self, text: str) -> None:
        self._warnings.append(text)


class _StandInGateway(Gateway):
    def __init__(self, models: Mapping[int, ModelConfig], style: StandInStyle) -> None:
        self._style = style
        super().__init__(models)

    def _open(self, config: ModelConfig) -> Model:
        return StandInModel(self._style, config)
