"""How `mind` checks each seat's reports against its moves, and stores what it has come to believe."""

from collections.abc import Mapping
from functools import partial

from actors.answers.beliefs import MAX_OPTIONS, Distribution, Number
from actors.answers.specs import Choice, Integer
from actors.core.agent import AgentContext
from actors.core.messages import Learnt, Reported
from actors.minds.report_theory import ReportTheory
from actors.planning.game_model import Departure, GameModel, Values


class ReportChecks:
    """Keeps a `ReportTheory` for each seat whose values the game's model can weigh."""

    def __init__(self, context: AgentContext) -> None:
        self._context = context
        self._theories: dict[int, ReportTheory] = {}
        # The seats whose latest report was whole, and so can be weighed.
        self._reporting: set[int] = set()
        # By seat, the round and the estimate of the belief that was stored last.
        self._stored: dict[int, tuple[int, Values]] = {}
        self._doubted_before: set[int] = set()
        self._hypotheses_round = -1

    def add_report(self, game: GameModel, report: Reported) -> None:
        seat, parts = report.seat, game.surveys[report.seat][1].parts
        self._reporting.discard(seat)
        if seat not in self._theories and (possible := game.possible_values(seat)):
            self._theories[seat] = ReportTheory(parts, possible)
        if seat in self._theories and report.values.keys() == parts.keys():
            self._theories[seat].add_report(report.round, report.values)
            self._reporting.add(seat)

    def add_departure(self, game: GameModel, departure: Departure) -> None:
        if departure.seat in self._reporting:
            key = (self._context.round, departure.move, departure.advice[departure.seat])
            self._theories[departure.seat].add_evidence(key, partial(game.odds_of, departure))

    def add_truth(self, game: GameModel, event: Learnt) -> None:
        if event.seat in self._reporting and event.name in game.surveys[event.seat][1].parts:
            self._theories[event.seat].add_truth(event.name, event.value)

    def corrections(self, seat: int) -> Mapping[int, Values]:
        """Return the values to plan on by the round of each report, or nothing for a seat that was never doubted."""
        if seat in self._reporting and self._theories[seat].is_doubted:
            self._doubted_before.add(seat)
        return self._theories[seat].estimates() if seat in self._doubted_before & self._reporting else {}

    def store_hypotheses(self, number: int) -> None:
        """Store each seat's likeliest way of reporting, unless that has been done in this round."""
        if number > self._hypotheses_round:
            self._hypotheses_round = number
            for seat in sorted(self._reporting):
                self.store_verdict(seat, number)

    def store_verdict(self, seat: int, number: int) -> None:
        """Store one seat's likeliest way of reporting, as it stands before the round `number`."""
        if seat in self._reporting:
            self._context.hypothesis_rows += self._theories[seat].rows(seat, number)

    def store_beliefs(self, game: GameModel, number: int) -> None:
        """Store the beliefs that advice rests on, once a round and whenever they change."""
        for seat in sorted(self._reporting):
            theory = self._theories[seat]
            if self._stored.get(seat) == (number, estimate := theory.estimate()):
                continue
            self._stored[seat] = number, estimate
            for name, spec in game.surveys[seat][1].parts.items():
                record = partial(self._context.record_belief, f"What is Player {seat}'s {name}?", name=name, about=seat)
                if isinstance(spec, Integer | Number):
                    record(Number(spec.low, spec.high), estimate[name])
                elif isinstance(spec, Choice) and len(spec.actions) <= MAX_OPTIONS:
                    record(Distribution(spec), theory.chances(name))
