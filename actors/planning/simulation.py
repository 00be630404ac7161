"""A game model made from a function that plays one round, or from a table of outcomes."""

import inspect
import itertools
import math
import random
from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from typing import Any, Self

from actors.answers.beliefs import Number
from actors.answers.specs import Choice, Integer, OneOf, Spec
from actors.base.errors import InputError
from actors.core.messages import Action
from actors.planning.dominance import GRID, is_least_best_reply, odds_among, spread, undominated_moves
from actors.planning.game_model import (
    ApproximateCounts,
    Departure,
    GameModel,
    Moves,
    Option,
    PendingMove,
    Schedule,
    Totals,
    Values,
    exact,
    with_move,
)
from actors.planning.plan_search import Edge, PlanSearch, Response, Vector, nearest

Specs = Sequence[OneOf[Any]]

# With more combinations of a seat's secrets, `mind` weighs a sample of them.
_MAX_POSSIBLE_VALUES = 200


@dataclass(frozen=True, kw_only=True)
class Simulation(GameModel):
    """Any game in which every seat moves once a round, as `planner` and `mind` see it.

    Return one from `Scenario.__game_model__`. It must hold nothing that the moderator may not know.

    Attributes:
        specs: Each seat's `Choice` or `Integer`. Where they depend on the state, a function of it, which returns an
            empty list once the game is over. A seat that has only one move in a state need not be asked.
        step: Given a state and each seat's move, returns each seat's payoff and the next state. If it takes a third
            argument, that is a dict for each seat of the game's `__secrets__`, as the seats have reported them.
        state: The first state, which must be hashable. None is for a game whose rounds are all alike.
        is_redrawn: Whether a secret is drawn anew in each round. The table fills it in, as it does `surveys`.

    Example:
        ```python
        def __game_model__(self):
            def step(stock, takes):
                return takes, min(2 * (stock - sum(takes)), 12)

            return Simulation(rounds=5, state=12, step=step, specs=lambda stock: [Integer(0, stock // 3)] * 3)
        ```
    """

    specs: Specs | Callable[[Any], Specs]
    step: Callable[..., tuple[Sequence[float], Any]]
    state: Hashable = None
    is_redrawn: bool = False
    # By seat, position and values. Copies share it, since it does not depend on the reports.
    _undominated: dict[Hashable, list[Action]] = field(default_factory=dict, compare=False, repr=False)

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

    @cached_property
    def needs_secrets(self) -> bool:
        """Whether `step` takes the seats' secrets, so that no one knows all that a round pays."""
        try:
            parameters = inspect.signature(self.step).parameters.values()
        except ValueError:  # A function in C may have no signature.
            return False
        return sum(each.default is each.empty and each.kind <= each.POSITIONAL_OR_KEYWORD for each in parameters) == 3

    @cached_property
    def _typical_secrets(self) -> list[Values]:
        return [{name: _typical(spec) for name, spec in survey.parts.items()} for _, survey in self.surveys]

    @cached_property
    def _reported_secrets(self) -> list[Values]:
        return [{**typical, **self.reports.get(seat, {})} for seat, typical in enumerate(self._typical_secrets)]

    def specs_at(self, state: Any) -> Specs:
        """Return each seat's moves in a state."""
        return self.specs(state) if callable(self.specs) else self.specs

    def play(self, state: Any, moves: Moves, secrets: Sequence[Values] = ()) -> tuple[Vector, Hashable]:
        """Call `step`, and check what it returns. The `secrets` are by default the reported ones."""
        try:
            result = self.step(state, moves, *([secrets or self._reported_secrets] if self.needs_secrets else []))
        except AttributeError as error:
            if not hasattr(error.obj, "__secrets__") or hasattr(error.obj, "seed"):
                raise
            raise InputError(
                f"`step` reads self.{error.name}, but in a game with secrets the moderator gets only the settings. "
                "Take a secret from a third argument, as in step(state, moves, secrets), and keep a public draw in "
                "the state or in a local variable of __game_model__."
            ) from None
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
        if self.state is None and self.is_redrawn:
            edge = self._search(responses).one_round(tuple(map(float, totals)), rounds - 1)
            return Schedule.in_order([_option(edge)], start, is_fairest=False)
        if self.state is None:
            counts = self._counts(totals, rounds, responses) if responses else self.schedule(totals, rounds)
            return Schedule.of(counts, totals, start, rng, not isinstance(counts, ApproximateCounts))
        path, is_fairest = self._search(responses).path(self.state, tuple(map(float, totals)), rounds)
        options, state = [], self.state
        if self.is_redrawn:  # The later rounds were planned as if the secrets stayed.
            path, is_fairest = path[:1], False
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

    def possible_values(self, seat: int) -> Sequence[Values]:
        parts = self.surveys[seat][1].parts if self.needs_secrets else {}
        grids = [_grid(spec) for spec in parts.values()]
        if math.prod(map(len, grids)) <= _MAX_POSSIBLE_VALUES:
            chosen = list(itertools.product(*grids)) if grids else []
        else:
            rng = random.Random(0)
            chosen = [tuple(map(rng.choice, grids)) for _ in range(_MAX_POSSIBLE_VALUES)]
        return [dict(zip(parts, values, strict=True)) for values in chosen]

    def odds_of(self, departure: Departure, values: Values) -> float:
        """A seat makes any move that is not dominated, or else the least change that exploits the others' advice.

        A move that pays less now may pay more later, so it is compared only with those that lead to the same state.
        """
        seat, move, advice, _, is_last = departure
        actions = [spec.actions for spec in self.specs_at(self.state)]
        if not actions or move not in actions[seat]:
            return 1.0
        secrets = [values if each == seat else typical for each, typical in enumerate(self._typical_secrets)]

        @cache
        def outcome(moves: Moves) -> tuple[float, Hashable]:
            paid, after = self.play(self.state, moves, secrets)
            is_over = is_last or after is None or not self.specs_at(after)
            return paid[seat], None if is_over else after

        def pay_if_alike(moves: Moves) -> float:
            paid, after = outcome(moves)
            return paid if after == outcome(with_move(advice, seat, move))[1] else -math.inf

        if is_least_best_reply(move, seat, advice, actions[seat], pay_if_alike):
            tried = spread(actions[seat])  # Each next state has a best reply of its own.
            return len(tried) / len({outcome(with_move(advice, seat, each))[1] for each in tried})
        if (key := (seat, self.state, is_last, *sorted(values.items()))) not in self._undominated:
            self._undominated[key] = undominated_moves(seat, actions, outcome)
        return odds_among(move, self._undominated[key], actions[seat])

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
        actions = cache(lambda state: [spec.actions for spec in self.specs_at(state)])
        return PlanSearch(actions, self.play, responses, leaps=self.needs_secrets)

    def _counts(self, totals: Totals, rounds: int, responses: Mapping[int, Response]) -> Counter[Option]:
        counts, is_fairest = self._search(responses).counts(tuple(map(float, totals)), rounds)
        by_option = {_option(edge): count for edge, count in counts.items()}
        return Counter(by_option) if is_fairest else ApproximateCounts(by_option)


def _grid(spec: Spec[Any]) -> Sequence[Action]:
    """Return a secret's values or, of many numbers, some that are evenly spaced."""
    if isinstance(spec, Number):
        return [spec.low + (spec.high - spec.low) * place / (GRID - 1) for place in range(GRID)]
    assert isinstance(spec, OneOf)
    return spread(spec.actions)


def _typical(spec: Spec[Any]) -> Action:
    """Return what a secret that was not reported is taken to be: the middle one of its values."""
    grid = _grid(spec)
    return grid[len(grid) // 2]


def _look_up(outcomes: Mapping[Any, Sequence[float]], state: None, moves: Moves) -> tuple[Sequence[float], None]:
    return outcomes[moves], None


def _option(edge: Edge) -> Option:
    return Option(edge.advice, exact(edge.payoffs))
