"""Plans against a population's strategies, allowing for how its members break them and change them."""

import itertools
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
from msgspec import structs

from actors.minds.rule_language.game_terms import RoundsLeft
from actors.minds.rule_language.learner import Floats
from actors.minds.rule_language.lookahead import HORIZON, MAX_STATES, Payoffs, StateMachine, state_machine
from actors.minds.rule_language.rule import Clause, Comparison, Rule
from actors.minds.rule_language.terms import SIDES, Count, PastMove, Round, RoundMoves, RuleGame, Term
from actors.minds.strategies.lining_up import LinedUp
from actors.minds.strategies.population import DEPARTURES, RECALL
from actors.minds.strategies.recording import UNKNOWN, Integers
from actors.minds.strategies.situations import situations_after, stage_of

_LAST_ROUND = tuple(PastMove(side, 1) for side in SIDES)
_AT_RANDOM = Rule((Clause((), None, None),))
# A player who drops a strategy often comes back to it, so only this share of the changes is planned for.
_LASTING_CHANGES = 1 - RECALL / 2
_PLANS_KEPT = 16


class _RuleMachine(NamedTuple):
    """A rule, and the states of its `terms`, which start with the last round's moves and leave out its end game."""

    rule: Rule
    terms: tuple[Term, ...]
    machine: StateMachine

    @staticmethod
    def of(rule: Rule, game: RuleGame) -> "_RuleMachine":
        """A rule with too many states, such as a learner, is planned for as if my moves did not sway it."""
        terms = (*_LAST_ROUND, *itertools.filterfalse(is_end_game, rule.terms))
        most_states = MAX_STATES + len(game.mine) * len(game.theirs)
        can_number = _can_number(tuple(term.start for term in terms))
        machine = state_machine(game, tuple(map(_capped, terms)), most_states) if can_number else None
        return _RuleMachine(rule, terms, machine) if machine else _RuleMachine.of(_AT_RANDOM, game)

    def chances(self, game: RuleGame, rounds_left: int) -> list[tuple[float, ...]]:
        """Return the probability of each of their moves, by state."""
        played = (game.rounds or 0) - rounds_left
        ending = {term: term.read(played, RoundMoves()) for term in filter(is_end_game, self.rule.terms)}
        by_state = (dict(zip(self.terms, read, strict=True)) | ending for read in self.machine.readings)
        return [self.rule.chances(values, len(game.theirs)) for values in by_state]


def is_end_game(term: Term) -> bool:
    return isinstance(term, Comparison) and isinstance(term.term, RoundsLeft)


def _can_number(state: object) -> bool:
    return all(map(_can_number, state)) if isinstance(state, tuple) else isinstance(state, Hashable)


def _capped(term: Term) -> Term:
    """Return a condition whose count stops once counting on would change nothing."""
    if isinstance(term, Comparison) and isinstance(term.term, Count | Round):
        return structs.replace(term, term=structs.replace(term.term, cap=term.value + 1))
    return term


class PopulationPlan:
    """What the best play earns against each strategy in each of its states, which are numbered in one series.

    A strategy that is taken up in mid-game is taken to go by the last round alone. Moves and `payoffs`, which
    are mine, are in the order of the game as it was given.
    """

    def __init__(self, lined: LinedUp, payoffs: Payoffs) -> None:
        self._lined, self._population, self._game = lined, lined.population, lined.game
        self._rules = [_RuleMachine.of(rule, lined.game) for rule in lined.population.rules_in(lined.game)]
        machines = [rule.machine for rule in self._rules]
        sizes = [len(machine.readings) for machine in machines]
        # Each strategy's state in the first round, and the next state by state, my move and theirs.
        self.starts = np.cumsum([0, *sizes[:-1]])
        self._following = np.concatenate([each.following + at for each, at in zip(machines, self.starts, strict=True)])
        self._strategy_of = np.repeat(np.arange(len(sizes)), sizes)
        last_rounds = [read[: len(SIDES)] for machine in machines for read in machine.readings]
        self._last = np.array([[UNKNOWN if move is None else move for move in moves] for moves in last_rounds]).T
        self._later = self._solve(np.array(payoffs)[np.ix_(lined.mine, lined.theirs)])

    def states_after(self, states: Integers, mine: int, theirs: int) -> Integers:
        after: Integers = self._following[states, self._lined.mine.index(mine), self._lined.theirs.index(theirs)]
        return after

    def later_payoffs(self, weights: Floats, states: Integers, rounds_left: int | None) -> Floats:
        """Return what each of my moves leads to, given the learner's `weights` and each strategy's state."""
        is_ending = rounds_left is not None and self._game.continuation is None
        later = self._later[min(rounds_left or 0, HORIZON) - 1 if is_ending else -1]
        expected: Floats = np.einsum("cs,csm->m", weights.reshape(len(DEPARTURES), -1), later[:, states])
        return expected[np.argsort(self._lined.mine)]

    def _solve(self, payoffs: Floats) -> Floats:
        """Return the best later payoffs, by rounds to follow, closeness, state and my move."""
        population, going_on = self._population, self._game.continuation
        prior = population.prior[population.nearest(self._game), 0].reshape(len(DEPARTURES), -1)
        later = np.zeros((HORIZON, len(DEPARTURES), *self._following.shape[:2]))
        chances, switching = self._behaviour(1)
        for rounds in range(1, HORIZON):
            kept = chances @ payoffs.T + later[rounds - 1]
            changed = np.einsum("cs,csabm->abm", prior, kept[:, self._following[self.starts]])[tuple(self._last)]
            best = (kept + switching[:, :, None] * (changed - kept)).max(axis=2)
            if self._game.rounds:
                chances, switching = self._behaviour(rounds + 1)
            later[rounds] = (best[:, self._following] * chances[:, :, None, :]).sum(axis=3)
            later[rounds] *= 1 if going_on is None else going_on
        return later

    def _behaviour(self, rounds_left: int) -> tuple[Floats, Floats]:
        """Return the chance of each of their moves, and of a change of strategy, by closeness and state."""
        population, game, last = self._population, self._game, self._last
        number = game.rounds - rounds_left if game.rounds else round(game.expected_rounds)
        numbers = np.where(last[0] == UNKNOWN, 0, max(number, 1))
        situations = situations_after(population.games[0], last, last, stage_of(numbers))
        prescribed = np.concatenate([rule.chances(game, rounds_left) for rule in self._rules])
        departures = population.departures[situations.stage, situations.last].T[:, :, None]
        chances = prescribed + departures * (population.slip_chances(situations) - prescribed)
        switching = population.switching_in(situations).reshape(len(numbers), len(DEPARTURES), -1)
        return chances, _LASTING_CHANGES * switching[np.arange(len(numbers)), :, self._strategy_of].T


_plans: dict[tuple[object, ...], PopulationPlan] = {}


def plan_against(lined: LinedUp, payoffs: Payoffs) -> PopulationPlan:
    """Return the plan, which is worked out once for many episodes. It keeps its population, and so its `id`."""
    key = (id(lined.population), *lined[1:], payoffs)
    if key not in _plans:
        if len(_plans) >= _PLANS_KEPT:
            _plans.clear()
        _plans[key] = PopulationPlan(lined, payoffs)
    return _plans[key]
