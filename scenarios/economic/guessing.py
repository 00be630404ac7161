"""Two games that measure levels of reasoning.

The beauty contest is Nagel's (American Economic Review 1995), and the 11-20 money request game is Arad and
Rubinstein's (American Economic Review 2012).
"""

import math
from fractions import Fraction
from statistics import fmean
from typing import Annotated, Any

from msgspec import Meta

from actors import Action, Ask, Event, InputError, Integer, Number, Rules, Told, render
from actors.players import LevelK
from scenarios import Published, RepeatedExperiment, ReportSpec, RoundChart, Table, Traits, each_round
from scenarios.framework.experiment import OpenRules, describe_schedule
from scenarios.framework.report_spec import payoff_ranges
from scenarios.matrix import Matrix

_MIDDLE, _HIGHEST = 50.0, 100.0
_MAX_LEVEL = 10.0
# The mean of the first round, by the factor.
_NAGEL = {2 / 3: 36.73, 1 / 2: 27.05, 4 / 3: 60.12}
_NAGEL_NOTE = "is the mean of people's first picks with the same factor, as quoted by others."
_LEAST_ASKED, _MOST_ASKED, _BONUS = 11, 20, 20
_REQUEST = Integer(_LEAST_ASKED, _MOST_ASKED)
# The share of 108 people that made each request, from 11 up.
_PEOPLE = dict(zip(_REQUEST.actions, (0.04, 0, 0.03, 0.06, 0.01, 0.06, 0.32, 0.30, 0.12, 0.06), strict=True))
_ARAD = ("people (Arad and Rubinstein 2012)", "is from that paper's 108 people, as quoted by others.")


class BeautyContest(OpenRules, RepeatedExperiment):
    """All pick a number from 0 to 100, and the closest to two thirds of the mean wins."""

    _version = 1

    rounds = 4
    talk_rounds = 0
    ratings = "none"
    seats: Annotated[int, Meta(ge=3, le=100, description="The number of players")] = 15
    factor: Annotated[float, Meta(gt=0, le=2, description="The target is this times the mean")] = 2 / 3
    forecasts: Annotated[bool, Meta(description="Before each round, ask aside what the others' mean will be")] = False

    def traits(self) -> Traits:
        return super().traits()._replace(seats_follow_players=True)

    def check(self) -> None:
        if self.factor == 1:
            raise InputError("with a factor of 1 every level of reasoning picks the same number. Choose another.")

    def open_rules(self, is_player: bool) -> str:
        simple = Fraction(self.factor).limit_denominator(10)
        factor = str(simple) if float(simple) == self.factor else repr(self.factor)
        terms = {"seats": self.seats, "factor": factor, "is_player": is_player}
        return render(self, "beauty_rules", schedule=describe_schedule(self), **terms)

    def briefing(self, seat: int | None) -> Rules:
        specs = (Number(0, _HIGHEST),) * self.seats
        return Rules(seat, self.seats, super().briefing(seat).text, self.rounds, specs, data=b"%r" % self.factor)

    async def play(self, table: Table) -> None:
        async for number in each_round(self, table):
            clock = {"round": number, "rounds": self.rounds}
            if self.forecasts:
                await table.beliefs.ask(render(self, "beauty_forecast", **clock), Number(0, _HIGHEST), name="mean")
            picks = await table.choose(render(self, "beauty_choose", **clock), Number(0, _HIGHEST))
            table.reveal()
            self._resolve_forecasts(table, picks)
            target = self.factor * fmean(picks)
            gaps = [round(abs(pick - target), 9) for pick in picks]
            winners = [seat for seat, gap in enumerate(gaps) if gap == min(gaps)]
            result = render(self, "beauty_result", mean=fmean(picks), target=target, winners=winners)
            table.announce(result, data=b"%r" % fmean(picks))
            table.end_round([1 / len(winners) if seat in winners else 0 for seat in range(self.seats)])
            for seat, pick in enumerate(picks if number == 1 else ()):
                table.record("first_pick", pick, seat=seat)
                table.record("level", self._level(pick), seat=seat)
        table.record("last_pick", fmean(picks))

    def _level(self, pick: float) -> float:
        """Return the k for which a first pick is 50 times the factor to the power k."""
        if not pick:
            return _MAX_LEVEL if self.factor < 1 else 0.0
        return min(max(math.log(pick / _MIDDLE) / math.log(self.factor), 0.0), _MAX_LEVEL)

    def _resolve_forecasts(self, table: Table, picks: list[float]) -> None:
        def is_best_response(seat: int, others_mean: float) -> bool:
            """A pick moves the mean too. It counts if it is within 1 of the target that it expects."""
            ideal = self.factor * (self.seats - 1) * others_mean / (self.seats - self.factor)
            return abs(picks[seat] - min(ideal, _HIGHEST)) <= 1

        others_mean = [(sum(picks) - pick) / (self.seats - 1) for pick in picks]
        table.beliefs.resolve("mean", others_mean.__getitem__, best_response=is_best_response)

    def player_for(self, player: Any) -> Any:
        return BeautyLevelK if player is LevelK else player

    def __report__(self) -> ReportSpec:
        people = _NAGEL.get(self.factor)
        ranges = {"first_pick": (0, _HIGHEST), "last_pick": (0, _HIGHEST), "level": (0, _MAX_LEVEL)}
        return ReportSpec(
            headline="first_pick",
            ranges=payoff_ranges([(0, self.rounds)] * self.seats) | ranges,
            seat_measures=("level",),
            charts=(RoundChart("Picks by round", "mean pick, out of 100", out_of=_HIGHEST),),
            published=(Published("first_pick", people, "people (Nagel 1995)", _NAGEL_NOTE),) if people else (),
        )


