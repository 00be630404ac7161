"""The player that tests hypotheses without a model."""

from typing import Annotated, Any

from msgspec import Meta

from actors import Action, Ask, HypothesisRow, InputError, Player, View, agent_context
from actors.minds import RecursiveLearner, RuleLearner, own_payoffs, payoff_table


class RuleMind(Player):
    """Searches for the rule that the other player follows, and plans against it. It needs no model."""

    _version = 4

    depth: Annotated[int, Meta(ge=1, le=2, description="2 also models an opponent who is modelling it")] = 1

    async def start(self) -> None:
        self._learner: RuleLearner | RecursiveLearner | None = None

    async def act(self, ask: Ask) -> Action:
        return self._choose_move(self.view(ask))

    def _choose_move(self, view: View) -> Action:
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
