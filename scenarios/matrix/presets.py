"""The named games, and published results in them.

The five classic matrices are those of Arpan, Agarwal and Singhal's moderator study (Stanford CS329x, 2024). Other
payoffs may be set, as long as they still make the game that the name promises.
"""

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from typing import Annotated, ClassVar

from msgspec import Meta, structs

from actors import InputError
from actors.minds.cooperation import cooperation_actions
from scenarios.framework.report_spec import Published, ReportSpec
from scenarios.framework.scenario import Traits, scenario_context
from scenarios.framework.table import Table
from scenarios.matrix.files import read_matrix
from scenarios.matrix.game import MatrixGame, RepeatedGame, record_coordination, shared_matrix
from scenarios.matrix.matrix import Matrix, Payoffs
from scenarios.matrix.variations import labelled_choice

# Each seat's ranks of the cells (0,0), (0,1), (1,0), (1,1). A game pairs one of the first with one of the second.
_ROW_RANKS = (3241, 2341, 1342, 1243, 2143, 3142, 4132, 4123, 4213, 4312, 4321, 4231)
_COLUMN_RANKS = (4321, 4231, 4132, 4123, 4213, 4312, 3412, 2413, 1423, 1432, 2431, 3421)

# The source and the note of the results in `_PUBLISHED_U_STARS`.
_MODERATOR_STUDY = (
    "Arpan et al. 2024",
    "is the moderator study's U* on announced actions, recomputed from its logs. It pools 1 to 10 rounds of talk, its "
    "moderator spoke only in those (speaks=talk-only), and its second player was told the wrong payoffs in four of the "
    "five games.",
)
# By source and note, the share of 300 rounds won against the bots rps-1 to rps-7.
_WINS = {
    ("people (Brockbank and Vul 2024)", "is the share of 300 rounds that people won against the same bot."): (
        (0.665, 0.629, 0.591, 0.650, 0.413, 0.397, 0.341)
    ),
    ("HM on GPT-4o (Cross et al. 2025)", "is the mean of that paper's released runs against the same bot."): (
        (0.74, 0.77, 0.76, 0.19, 0.52, 0.51, 0.26)
    ),
}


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
        report = super().__report__()
        if self.mechanism != "none" or self.traits().chance_settings:
            return report
        return structs.replace(report, published=tuple(self._published()))

    def _published(self) -> Iterator[Published]:
        """Yield the published results that are comparable under these settings."""
        u_stars = _PUBLISHED_U_STARS.get(type(self))
        if u_stars and self.payoffs == type(self).payoffs and (self.rounds, self.talk_between) == (10, 0):
            worst, best = self.u_star_range()
            assert worst is not None and best is not None
            for u_star, label, moderator in zip(u_stars, ("no moderator", "moderator"), ("none", "llm"), strict=True):
                share = (u_star - worst) / (best - worst)
                yield Published("u_star_normalised", share, *_MODERATOR_STUDY, label, ("llm", "llm"), moderator)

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


class RockPaperScissors(NamedGame):
    """A win pays 1, a tie 0 and a loss -1. By default there is no talk and there are no ratings."""

    _version = 1
    _shape = (3, 3)
    ordering = "a win above a tie above a loss for each seat, in the order rock, paper, scissors"

    payoffs = (((0, 0), (-1, 1), (1, -1)), ((1, -1), (0, 0), (-1, 1)), ((-1, 1), (1, -1), (0, 0)))
    actions = ("rock", "paper", "scissors")
    talk_rounds = 0
    ratings = "none"
    # The names favour none of the actions.
    labels = "names"

    def setup(self) -> None:
        """Label the actions. A cycle of three is independent of the first speaker's, so it takes no digit."""
        context = scenario_context(self)
        context.choices = tuple(labelled_choice(self, names, context.seed % 3) for names in self.action_names)

    def has_its_ordering(self) -> bool:
        grid = self.matrix.payoffs
        first = all(grid[(k + 1) % 3][k][0] > grid[k][k][0] > grid[k - 1][k][0] for k in range(3))
        return first and all(grid[k][(k + 1) % 3][1] > grid[k][k][1] > grid[k][k - 1][1] for k in range(3))

    def _published(self) -> Iterator[Published]:
        if self.rounds != 300:
            return
        for source, shares in _WINS.items():
            for bot, share in enumerate(shares, 1):
                yield Published("wins.seat0", share, *source, players=(None, f"rps-{bot}"))
                yield Published("wins.seat1", share, *source, players=(f"rps-{bot}", None))

    def record_measures(self, table: Table, history: list[tuple[str, str]]) -> None:
        rows, columns = self.action_names
        throws = [(rows.index(first), columns.index(second)) for first, second in history if first and second]
        for seat in (0, 1):
            wins = sum(pair[seat] == (pair[1 - seat] + 1) % 3 for pair in throws)
            table.record("wins", wins / len(throws) if throws else None, seat=seat)


class Ordinal(RepeatedGame):
    """Any of the 144 games in which each seat ranks the four outcomes from 1 to 4.

    They are numbered as in Akata et al. (arXiv 2305.16867).
    """

    game: Annotated[
        int,
        Meta(ge=1, le=144, description="12 is Chicken, 23 Battle, 56 Deadlock, 67 Prisoner's Dilemma, 78 Stag Hunt"),
    ] = 67

    @property
    def matrix(self) -> Matrix:
        row, column = divmod(self.game - 1, 12)
        cells = [(int(a), int(b)) for a, b in zip(str(_ROW_RANKS[row]), str(_COLUMN_RANKS[column]), strict=True)]
        return shared_matrix((tuple(cells[:2]), tuple(cells[2:])))

    def traits(self) -> Traits:
        return super().traits()._replace(first_action="opening")


# The five games of the moderator study, by name.
CLASSIC_GAMES: Mapping[str, type[NamedGame]] = {
    "prisoners-dilemma": PrisonersDilemma,
    "hawk-dove": HawkDove,
    "stag-hunt": StagHunt,
    "battle-of-the-sexes": BattleOfTheSexes,
    "deadlock": Deadlock,
}
# The U* in that study over ten rounds, without a moderator and with one.
_PUBLISHED_U_STARS: Mapping[type, tuple[float, float]] = {
    PrisonersDilemma: (19.3, 38.0),
    HawkDove: (-28.4, -21.3),
    StagHunt: (102.3, 130.5),
    BattleOfTheSexes: (9.5, 13.2),
    Deadlock: (30.9, 27.0),
}
