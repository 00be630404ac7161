"""Plays games under some guidance. Every episode is stored, so a search that is run again replays for free."""

import dataclasses
import math
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from actors.base.errors import InputError
from actors.moderators.talkers import TrainedModerator
from simulator.analysis.reading.episode import Episode
from simulator.analysis.reading.run_data import RunData
from simulator.checks.estimating.spending import cost_to_approve, require_budget
from simulator.runtime.allowance import Allowance
from simulator.runtime.calls.budget import spent_so_far
from simulator.runtime.kept_runtime import KeptRuntime
from simulator.runtime.options import Options
from simulator.store.folder import is_run_folder
from simulator.study.grid import Flags
from simulator.study.loading.components import Component
from simulator.study.loading.fingerprint import digest
from simulator.study.plan import Plan, models_of, plan_part
from simulator.study.stored.backlog import Backlog
from simulator.study.study import Study
from simulator.workflows.running import RunOutcome, RunSeries, execute
from simulator.workflows.training.reflection import Reflection
from simulator.workflows.training.splits import TrainingGame

_PHASES = ("search", "test")


class TrainingStopped(BaseException):
    """A run stopped early. It is not an Exception, which GEPA would take for a failed proposal and go on."""

    def __init__(self, outcome: RunOutcome) -> None:
        self.outcome = outcome


class TrainingRunner:
    """Runs the episodes of a training, and tracks their cost. `start` is the plan without guidance."""

    def __init__(self, study: Study, flags: Flags, coach: str | None, out: Path, options: Options) -> None:
        self._study, self._flags, self._out, self._options = study, flags, out, options
        # Play within its block, which holds the cluster and the loaded models from one batch to the next.
        self.runtime = KeptRuntime()
        self._series = RunSeries(Allowance(out))
        self.start = self._plan("")
        for key, refusal in self.start.unused.items():
            if key != f"models.{coach}":
                raise InputError(refusal)
        model = self.start.arms[0].recipe.models["moderator"]
        self._base_url_setting = {key: flags.settings[key] for key in ("model.base_url",) if key in flags.settings}
        self._coach = Study(
            model=coach or "coach", models={**study.models, "coach": model}, base_folder=study.base_folder
        )
        self.models = [*models_of(self.start.arms).values(), *models_of(self._reflection_plan("", (), 0).arms).values()]
        # What the episodes asked for so far cost, whether in this run or an earlier one.
        self._costs: dict[str, float] = {}

    @property
    def mean_cost(self) -> float:
        return self.cost / max(len(self._costs), 1)

    @property
    def cost(self) -> float:
        return sum(self._costs.values())

    def require_budget(self, episodes: int) -> None:
        """Raise InputError if a training of so many episodes needs a budget, and has none."""
        whole = Backlog(self.start, None, retry_failed=False)
        cost = cost_to_approve(self.start, whole, self._out / "unwritten", self._options, episodes / whole.to_play)
        require_budget(cost, self.start.arms, [self._out / phase for phase in _PHASES])

    def play(self, guidance: str, games: Sequence[TrainingGame], phase: str) -> list[list[Episode]]:
        """Return the episodes of each game under the guidance. `phase` is the subfolder that stores them."""
        planned, seeds_by_arm = self._plan(guidance), defaultdict(set)
        for arm, seed in (episode for game in games for episode in game.episodes):
            seeds_by_arm[arm].add(seed)
        arms_by_seeds = defaultdict(list)
        for arm, seeds in seeds_by_arm.items():
            arms_by_seeds[tuple(sorted(seeds))].append(planned.arms[arm])
        played: dict[tuple[str, int], Episode] = {}
        for chosen, arms in arms_by_seeds.items():
            results = self._execute(Plan(arms, chosen, (), ()), phase)
            played |= {(episode.condition, episode.seed): episode for episode in results}
        return [[played[planned.arms[arm].condition, seed] for arm, seed in game.episodes] for game in games]

    def reflect(self, guidance: str, records: Sequence[tuple[float, str]], number: int) -> str | None:
        """Ask the coach to rewrite the guidance. Returns None if its reply is unusable."""
        (episode,) = self._execute(self._reflection_plan(guidance, records, number), "search")
        return " ".join(episode.moves[0].action.split()) if episode.status == "ok" else None

    def _plan(self, guidance: str) -> Plan:
        label = f"guidance {digest(guidance)[:6]}" if guidance else "no guidance"
        moderator = Component("moderator", "trained", TrainedModerator, {"guidance": guidance}, title=label)
        planned = plan_part(dataclasses.replace(self._study, moderator=moderator), self._flags)
        return dataclasses.replace(
            planned, arms=[dataclasses.replace(arm, name=f"{label}, {arm.name}") for arm in planned.arms]
        )

    def _reflection_plan(self, guidance: str, records: Sequence[tuple[float, str]], number: int) -> Plan:
        settings = {"guidance": guidance, "records": records, "explanation_words": 100, **self._base_url_setting}
        return plan_part(dataclasses.replace(self._coach, scenario=Reflection, seeds=[number], set=settings))

    def _execute(self, planned: Plan, phase: str) -> RunData:
        options = dataclasses.replace(self._options, progress=False)
        if options.budget is not None:  # One budget covers both folders.
            others = [self._out / other for other in _PHASES if other != phase and is_run_folder(self._out / other)]
            elsewhere = sum(spent_so_far(folder, self.models) for folder in others)
            options = dataclasses.replace(options, budget=max(options.budget - elsewhere, 0))
        outcome = execute(planned, self._out / phase, options, self.runtime, self._series)
        if outcome.stopped:
            raise TrainingStopped(outcome)
        frame = outcome.data.frame
        costs = zip(frame.episodes["episode"].to_pylist(), frame.spent("cost").tolist(), strict=True)
        self._costs |= {episode: cost for episode, cost in costs if not math.isnan(cost)}
        return outcome.data
