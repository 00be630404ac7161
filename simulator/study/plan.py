"""Checks a study and resolves it into arms. Nothing here starts Ray or calls a model."""

import dataclasses
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import msgspec

from actors.base.errors import InputError, describe_error
from actors.models.config import ModelConfig
from scenarios.framework.report_spec import ReportSpec
from scenarios.framework.scenario import Scenario
from simulator.study.analysis_plan import AnalysisPlan, analysis_plan, resolved
from simulator.study.arm import Arm, Recipe, StoredArm
from simulator.study.arm_builder import ArmBuilder
from simulator.study.grid import Grid
from simulator.study.loading.class_checks import wrong_result
from simulator.study.loading.components import Component
from simulator.study.loading.user_files import UserFiles, names_a_file
from simulator.study.loading.user_templates import groups_used
from simulator.study.model_table import ModelTable, kept_for_forks
from simulator.study.policy_seats import PolicySeats
from simulator.study.setting_keys import MAX_ARMS
from simulator.study.study import Study, parse_seeds
from simulator.study.tool_settings import unevenly_bound_models
from simulator.study.unused_settings import UnusedSettings

Measure = Callable[[Any], Any]


@dataclass(frozen=True)
class Plan:
    """A checked study: its arms, and the seeds that they play."""

    arms: Sequence[Arm]
    seeds: Sequence[int]
    measures: Sequence[Measure]
    warnings: Sequence[str]
    # For a fork, the replies of the original episode.
    original_replies: Any = dataclasses.field(default_factory=dict)
    # For a pilot, the seeds that each arm plays, by its position.
    seeds_by_arm: Mapping[int, Set[int]] | None = None
    analysis: AnalysisPlan = dataclasses.field(default_factory=AnalysisPlan)
    # For a fork, the models that answered in the original's folder, which must also continue it.
    served: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    # What was asked for and cannot apply, by key, each with the message that refuses it.
    unused: Mapping[str, str] = dataclasses.field(default_factory=dict)
    # Plans the same study again, with this model wherever it names none.
    with_default_model: "Callable[[str], Plan] | None" = None

    def seeds_of(self, arm: int) -> Sequence[int]:
        return self.seeds if self.seeds_by_arm is None else sorted(self.seeds_by_arm.get(arm, ()))

    @cached_property
    def stored_arms(self) -> dict[str, StoredArm]:
        """The stored form of each arm, by condition."""
        return {arm.condition: stored_arm(arm) for arm in self.arms}


def models_of(arms: Iterable[Arm]) -> dict[int, ModelConfig]:
    """Return the models that the arms use, by number."""
    return dict(agent.model for arm in arms for agent in arm.agent_configs.values() if agent.model)


def plan(study: Study) -> Plan:
    """Resolve a study into arms. Raises InputError if anything in it is invalid, or cannot apply."""
    planned = _checked_plan(study, _plan_with_even_schemas)
    if planned.unused:
        raise InputError(next(iter(planned.unused.values())))
    return planned


def plan_part(study: Study, policy: PolicySeats | None = None) -> Plan:
    """Like `plan`, for a study that we make of a part of the user's, and which may use only some of its settings."""
    return _checked_plan(study, partial(_plan, policy=policy))


def _checked_plan(study: Study, planner: Callable[[Study], Plan]) -> Plan:
    if not isinstance(study, Study):
        raise InputError(f"expected a Study, not {study!r}. For a file, use Study.from_file(PATH).")
    if study.population:
        raise InputError("this study has a population, so play it with `mindmeet evolve`, or `evolve` in Python.")
    try:
        return planner(study)
    except InputError:
        raise
    except Exception as error:  # Planning runs the user's code, reads their files and inspects their types.
        raise InputError(f"the study cannot be prepared: {describe_error(error)}") from error


