"""Expected payoffs: of moves drawn from a model's probabilities, and of random play."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from fractions import Fraction
from random import Random
from statistics import NormalDist, fmean, pstdev
from typing import NamedTuple

from scenarios.framework.records import MeasureRow, MoveRow, Records

_MAX_STEPS = 300_000
_MAX_DRAWS = 200_000


class PayoffTable(NamedTuple):
    """The payoff matrix of a two-seat game, from which expected payoffs are computed.

    Attributes:
        actions: Each seat's actions.
        payoffs: `payoffs[i][j]` is both seats' payoffs when seat 0 takes its action i and seat 1 its action j.
    """

    actions: Sequence[Sequence[object]]
    payoffs: Sequence[Sequence[Sequence[float]]]


def expected_measures(
    records: Records, table: PayoffTable | None, last_round: int, noise: float = 0
) -> list[MeasureRow]:
    """Return the measures `outside_mass`, `expected_payoff` and `expected_u_star`.

    Each round counts at its mean payoff given the play so far. A move that was not drawn counts as sure.
    """
    outside: dict[int, list[float]] = {}
    for move in records.moves:
        if move.outside_mass is not None:
            outside.setdefault(move.seat, []).append(move.outside_mass)
    rows = [MeasureRow(last_round, seat, "outside_mass", fmean(outside[seat])) for seat in sorted(outside)]
    if table and (totals := _expected_totals(records, table, noise)):
        rows += [MeasureRow(last_round, seat, "expected_payoff", total) for seat, total in enumerate(totals)]
        rows.append(MeasureRow(last_round, None, "expected_u_star", 2 * min(totals)))
    return rows


def _expected_totals(records: Records, table: PayoffTable, noise: float) -> list[float] | None:
    """Return each seat's expected total, or None unless every round was one move each, paid by `table`."""
    rows, columns = ([str(action) for action in actions] for actions in table.actions)
    cells = {(a, b): tuple(table.payoffs[i][j]) for i, a in enumerate(rows) for j, b in enumerate(columns)}
    moves = {(move.round, move.seat): move for move in records.moves}
    if not len(moves) == len(records.moves) == 2 * len(records.rounds):
        return None
    totals = [0.0, 0.0]
    for played in records.rounds:
        first, second = moves.get((played.round, 0)), moves.get((played.round, 1))
        if not (first and second) or cells.get((str(first.action), str(second.action))) != played.payoffs:
            return None
        for (a, b), payoffs in cells.items():
            chance = _chance(first, a, noise, len(rows)) * _chance(second, b, noise, len(columns))
            totals = [total + chance * payoff for total, payoff in zip(totals, payoffs, strict=True)]
    return totals


def _chance(move: MoveRow, action: str, noise: float, options: int) -> float:
    """Return the chance that `action` is played: chosen and kept, or reached by a slip from another."""
    is_chosen = (move.intended or move.action) == action
    chosen = float(is_chosen) if move.probabilities is None else move.probabilities.get(action, 0.0)
    return chosen * (1 - noise) + (1 - chosen) * noise / (options - 1) if noise and options > 1 else chosen


def random_u_star(outcomes: Sequence[tuple[float, float]], rounds: int) -> float:
    """Return the mean U* of a two-seat game whose every round pays one of `outcomes`, equally likely.

    U* is the sum of the totals less the gap between them. In a long game the gap is approximated as normal.
    """
    gaps = Counter(Fraction(repr(first)) - Fraction(repr(second)) for first, second in outcomes)
    scale = math.lcm(*(gap.denominator for gap in gaps))
    steps = [(int(gap * scale), count / len(outcomes)) for gap, count in gaps.items()]
    mean_sum = rounds * fmean(map(sum, outcomes))
    chances, work = {0: 1.0}, 0
    for _ in range(rounds):
        if (work := work + len(chances) * len(steps)) > _MAX_STEPS:
            differences = [first - second for first, second in outcomes]
            return mean_sum - _mean_absolute(rounds * fmean(differences), pstdev(differences) * rounds**0.5)
        following: dict[int, float] = defaultdict(float)
        for so_far, chance in chances.items():
            for step, share in steps:
                following[so_far + step] += chance * share
        chances = following
    return mean_sum - sum(abs(gap) * chance for gap, chance in chances.items()) / scale


def simulated_random_u_star(play_round: Callable[[Random], Sequence[float]], seats: int, rounds: int) -> float:
    """Estimate the mean U* of random play by simulation, for a game with too many outcomes to list.

    `play_round` plays one random round with the generator given, and returns each seat's payoff.
    """
    rng = Random(0)
    u_stars = []
    for _ in range(max(_MAX_DRAWS // (seats * rounds), 1)):
        by_round = [play_round(rng) for _ in range(rounds)]
        u_stars.append(seats * min(map(sum, zip(*by_round, strict=True))))
    return fmean(u_stars)


def _mean_absolute(mean: float, deviation: float) -> float:
    """Return the mean absolute value of a normal variable."""
    if not deviation:
        return abs(mean)
    unit, z = NormalDist(), mean / deviation
    return 2 * deviation * unit.pdf(z) + mean * (2 * unit.cdf(z) - 1)
