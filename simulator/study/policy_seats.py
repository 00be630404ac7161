"""The seats of a study that a policy under training takes."""

from collections.abc import Mapping, Sequence
from typing import Any

from actors.base.errors import InputError
from actors.models.policy import POLICY_PREFIX, PolicyConfig
from simulator.study.arm import NumberedModel
from simulator.study.grid import Grid
from simulator.study.loading.components import Component

# The settings of `model` that hold for a policy too. The others choose a model, or say how to reach it.
POLICY_SETTINGS = ("context_window", "max_tokens", "temperature", "top_p")


class PolicySeats:
    def __init__(self, seat: object, name: str) -> None:
        """`seat` is a seat's number, "moderator", a list of those, or "all" for every player."""
        self.spec = POLICY_PREFIX + name
        self._takes_all = seat == "all"
        given = list(seat) if isinstance(seat, list | tuple | range) else [] if self._takes_all else [seat]
        self._seats: list[Any] = [each.item() if hasattr(each, "item") else each for each in given]
        are_seats = all(each == "moderator" or (type(each) is int and each >= 0) for each in self._seats)
        if not (self._takes_all or (self._seats and are_seats)):
            raise InputError(f'seat must be a number from 0, "moderator", a list of those or "all", not {seat!r}.')
        self._models: dict[tuple[Any, ...], NumberedModel] = {}

    def takes(self, place: str) -> bool:
        """Whether the policy answers at a place such as "seat0" or "moderator"."""
        if place == "moderator":
            return place in self._seats
        return self._takes_all or int(place.removeprefix("seat")) in self._seats

    def lineup(self, players: Sequence[Component], game: Component, grid: Grid) -> list[Component]:
        """Return the players, with one that asks a model in each of the policy's seats."""
        for seat in self._seats:
            if seat != "moderator" and seat >= len(players):
                raise InputError(f"{game.name} has no seat {seat}: its seats are 0 to {len(players) - 1}.")
        default = grid.component("player", game.cls.default_player)
        stand_in = default if _asks_a_model(default) else grid.component("player", "llm")
        return [
            stand_in if self.takes(f"seat{seat}") and not _asks_a_model(player) else player
            for seat, player in enumerate(players)
        ]

    def moderator(self, given: Component | None, grid: Grid) -> Component | None:
        """Return the moderator, or one that asks a model if that is the policy's place."""
        is_kept = not self.takes("moderator") or (given and _asks_a_model(given))
        return given if is_kept else grid.component("moderator", "llm")

    def model(self, settings: Mapping[str, Any]) -> NumberedModel:
        """Return the policy as a model with these settings. Its number is negative, to be no other model's."""
        config = PolicyConfig(spec=self.spec, **settings)
        config.check_shared()
        return self._models.setdefault(tuple(settings.items()), NumberedModel(-1 - len(self._models), config))


def _asks_a_model(agent: Component) -> bool:
    return bool(agent.cls.uses_model and not agent.cls.is_person)
