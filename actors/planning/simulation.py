"""A game model made from a function that plays one round, or from a table of outcomes."""

import math
import random
from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any, Self

from actors.answers.specs import Choice, Integer, OneOf
from actors.core.messages import Action
from actors.planning.game_model import ApproximateCounts, GameModel, Moves, Option, PendingMove, Schedule, Totals, exact
from actors.planning.plan_search import Edge, PlanSearch, Response, Vector, nearest

Specs = Sequence[OneOf[Any]]


@dataclass(frozen=True, kw_only=True)
class Simulation(GameModel):
    """Any game in which every seat moves once a round, as `planner` and `mind` see it.

    Return one from `Scenario.__game_model__`. It must hold nothing that the moderator may not know.

    Attributes:
        specs: Each seat's `Choice` or `Integer`. Where they depend on the state, a function of it, which returns an
            empty list once the game is over. A seat that has only one move in a state need not be asked.
        step: Given a state and each seat's move, returns each seat's payoff and the next state.
        state: The first state, which must be hashable. None is for a game whose rounds are all alike.

    Example:
        ```python
        def __game_model__(self):
            def step(stock, takes):
                return takes, min(2 * (stock - sum(takes)), 12)

            return Simulation(rounds=5, state=12, step=step, specs=lambda stock: [Integer(0, stock // 3)] * 3)
        ```
    """

    specs: Specs | Callable[[Any], Specs]
    step: Callable[[Any, Moves], tuple[Sequence[float], Any]]
    state: Hashable = None

    def __post_init__(self) -> None:
        if not isinstance(self.rounds, int) or self.rounds < 1 or not callable(self.step):
            raise TypeError("Simulation takes `rounds` from 1 up, and a function as `step`")
        if not all(isinstance(spec, OneOf) for spec in self.specs_at(self.state)):
            raise TypeError("the specs of a Simulation must each be a Choice or an Integer")

    @staticmethod
    def of_outcomes(outcomes: Mapping[Any, Sequence[float]], rounds: int = 1) -> "Simulation":
        """Make one from each seat's payoff for every tuple of moves, such as `{("a", "b", "a"): (1, 0, 1), ...}`."""
        specs: list[OneOf[Any]] = []
        for moves in (list(dict.fromkeys(column)) for column in zip(*outcomes, strict=True)):
            if not isinstance(moves[0], str) and max(moves) - min(moves) >= len(moves):
                raise ValueError(f"moves that are numbers must have no gaps, unlike {sorted(moves)}. Name them in text")
            specs.append(Choice(*moves) if isinstance(moves[0], str) else Integer(min(moves), max(moves)))
        if not specs or len(outcomes) != math.prod(len(spec.actions) for spec in specs):
            raise ValueError("the outcomes must give payoffs for every combination of the seats' moves")
        return Simulation(rounds=rounds, specs=specs, step=partial(_look_up, dict(outcomes)))

    def specs_at(self, state: Any) -> Specs:
        """Return each seat's moves in a state."""
        return self.specs(state) if callable(self.specs) else self.specs

    def play(self, state: Any, moves: Moves) -> tuple[Vector, Hashable]:
        """Call `step`, and check what it returns."""
        result = self.step(state, moves)
        try:
            payoffs, after = result
            paid = tuple(map(float, payoffs))
            hash(after)
            if len(paid) == len(moves) and math.isfinite(sum(paid)) and (self.state is not None or after is None):
                return paid, after
        except (TypeError, ValueError):
            pass
        raise TypeError(
            "`step` must return a payoff for each seat and then a hashable state, which is None unless the Simulation "
            f"has a first `state`. It returned {result!r:.80}"
        )

    def plan(
        self, totals: Totals, start: int, rounds: int, rng: random.Random, responses: Mapping[int, Response]
    ) -> Schedule:
        """Plan `rounds` rounds from `start` on. The seats in `responses` are expected not to follow."""
        if not self.specs_at(self.state):
            raise ValueError(f"the game goes on in round {start + 1}, but its Simulation says that it is over")
        if self.state is None:
            counts = self._counts(totals, rounds, responses) if responses else self.schedule(totals, rounds)
            return Schedule.of(counts, totals, start, rng, not isinstance(counts, ApproximateCounts))
        path, is_fairest = self._search(responses).path(self.state, tuple(map(float, totals)), rounds)
        options, state = [], self.state
        for edge in path:
            labels = tuple(spec.label(move) for spec, move in zip(self.specs_at(state), edge.advice, strict=True))
            options.append(_option(edge)._replace(labels=labels))
            state = edge.target
        return Schedule.in_order(options, start, is_fairest)

    def schedule(self, totals: Totals, rounds: int) -> Counter[Option]:
        return self._counts(totals, rounds, {})

    def after(self, moves: Mapping[int, Action]) -> Self:
        return replace(self, state=self.play(self.state, joint)[1]) if (joint := self._joint(moves)) else self

    def payoffs(self, moves: Mapping[int, Action]) -> Totals | None:
        return exact(self.play(self.state, joint)[0]) if (joint := self._joint(moves)) else None

    def move(self, turn: PendingMove) -> Action:
        """Return the planned move or, if a deviation has made it illegal, the nearest legal one."""
        planned, specs = turn.planned.moves[turn.seat], self.specs_at(self.state)
        return nearest(planned, specs[turn.seat].actions, specs[turn.seat].actions[0]) if specs else planned

    def label(self, seat: int, move: Action) -> str:
        specs = self.specs_at(self.state)
        return specs[seat].label(move) if specs and move in specs[seat].actions else super().label(seat, move)

    def _joint(self, moves: Mapping[int, Action]) -> Moves:
        """Return the moves in seat order, or nothing unless each seat has a legal one."""
        specs = self.specs_at(self.state)
        forced = {seat: spec.actions[0] for seat, spec in enumerate(specs) if len(spec.actions) == 1}
        moves = {**forced, **moves}
        is_whole = all(seat in moves and moves[seat] in spec.actions for seat, spec in enumerate(specs))
        return tuple(moves[seat] for seat in range(len(specs))) if is_whole else ()

    def _search(self, responses: Mapping[int, Response]) -> PlanSearch:
        return PlanSearch(cache(lambda state: [spec.actions for spec in self.specs_at(state)]), self.play, responses)

    def _counts(self, totals: Totals, rounds: int, responses: Mapping[int, Response]) -> Counter[Option]:
        counts, is_fairest = self._search(responses).counts(tuple(map(float, totals)), rounds)
        by_option = {_option(edge): count for edge, count in counts.items()}
        return Counter(by_option) if is_fairest else ApproximateCounts(by_option)


def _look_up(outcomes: Mapping[Any, Sequence[float]], state: None, moves: Moves) -> tuple[Sequence[float], None]:
    return outcomes[moves], None


def _option(edge: Edge) -> Option:
    return Option(edge.advice, exact(edge.payoffs))
