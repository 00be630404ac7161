"""Random matrix games, none of which has the numbers of a classic game or of `mindmeet check`."""

import random

from scenarios.matrix.matrix import Payoffs
from scenarios.matrix.presets import CLASSIC_GAMES
from simulator.checks.model_check import questions

# Single digits are learnt fastest. The rest teach signs and longer numbers.
_RANGES = [(0, 9)] * 8 + [(-5, 5)] * 2 + [(0, 15)] * 2 + [(1, 20), (0, 99)]


def _numbers(payoffs: Payoffs) -> set[tuple[float, ...]]:
    """Return each seat's payoffs in order of size, which no relabelling of a game changes."""
    return {tuple(sorted(cell[seat] for row in payoffs for cell in row)) for seat in (0, 1)}


HELD_OUT = [*(game.payoffs for game in CLASSIC_GAMES.values()), *(question.payoffs for question in questions())]
_HELD_OUT_NUMBERS = set().union(*map(_numbers, HELD_OUT))


def random_payoffs(rng: random.Random, size: int = 2) -> Payoffs:
    """Draw a game. One in four is symmetric, and one in ten pays both seats the same."""
    while True:
        low, high = rng.choice(_RANGES)
        first, second = ([[rng.randint(low, high) for _ in range(size)] for _ in range(size)] for _ in range(2))
        shape = rng.random()
        if shape < 0.25:
            second = [list(column) for column in zip(*first, strict=True)]
        elif shape < 0.35:
            second = first
        payoffs = tuple(tuple(zip(*rows, strict=True)) for rows in zip(first, second, strict=True))
        if not _numbers(payoffs) & _HELD_OUT_NUMBERS:
            return payoffs


def dominant_action(payoffs: Payoffs, seat: int, or_tied: bool = False) -> int | None:
    """Return the action of a 2 by 2 game that pays the seat more whatever the other does, if it has one."""
    gains = [
        payoffs[0][other][0] - payoffs[1][other][0] if seat == 0 else payoffs[other][0][1] - payoffs[other][1][1]
        for other in (0, 1)
    ]
    for action, least in enumerate((min(gains), -max(gains))):
        if least > 0 or (or_tied and least == 0):
            return action
    return None
