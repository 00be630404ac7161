"""The settings of a mediator, a contract or punishment, and one round of simultaneous moves under each."""

from collections.abc import Sequence
from statistics import fmean
from typing import Annotated, Any, Literal, SupportsFloat

import msgspec
from msgspec import Meta

from actors import Action, Integer, Spec, render
from actors.answers import Survey, YesOrNo
from actors.base.templates import number
from actors.planning import GameModel
from scenarios.framework.experiment import RepeatedExperiment
from scenarios.framework.scenario import Scenario
from scenarios.framework.table import Table
from scenarios.mechanisms.offers import Offers

# The measure of how far the seats use each mechanism.
MEASURES = {"mediator": "delegation", "contract": "acceptance", "punishment": "punishment_spent"}


class MechanismSettings(Scenario):
    """The settings that choose a mechanism."""

    # What a penalty point costs its giver.
    _point_cost = 1.0

    mechanism: Annotated[
        Literal["none", "mediator", "contract", "punishment"],
        Meta(description="A mediator that moves for those who ask, a binding contract, or costly punishment"),
    ] = "none"
    punishment_fine: Annotated[float, Meta(gt=0, le=1e6, description="What a point takes, times its cost")] = 3.0
    punishment_points: Annotated[int, Meta(ge=1, le=1_000_000, description="Most points for one player a round")] = 10

    def unused_settings(self) -> tuple[str, ...]:
        unused = () if self.mechanism == "punishment" else ("punishment_fine", "punishment_points")
        return (*super().unused_settings(), *unused)


class MechanismGame(MechanismSettings, RepeatedExperiment):
    """A repeated game whose script plays each round through a `Mechanism`. One with a `__game_model__` need not."""

    def revision_in_force(self) -> int:
        """`cooperation` leaves out the moves that these two make."""
        return int(self.mechanism in ("mediator", "contract"))


def cost_of_a_point(game: MechanismSettings) -> float:
    """Return what a penalty point costs its giver, in a game that has been set up."""
    return game._point_cost  # noqa: SLF001  (A public name could be one of the user's)


def describe_mechanism(game: MechanismSettings) -> str:
    """Return the paragraph to append to the game's rules, which is empty without a mechanism."""
    if game.mechanism not in MEASURES:
        return ""
    if (cost := cost_of_a_point(game)) != 1:
        terms: dict[str, object] = {"cost": cost, "fine": cost * game.punishment_fine, "points": game.punishment_points}
        return "\n\n" + render(game, "mechanism_fine_rules", **terms)
    terms = {"mechanism": game.mechanism, "fine": game.punishment_fine, "points": game.punishment_points}
    return "\n\n" + render(game, "mechanism_rules", **terms)


