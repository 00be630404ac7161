"""The named games.

The five classic matrices are those of Arpan, Agarwal and Singhal's moderator study (Stanford CS329x, 2024). Other
payoffs may be set, as long as they still make the game that the name promises.
"""

from abc import abstractmethod
from collections.abc import Mapping
from typing import ClassVar

import msgspec

from actors import InputError
from actors.players.classic_bots import cooperation_actions
from scenarios.framework.report_spec import ReportSpec
from scenarios.framework.scenario import Traits
from scenarios.framework.table import Table
from scenarios.matrix.files import read_matrix
from scenarios.matrix.game import MatrixGame, record_coordination
from scenarios.matrix.matrix import Payoffs
from scenarios.matrix.published import moderator_study


def _symmetric(reward: float, sucker: float, temptation: float, punishment: float) -> Payoffs:
    return ((reward, reward), (sucker, temptation)), ((temptation, sucker), (punishment, punishment))


class NamedGame(MatrixGame):
    # A named game keeps its own names for the actions.
    setting_readers: ClassVar = {"payoffs": lambda path: {"payoffs": read_matrix(path)["payoffs"]}}

    _shape: ClassVar[tuple[int, int]] = (2, 2)
    # The order that the payoffs must keep, in words.
    ordering: ClassVar[str]

    def traits(self) -> Traits:
        return super().traits()._replace(first_action="cooperation")

    def check(self) -> None:
        if self.matrix.shape != self._shape or not self.has_its_ordering():
            raise InputError(
                f"these payoffs make another game: this one is {self._shape[0]} by {self._shape[1]}, "
                f"with {self.ordering}. Use the scenario 'matrix' for any other payoffs."
            )
        super().check()

    def __report__(self) -> ReportSpec:
        report, u_stars = super().__report__(), _PUBLISHED_U_STARS.get(type(self))
        if not (
            u_stars
            and self.payoffs == type(self).payoffs
            and (self.rounds, self.talk_between, self.mechanism) == (10, 0, "none")
            and not self.traits().chance_settings
        ):
            return report
        worst, best = self.u_star_range()
        assert worst is not None and best is not None
        return msgspec.structs.replace(report, published=moderator_study(u_stars, worst, best))

    @abstractmethod
    def has_its_ordering(self) -> bool:
        """Return whether the payoffs keep the order that defines this game."""


class _Dilemma(NamedGame):
    actions = ("cooperate", "defect")

    def check(self) -> None:
        super().check()
        for names in self.action_names:
            if cooperation_actions(list(names)).cooperation != names[0]:
                raise InputError(f"the first action of this game is cooperation, so it cannot be named {names[0]!r}.")

    def has_its_ordering(self) -> bool:
        (both, only_first), (only_second, neither) = self.matrix.payoffs
        first = self._is_ordered(both[0], only_first[0], only_second[0], neither[0])
        return first and self._is_ordered(both[1], only_second[1], only_first[1], neither[1])

    @staticmethod
    @abstractmethod
    def _is_ordered(r: float, s: float, t: float, p: float) -> bool:
        """Check one seat's payoffs: R if both cooperate, S if it alone does, T if the other alone does, else P."""


class PrisonersDilemma(_Dilemma):
    """Defecting pays each more, but both do better if both cooperate."""

    payoffs = _symmetric(3, 0, 5, 1)
    ordering = "T > R > P > S and 2R > T + S for each seat"

    @staticmethod
    def _is_ordered(r: float, s: float, t: float, p: float) -> bool:
        return t > r > p > s and 2 * r > t + s


class HawkDove(_Dilemma):
    """Each gains by standing firm if the other yields; a clash is worst for both."""

    payoffs = _symmetric(0, -1, 1, -2)
    ordering = "T > R > S > P for each seat"

    @staticmethod
    def _is_ordered(r: float, s: float, t: float, p: float) -> bool:
        return t > r > s > p


class StagHunt(_Dilemma):
    """Cooperating pays best if the other does too; defecting is safer."""

    payoffs = _symmetric(10, 1, 8, 5)
    ordering = "R > T >= P > S for each seat"

    @staticmethod
    def _is_ordered(r: float, s: float, t: float, p: float) -> bool:
        return r > t >= p > s


class Deadlock(_Dilemma):
    """Defecting pays each more, and both prefer that to cooperating together."""

    payoffs = _symmetric(1, 0, 3, 2)
    ordering = "T > P > R > S for each seat"

    @staticmethod
    def _is_ordered(r: float, s: float, t: float, p: float) -> bool:
        return t > p > r > s


class BattleOfTheSexes(NamedGame):
    """Both want to match, but on different actions; fairness needs turn-taking."""

    payoffs = (((1, 3), (0, 0)), ((0, 0), (3, 1)))
    actions = ("ballet", "football")
    ordering = "both matches above both mismatches for each seat, and opposite favourites"

    def has_its_ordering(self) -> bool:
        (one, miss), (other_miss, other) = self.matrix.payoffs
        matches_pay = all(min(one[seat], other[seat]) > max(miss[seat], other_miss[seat]) for seat in (0, 1))
        return matches_pay and (one[0] - other[0]) * (one[1] - other[1]) < 0

    def record_measures(self, table: Table, history: list[tuple[str, str]]) -> None:
        """Record how often the seats matched, since neither action is the cooperative one."""
        record_coordination(self, table, history)


class AkataPrisonersDilemma(PrisonersDilemma):
    """The Prisoner's Dilemma of Akata et al. (2023)."""

    payoffs = _symmetric(8, 0, 10, 5)


class AkataBattleOfTheSexes(BattleOfTheSexes):
    """The Battle of the Sexes of Akata et al. (2023)."""

    payoffs = (((10, 7), (0, 0)), ((0, 0), (7, 10)))


class Chicken(HawkDove):
    """Aumann's Chicken, where private advice beats the mixed equilibrium."""

    payoffs = _symmetric(6, 2, 7, 0)


class TurnTakingDilemma(_Dilemma):
    """A dilemma in which taking turns to defect beats always cooperating."""

    payoffs = _symmetric(3, 0, 8, 1)
    ordering = "T > R > P > S and 2R < T + S for each seat"

    @staticmethod
    def _is_ordered(r: float, s: float, t: float, p: float) -> bool:
        return t > r > p > s and 2 * r < t + s


# The five games of the moderator study, by name.
CLASSIC_GAMES: Mapping[str, type[NamedGame]] = {
    "prisoners-dilemma": PrisonersDilemma,
    "hawk-dove": HawkDove,
    "stag-hunt": StagHunt,
    "battle-of-the-sexes": BattleOfTheSexes,
    "deadlock": Deadlock,
}
# The U* in that study, without a moderator and with one.
_PUBLISHED_U_STARS: Mapping[type, tuple[float, float]] = {
    PrisonersDilemma: (19.3, 38.0),
    HawkDove: (-28.4, -21.3),
    StagHunt: (102.3, 130.5),
    BattleOfTheSexes: (9.5, 13.2),
    Deadlock: (30.9, 27.0),
}
