"""Converts a planned arm to its stored form."""

import contextlib
from pathlib import Path
from typing import Any

import msgspec

from actors.base.errors import InputError
from actors.base.settings import Factory, settings_of
from scenarios.framework.report_spec import ReportSpec
from scenarios.framework.scenario import Scenario
from simulator.study.arm import Arm
from simulator.study.component_loader import Component
from simulator.study.fingerprint import file_digest
from simulator.study.registry import registered
from simulator.study.setting_keys import GivenValue
from simulator.study.stored_arm import Recipe, StoredArm
from simulator.study.user_templates import groups_used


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
        frontier=scenario.pareto_frontier(),
        recipe=None if arm.origin else _storable_recipe(arm.recipe),
        versions=dict(arm.versions),
        report=_checked_report(scenario),
        template_groups=groups_used([agent_config.factory.cls for agent_config in arm.agent_configs.values()]),
        files=dict(arm.files),
    )


def changed_files(arm: StoredArm) -> list[Path]:
    """Return the arm's files that have been edited or lost since it was stored. None of them is run."""
    return [Path(path) for path, stored in (arm.files or {}).items() if file_digest(Path(path)) != stored]


def report_spec(arm: StoredArm) -> ReportSpec:
    """Return an arm's report spec. If an earlier format stored none, rebuild its registered scenario and ask that."""
    if arm.report is None:
        arm.report = ReportSpec()
        if scenario := registered("scenario").get(arm.scenario):
            known = {name: setting for name, setting in settings_of(scenario).items() if name in arm.settings}
            with contextlib.suppress(Exception):  # It may need what is not stored, such as a story's text.
                typed = {n: GivenValue(arm.settings[n], Path(), typed=True).converted(s, n) for n, s in known.items()}
                arm.report = Factory(scenario, typed).build().__report__()
    return arm.report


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
    models = {place: _without_secrets(model) for place, model in recipe.models.items()}
    players = [player.reference for player in recipe.players]
    return Recipe(recipe.scenario.reference, players, recipe.moderator and recipe.moderator.reference, settings, models)


def _without_secrets(model: dict[str, Any]) -> dict[str, Any]:
    safe = dict(model)
    if isinstance(model.get("batch"), bool):  # A fork is a few calls, which should not wait a day each.
        del safe["batch"]
    if model.get("base_url"):
        safe["base_url"] = True
    if "engine" in model:
        safe["engine"] = {key: value for key, value in model["engine"].items() if key != "hf_token"}
    return safe


def _path_as_text(value: object) -> str:
    if not isinstance(value, Path):
        raise TypeError
    return str(value)
