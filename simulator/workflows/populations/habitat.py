"""One arm of a study with a population. It turns members' games and handovers into plans."""

import dataclasses
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from actors.answers.text import Statement
from actors.base.errors import InputError
from actors.base.templates import render, templates
from simulator.study.grid import Cell, Grid
from simulator.study.loading.fingerprint import digest
from simulator.study.loading.user_files import UserFiles
from simulator.study.plan import Plan, plan_part
from simulator.study.setting_keys import seat_of
from simulator.study.study import COMPONENT_KEYS, Study
from simulator.workflows.populations.population import NEGATIVE_PAYOFFS, Genome, MemberKind, PopulationDesign
from simulator.workflows.session import Rewriting

# The study's settings that also hold where a parent writes its strategy.
_PROMPT_KEYS = ("templates", "language", "wording")
# A parent's total in a game, if it may know that, and its last prompt and reply there.
Record = tuple[float | None, str]


class Handover(Rewriting):
    """A parent writes a strategy for its children."""

    _version = 1

    strategy: str = ""
    records: tuple[Record, ...] = ()
    words: int = 80

    def rules(self, seat: int) -> str:
        return render(self, "population_role")

    def question(self) -> tuple[str, Statement]:
        text = render(self, "population_handover", strategy=self.strategy, records=self.records)
        return text, Statement("strategy", self.words)


class Batch(NamedTuple):
    plan: Plan
    # For each request, the condition and seed of its episode, or of one for each item such as a story.
    episodes: list[list[tuple[str, int]]]


class Habitat:
    """The game, moderator and settings that a population lives under. Making one checks them with every kind."""

    def __init__(self, study: Study, cell: Cell, design: PopulationDesign, kinds: Sequence[MemberKind]) -> None:
        self._study = Study(models=study.models, base_folder=study.base_folder)
        self._design, self._kinds = design, {kind.name: kind for kind in kinds}
        self._players = dict(zip(self._kinds, cell.values["players"].value, strict=True))
        self._game = {key: cell.values[key].value for key in ("scenario", "moderator") if key in cell.values}
        self._settings = {key: value for key, value in cell.values.items() if key not in COMPONENT_KEYS}
        axes = [f"{key}={_shown(cell.values[key].value)}" for key in cell.axes]
        self.name = ", ".join([cell.name, *axes] if cell.name else axes) or self._game["scenario"].name
        alone = self._game | {"name": "alone", "players": self._players[kinds[0].name], "set": self._settings}
        self.seats = len(self._plan([alone]).arms[0].players)
        # Each kind in every seat.
        trials = {name: self._plan([self._arm([Genome(name, "")] * self.seats)]) for name in self._kinds}
        self.samples = {name: trial.arms[0] for name, trial in trials.items()}
        # Planned together, so that a setting which only one kind uses is not said to change nothing.
        distinct = {sample.treatment: Genome(name, "") for name, sample in self.samples.items()}
        self.warnings = [*self._plan([self._arm([each] * self.seats) for each in distinct.values()]).warnings]
        # What one kind has no use for may be meant for another, unless it is among that kind's own settings.
        self.unused = {
            key: refusal
            for trial in trials.values()
            for key, refusal in trial.unused.items()
            if all(key in other.unused for other in trials.values()) or (seat_of(key) == 0 and key not in cell.values)
        }
        self._scenario = self.samples[kinds[0].name].scenario_config.factory.build()
        self._check()

    def uses_model(self, kind: str) -> bool:
        return self.samples[kind].players[0].model is not None

    def total_as_shown(self, total: float) -> float | None:
        """Return a stored total as its seat may know it."""
        traits = self._scenario.traits()
        return None if traits.hides_payoffs else total * traits.payoff_scale

    def games(self, requests: Sequence[tuple[tuple[Genome, ...], int]]) -> Batch:
        """Plan games, each given as its line-up and its seed."""
        # Kinds that differ only in name play the same episodes, so they must share an arm.
        first: dict[object, dict[str, Any]] = {}
        arms = {}
        for lineup in dict.fromkeys(lineup for lineup, _ in requests):
            key = tuple((self.samples[each.kind].treatment, each.strategy) for each in lineup)
            arms[lineup] = first.setdefault(key, self._arm(lineup))
        return _batch(self._plan(list(first.values())), [(arms[lineup]["name"], seed) for lineup, seed in requests])

    def handovers(self, requests: Sequence[tuple[Genome, Sequence[Record], int]]) -> Batch:
        """Plan the writing of strategies, each given as the parent, its records and a seed."""
        shared = {key: self._settings[key] for key in _PROMPT_KEYS if key in self._settings}
        models, arms, named = {}, {}, []
        for parent, records, seed in requests:
            sample = self.samples[parent.kind]
            model = "writer" + digest([each for each in sample.settings.items() if "seat0.model" in each[0]])[:8]
            models[model] = sample.recipe.models["seat0"]
            own: dict[str, Any] = {"persona": sample.settings["seat0.persona"], "strategy": parent.strategy}
            own |= {"records": records, "words": self._design.strategy_words}
            name = f"handover {digest((model, own))[:12]}"
            arms[name] = {"name": name, "model": model, "set": own}
            named.append((name, seed))
        study = dataclasses.replace(self._study, scenario=Handover, models=models, set=shared, arms=[*arms.values()])
        return _batch(plan_part(study), named)

    def _arm(self, lineup: Sequence[Genome]) -> dict[str, Any]:
        settings: dict[str, Any] = dict(self._settings)
        for seat, genome in enumerate(lineup):
            settings |= {f"seat{seat}.{key}": value for key, value in self._kinds[genome.kind].settings.items()}
            if genome.strategy:
                sample = self.samples[genome.kind]
                settings[f"seat{seat}.persona"] = templates(sample.scenario_config.replacements).render(
                    "population_inherited", persona=sample.settings[f"seat{seat}.persona"], strategy=genome.strategy
                )
        name = f"{self.name}: {' v '.join(map(str, lineup))}"
        return self._game | {"name": name, "players": [self._players[each.kind] for each in lineup], "set": settings}

    def _plan(self, arms: Sequence[Mapping[str, Any]]) -> Plan:
        return plan_part(dataclasses.replace(self._study, arms=arms))

    def _check(self) -> None:
        design, size = self._design, sum(kind.number for kind in self._kinds.values())
        if size % self.seats and (self.seats != 2 or design.games):
            raise InputError(f"{size} members cannot be divided into tables of {self.seats}. Change their number.")
        if any(sample.people for sample in self.samples.values()):
            raise InputError("a person cannot be part of a population's games. Use `mindmeet run` for human.")
        for kind in self._kinds.values():
            if kind.strategy and not self.uses_model(kind.name):
                raise InputError(f"{kind.name} has no model, so it cannot read a strategy. Remove its strategy.")
        ranges = self._scenario.__report__().ranges
        lowest = min((low or 0 for name, (low, _) in ranges.items() if name.startswith("payoff")), default=0)
        if lowest < 0 and design.selection != "truncation" and design.intensity is None:
            raise InputError(NEGATIVE_PAYOFFS)
        # Two kinds may each be able to play the game, and yet be refused together.
        kinds = [Genome(kind.name, kind.strategy) for kind in self._kinds.values()]
        self.games([((each, *[kinds[0]] * (self.seats - 1)), 0) for each in kinds])


