"""The game model of two seats that move at once, and the fairest way to share rounds among its outcomes."""

import itertools
import math
import pickle
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property, lru_cache

from actors.answers.specs import OneOf
from actors.core.messages import Action, Rules
from actors.planning.dominance import odds_among, undominated_moves
from actors.planning.game_model import (
    ApproximateCounts,
    Departure,
    GameModel,
    Option,
    PendingMove,
    Totals,
    Values,
    add_payoffs,
    exact,
    leximin,
)

Point = tuple[int, int]

_MAX_STATES = 300_000


def outcome_name(own: Action, other: Action) -> str:
    """Return the key of a cell in `Rules.values` and in reports, from one seat's point of view."""
    return f"{own}/{other}"


@dataclass(frozen=True, kw_only=True)
class MatrixModel(GameModel):
    """The `GameModel` of a two-seat matrix game."""

    specs: tuple[OneOf[Action], ...]
    # The payoffs, as in `Rules`. It is empty where they are private, and the reports are used instead.
    known: tuple[tuple[tuple[float, float], ...], ...] = ()
    # A move that helps the other seat, so that it may be made at a loss, from kindness or in hope of a return.
    favour: Action | None = None

    @cached_property
    def cells(self) -> dict[tuple[Action, ...], Option]:
        """The option for each pair of actions."""
        rows, columns = (enumerate(spec.actions) for spec in self.specs)
        return {
            (a, b): Option((a, b), exact(self.known[i][j]) if self.known else self._reported_payoffs(a, b))
            for (i, a), (j, b) in itertools.product(rows, columns)
        }

    def schedule(self, totals: Totals, rounds: int) -> Counter[Option]:
        return fairest_schedule(list(self.cells.values()), totals, rounds)

    def guard(self, turn: PendingMove) -> Action:
        """Return the move that minimises the other's best payoff. A tie goes to the safer one."""

        def rank(move: Action) -> tuple[Fraction, Fraction]:
            cells = [option.payoffs for option in self.cells.values() if option.moves[turn.seat] == move]
            return -max(pair[1 - turn.seat] for pair in cells), min(pair[turn.seat] for pair in cells)

        return max(self.specs[turn.seat].actions, key=rank)

    def payoffs(self, moves: Mapping[int, Action]) -> Totals | None:
        return self.cells[moves[0], moves[1]].payoffs if len(moves) == 2 else None

    def possible_values(self, seat: int) -> Sequence[Values]:
        names = self.surveys[seat][1].parts if self.surveys else {}
        rankings = itertools.permutations(range(1, len(names) + 1)) if names else ()
        return [dict(zip(names, ranks, strict=True)) for ranks in rankings]

    def odds_of(self, departure: Departure, values: Values) -> float:
        """A seat makes a dominated move only if that is the `favour`."""
        seat, move, *_ = departure
        cells, actions = self.with_report(seat, values).cells, [spec.actions for spec in self.specs]
        sensible = undominated_moves(seat, actions, lambda moves: (float(cells[moves].payoffs[seat]), None))
        return 1.0 if move == self.favour and move not in sensible else odds_among(move, sensible, actions[seat])

    def label(self, seat: int, move: Action) -> str:
        return self.specs[seat].label(move)

    def _reported_payoffs(self, first: Action, second: Action) -> Totals:
        """Return a cell's reported payoffs. A seat with no report is indifferent, at the scale's middle."""
        names = (outcome_name(first, second), outcome_name(second, first))
        middle = Fraction(len(self.specs[0].actions) * len(self.specs[1].actions) + 1, 2)
        return tuple(Fraction(self.reports.get(seat, {}).get(name, middle)) for seat, name in enumerate(names))


def fairest_schedule(options: Sequence[Option], totals: Totals, rounds: int) -> Counter[Option]:
    """Share the `rounds` that are left among two-seat options, so that the final totals are leximin."""
    frontier: list[Option] = []
    for option in sorted(options, key=lambda option: option.payoffs, reverse=True):
        if not frontier or option.payoffs[1] > frontier[-1].payoffs[1]:
            frontier.append(option)
    # Spreading the totals so far over the rounds that are left makes it a problem with an even start.
    points = tuple((o.payoffs[0] + totals[0] / rounds, o.payoffs[1] + totals[1] / rounds) for o in frontier)
    if counts := fairest_counts(points, rounds):
        return +Counter(dict(zip(frontier, counts, strict=True)))
    schedule = ApproximateCounts()
    for _ in range(rounds):  # For the rare matrix whose exact search does not finish.
        option = leximin(frontier, totals)[0]
        schedule[option] += 1
        totals = add_payoffs(totals, option)
    return schedule


