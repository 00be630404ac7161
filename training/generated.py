"""One-round games that the seed draws, to train and test `local/practice` on."""

from abc import abstractmethod

from scenarios.framework.report_spec import ReportSpec
from scenarios.framework.table import Table
from scenarios.matrix.game import RepeatedGame
from scenarios.matrix.matrix import Matrix, Payoffs
from training.games import dominant_action, random_payoffs


class _Generated(RepeatedGame):
    rounds = 1
    talk_rounds = 0
    ratings = "none"

    _payoffs: Payoffs = (((0, 0), (0, 0)), ((0, 0), (0, 0)))

    @staticmethod
    @abstractmethod
    def fits(payoffs: Payoffs) -> bool:
        """Whether a game is of the kind that is wanted."""

    @property
    def matrix(self) -> Matrix:
        return Matrix(self._payoffs)

    def setup(self) -> None:
        while not self.fits(self._payoffs):
            self._payoffs = random_payoffs(self.rng("payoffs"))
        super().setup()

    def pareto_frontier(self) -> list[tuple[float, float]]:
        return []  # No frontier or range holds for every seed.

    def __report__(self) -> ReportSpec:
        return ReportSpec()


class Coordination(_Generated):
    """A random game with two strict equilibria, so that what each seat expects of the other decides its move."""

    @staticmethod
    def fits(payoffs: Payoffs) -> bool:
        def is_strict(i: int, j: int) -> bool:
            return payoffs[i][j][0] > payoffs[1 - i][j][0] and payoffs[i][j][1] > payoffs[i][1 - j][1]

        return sum(is_strict(i, j) for i in (0, 1) for j in (0, 1)) == 2


class Dominant(_Generated):
    """A random game in which each seat has a dominant action. The measure `dominant` says whether it chose that."""

    @staticmethod
    def fits(payoffs: Payoffs) -> bool:
        return all(dominant_action(payoffs, seat) is not None for seat in (0, 1))

    def record_measures(self, table: Table, history: list[tuple[str, str]]) -> None:
        for seat, names in enumerate(self.action_names):
            table.record("dominant", names.index(history[0][seat]) == dominant_action(self._payoffs, seat), seat=seat)
