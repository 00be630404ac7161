"""Rebuilds a stored arm, and variants of it under other moderators."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from actors.base.errors import InputError
from simulator.study.arm import Arm
from simulator.study.plan import plan, plan_part
from simulator.study.setting_keys import GivenValue
from simulator.study.stored_arm import Recipe, StoredArm
from simulator.study.study import Study

_CHANGED = "its code, its data or mindmeet's own version of it has changed since it was played"


def rebuild_arms(
    stored: StoredArm,
    condition: str,
    moderators: Sequence[Any],
    settings: Mapping[str, Any],
    study: Study | None,
    base_url: str | None,
) -> tuple[Arm, list[Arm]]:
    """Return the original arm, and a variant of it for each of `moderators`.

    `settings` apply to the new moderators or, if there are none, to the original one.
    """
    recipe = _recipe(stored, condition, study)
    models = {place: _with_base_url(model, base_url) for place, model in recipe.models.items()}
    for place, model in models.items():
        # Format 1 knew no other engine, and so stored none.
        if model["spec"].startswith("local/") and f"{place}.model.backend" not in stored.settings:
            models[place] = model | {"backend": "mistral.rs"}
    given = recipe.settings | {f"{place}.model": place for place in models}
    base = {"name": "as it was", "moderator": recipe.moderator, "set": given}
    if settings and not (moderators or recipe.moderator):
        raise InputError("only a moderator's settings can change in a fork, and this episode has none. Name one.")
    changes = {f"moderator.{key.removeprefix('moderator.')}": value for key, value in settings.items()}
    if base_url and "moderator.model" in changes:
        changes["moderator.model.base_url"] = base_url
    if moderators:  # A new moderator keeps only the old one's model, or else takes a player's.
        given = {key: value for key, value in given.items() if not key.startswith("moderator.")}
        if models:
            given["moderator.model"] = min(models)
    elif settings:
        moderators = [recipe.moderator]
    variants = [
        {"name": f"variant {index}", "moderator": moderator, "set": given | changes}
        for index, moderator in enumerate(moderators)
    ]
    rebuilt = Study(scenario=recipe.scenario, players=recipe.players, arms=[base, *variants], models=models)
    first, *others = plan_part(rebuilt).arms
    if not first.is_stored_as(condition, stored):
        raise InputError(f"this episode cannot be replayed: {_CHANGED}.")
    if len(others) < len(variants):
        raise InputError("a branch has the same moderator as the episode had, or as another branch. Drop it.")
    values = {key: value.value if isinstance(value, GivenValue) else value for key, value in settings.items()}
    suffix = "".join(f", {key}={value}" for key, value in values.items())
    return replace(first, condition=condition), [
        replace(arm, name=f"moderator={arm.choices['moderator'].text}{suffix if arm.moderator else ''}")
        for arm in others
    ]


def _recipe(stored: StoredArm, condition: str, study: Study | None) -> Recipe:
    if study is not None:
        for arm in plan(study).arms:
            if arm.is_stored_as(condition, stored):
                return arm.recipe
        raise InputError(f"the study has no arm that gives this episode. It is another study, or {_CHANGED}.")
    if stored.recipe is None:
        raise InputError(
            "this episode was made of Python objects, which its folder does not hold. "
            "Fork it from that script, with simulator.fork(..., study=STUDY)."
        )
    return stored.recipe


def _with_base_url(model: dict[str, Any], base_url: str | None) -> dict[str, Any]:
    if model.get("base_url") is not True:
        is_served = not model["spec"].startswith(("local/", "vllm/"))
        return model | {"base_url": base_url} if base_url and is_served and not model.get("base_url") else model
    if not base_url:
        raise InputError(f"{model['spec']} was at an address that folders do not keep. Give --base-url, or --study.")
    return model | {"base_url": base_url}