def game_model_of(rules: Rules) -> GameModel | None:
    """Return the model in `rules`, or else one built from its public payoffs. None if there is neither."""
    if rules.game_model:
        game_model: GameModel = pickle.loads(rules.game_model)
        return game_model
    if not (rules.payoffs and rules.rounds and rules.seats == len(rules.specs) == 2):
        return None
    specs = tuple(spec for spec in rules.specs if isinstance(spec, OneOf))
    return MatrixModel(rounds=rules.rounds, specs=specs, known=rules.payoffs) if len(specs) == 2 else None


@lru_cache(maxsize=1024)
def fairest_counts(outcomes: tuple[tuple[Fraction, Fraction], ...], rounds: int) -> tuple[int, ...] | None:
    """Return the rounds of each Pareto-optimal outcome for leximin totals, or None if it takes too long.

    If rounds could be split, the fairest totals would mix just two outcomes, one that favours each seat.
    With whole rounds, a few of other outcomes can close the gap that rounding leaves. So the search adds
    those one at a time, fills the rest with the best mix of the two, and drops branches that cannot win.
    """
    scale = math.lcm(*(payoff.denominator for pair in outcomes for payoff in pair))
    points = [(int(first * scale), int(second * scale)) for first, second in outcomes]
    single = max(points, key=sorted)
    pairs = [(p, q) for p in points if p[0] > p[1] for q in points if q[0] < q[1]]
    # Among equally good pairs the widest is taken, so that outcomes on the same line lie between its ends.
    pair = max(pairs, key=lambda ends: (_even_share(*ends), ends[0][0] - ends[1][0]), default=None)
    if pair is None or _even_share(*pair) <= min(single):
        plan: Counter[Point] | None = Counter({single: rounds})
    else:
        plan = _search(*pair, sorted(set(points) - set(pair)), rounds)
    return None if plan is None else tuple(plan.pop(point, 0) for point in points)


def _even_share(p: Point, q: Point) -> Fraction:
    """Return each seat's payoff per round when p and q are mixed so that both get the same."""
    return Fraction(p[0] * q[1] - p[1] * q[0], p[0] - p[1] + q[1] - q[0])


def _search(p: Point, q: Point, others: list[Point], rounds: int) -> Counter[Point] | None:
    """Return the leximin mix of p, q and a few rounds of `others`, or None if there are too many states."""
    gain, loss = p[0] - q[0], q[1] - p[1]
    best: tuple[list[int], tuple[Point, ...], int] | None = None
    layer: dict[Point, tuple[Point, ...]] = {(rounds * q[0], rounds * q[1]): ()}
    seen: dict[Point, list[tuple[int, int]]] = {}
    states = 0
    # A state is the totals if every round not given to another outcome were q.
    for used in range(rounds + 1):
        following = {}
        for (first, second), extras in layer.items():
            level = loss * first + gain * second  # Trading a q for a p leaves this unchanged.
            if best and level < best[0][0] * (gain + loss):
                continue
            # Skip a state that an earlier one reaches by such trades alone.
            steps, remainder = divmod(first, gain)
            equivalent = seen.setdefault((level, remainder), [])
            if any(start <= steps <= start + used - earlier for earlier, start in equivalent):
                continue
            equivalent.append((used, steps))
            states += len(equivalent) + len(others)
            if states > _MAX_STATES:
                return None
            even = (second - first) // (gain + loss)
            for trades in sorted({min(max(count, 0), rounds - used) for count in (even, even + 1)}):
                totals = sorted((first + trades * gain, second - trades * loss))
                if best is None or totals > best[0]:
                    best = (totals, extras, trades)
            for other in others:
                following[first + other[0] - q[0], second + other[1] - q[1]] = (*extras, other)
        layer = following
        if not layer:
            break
    assert best
    _, extras, trades = best
    return Counter(extras) + Counter({p: trades, q: rounds - len(extras) - trades})
