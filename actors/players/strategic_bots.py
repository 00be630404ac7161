"""Bots that go by a game's payoffs: some answer a moderator's advice, and some model the other player."""

from typing import TYPE_CHECKING, Annotated, Any

from msgspec import Meta

from actors.answers.beliefs import MAX_OPTIONS, Distribution
from actors.answers.specs import Choice, Integer, YesOrNo
from actors.base.errors import InputError
from actors.core.agent import agent_context
from actors.core.messages import Action, Advice, Ask, Event, Observed
from actors.core.player import Player, View
from actors.core.protocol import HypothesisRow
from actors.minds.cooperation import cooperation_actions, is_named
from actors.minds.move_inference import (
    LevelReasoning,
    MoveForecast,
    listed_actions,
    own_payoffs,
    payoff_table,
    rule_game,
)
from actors.minds.priors import NO_PRIOR, PriorSetting, lined_up_prior
from actors.players.classic_bots import is_kinder

if TYPE_CHECKING:
    from actors.minds.learners import RecursiveLearner, RuleLearner


class Follower(Player):
    """Takes a moderator's advice, and plays at random without any. It reports truthfully, and delegates if it may."""

    _version = 1

    async def act(self, ask: Ask) -> Action:
        advice = agent_context(self).advice
        action = ask.spec.fallback(self.rng) if advice is None else advice
        if action is None:
            raise ValueError("follower has no advice, and cannot make up free text")
        return action

    async def delegate(self, ask: Ask) -> bool:
        return True

    async def answer_poll(self, ask: Ask) -> bool | None:
        return True if isinstance(ask.spec, YesOrNo) else None


class _PayoffBot(Player):
    """A bot that knows its own payoffs, and tracks the other seat's advice and last move."""

    _version = 1

    async def start(self) -> None:
        self._payoffs = own_payoffs(self.rules)
        self._other = 1 - (self.rules.seat or 0)
        self._proposed_for_other: Action | None = None
        self._other_move: Action | None = None
        self._other_deviated = False

    async def observe(self, event: Event) -> None:
        if isinstance(event, Advice) and event.proposal:
            self._proposed_for_other = event.proposal[self._other]
        elif isinstance(event, Observed) and event.seat == self._other:
            self._other_deviated = self._proposed_for_other not in (None, event.action)
            self._other_move, self._proposed_for_other = event.action, None

    def check_for_scenario(self, scenario: Any) -> None:
        if not own_payoffs(scenario.sample_briefing(0)):
            raise InputError(f"{type(self).__name__.lower()} needs a two-seat game in which it knows its own payoffs.")

    @property
    def _favourite_move(self) -> Action:
        return max(self._payoffs, key=self._payoffs.__getitem__)[0]


class Stubborn(_PayoffBot):
    """Always plays its part of its own favourite outcome."""

    async def act(self, ask: Ask) -> Action:
        return self._favourite_move


class Opportunist(_PayoffBot):
    """Follows advice only when that pays best in the round, supposing that the other follows."""

    async def act(self, ask: Ask) -> Action:
        expected = self._other_move if self._proposed_for_other is None else self._proposed_for_other
        if expected is None:
            return self._favourite_move
        advice = agent_context(self).advice
        return max(listed_actions(ask.spec), key=lambda move: (self._payoffs[move, expected], move == advice))


class Reciprocator(_PayoffBot):
    """Follows advice, but answers a round in which the other ignored its own with one of its harshest move."""

    _version = 2

    async def act(self, ask: Ask) -> Action:
        own, advice = listed_actions(ask.spec), agent_context(self).advice
        if advice is None:
            if self._other_move is not None and self._other_move in own:
                return self._other_move
            opening = cooperation_actions(own).cooperation if isinstance(own, list) else own[0]
            return opening if is_named(own) else next((a for a in own if is_kinder(self.rules, a, opening)), opening)
        if not self._other_deviated:
            return advice
        # In a story it cannot know what hurts the other, and takes that to be what suits itself.
        if not (table := payoff_table(self.rules)):
            return self._favourite_move
        return min(own, key=lambda move: max(theirs for (mine, _), (_, theirs) in table.items() if mine == move))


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

    level: Annotated[int, Meta(ge=0, le=20, description="Steps of best replies above level 0")] = 1

    async def start(self) -> None:
        self._begin(MoveForecast("own"), self.level)


class Adaptive(_Forecaster):
    """Best-responds to what the other did after its last few moves before."""

    pattern: Annotated[int, Meta(ge=1, le=10, description="How many of the other's last moves it matches")] = 2

    async def start(self) -> None:
        self._begin(MoveForecast("own", self.pattern), level=1)


class RuleMind(Player):
    """Searches for the rule that the other player follows, and plans against it. It needs no model."""

    _version = 5

    depth: Annotated[int, Meta(ge=1, le=2, description="2 also models an opponent who is modelling it")] = 1
    prior: PriorSetting = NO_PRIOR
    beliefs: Annotated[
        int, Meta(ge=0, le=2, description="Unless 0, store its probabilities for the other's move before each")
    ] = 0

    async def start(self) -> None:
        self._learner: RuleLearner | RecursiveLearner | None = None

    async def act(self, ask: Ask) -> Action:
        view = self.view(ask)
        if self.beliefs:
            self._state_belief(view, ask)
        return self._choose_move(view)

    async def believe(self, ask: Ask) -> Any:
        """Give its probabilities if the question is about the other's next move."""
        if (ask.name, ask.target) != ("move", 1 - (self.rules.seat or 0)) or not isinstance(ask.spec, Distribution):
            return None
        chances = self._caught_up(self.view(ask)).chances()
        return chances if set(chances) == set(ask.spec.options) else None

    def _state_belief(self, view: View, ask: Ask) -> None:
        other = 1 - (view.rules.seat or 0)
        moves = view.rules.specs[other]
        if other in ask.alongside and isinstance(moves, Choice | Integer) and len(moves.actions) <= MAX_OPTIONS:
            question, chances = f"What will Player {other} choose?", self._caught_up(view).chances()
            agent_context(self).record_belief(question, Distribution(moves), chances, name="move", about=other)

    def _caught_up(self, view: View) -> "RuleLearner | RecursiveLearner":
        """Return the learner, once it has learned from every round so far."""
        from actors.minds.learners import RecursiveLearner, RuleLearner  # NumPy is slow to import.

        if self._learner is None:
            self._learner = (RecursiveLearner if self.depth == 2 else RuleLearner)(view.rules, self.prior)
        learner = self._learner
        for mine, theirs in zip(view.mine[learner.rounds :], view.theirs[learner.rounds :], strict=False):
            if row := learner.learn(mine, theirs):
                self._record(row)
        return learner

    def _choose_move(self, view: View) -> Action:
        learner = self._caught_up(view)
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
        rules = scenario.sample_briefing(0)
        lined_up_prior(self.prior, rule_game(rules, *map(listed_actions, rules.specs)))
