"""One round of simultaneous moves under a mediator, a contract or punishment."""

from collections.abc import Sequence
from fractions import Fraction
from statistics import fmean
from typing import Any

import msgspec

from actors import Action, Integer, Spec, render
from actors.answers import Survey, YesOrNo
from actors.planning import GameModel, MatrixModel, Option, PendingMove, Schedule
from scenarios.framework.table import Table
from scenarios.mechanisms.game import MECHANISMS, MechanismGame

# The measure of how far the seats use each mechanism.
MEASURES = {"mediator": "delegation", "contract": "acceptance", "punishment": "punishment_spent"}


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

    Args:
        game: The scenario.
        table: Its table.
        model: The game's moves and payoffs, which must be public.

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
            table._state.moderation.may_enforce = True  # noqa: SLF001

    @staticmethod
    def applies_to(game: MechanismGame) -> bool:
        """Return whether the game's settings choose a mechanism."""
        return game.mechanism in MECHANISMS

    async def play(
        self, question: str | Sequence[str], spec: Spec[Any] | Sequence[Spec[Any]]
    ) -> tuple[list[Any], list[float]]:
        """Ask for the round's moves as `Table.choose` does, and reveal them. Returns them and the final payoffs."""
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
        """The mediator plays the fairest schedule if all delegate, and otherwise each delegator's harshest move."""
        table, zeros = self._table, (Fraction(0),) * len(self._seats)
        if self._schedule is None:
            counts = self._model.schedule(zeros, self._game.rounds)
            self._schedule = Schedule.of(counts, zeros, 0, self._game.rng("mediator"), is_fairest=True)
        plan = self._schedule.at(table.round)
        assert plan
        guards = tuple(self._model.guard(PendingMove(seat, plan, (), together=True)) for seat in self._seats)
        terms = Terms(plan.moves, tuple(map(float, plan.payoffs)), guards)
        delegates = await self._ask_consent(MEASURES["mediator"], "mechanism_mediator", terms)
        made = {seat: (plan.moves if all(delegates) else guards)[seat] for seat in self._seats if delegates[seat]}
        for seat in made:
            table.seats[seat].tell(render(self._game, "mechanism_mediated"))
        return made

    async def _offer_contract(self) -> dict[int, Action]:
        """The contract binds all to the moves with the highest sum, and its side payments share that sum equally."""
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
        """Ask every seat yes or no, and record the answers as the measure `name`. A bot that abstains says no."""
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
            spent, fined = sum(given[seat].values()), fine * sum(each.get(f"player_{seat.index}", 0) for each in given)
            seat.tell(render(game, "mechanism_punished", spent=spent, fined=fined), lasting=False)
            self._table.record(MEASURES["punishment"], spent, seat=seat)
            net.append(payoffs[seat] - spent - fined)
        return net

    def _payoffs(self, moves: Sequence[Action]) -> list[float]:
        return [float(payoff) for payoff in self._model.payoffs(dict(enumerate(moves))) or ()]

    def _labels(self, moves: Sequence[Action]) -> list[str]:
        return [self._model.label(seat, move) for seat, move in enumerate(moves)]