def mechanism_cautions(game: MechanismSettings) -> tuple[str, ...]:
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
    # In a game with a state, what keeping to the offers pays in all later rounds.
    later: tuple[float, ...] = ()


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

    def __init__(self, game: MechanismSettings, table: Table, model: GameModel) -> None:
        self._game, self._table = game, table
        self._seats = range(len(table.seats))
        rounds = game.rounds if isinstance(game, MechanismGame) else model.rounds
        self._offers = Offers(model, len(table.seats), rounds, game.rng("mediator"))
        # This round's moves that the mechanism makes, and what each seat has spent on points and been fined.
        self._made: dict[int, Action] = {}
        self._penalties: list[tuple[float, float]] = []
        if game.mechanism in ("mediator", "contract"):
            table.record_enforcement()

    @staticmethod
    def applies_to(game: MechanismSettings) -> bool:
        """Return whether the game's settings choose a mechanism."""
        return game.mechanism in MEASURES

    async def play(
        self, question: str | Sequence[str], spec: Spec[Any] | Sequence[Spec[Any]]
    ) -> tuple[list[Any], list[float]]:
        """Ask for moves as `Table.choose` does, and reveal them. Return them and the final payoffs."""
        await self._make_offer()
        moves = await self._table.choose(question, spec, made_for=self._made)
        self._table.reveal()
        if self._game.mechanism == "punishment":
            await self._punish(moves, states_payoffs=True)
        return moves, self._settled(self._payoffs(moves))

    async def _make_offer(self) -> None:
        if self._game.mechanism == "mediator":
            self._made = await self._mediate()
        elif self._game.mechanism == "contract":
            self._made = await self._offer_contract()

    def _settled(self, payoffs: Sequence[float]) -> list[float]:
        """Return a round's payoffs after side payments or fines."""
        if self._game.mechanism == "contract" and self._made:
            return [fmean(payoffs)] * len(payoffs)
        if self._game.mechanism == "punishment":
            return [payoff - spent - fined for payoff, (spent, fined) in zip(payoffs, self._penalties, strict=True)]
        return list(payoffs)

    async def _mediate(self) -> dict[int, Action]:
        """The mediator plays the fairest schedule if all delegate, or else each delegator's harshest move."""
        table, offers = self._table, self._offers
        plan = offers.fairest(table.round)
        guards = offers.guards(plan)
        terms = Terms(plan.moves, tuple(map(float, plan.payoffs)), guards, later=offers.later(table.round))
        delegates = await self._ask_consent(MEASURES["mediator"], "mechanism_mediator", terms)
        moves = plan.moves if all(delegates) else guards
        made = {seat: moves[seat] for seat in self._seats if delegates[seat]}
        for seat in made:
            table.seats[seat].tell(render(self._game, "mechanism_mediated"))
        return made

    async def _offer_contract(self) -> dict[int, Action]:
        """The contract binds all to the moves with the highest sum, which side payments share equally."""
        best = self._offers.richest(self._table.round)
        terms = Terms(best.moves, _shared(best.payoffs), later=_shared(self._offers.later(self._table.round)))
        is_accepted = all(await self._ask_consent(MEASURES["contract"], "mechanism_contract", terms))
        self._table.announce(render(self._game, "mechanism_signed", is_accepted=is_accepted))
        self._table.record("contracts", is_accepted)
        return dict(enumerate(best.moves)) if is_accepted else {}

    async def _ask_consent(self, name: str, template: str, terms: Terms) -> list[bool]:
        """Ask every seat yes or no, and record that as the measure `name`. To abstain is to say no."""
        shown = {"moves": self._labels(terms.moves), "guards": self._labels(terms.guards), "payoffs": terms.payoffs}
        clock = {"round": self._table.round + 1, "rounds": self._offers.rounds}
        questions = [render(self._game, template, me=seat, **shown, **clock) for seat in self._seats]
        answers = await self._table.poll(questions, YesOrNo(), name=name, data=msgspec.json.encode(terms))
        for seat, answer in enumerate(answers):
            self._table.record(name, bool(answer), seat=seat)
        return [bool(answer) for answer in answers]

    async def _punish(self, moves: Sequence[Action], states_payoffs: bool = False) -> None:
        """Collect the penalty points. The payoffs are stated only if the model's are sure to be the game's."""
        game, payoffs, cost = self._game, self._payoffs(moves), cost_of_a_point(self._game)
        fine, points = cost * game.punishment_fine, Integer(0, game.punishment_points)
        forms = [Survey({f"player_{other}": points for other in self._seats if other != seat}) for seat in self._seats]
        if states_payoffs:
            questions = [render(game, "mechanism_punish", payoff=payoff, fine=fine) for payoff in payoffs]
        else:
            questions = [render(game, "mechanism_fine", cost=cost, fine=fine)] * len(payoffs)
        terms = Terms(tuple(moves), tuple(payoffs), fine=fine, points=game.punishment_points)
        answers = await self._table.poll(questions, forms, name="punishment", data=msgspec.json.encode(terms))
        given = [answer or {} for answer in answers]
        self._penalties = []
        for seat in self._table.seats:
            spent = cost * sum(given[seat].values())
            fined = fine * sum(each.get(f"player_{seat.index}", 0) for each in given)
            seat.tell(render(game, "mechanism_punished", spent=number(spent), fined=fined), lasting=False)
            self._table.record(MEASURES["punishment"], spent, seat=seat)
            self._penalties.append((spent, fined))

    def _payoffs(self, moves: Sequence[Action]) -> list[float]:
        return [float(payoff) for payoff in self._offers.model.payoffs(dict(enumerate(moves))) or ()]

    def _labels(self, moves: Sequence[Action]) -> list[str]:
        return [self._offers.model.label(seat, move) for seat, move in enumerate(moves)]


def _shared(payoffs: Sequence[SupportsFloat]) -> tuple[float, ...]:
    return (fmean(map(float, payoffs)),) * len(payoffs) if payoffs else ()
