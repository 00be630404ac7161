"""The settings of a mediator, a contract or punishment, and one round of simultaneous moves under each."""

from collections.abc import Sequence
from fractions import Fraction
from statistics import fmean
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from actors import Action, Integer, Spec, render
from actors.answers import Survey, YesOrNo
from actors.planning import GameModel, MatrixModel, Option, PendingMove, Schedule
from scenarios.framework.experiment import RepeatedExperiment
from scenarios.framework.table import Table

# The measure of how far the seats use each mechanism.
MEASURES = {"mediator": "delegation", "contract": "acceptance", "punishment": "punishment_spent"}


class MechanismGame(RepeatedExperiment):
    """A repeated game that has the setting `mechanism`. Its script plays each round through a `Mechanism`."""

    mechanism: Annotated[
        Literal["none", "mediator", "contract", "punishment"],
        Meta(description="A mediator that moves for those who ask, a binding contract, or costly punishment"),
    ] = "none"
    punishment_fine: Annotated[float, Meta(gt=0, le=1e6, description="What a point that costs 1 takes away")] = 3.0
    punishment_points: Annotated[int, Meta(ge=1, le=1_000_000, description="Most points for one player a round")] = 10

    def unused_settings(self) -> tuple[str, ...]:
        unused = () if self.mechanism == "punishment" else ("punishment_fine", "punishment_points")
        return (*super().unused_settings(), *unused)

    def revision_in_force(self) -> int:
        """`cooperation` leaves out the moves that these two make."""
        return int(self.mechanism in ("mediator", "contract"))


def describe_mechanism(game: MechanismGame) -> str:
    """Return the paragraph to append to the game's rules, which is empty without a mechanism."""
    if game.mechanism not in MEASURES:
        return ""
    terms = {"mechanism": game.mechanism, "fine": game.punishment_fine, "points": game.punishment_points}
    return "\n\n" + render(game, "mechanism_rules", **terms)


def mechanism_cautions(game: MechanismGame) -> tuple[str, ...]:
    """Return what a report must say of the game's mechanism, for `ReportSpec.cautions`."""
    if game.mechanism not in ("contract", "punishment"):
        return ()
    return (
        "The best and worst U* are those of the game without its mechanism, so that all arms share one scale. "
        "Side payments can take normalised U* above 1, and fines below 0.",
    )


class Terms(msgspec.Struct):
    """A mechanism's question as data, in `Ask.data`."""

    # What the mediator or the contract would play, or what was played before punishment.
    moves: tuple[Action, ...]
    payoffs: tuple[float, ...]
    # What the mediator plays for a seat unless all delegate.
    guards: tuple[Action, ...] = ()
    fine: float = 0.0
    points: int = 0


