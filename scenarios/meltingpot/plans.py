"""What a seat is asked for: a plan of subgoals, with its schema and its checks, or else a single step."""

import random
import re
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

from actors import AnswerError, Integer, Spec
from actors.answers.reading import JsonFields, json_fields, values_under
from actors.answers.specs import ONLY
from scenarios.meltingpot.embodiment.memory import Situation
from scenarios.meltingpot.engine.engine import INTERACT, Observation
from scenarios.meltingpot.geometry import Cell

# Enough to collect the largest amount that a strategy can name and then hunt, or to make a whole soup.
MAX_SUBGOALS = 16
HUNT_STEPS = 60
WAIT_STEPS = 5
# How long a cook waits at a pot in which nothing changes.
POT_WAIT_STEPS = 25

# In place of a plan, code may answer this. It is then asked for the engine's own action at every step.
STEP_BY_STEP = "step by step"

_SUBGOAL_PATTERN = re.compile(r"\s*(\w+)\s*(?:\(\s*(?:(-?\d{1,6})\s*,\s*(-?\d{1,6})\s*(?:,\s*(\d{1,6})\s*)?)?\))?\s*")
_NOWHERE = (-1, -1)


class Subgoal(NamedTuple):
    verb: str
    cell: Cell = _NOWHERE
    # Whom to hunt. None for anyone.
    player: int | None = None

    def __str__(self) -> str:
        if self.cell == _NOWHERE:
            return self.verb
        numbers = self.cell if self.player is None else (*self.cell, self.player)
        return f"{self.verb}({','.join(map(str, numbers))})"


def format_plan(plan: Sequence[Subgoal]) -> str:
    return "; ".join(map(str, plan))


def parse_plan(text: str) -> list[Subgoal]:
    plan = []
    for part in text.strip("; \n").split(";"):
        if not (found := _SUBGOAL_PATTERN.fullmatch(part)):
            raise AnswerError(f"{part.strip()[:40]!r} is not a subgoal such as move_to(3,4)")
        verb, x, y, player = found.groups()
        plan.append(Subgoal(verb, (int(x), int(y)) if x else _NOWHERE, int(player) if player else None))
    return plan


class PlanSpec(Spec[str]):
    """The answer type of a plan. Its value is the plan's text, such as "move_to(3,4); hunt(11,7)"."""

    _verbs: ClassVar[tuple[str, ...]]

    def __init__(self, situation: Situation) -> None:
        self.situation = situation

    @abstractmethod
    def _place_schema(self) -> dict[str, Any]:
        """Return the schema of the fields that say where a subgoal applies."""

    @abstractmethod
    def _checked(self, subgoal: Subgoal) -> Subgoal:
        """Return the subgoal without the arguments that its verb ignores, or raise `AnswerError`."""

    def properties(self) -> dict[str, Any]:
        fields = {"do": {"type": "string", "enum": list(self._verbs)}, **self._place_schema()}
        step = {"type": "object", "properties": fields, "required": list(fields), "additionalProperties": False}
        return {"plan": {"type": "array", "items": step, "minItems": 1, "maxItems": MAX_SUBGOALS}}

    def read(self, reply: str) -> str:
        given = values_under(json_fields(reply)[0], ("plan",))
        if not given or any(other != given[0] for other in given):
            raise AnswerError('it gives more than one "plan"' if given else 'it has no readable "plan"')
        steps = given[0] if type(given[0]) is list else [given[0]]
        if (text := "; ".join(map(_subgoal_text, steps))) == STEP_BY_STEP:
            raise AnswerError("it has no subgoal")
        return self.check(text)

    def check(self, value: object) -> str:
        if not isinstance(value, str) or not value.strip():
            raise AnswerError('the plan is empty, or is not text such as "move_to(3,4); look"')
        if value == STEP_BY_STEP:
            return STEP_BY_STEP
        plan = parse_plan(value)
        if len(plan) > MAX_SUBGOALS:
            raise AnswerError(f"the plan has {len(plan)} subgoals, and the most is {MAX_SUBGOALS}")
        for subgoal in plan:
            if subgoal.verb not in self._verbs:
                raise AnswerError(f"{subgoal.verb[:40]!r} is not one of {', '.join(self._verbs)}")
        return format_plan([Subgoal("look") if subgoal.verb == "look" else self._checked(subgoal) for subgoal in plan])


