"""The linear and integer programs of planning, which HiGHS solves."""

import itertools
from collections.abc import Sequence
from typing import Any

from actors.planning.game_model import Option, with_move

_NEGLIGIBLE = 1e-7
# A limit on work and not on time, so that every machine finds the same plan.
_MAX_NODES = 500


def _new_solver() -> Any:
    from highspy import Highs  # Slow to import, and most runs never need it.

    solver: Any = Highs()  # type: ignore[no-untyped-call]
    solver.silent()
    return solver


def _is_solved(solver: Any) -> bool:
    return bool(solver.getModelStatus().name == "kOptimal")


def fairest_lottery(options: Sequence[Option]) -> dict[Option, float]:
    """Return a chance for the cells of a two-seat matrix, such that no seat gains by defying private advice.

    Of these correlated equilibria (Aumann 1974), it has the highest minimum payoff and then the highest sum.
    """
    solver = _new_solver()
    scale = max(abs(payoff) for option in options for payoff in option.payoffs) or 1
    payoffs = {option.moves: [float(payoff / scale) for payoff in option.payoffs] for option in options}
    chance, lowest = {moves: solver.addVariable(0, 1) for moves in payoffs}, solver.addVariable(-1, 1)
    solver.addConstr(solver.qsum(chance.values()) == 1)
    expected = [solver.qsum(chance[moves] * pair[seat] for moves, pair in payoffs.items()) for seat in (0, 1)]
    for seat in (0, 1):
        solver.addConstr(expected[seat] >= lowest)
        for advised, instead in itertools.permutations(dict.fromkeys(moves[seat] for moves in payoffs), 2):
            gains = (
                chance[moves] * (payoffs[with_move(moves, seat, instead)][seat] - pair[seat])
                for moves, pair in payoffs.items()
                if moves[seat] == advised
            )
            solver.addConstr(solver.qsum(gains) <= 0)
    solver.maximize(lowest)
    solver.addConstr(lowest >= solver.val(lowest) - _NEGLIGIBLE / 100)
    solver.maximize(expected[0] + expected[1])
    found = {option: float(solver.val(chance[option.moves])) for option in options}
    return {option: share for option, share in found.items() if share > _NEGLIGIBLE}


def best_counts(payoffs: Sequence[Sequence[float]], totals: Sequence[float], rounds: int) -> tuple[list[int], bool]:
    """Share `rounds` among options with these payoffs by seat, for the highest lowest total and then sum.

    Returns the rounds of each option, and whether that was proved best.
    """
    solver = _new_solver()
    solver.setOptionValue("mip_rel_gap", 0.0)
    solver.setOptionValue("mip_max_nodes", _MAX_NODES)
    scale = max(abs(payoff) for paid in payoffs for payoff in paid) or 1.0
    used = [solver.addIntegral(0, rounds) for _ in payoffs]
    solver.addConstr(solver.qsum(used) == rounds)
    lowest, gains = solver.addVariable(-solver.inf, solver.inf), []
    for seat, total in enumerate(totals):
        gains.append(solver.qsum(count * (paid[seat] / scale) for paid, count in zip(payoffs, used, strict=True)))
        solver.addConstr(gains[-1] - lowest >= (min(totals) - total) / scale)
    solver.maximize(lowest)
    is_proved, counts = _is_solved(solver), solver.vals(used)
    solver.addConstr(lowest >= solver.val(lowest) - _NEGLIGIBLE)
    solver.maximize(solver.qsum(gains))
    if _is_solved(solver):
        counts = solver.vals(used)
    return [round(count) for count in counts], is_proved


def maximin(payoffs: Sequence[Sequence[float]]) -> tuple[list[float], float]:
    """Return the mix of the rows whose worst expected payoff is highest, and that payoff."""
    solver = _new_solver()
    shares, value = solver.addVariables(len(payoffs), lb=0, ub=1), solver.addVariable(lb=-solver.inf)
    solver.addConstr(solver.qsum(shares) == 1)
    for column in zip(*payoffs, strict=True):
        solver.addConstr(solver.qsum(shares[row] * paid for row, paid in enumerate(column)) - value >= 0)
    solver.maximize(value)
    return [max(float(share), 0.0) for share in solver.vals(shares)], float(solver.val(value))