class Mechanism:
    """Plays the rounds of a `MechanismGame`. Make one for each episode.

    `model` gives the game's moves and payoffs, which must be public.

    Example:
        ```python
        mechanism = Mechanism(self, table, model)
        async for number in each_round(self, table):
            moves, payoffs = await mechanism.play("How much do you give?", Integer(0, 10))
            table.end_round(payoffs)
        ```
    """

    def __init__(self, game: MechanismGame, table: Table, model: GameModel) -> None:
        self._game, self._table, self._model = game, table, model
        self._seats = range(len(table.seats))
        self._schedule: Schedule | None = None
        if game.mechanism in ("mediator", "contract"):
            table.record_enforcement()

    @staticmethod
    def applies_to(game: MechanismGame) -> bool:
        """Return whether the game's settings choose a mechanism."""
        return game.mechanism in MEASURES

    async def play(
        self, question: str | Sequence[str], spec: Spec[Any] | Sequence[Spec[Any]]
    ) -> tuple[list[Any], list[float]]:
        """Ask for moves as `Table.choose` does, and reveal them. Return them and the final payoffs."""
        made: dict[int, Action] = {}
        if self._game.mechanism == "mediator":
            made = await self._mediate()
        elif self._game.mechanism == "contract":
            made = await self._offer_contract()
        moves = await self._table.choose(question, spec, made_for=made)
        self._table.reveal()
        payoffs = self._payoffs(moves)
        if self._game.mechanism == "contract" and made:
            return moves, [fmean(payoffs)] * len(payoffs)
        if self._game.mechanism == "punishment":
            return moves, await self._punish(moves, payoffs)
        return moves, payoffs

    async def _mediate(self) -> dict[int, Action]:
        """The mediator plays the fairest schedule if all delegate, or else each delegator's harshest move."""
        table, zeros = self._table, (Fraction(0),) * len(self._seats)
        if self._schedule is None:
            counts = self._model.schedule(zeros, self._game.rounds)
            self._schedule = Schedule.of(counts, zeros, 0, self._game.rng("mediator"), is_fairest=True)
        plan = self._schedule.at(table.round)
        assert plan
        guards = tuple(self._model.guard(PendingMove(seat, plan, (), together=True)) for seat in self._seats)
        terms = Terms(plan.moves, tuple(map(float, plan.payoffs)), guards)
        delegates = await self._ask_consent(MEASURES["mediator"], "mechanism_mediator", terms)
        moves = plan.moves if all(delegates) else guards
        made = {seat: moves[seat] for seat in self._seats if delegates[seat]}
        for seat in made:
            table.seats[seat].tell(render(self._game, "mechanism_mediated"))
        return made

    async def _offer_contract(self) -> dict[int, Action]:
        """The contract binds all to the moves with the highest sum, which side payments share equally."""
        options: Sequence[Option]
        if isinstance(self._model, MatrixModel):
            options = list(self._model.cells.values())
        else:
            options = list(self._model.schedule((Fraction(0),) * len(self._seats), 1))
        best = max(options, key=lambda option: (sum(option.payoffs), min(option.payoffs)))
        terms = Terms(best.moves, (fmean(map(float, best.payoffs)),) * len(self._seats))
        is_accepted = all(await self._ask_consent(MEASURES["contract"], "mechanism_contract", terms))
        self._table.announce(render(self._game, "mechanism_signed", is_accepted=is_accepted))
        self._table.record("contracts", is_accepted)
        return dict(enumerate(best.moves)) if is_accepted else {}

    async def _ask_consent(self, name: str, template: str, terms: Terms) -> list[bool]:
        """Ask every seat yes or no, and record that as the measure `name`. To abstain is to say no."""
        shown = {"moves": self._labels(terms.moves), "guards": self._labels(terms.guards), "payoffs": terms.payoffs}
        clock = {"round": self._table.round + 1, "rounds": self._game.rounds}
        questions = [render(self._game, template, me=seat, **shown, **clock) for seat in self._seats]
        answers = await self._table.poll(questions, YesOrNo(), name=name, data=msgspec.json.encode(terms))
        for seat, answer in enumerate(answers):
            self._table.record(name, bool(answer), seat=seat)
        return [bool(answer) for answer in answers]

    async def _punish(self, moves: Sequence[Action], payoffs: list[float]) -> list[float]:
        game, fine = self._game, self._game.punishment_fine
        points = Integer(0, game.punishment_points)
        forms = [Survey({f"player_{other}": points for other in self._seats if other != seat}) for seat in self._seats]
        questions = [render(game, "mechanism_punish", payoff=payoff, fine=fine) for payoff in payoffs]
        terms = Terms(tuple(moves), tuple(payoffs), fine=fine, points=game.punishment_points)
        answers = await self._table.poll(questions, forms, name="punishment", data=msgspec.json.encode(terms))
        given = [answer or {} for answer in answers]
        net = []
        for seat in self._table.seats:
            spent = sum(given[seat].values())
            fined = fine * sum(each.get(f"player_{seat.index}", 0) for each in given)
            seat.tell(render(game, "mechanism_punished", spent=spent, fined=fined), lasting=False)
            self._table.record(MEASURES["punishment"], spent, seat=seat)
            net.append(payoffs[seat] - spent - fined)
        return net

    def _payoffs(self, moves: Sequence[Action]) -> list[float]:
        return [float(payoff) for payoff in self._model.payoffs(dict(enumerate(moves))) or ()]

    def _labels(self, moves: Sequence[Action]) -> list[str]:
        return [self._model.label(seat, move) for seat, move in enumerate(moves)]