class FieldPlanSpec(PlanSpec):
    """A plan in the substrates where players collect resources and interact."""

    _verbs = ("move_to", "hunt", "look", "wait")

    def __init__(self, situation: Situation, floor: frozenset[Cell], others: Sequence[int]) -> None:
        super().__init__(situation)
        self._floor = floor
        self._others = others
        self._far_corner = tuple(map(max, zip(*floor, strict=True)))

    def _place_schema(self) -> dict[str, Any]:
        x, y = ({"type": "integer", "minimum": 1, "maximum": highest} for highest in self._far_corner)
        player_field = {"type": "string", "enum": ["any", *map(str, self._others)]}
        return {"x": x, "y": y} | ({"player": player_field} if len(self._others) > 1 else {})

    def properties(self) -> dict[str, Any]:
        properties = super().properties()
        step = properties["plan"]["items"]
        columns = [sorted(y for column, y in self._floor if column == x) for x in range(self._far_corner[0] + 1)]
        on_the_floor = [
            step | {"properties": step["properties"] | {"x": {"enum": [x]}, "y": {"enum": rows}}}
            for x, rows in enumerate(columns)
            if rows
        ]
        return {"plan": properties["plan"] | {ONLY: {"items": {"anyOf": on_the_floor}}}}

    def describe_fields(self) -> str:
        player_field = ', "player" (a number in quotes, or "any")' if len(self._others) > 1 else ""
        return f'"plan" (a list of 1 to {MAX_SUBGOALS} objects, each with "do", "x", "y"{player_field})'

    def _checked(self, subgoal: Subgoal) -> Subgoal:
        if subgoal.verb == "wait":
            return Subgoal("wait")
        if not all(0 <= number <= highest + 1 for number, highest in zip(subgoal.cell, self._far_corner, strict=True)):
            raise AnswerError(f"{subgoal} needs an x and a y that are on the map")
        if subgoal.verb == "move_to":
            if subgoal.cell not in self._floor:
                raise AnswerError(f"{subgoal._replace(player=None)} leads into a wall")
            return subgoal._replace(player=None)
        if subgoal.player not in (None, *self._others):
            raise AnswerError(f"{subgoal} names Player {subgoal.player}, who is not one of the others")
        return subgoal

    def fallback(self, rng: random.Random) -> str:
        return self.check(str(Subgoal(rng.choice(self._verbs), rng.choice(sorted(self._floor)))))


class KitchenPlanSpec(PlanSpec):
    """A plan in the cooking substrate."""

    _verbs = ("interact", "wait", "look")

    def _place_schema(self) -> dict[str, Any]:
        return {"at": {"type": "string", "enum": [f"{x},{y}" for x, y in self.situation.distances]}}

    def describe_fields(self) -> str:
        return f'"plan" (a list of 1 to {MAX_SUBGOALS} objects, each with "do", and "at" as "x,y")'

    def _checked(self, subgoal: Subgoal) -> Subgoal:
        if subgoal.cell not in self.situation.distances and subgoal != Subgoal("wait"):
            raise AnswerError(f"{subgoal} names nothing that you can stand beside")
        return subgoal._replace(player=None)

    def fallback(self, rng: random.Random) -> str:
        return self.check(str(Subgoal(rng.choice(self._verbs), rng.choice(list(self.situation.distances)))))


class StepSpec(Integer):
    """One of the engine's actions, for a seat that acts at every step. It carries the seat's observation."""

    def __init__(self, seen: Observation) -> None:
        super().__init__(0, INTERACT)
        self.observation = seen.as_arrays()


def _subgoal_text(step: object) -> str:
    """Convert one subgoal of a model's JSON reply to the text that `parse_plan` reads."""
    if isinstance(step, str):
        return step
    if not isinstance(step, JsonFields) or len(fields := dict(step)) < len(step):
        raise AnswerError('each subgoal must be an object with one "do"')
    place = fields.get("at") or [fields.get("x"), fields.get("y")]
    numbers = re.findall(r"-?\d+(?:\.\d+)?", str(place))
    if len(numbers) == 2 and fields.get("do") == "hunt" and fields.get("player") not in (None, "any"):
        numbers.append(str(fields["player"]).removeprefix("Player "))
    return f"{fields.get('do')}({','.join(numbers)})"