def habitats(study: Study, design: PopulationDesign, kinds: Sequence[MemberKind]) -> list[Habitat]:
    """Return a habitat for each arm of the study."""
    tables = (study.set, study.sweep, *study.arms)
    if study.players or any("players" in table for table in tables):
        raise InputError("a population's players are its members. List them there, and give no players.")
    if study.round_robin or study.personas or study.measures:
        raise InputError("a population has no round_robin, personas or measures. Give a member a persona in its set.")
    files = UserFiles()
    grid = Grid(dataclasses.replace(study, players=[kind.player for kind in kinds]), files)
    found = [Habitat(study, cell, design, kinds) for cell in grid.cells()]
    if len({habitat.name for habitat in found}) < len(found):
        raise InputError("two arms of this study have the same name. Remove the repeated value from its sweep.")
    for key, refusal in found[0].unused.items():
        if all(key in habitat.unused for habitat in found):
            raise InputError(refusal)
    found[0].warnings += files.warnings + grid.warnings
    return found


def _batch(planned: Plan, requests: Sequence[tuple[str, int]]) -> Batch:
    places: dict[str, list[int]] = defaultdict(list)
    for index, arm in enumerate(planned.arms):
        places[arm.name].append(index)
    seeds_by_arm: dict[int, set[int]] = defaultdict(set)
    episodes = []
    for name, seed in requests:
        if not places[name]:
            raise InputError(f"{name!r} is the same game as another line-up. Remove one of two kinds that are alike.")
        for index in places[name]:
            seeds_by_arm[index].add(seed)
        episodes.append([(planned.arms[index].condition, seed) for index in places[name]])
    seeds = list(dict.fromkeys(seed for _, seed in requests))
    return Batch(Plan(planned.arms, seeds, (), (), seeds_by_arm=seeds_by_arm), episodes)


def _shown(value: Any) -> str:
    return "none" if value == () else str(getattr(value, "label", value))
