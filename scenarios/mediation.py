"""What a table does for a moderator that goes beyond talk: its survey, its advice, and the moves handed to it."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec

from actors.answers.forms import Survey
from actors.answers.reading import Unreadable, storable
from actors.answers.specs import Spec, YesOrNo
from actors.errors import EpisodeFailed
from actors.messages import Action, Advice, Ask, Reported, Rules
from actors.moderators.base import Counsel, Powers
from actors.planning.grid import agenda_in
from scenarios.line import Line
from scenarios.records import MeasureRow

if TYPE_CHECKING:
    from scenarios.floor import Floor


class Steer(NamedTuple):
    advice: Action
    # The move that the moderator makes, if the seat handed it over.
    made: Action | None


class Mediation:
    def __init__(self, floor: "Floor") -> None:
        self._floor = floor
        self.powers = Powers()
        self._unasked: Sequence[tuple[str, Survey]] = ()
        # A script may put several questions at once, and the moderator takes one at a time.
        self._turn = asyncio.Lock()
        self._delegating: dict[int, list[bool]] = {}

    def begin(self, moderator: Line, powers: Powers, rules: Rules) -> None:
        self._moderator, self.powers = moderator, powers
        agenda = agenda_in(rules) if powers.surveys else None
        self._unasked = agenda.surveys if agenda else ()

    def end(self) -> None:
        self.powers, self._unasked = Powers(), ()

    async def survey(self) -> None:
        """It comes once, before the first message or move under that moderator."""
        floor, surveys, self._unasked = self._floor, self._unasked, ()
        if not surveys:
            return
        asks = [Ask(floor.round, question, form) for question, form in surveys]
        answers = await floor.ask("report", list(zip(floor.players, asks, strict=True)))
        for seat, (ask, answer) in enumerate(zip(asks, answers, strict=True)):
            floor.write("moderator", None, (seat,), seat, ask.question)
            if isinstance(answer.value, dict):
                values = {name: value for name, value in answer.value.items() if value is not None}
                self._moderator.tell(Reported(floor.round, seat, values))
                floor.write("player", seat, (), seat, ask.spec._label(values))
            elif not answer.valid:
                floor.write("player", seat, (), seat, None)

    async def before_moves(self, seats: Sequence[int], specs: Sequence[Spec[Any]]) -> dict[int, Steer]:
        floor, spec_of = self._floor, dict(zip(seats, specs, strict=True))
        async with self._turn:
            await self.survey()
            ask = Ask(floor.round, "", Counsel(seats), alongside=tuple(seats))
            (answer,) = await floor.ask("advise", [(self._moderator, ask)])
            given = answer.value if isinstance(answer.value, list) else []
            advice = [self._deliver(each, spec_of[each.seat]) for each in given]
            if self.powers.takes_moves and floor.round not in self._delegating:
                self._delegating[floor.round] = await self._invite(advice, spec_of)
        handed = self._delegating.get(floor.round, [False] * len(floor.players))
        return {
            each.seat: Steer(each.action, each.action if all(handed) else each._guard if handed[each.seat] else None)
            for each in advice
        }

    def record(self) -> None:
        records, followed = self._floor.records, defaultdict(list)
        for move in records.moves:
            if move.advice is not None and move.valid and not move.delegated:
                followed[move.seat].append(move.advice == move.label)
        handed = {seat: list(each) for seat, each in enumerate(zip(*self._delegating.values(), strict=True))}
        at = self._floor.round_just_played
        for name, by_seat in (("compliance", followed), ("delegation", handed)):
            records.measures += [MeasureRow(at, seat, name, fmean(by_seat[seat])) for seat in sorted(by_seat)]

    def _deliver(self, advice: Advice, spec: Spec[Any]) -> Advice:
        floor = self._floor
        try:
            action = spec._check(advice.action)
        except Unreadable as problem:
            raise EpisodeFailed(f"the moderator's advice to seat {advice.seat} is illegal: {problem}") from None
        told = Advice(floor.round, advice.seat, action, storable(advice.text), spec._label(action), advice.proposal)
        floor.players[advice.seat].tell(told)
        floor.write("moderator", None, (told.seat,), told.seat, f"Choose {told.label}. {told.text}".strip())
        return msgspec.structs.replace(told, _guard=advice._guard)

    async def _invite(self, advice: Sequence[Advice], spec_of: dict[int, Spec[Any]]) -> list[bool]:
        """Every seat answers before the round's first move, and none learns of another's answer."""
        floor = self._floor
        guards = {each.seat: spec_of[each.seat]._label(each._guard) for each in advice}
        asks = [
            (line, Ask(floor.round, floor.templates.render("delegate", guard=guards.get(seat)), YesOrNo()))
            for seat, line in enumerate(floor.players)
        ]
        answers = await floor.ask("delegate", asks)
        for seat, answer in enumerate(answers):
            words = "I hand over my moves in this round." if answer.value else "I keep my moves in this round."
            floor.write("player", seat, (), seat, words if answer.valid else None)
        return [answer.value is True for answer in answers]
