"""Bots that model the other player: level-k reasoners, one that adapts to patterns, and the rule learner."""

from typing import TYPE_CHECKING, Annotated, Any

from msgspec import Meta

from actors.base.errors import InputError
from actors.core.agent import agent_context
from actors.core.messages import Action, Ask, Event, HypothesisRow, Observed
from actors.core.player import Player
from actors.core.view import View
from actors.minds.forecasts import LevelReasoning, MoveForecast
from actors.minds.move_inference import own_payoffs, payoff_table

if TYPE_CHECKING:
    from actors.minds.learners import RecursiveLearner, RuleLearner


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


class RuleMind(Player):
    """Searches for the rule that the other player follows, and plans against it. It needs no model."""

    _version = 4

    depth: Annotated[int, Meta(ge=1, le=2, description="2 also models an opponent who is modelling it")] = 1

    async def start(self) -> None:
        self._learner: RuleLearner | RecursiveLearner | None = None

    async def act(self, ask: Ask) -> Action:
        return self._choose_move(self.view(ask))

    def _choose_move(self, view: View) -> Action:
        from actors.minds.learners import RecursiveLearner, RuleLearner  # NumPy is slow to import.

        learner = self._learner = self._learner or (RecursiveLearner if self.depth == 2 else RuleLearner)(view.rules)
        for mine, theirs in zip(view.mine[learner.rounds :], view.theirs[learner.rounds :], strict=False):
            if row := learner.learn(mine, theirs):
                self._record(row)
        if view.rules.continuation is not None:  # The expected number of rounds left is the same in every round.
            return learner.best_move(round(1 / (1 - view.rules.continuation)), view.rng)
        return learner.best_move(view.rules.rounds - view.round if view.rules.rounds else None, view.rng)

    def _record(self, row: HypothesisRow) -> None:
        agent_context(self).hypothesis_rows.append(row)

    def check_for_scenario(self, scenario: Any) -> None:
        if not own_payoffs(scenario.sample_briefing(0)):
            raise InputError("rule-mind plays two-seat games in which it knows its own payoff for each pair of moves.")
        if self.depth == 2 and not payoff_table(scenario.sample_briefing(0)):
            raise InputError("rule-mind needs the other's payoffs too at depth=2, and this game hides them.")
