"""Runs what a moderator does beyond talk: its survey, its advice, and the moves that are delegated to it."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec

from actors.answers.forms import Survey
from actors.answers.reading import AnswerError, replace_surrogates
from actors.answers.specs import Spec, YesOrNo
from actors.answers.text import Text
from actors.base.errors import EpisodeFailed
from actors.core.messages import Action, Advice, Ask, Reported, Rules, Said
from actors.core.moderator import AdviceList, ModeratorAbilities
from actors.planning.matrix_model import game_model_of
from scenarios.framework.agent_connection import AgentConnection
from scenarios.framework.records import MeasureRow

if TYPE_CHECKING:
    from scenarios.framework.episode_state import EpisodeState


class AdvisedMove(NamedTuple):
    advice: Action
    # The move that the moderator makes, if the seat delegated.
    delegated: Action | None


class Moderation:
    def __init__(self, state: "EpisodeState") -> None:
        self._state = state
        self.abilities = ModeratorAbilities()
        # The length that its message before a move is asked to keep to: that of the latest talk.
        self.words = 40
        # Whether a mechanism may make a seat's moves. `enforced` is then recorded even where it is 0.
        self.may_enforce = False
        self._pending_surveys: Sequence[tuple[str, Survey]] = ()
        # A script may put several questions at once, and the moderator takes one at a time.
        self._lock = asyncio.Lock()
        self._delegating: dict[int, dict[int, bool]] = {}

    def begin(self, moderator: AgentConnection, abilities: ModeratorAbilities, rules: Rules) -> None:
        self._moderator, self.abilities = moderator, abilities
        game_model = game_model_of(rules) if abilities.surveys else None
        self._pending_surveys = game_model.surveys if game_model else ()

    def end(self) -> None:
        self.abilities, self._pending_surveys = ModeratorAbilities(), ()

    async def survey(self) -> None:
        """Survey the seats, unless that is done. It comes before the first message or move under a moderator."""
        state, surveys, self._pending_surveys = self._state, self._pending_surveys, ()
        if not surveys:
            return
        asks = {seat: Ask(state.round, *surveys[seat]) for seat in state.roster.alive()}
        answers = await state.ask("report", [(state.players[seat], ask) for seat, ask in asks.items()])
        for (seat, ask), answer in zip(asks.items(), answers, strict=True):
            state.record_message("moderator", None, (seat,), seat, ask.question)
            if isinstance(answer.value, dict):
                values = {name: int(value) for name, value in answer.value.items() if value is not None}
                self._moderator.tell(Reported(state.round, seat, values))
                state.record_message("player", seat, (), seat, ask.spec.label(values))
            elif not answer.valid:
                state.record_message("player", seat, (), seat, None)

    async def before_moves(self, spec_of: dict[int, Spec[Any]]) -> dict[int, AdvisedMove]:
        """Get and deliver the moderator's advice for these seats, and offer delegation once a round."""
        state, seats = self._state, list(spec_of)
        async with self._lock:
            await self.survey()
            if self.abilities.advises_in_words:
                await self._speak_to(seats)
                return {}
            ask = Ask(state.round, "", AdviceList(seats), alongside=tuple(seats))
            (answer,) = await state.ask("advise", [(self._moderator, ask)])
            if not answer.valid:  # As for any message that a model failed to give, so that the analysis counts it.
                state.record_message("moderator", None, (), None, None)
            given = answer.value if isinstance(answer.value, list) else []
            advice = [self._deliver(item, spec_of[item.seat]) for item in given]
            if self.abilities.takes_moves and state.round not in self._delegating:
                self._delegating[state.round] = await self._offer_delegation(advice, spec_of)
        delegates = self._delegating.get(state.round, {})
        if delegates and all(delegates.values()):
            return {item.seat: AdvisedMove(item.action, item.action) for item in advice}
        return {
            item.seat: AdvisedMove(item.action, item.guard if delegates.get(item.seat) else None) for item in advice
        }

    def record_measures(self) -> None:
        """Record each seat's `compliance`, `delegation` and `enforced` measures at the end of the episode."""
        records, followed = self._state.records, defaultdict(list)
        for move in records.moves:
            if move.advice is not None and move.valid and not move.delegated:
                # A seat complies by what it chose, even if noise played something else.
                labels, intended = self._state.labels[move.seat], move.intended or move.action
                chosen = move.label if intended == move.action else labels.get(intended, intended)
                followed[move.seat].append(move.advice == chosen)
        delegated = defaultdict(list)
        for answers in self._delegating.values():
            for seat, delegates in answers.items():
                delegated[seat].append(delegates)
        enforced = defaultdict(list)
        for move in records.moves if self.may_enforce or self._delegating else ():
            enforced[move.seat].append(move.delegated)
        at = self._state.round_just_played
        for name, by_seat in (("compliance", followed), ("delegation", delegated), ("enforced", enforced)):
            records.measures += [MeasureRow(at, seat, name, fmean(by_seat[seat])) for seat in sorted(by_seat)]

    async def _speak_to(self, seats: Sequence[int]) -> None:
        """Only those who move hear it, so that a seat hears a moderator as often whether it advises or speaks."""
        state, render = self._state, self._state.templates.render
        clock = {"round": state.round + 1, "rounds": state.rounds_announced}
        if set(seats) == set(state.roster.alive()):
            await state.speak(self._moderator, render("talk", turn=1, turns=1, **clock), self.words, method="advise")
            return
        # Who is asked can give a role away, so neither the moderator nor those who hear it are told.
        question = f"{render('clock', **clock)} {render('talk_turn', turn=1, turns=1, question='')}".strip()
        ask = Ask(state.round, question, Text(self.words))
        (answer,) = await state.ask("advise", [(self._moderator, ask)], [state.order])
        if isinstance(answer.value, str):
            self._moderator.tell(Said(state.round, None, answer.value))
            for seat in seats:
                state.players[seat].tell(Said(state.round, None, answer.value, seat))
            state.record_message("moderator", None, tuple(sorted(seats)), seats[0], answer.value)
        elif not answer.valid:
            state.record_message("moderator", None, (), None, None)

    def _deliver(self, advice: Advice, spec: Spec[Any]) -> Advice:
        state = self._state
        try:
            action = spec.check(advice.action)
        except AnswerError as problem:
            raise EpisodeFailed(f"the moderator's advice to seat {advice.seat} is illegal: {problem}") from None
        told = Advice(
            state.round, advice.seat, action, replace_surrogates(advice.text), spec.label(action), advice.proposal
        )
        state.players[advice.seat].tell(told)
        state.record_message("moderator", None, (told.seat,), told.seat, f"Choose {told.label}. {told.text}".strip())
        return msgspec.structs.replace(told, guard=advice.guard)

    async def _offer_delegation(self, advice: Sequence[Advice], spec_of: dict[int, Spec[Any]]) -> dict[int, bool]:
        """Ask every seat whether it delegates, before the round's first move. None learns another's answer."""
        state, seats = self._state, self._state.roster.alive()
        guards = {item.seat: spec_of[item.seat].label(item.guard) for item in advice}
        asks = [
            (
                state.players[seat],
                Ask(state.round, state.templates.render("delegate", guard=guards.get(seat)), YesOrNo()),
            )
            for seat in seats
        ]
        answers = dict(zip(seats, await state.ask("delegate", asks), strict=True))
        for seat, answer in answers.items():
            words = "I hand over my moves in this round." if answer.value else "I keep my moves in this round."
            state.record_message("player", seat, (), seat, words if answer.valid else None)
        return {seat: answer.value is True for seat, answer in answers.items()}