def _plan_with_even_schemas(study: Study, default_model: str | None = None) -> Plan:
    """Where tools take the schema from a seat in one arm, take it from that model in all, so that tools alone differ.

    The setting is stored in each arm's recipe, from which forks and bundles plan.
    """
    planned = _plan(study, None, default_model)
    if specs := unevenly_bound_models(planned.arms):
        planned = _plan(study, None, default_model, specs)
        warning = (
            f"{', '.join(sorted(specs))} cannot follow a schema while it may call tools, "
            "so model.structured is never in every arm, which keeps them alike"
        )
        planned = dataclasses.replace(planned, warnings=[*planned.warnings, warning])
    return dataclasses.replace(planned, with_default_model=partial(_plan_with_even_schemas, study))


def _plan(
    study: Study, policy: PolicySeats | None, default_model: str | None = None, without_schema: Collection[str] = ()
) -> Plan:
    files = UserFiles()
    grid = Grid(study, files)
    models = ModelTable(study.models, grid.base_folder, grid.providers, default_model, without_schema)
    seeds = parse_seeds(study.seeds)
    unused = UnusedSettings(grid, models)
    found = _DistinctArms()
    for cell in grid.cells():
        builder = ArmBuilder(cell, grid, models, policy)
        built = builder.build(seeds)
        unused.add(cell, builder.resolver.used, builder.resolver.switched_off)
        found.warnings += builder.resolver.warnings
        found.add(built)
    models.share_engines()
    arms = _with_unique_choice_texts(found.by_condition.values())
    unused.finish(arms, study.models)
    measures = load_measures(study.measures, files, grid.base_folder)
    stored_arm(arms[0])  # Rejects an invalid report spec or frontier before anything is played.
    warnings = list(dict.fromkeys(files.warnings + grid.warnings + found.warnings + unused.warnings))
    analysis, again = _analysis(study, arms), partial(_plan, study, policy)
    return Plan(arms, seeds, measures, warnings, analysis=analysis, unused=unused.refusals, with_default_model=again)


class _DistinctArms:
    """Keeps one arm for each condition, and gives each cell's arms a name of their own."""

    def __init__(self) -> None:
        self.by_condition: dict[str, Arm] = {}
        self.warnings: list[str] = []
        self._names: set[str] = set()

    def add(self, built: Sequence[Arm]) -> None:
        name = unused_name(built[0].name, self._names.__contains__)
        for arm in built:
            earlier = self.by_condition.get(arm.condition)
            if not earlier:
                self.by_condition[arm.condition] = dataclasses.replace(arm, name=name)
                self._names.add(name)
            elif _addresses(arm) != _addresses(earlier):
                raise InputError(
                    "two arms differ only in model.base_url, which is no part of an arm. Give each its own "
                    "model.revision, or give each server an entry in [models] and sweep those."
                )
            elif earlier.name != arm.name and (arm.name not in self._names or len(built) > 1):
                shares = "has the same episodes as" if len(built) == 1 else "shares episodes with"
                self.warnings.append(f"the arm {arm.name!r} {shares} {earlier.name!r}; played once")
        if len(self.by_condition) > MAX_ARMS:
            raise InputError(f"this study has over {MAX_ARMS:,} arms, counting each story as one. Split it.")


def _analysis(study: Study, arms: Sequence[Arm]) -> AnalysisPlan:
    """Return the study's contrasts and margins. A contrast of values that no arm has is refused before the run."""
    analysis = analysis_plan(study.contrasts, study.margin)
    values: dict[str, list[str]] = defaultdict(list)
    for arm in arms if analysis.contrasts else ():
        for key, choice in arm.choices.items():
            if choice.text not in values[key]:
                values[key].append(choice.text)
    return AnalysisPlan(tuple(resolved(contrast, values) for contrast in analysis.contrasts), analysis.margins)


def _with_unique_choice_texts(arms: Iterable[Arm]) -> list[Arm]:
    """Number different values that have the same text, as two lambdas do, so that they are not taken for an edit."""
    versions: dict[tuple[str, str], dict[str, int]] = defaultdict(dict)
    renamed = []
    for arm in arms:
        changed = {}
        for key, choice in arm.choices.items():
            numbers = versions[key, choice.text]
            number = numbers.setdefault(choice.version, len(numbers) + 1)
            if number > 1 and not key.endswith(".jinja"):
                changed[key] = msgspec.structs.replace(choice, text=f"{choice.text} #{number}")
        renamed.append(dataclasses.replace(arm, choices={**arm.choices, **changed}) if changed else arm)
    return renamed


