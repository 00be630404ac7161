"""Checks that a folder's arms would still play as they did, without running any code that the folder names."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime, timedelta
from pathlib import Path

from actors.base.errors import InputError
from actors.core.agent import PROMPTS_VERSION
from simulator.study.arm import Recipe, StoredArm
from simulator.study.loading.components import component
from simulator.study.loading.user_files import UserFiles
from simulator.study.plan import plan_part
from simulator.study.stored.rebuild import changed_files, components_of, is_installed
from simulator.study.study import Study


def check_by_planning(study: Study, arms: Mapping[str, StoredArm]) -> None:
    """Check arms that are made of what is installed."""
    planned = plan_part(study).arms
    conditions = {arm.condition for arm in planned}
    for condition, stored in arms.items():
        if condition not in conditions and not any(arm.is_stored_as(condition, stored) for arm in planned):
            raise _changed(stored, "its data or mindmeet's version of it")


def check_by_reading(arm: StoredArm, recipe: Recipe, files: Iterable[Path], started: str) -> None:
    """Check an arm with code of its own. Before format 4 no digests were stored, so there the files' dates must do."""
    edited = changed_files(arm)
    if arm.files is None and started:
        played = (datetime.fromisoformat(started) + timedelta(seconds=1)).timestamp()
        edited = [path for path in files if path.stat().st_mtime > played]
    if edited:
        raise _changed(arm, str(edited[0]))
    if any(_raised_versions(arm, recipe)):
        raise _changed(arm, "mindmeet's version of it")


def _raised_versions(arm: StoredArm, recipe: Recipe) -> Iterator[bool]:
    for kind, name in components_of(recipe):
        if is_installed(kind, name):
            found = component(kind, name, UserFiles(), Path.cwd())
            yield max(found.versions) > 1 and arm.versions.get(f"the {kind} {found.name}") != found.versions
    agents = {f"seat{seat}": f"the player {name}" for seat, name in enumerate(arm.players)}
    for place in recipe.models:
        yield arm.versions.get(agents.get(place, f"the moderator {arm.moderator}"), [1])[-1] != PROMPTS_VERSION


def _changed(arm: StoredArm, what: str) -> InputError:
    return InputError(
        f"the arm {arm.name!r} cannot be played again as it was: {what} has changed. Restore that, or run the study "
        "into a new folder."
    )