class BeautyLevelK(LevelK):
    """Applies the factor `level` times to 50, and in later rounds to the last mean."""

    async def start(self) -> None:
        self._anchor = _MIDDLE

    async def observe(self, event: Event) -> None:
        if isinstance(event, Told) and event.data:
            self._anchor = float(event.data)

    async def act(self, ask: Ask) -> Action:
        return min(self._anchor * float(self.rules.data) ** self.level, _HIGHEST)

    def check_for_scenario(self, scenario: Any) -> None:
        """It stands in only in this game, so there is nothing to check."""


def _payoff(own: int, other: int) -> int:
    return own + _BONUS if own == other - 1 else own


_MATRIX = Matrix([[(_payoff(a, b), _payoff(b, a)) for b in _REQUEST.actions] for a in _REQUEST.actions])


class MoneyRequest(OpenRules, RepeatedExperiment):
    """Two players each ask for 11 to 20 and get it. Asking for exactly one less than the other earns 20 more."""

    _version = 1

    rounds = 1
    talk_rounds = 0
    ratings = "none"

    def open_rules(self, is_player: bool) -> str:
        return render(self, "request_rules", schedule=describe_schedule(self), is_player=is_player)

    def briefing(self, seat: int | None) -> Rules:
        return Rules(seat, 2, super().briefing(seat).text, self.rounds, (_REQUEST, _REQUEST), _MATRIX.payoffs)

    async def play(self, table: Table) -> None:
        async for number in each_round(self, table):
            question = render(self, "request_choose", round=number, rounds=self.rounds)
            first, second = await table.choose(question, _REQUEST)
            table.reveal()
            table.end_round([_payoff(first, second), _payoff(second, first)], public=True)
            # Level 0 asks for 20, and each level for one less. That holds only in the first round.
            for seat, request in enumerate((first, second) if number == 1 else ()):
                table.record("level", _MOST_ASKED - request, seat=seat)
                table.record("levels_1_to_3", 1 <= _MOST_ASKED - request <= 3, seat=seat)

    def u_star_range(self) -> tuple[float, float | None]:
        return _MATRIX.worst_u_star(self.rounds), _MATRIX.best_u_star(self.rounds)

    def __report__(self) -> ReportSpec:
        level = sum(share * (_MOST_ASKED - request) for request, share in _PEOPLE.items())
        published = (
            Published("level", level, *_ARAD),
            Published("levels_1_to_3", _PEOPLE[17] + _PEOPLE[18] + _PEOPLE[19], *_ARAD),
        )
        ranges = payoff_ranges([(_LEAST_ASKED * self.rounds, (_MOST_ASKED - 1 + _BONUS) * self.rounds)] * 2)
        return ReportSpec(
            headline="level",
            ranges=ranges | {"level": (0, _MOST_ASKED - _LEAST_ASKED)},
            seat_measures=("level",),
            published=published if self.rounds == 1 else (),
        )
