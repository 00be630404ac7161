"""Bots that model the other player: level-k reasoners, and one that adapts to patterns."""

from typing import Annotated, Any

from msgspec import Meta

from actors import Action, Ask, Event, InputError, Observed, Player
from actors.minds import LevelReasoning, MoveForecast, payoff_table


class _Forecaster(Player):
    _version = 1

    def _begin(self, forecast: MoveForecast, level: int) -> None:
        self._forecast, self._level, self._reasoning = forecast, level, LevelReasoning(self.rules)
        self._moves: dict[int, Action] = {}

    async def observe(self, event: Event) -> None:
        if isinstance(event, Observed):
            self._moves[event.seat] = event.action
            if len(self._moves) == 2:
                self._forecast.add_round((self._moves.pop(0), self._moves.pop(1)))

    async def act(self, ask: Ask) -> Action:
        weights = self._reasoning.at_level(self.rules.seat or 0, self._level, self._forecast)
        return self.rng.choices(list(weights), list(weights.values()))[0]

    def check_for_scenario(self, scenario: Any) -> None:
        if not payoff_table(scenario.sample_briefing(0)):
            raise InputError("this bot plays two-seat games in which it knows both players' payoffs.")


class LevelK(_Forecaster):
    """Best-responds to a player one level below. Level 0 opens with its safest move; level 1 is fictitious play."""

    level: Annotated[int, Meta(ge=0, le=20, description="Steps of reasoning")] = 1

    async def start(self) -> None:
        self._begin(MoveForecast("own"), self.level)


class Adaptive(_Forecaster):
    """Best-responds to what the other did after its last few moves before."""

    pattern: Annotated[int, Meta(ge=1, le=10, description="How many last moves it matches")] = 2

    async def start(self) -> None:
        self._begin(MoveForecast("own", self.pattern), level=1)
