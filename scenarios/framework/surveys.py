"""When a planning moderator asks the seats for their private values, and what it is told of the game."""

import copy
import io
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import cloudpickle

from actors import Secret
from actors.answers.forms import Survey
from actors.base.templates import Templates
from actors.planning import GameModel, Simulation
from scenarios.framework.records import SecretRow


class SurveyTimes:
    """Decides which seats are due to be surveyed. Without a model, none ever is."""

    def __init__(self, model: GameModel | None = None) -> None:
        self.surveys = model.surveys if model else ()
        self.follows_secrets = isinstance(model, Simulation) and model.needs_secrets
        self._is_redrawn = isinstance(model, Simulation) and model.is_redrawn
        self._last_round: dict[int, int] = {}
        self._assignments_seen = 0

    def take_due(self, seats: Iterable[int], number: int, given: Sequence[SecretRow], is_move: bool) -> list[int]:
        """Return the seats to survey before a message or a move of the round `number`, and count them as surveyed.

        A declared secret is asked for as soon as it has been `given`, and at the latest before a move.
        """
        if not self.surveys:
            return []
        due = {row.seat for row in given[self._assignments_seen :]} if self.follows_secrets else set()
        self._assignments_seen = len(given)
        asked = [seat for seat in seats if self.surveys[seat][1].parts]
        if is_move or not self.follows_secrets:
            since = number if self._is_redrawn else 0
            due |= {seat for seat in asked if self._last_round.get(seat, -1) < since}
        self._last_round |= dict.fromkeys(due, number)
        return [seat for seat in asked if seat in due]


def with_surveys(model: Simulation, secrets: Mapping[str, Secret], seats: int, templates: Templates) -> Simulation:
    """Return the model with a survey for each seat, on the secrets that it holds."""
    surveys = []
    for seat in range(seats):
        held = {name: secret for name, secret in secrets.items() if secret.is_held_by(seat)}
        meanings = [secret.meaning or name for name, secret in held.items()]
        form = Survey({name: secret.spec for name, secret in held.items()}, [name.lower() for name in held], False)
        surveys.append((templates.render("secrets_survey", meanings=tuple(meanings)), form))
    return replace(model, surveys=tuple(surveys), is_redrawn=any(secret.each_round for secret in secrets.values()))


def public_attributes(scenario: object, secrets: Mapping[str, Secret]) -> dict[str, Any]:
    """Return a scenario's attributes before `setup`, less any that are named after a secret."""
    hidden = {*secrets, *(f"{name}s" for name in secrets), "played_item"}
    kept = {name: value for name, value in vars(scenario).items() if name not in hidden}
    return {name: copy.deepcopy(each) if isinstance(each, list | dict | set) else each for name, each in kept.items()}


def packed_without(model: GameModel, scenario: object, attributes: Mapping[str, Any]) -> bytes:
    """Serialise the model so that, wherever it refers to the scenario, it gets one with only these attributes."""

    class BlankingPickler(cloudpickle.Pickler):  # type: ignore[misc]
        def reducer_override(self, value: object) -> Any:
            if value is scenario:
                return object.__new__, (type(scenario),), dict(attributes)
            return super().reducer_override(value)

    packed = io.BytesIO()
    BlankingPickler(packed).dump(model)
    return packed.getvalue()
