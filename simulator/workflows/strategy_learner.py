"""The learner behind `rule-mind`, for a user to drive on any repeated game of two seats."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import numpy as np

from actors.base.errors import InputError
from actors.base.type_checks import type_checked
from actors.core.messages import Action
from actors.minds.posterior import RulePosterior
from actors.minds.priors import NO_PRIOR, lined_up_prior
from actors.minds.rule_language.terms import RoundMoves, RuleGame
from actors.minds.strategies.library import MAX_MOVES, library
from actors.minds.strategies.lining_up import LinedUp
from actors.minds.strategies.population import FittedPopulation
from simulator.study.loading.prior_files import find_prior


class LikelyStrategy(NamedTuple):
    """A strategy that the other player may be following.

    Attributes:
        name: Its usual name, or else its rule.
        probability: The probability that they are following it now.
        sentence: The strategy in words.
        rule: The strategy in the rule language.
    """

    name: str
    probability: float
    sentence: str
    rule: str


class StrategyLearner:
    """Learns from the rounds of a repeated game which strategy the other player follows, and predicts its moves.

    Args:
        actions: Your actions, from 2 to 20.
        payoffs: `payoffs[i][j]` is (yours, theirs) when you take your action i and they take their action j.
        their_actions: Their actions, if those differ from yours.
        rounds: The number of rounds in a match, if the players know it.
        continuation: Otherwise, the chance that another round follows each.
        prior: Whose strategies to expect: "people", or an explained run folder. With "none", simpler
            strategies are likelier.

    Raises:
        InputError: The game is not well formed, or the prior was fitted to no game of its kind.

    Example:
        ```python
        payoffs = [[(3, 3), (0, 5)], [(5, 0), (1, 1)]]
        learner = StrategyLearner(["cooperate", "defect"], payoffs, rounds=10, prior="people")
        learner.observe(mine="defect", theirs="cooperate")
        learner.predict()["defect"], learner.strategies()[0].sentence
        ```
    """

    @type_checked
    def __init__(
        self,
        actions: Sequence[Action],
        payoffs: Sequence[Sequence[Sequence[float]]] = (),
        *,
        their_actions: Sequence[Action] | None = None,
        rounds: int | None = None,
        continuation: float | None = None,
        prior: str | PathLike[str] = NO_PRIOR,
    ) -> None:
        self._mine, self._theirs = list(actions), list(actions if their_actions is None else their_actions)
        for side in (self._mine, self._theirs):
            if not 2 <= len(side) == len({str(action).casefold() for action in side}) <= MAX_MOVES:
                raise InputError(f"a player needs from 2 to {MAX_MOVES} actions with different names, not {side}.")
        game = _game(self._mine, self._theirs, payoffs, rounds, continuation)
        if not (lined := lined_up_prior(find_prior(str(prior), Path.cwd()), game)):
            orders = (tuple(range(len(self._mine))), tuple(range(len(self._theirs))))
            lined = LinedUp(FittedPopulation.unfitted([game], library([game])), game, *orders, (0,), 0.0)
        self._posterior = RulePosterior(game, lined)
        self._has_played = False

    @type_checked
    def observe(self, mine: Action | None, theirs: Action | None) -> None:
        """Learn from one round. A move that was missed, or is not known, is None."""
        self._posterior.add_round(RoundMoves(_place(mine, self._mine), _place(theirs, self._theirs)))
        self._has_played = True

    def new_match(self) -> None:
        """Begin another match against the same player. What it did so far still counts."""
        if self._has_played:
            self._posterior.new_match()
        self._has_played = False

    def predict(self) -> dict[Action, float]:
        """Return the probability of each of their actions in the coming round."""
        chances = self._posterior.chances().astype(float)
        return dict(zip(self._theirs, (chances / chances.sum()).tolist(), strict=True))

    @type_checked
    def strategies(self, count: int = 10) -> list[LikelyStrategy]:
        """Return the likeliest strategies, in order. The rest of the probability is spread over the others."""
        game, found = self._posterior.game, self._posterior.likeliest(max(count, 0))
        return [
            LikelyStrategy(name or rule.source(game), probability, sentence, rule.source(game))
            for probability, rule, sentence, name in found
        ]


def _game(
    mine: Sequence[Action],
    theirs: Sequence[Action],
    payoffs: Sequence[Sequence[Sequence[float]]],
    rounds: int | None,
    continuation: float | None,
) -> RuleGame:
    if payoffs and [[len(cell) for cell in row] for row in payoffs] != [[2] * len(theirs)] * len(mine):
        raise InputError(f"payoffs needs {len(mine)} rows of {len(theirs)} pairs, each of your payoff and theirs.")
    if rounds is not None and (rounds < 1 or continuation is not None):
        raise InputError("rounds is at least 1, and is given only without continuation.")
    if continuation is not None and not 0 <= continuation < 1:
        raise InputError(f"continuation is a chance of at least 0 and below 1, not {continuation}.")
    cells = tuple(tuple((float(own), float(other)) for own, other in row) for row in payoffs)
    if not np.isfinite(cells).all():
        raise InputError("payoffs must be finite numbers.")
    return RuleGame(tuple(map(str, mine)), tuple(map(str, theirs)), cells, rounds=rounds, continuation=continuation)


def _place(move: Action | None, actions: list[Action]) -> int | None:
    if move is not None and move not in actions:
        raise InputError(f"{move!r} is none of the actions {actions}. Give None for a move that was missed.")
    return None if move is None else actions.index(move)