def unused_name(name: str, is_taken: Callable[[str], bool]) -> str:
    """Return the name, or the first of "name (2)", "name (3)"... that is free."""
    numbered, count = name, 1
    while is_taken(numbered):
        count += 1
        numbered = f"{name} ({count})"
    return numbered


def load_measures(given: Iterable[str | Measure], files: UserFiles, folder: Path) -> list[Measure]:
    """Load the measures, and check that each is a function with a name of its own."""
    measures: list[Any] = [
        files.get(item, folder) if isinstance(item, str) and names_a_file(item) else item for item in given
    ]
    for measure in measures:
        if not callable(measure) or not hasattr(measure, "__name__"):
            raise InputError(f"the measure {measure!r} must be a named function of an episode, or FILE.py:function.")
    if len({measure.__name__ for measure in measures}) < len(measures):
        raise InputError("two measures have the same name. Rename one of the functions.")
    return measures


def _addresses(arm: Arm) -> list[str | None]:
    return [agent.model.config.address for agent in arm.agent_configs.values() if agent.model]


def stored_arm(arm: Arm) -> StoredArm:
    scenario = arm.scenario_config.factory.build()
    return StoredArm(
        name=arm.name,
        scenario=arm.scenario,
        players=[player.name for player in arm.players],
        moderator=arm.moderator.name if arm.moderator else "none",
        settings=dict(arm.settings),
        treatment=arm.treatment,
        item=arm.item,
        item_version=arm.item_version,
        choices=dict(arm.choices),
        frontier=_checked_frontier(scenario),
        recipe=None if arm.origin or arm.policy_seats else _storable_recipe(arm.recipe),
        versions=dict(arm.versions),
        report=_checked_report(scenario),
        template_groups=groups_used([agent.factory.cls for agent in arm.agent_configs.values()]),
        files=dict(arm.files),
    )


def _checked_frontier(scenario: Scenario) -> list[tuple[float, float]]:
    """Refuse a frontier that could not be read back, since no command could then open the folder."""
    try:
        frontier = scenario.pareto_frontier()
        msgspec.json.decode(msgspec.json.encode(frontier), type=list[tuple[float, float]])
    except (AttributeError, TypeError, ValueError) as error:
        wanted = f"a list of pairs of numbers, without `setup` ({error})"
        raise wrong_result(scenario, "pareto_frontier", wanted) from None
    return frontier


def _checked_report(scenario: Scenario) -> ReportSpec:
    """Return the scenario's report spec as it will be read back from JSON, rejecting a wrong type before storage."""
    try:
        return msgspec.json.decode(msgspec.json.encode(scenario.__report__()), type=ReportSpec)
    except (TypeError, ValueError) as error:
        raise InputError(f"{type(scenario).__name__}.__report__ must return a valid ReportSpec: {error}.") from None


def _storable_recipe(recipe: Recipe) -> Recipe | None:
    """Return the recipe as plain data, or None if it holds objects that no name or file gives again."""
    components: list[Component] = [recipe.scenario, *recipe.players, *filter(None, [recipe.moderator])]
    if not all(component.reference for component in components):
        return None
    try:
        settings = msgspec.to_builtins(recipe.settings, enc_hook=_path_as_text, str_keys=True)
    except TypeError:
        return None
    models = {place: kept_for_forks(model) for place, model in recipe.models.items()}
    if not all(model["spec"] for model in models.values()):
        return None
    players = [player.reference for player in recipe.players]
    moderator = recipe.moderator and recipe.moderator.reference
    return Recipe(recipe.scenario.reference, players, moderator, settings, models)


def _path_as_text(value: object) -> str:
    if not isinstance(value, Path):
        raise TypeError
    return str(value)
