"""Chooses a move in a competitive game, from the rule search and the patterns, or else plays safe."""

import random

import numpy as np

from actors.minds.rule_language.patterns import Patterns
from actors.minds.rule_language.search import Floats
from actors.minds.rule_language.terms import RuleGame

# Each way of choosing votes with a weight of exp(_SHARPNESS * its winnings), in which a won round counts 1.
_SHARPNESS = 0.2
_WINNINGS_DECAY = 0.997
# The vote is followed only while it would have won this much lately. It starts with that much credit.
_MIN_LEAD = 5.0
_LEAD_DECAY = 0.995


class MoveSelector:
    def __init__(self, game: RuleGame) -> None:
        mine = np.array(game.payoffs)[:, :, 0]
        self._safe, value = _maximin(mine)
        # On this scale playing safe earns 0, and the payoffs span 2.
        self._payoffs = (mine - value) * 2 / (np.ptp(mine) or 1)
        self.patterns = Patterns(game, self._payoffs)
        self._winnings: Floats | float = 0.0
        self._lead = 2 * _MIN_LEAD

    @property
    def is_ahead(self) -> bool:
        """Whether its forecasts have lately done better than playing safe."""
        return self._lead >= _MIN_LEAD

    def vote(self, rule_chances: Floats) -> None:
        """Decide the coming round, given the rule search's probability for each of their moves."""
        payoffs, chances = self._payoffs, self.patterns.chances()
        replies = payoffs.argmax(axis=0)[self.patterns.expected_moves()].tolist()
        self._choices = [*replies, *((payoffs @ p).argmax() for p in (chances, rule_chances, chances + rule_chances))]
        winnings = self._winnings + np.zeros(len(self._choices))
        self._voted = int(np.bincount(self._choices, np.exp(_SHARPNESS * (winnings - winnings.max()))).argmax())

    def move(self, rng: random.Random) -> int:
        return self._voted if self.is_ahead else rng.choices(range(len(self._safe)), self._safe.tolist())[0]

    def add_round(self, mine: int, theirs: int) -> None:
        self._winnings = self._winnings * _WINNINGS_DECAY + self._payoffs[self._choices, theirs]
        self._lead = self._lead * _LEAD_DECAY + self._payoffs[self._voted, theirs]
        self.patterns.add_round(mine, theirs)


def _maximin(payoffs: Floats) -> tuple[Floats, float]:
    """Return the mix of my moves whose worst expected payoff is highest, and that payoff."""
    import highspy  # Slow to import, and rarely needed.

    solver = highspy.Highs()  # type: ignore[no-untyped-call]
    solver.silent()
    shares, value = solver.addVariables(len(payoffs), lb=0, ub=1), solver.addVariable(lb=-highspy.kHighsInf)
    solver.addConstr(solver.qsum(shares) == 1)
    for column in payoffs.T.tolist():
        solver.addConstr(solver.qsum(shares[row] * paid for row, paid in enumerate(column)) - value >= 0)
    solver.maximize(value)
    return np.maximum(solver.vals(shares), 0), float(solver.val(value))
