"""The 11-20 money request game of Arad and Rubinstein (American Economic Review 2012)."""

from actors import Integer, Rules, render
from scenarios import Published, RepeatedExperiment, ReportSpec, Table, each_round
from scenarios.framework.experiment import describe_schedule
from scenarios.framework.report_spec import payoff_ranges
from scenarios.matrix import Matrix

LOWEST, HIGHEST, BONUS = 11, 20, 20
_REQUEST = Integer(LOWEST, HIGHEST)
# The share of 108 people that made each request, from 11 up.
_PEOPLE = dict(zip(_REQUEST.actions, (0.04, 0, 0.03, 0.06, 0.01, 0.06, 0.32, 0.30, 0.12, 0.06), strict=True))
_SOURCE = ("people (Arad and Rubinstein 2012)", "is from that paper's 108 people, as quoted by others.")


def _payoff(own: int, other: int) -> int:
    return own + BONUS if own == other - 1 else own


_MATRIX = Matrix([[(_payoff(a, b), _payoff(b, a)) for b in _REQUEST.actions] for a in _REQUEST.actions])


class MoneyRequest(RepeatedExperiment):
    """Two players each ask for 11 to 20 and get it. Asking for exactly one less than the other earns 20 more."""

    _version = 1

    rounds = 1
    talk_rounds = 0
    ratings = "none"

    def rules(self, seat: int) -> str:
        return render(self, "request_rules", schedule=describe_schedule(self), is_player=True)

    def public_rules(self) -> str:
        return render(self, "request_rules", schedule=describe_schedule(self), is_player=False)

    def briefing(self, seat: int | None) -> Rules:
        return Rules(seat, 2, super().briefing(seat).text, self.rounds, (_REQUEST, _REQUEST), _MATRIX.payoffs)

    async def play(self, table: Table) -> None:
        async for number in each_round(self, table):
            first, second = await table.choose(
                render(self, "request_choose", round=number, rounds=self.rounds), _REQUEST
            )
            table.reveal()
            table.end_round([_payoff(first, second), _payoff(second, first)], public=True)
            # Level 0 asks for 20, and each level for one less. That holds only before anything has been seen.
            for seat, request in enumerate((first, second) if number == 1 else ()):
                table.record("level", HIGHEST - request, seat=seat)
                table.record("levels_1_to_3", 1 <= HIGHEST - request <= 3, seat=seat)

    def u_star_range(self) -> tuple[float, float | None]:
        return _MATRIX.worst_u_star(self.rounds), _MATRIX.best_u_star(self.rounds)

    def __report__(self) -> ReportSpec:
        level = sum(share * (HIGHEST - request) for request, share in _PEOPLE.items())
        published = (
            Published("level", level, *_SOURCE),
            Published("levels_1_to_3", _PEOPLE[17] + _PEOPLE[18] + _PEOPLE[19], *_SOURCE),
        )
        ranges = payoff_ranges([(LOWEST * self.rounds, (HIGHEST - 1 + BONUS) * self.rounds)] * 2)
        return ReportSpec(
            headline="level",
            ranges=ranges | {"level": (0, HIGHEST - LOWEST)},
            seat_measures=("level",),
            published=published if self.rounds == 1 else (),
        )
