"""The state of one episode, which its `Table`, `Seat`s and `Steps` share."""

import math
from collections.abc import Callable, Coroutine, Iterable, Mapping, Sequence, Set
from decimal import Decimal
from random import Random
from typing import Any

from msgspec import structs

from actors.answers.reading import AnswerError, replace_surrogates
from actors.answers.specs import Choice, Spec
from actors.answers.text import Text
from actors.base.errors import EpisodeFailed
from actors.base.templates import Templates
from actors.base.type_checks import check_length
from actors.core.messages import AgentMethod, Answered, Ask, Event, Observed, Said, Scored, Told
from scenarios.framework.agent_connection import AgentConnection, ask_all
from scenarios.framework.belief_log import BeliefLog
from scenarios.framework.branching import Branching, Edit, edited_value
from scenarios.framework.moderation import Moderation
from scenarios.framework.records import MessageRow, MoveRow, Records, RoundRow
from scenarios.framework.roster import Audience, Roster
from scenarios.framework.visibility import Visibility

# Totals, and the squares that intervals take of them, must stay finite.
_MAX_MAGNITUDE = 1e100
_CONCURRENT_METHODS = frozenset(("act", "advise", "delegate", "report", "believe", "answer_poll"))


class EpisodeState:
    """Asks the agents, tells them of events, and records the episode's rows."""

    def __init__(
        self,
        players: Sequence[AgentConnection],
        moderator_connection: AgentConnection | None,
        templates: Templates,
        branching: Branching | None,
        warn: Callable[[str], None],
        rng: Callable[[str], Random],
    ) -> None:
        self.players = players
        self.moderator: AgentConnection | None = None
        # The moderator's connection gets events even before a branch's moderator joins.
        self.everyone = [*players, moderator_connection] if moderator_connection else list(players)
        self.moderation = Moderation(self)
        self.branching = branching
        self.templates = templates
        self.records = Records()
        self.round = 0
        # Decimal, so that ten payoffs of 0.1 total exactly 1 and U* is never a hair above its best.
        self.totals = [Decimal(0)] * len(players)
        self.visibility = Visibility()
        # By seat, how models are shown the actions that have labels.
        self.labels: list[dict[str, str]] = [{} for _ in players]
        # The number of rounds that the seats were told the game lasts, if they all were.
        self.rounds_announced: int | None = None
        # The chance that a move slips, which expected payoffs must allow for.
        self.noise = 0.0
        self.warn, self.rng = warn, rng
        self.roster = Roster(len(players))
        self.belief_log = BeliefLog(self.roster)
        self.is_paid = self.is_over = False
        # Questions that the script made but has not awaited.
        self.unawaited: dict[Coroutine[Any, Any, Any], str] = {}
        self._open_methods: list[AgentMethod] = []
        # That of the next stored row.
        self.order = 0
        self._last_move_row: dict[int, int] = {}
        self._last_labelled: dict[int, tuple[Choice, tuple[str, ...]]] = {}

    @property
    def round_just_played(self) -> int:
        """The round that ratings and measures belong to: after `end_round`, the one that it ended."""
        return self.round if self._last_move_row or not self.round else self.round - 1

    async def choose(
        self,
        seats: Sequence[int],
        questions: Sequence[str],
        specs: Sequence[Spec[Any]],
        common: bool,
        name: str,
        is_secret: bool,
        made_for: Mapping[int, Any] | None = None,
        is_vote: bool = False,
        referee: Callable[[Any], Any] | None = None,
        slip: Callable[[int, Any], Any] | None = None,
    ) -> list[Any]:
        """Ask seats for moves at once. If it is secret, neither the moderator nor other seats learn who is asked.

        `made_for` holds the moves that the game makes for some of the seats, which are then not asked. `slip` turns a
        seat's move into the one that is played.
        """
        asks, name, made_for = {}, checked_text(name), made_for or {}
        everyone = tuple(seats)
        count = self.visibility.step_count = self.visibility.step_count.after(seats, is_secret)
        for at, (seat, question, spec) in enumerate(zip(seats, questions, specs, strict=True)):
            if not isinstance(spec, Spec):
                raise TypeError(f"choose takes a Choice, an Integer, a Text or another Spec, not {spec!r}")
            alongside = () if is_secret else everyone[:at] + everyone[at + 1 :]
            step = count.step_for(seat)
            asks[seat] = Ask(self.round, checked_text(question), spec, None, alongside, common, step, name)
        self.visibility.question_names.add(name)
        advised, delegated = {}, dict(made_for)
        if self.moderation.abilities.advises and not (is_secret or is_vote):
            choosing = {seat: asks[seat].spec for seat in seats if seat not in made_for}
            advised = await self.moderation.before_moves(choosing) if choosing else {}
            delegated = {
                seat: move.delegated for seat, move in advised.items() if move.delegated is not None
            } | delegated
        # Numbered before the wait, so that the order does not depend on who answers first.
        orders = {seat: self.next_order() for seat in seats}
        edits = [e for seat in seats if (e := self._edit_at("move", orders[seat], seat))] if self.branching else []
        given = delegated | {e.seat: edited_value(e, asks[e.seat or 0].spec) for e in edits} if edits else delegated
        asked = [seat for seat in seats if seat not in given] if given else seats
        answers = iter(await self.ask("act", [(self.players[s], asks[s]) for s in asked], [orders[s] for s in asked]))
        if not self._last_move_row:
            self.visibility.new_round()
        actions = []
        for seat, spec in zip(seats, specs, strict=True):
            answer = Answered(0, seat, given[seat]) if seat in given else next(answers)
            if referee:
                answer = await self._refereed(answer, asks[seat], orders[seat], referee, may_ask=seat not in given)
            intended: Any = answer.value
            action = slip(seat, intended) if slip else intended
            steps = (asks[seat].step, self.visibility.last_public_move[seat].step_for(seat))
            move = Observed(self.round, seat, action, spec.label(action), *steps, name, is_vote, bool(is_secret))
            advice = spec.label(advised[seat].advice) if seat in advised else None
            audience = self._record_move(move, orders[seat], spec, answer, advice, seat in delegated)
            if action != intended:
                notice = self.templates.render("noise_slipped", intended=spec.label(intended), played=move.label)
                self.players[seat].tell(Told(self.round, notice))
            self.players[seat].tell(move)
            self.visibility.add(move, count, asks[seat].question, is_secret, audience)
            actions.append(action)
        if self.belief_log.rows:
            self.belief_log.moves_made(dict(zip(seats, actions, strict=True)))
        for edit in edits:
            self._diverge_after(edit)
        return actions

    async def _refereed(
        self, answer: Answered, ask: Ask, order: int, referee: Callable[[Any], Any], may_ask: bool
    ) -> Answered:
        """Ask again until the referee accepts the move. The agent's own `reasks` and `on_invalid` end that."""
        refusals: tuple[str, ...] = ()
        while True:
            try:
                return structs.replace(answer, value=referee(answer.value))
            except AnswerError as problem:
                refusals += (checked_text(str(problem)).rstrip("."),)
            if not (may_ask and answer.valid):
                raise EpisodeFailed(f"the move that was made for seat {answer.seat} is illegal: {refusals[-1]}")
            question = self.templates.render("refused", reason=refusals[-1], question=ask.question)
            again = structs.replace(ask, question=question, refusals=refusals)
            (answer,) = await self.ask("act", [(self.players[answer.seat or 0], again)], [order])

    def _record_move(
        self, move: Observed, order: int, spec: Spec[Any], answer: Answered, advice: str | None, delegated: bool
    ) -> list[int]:
        """Record a move, and return its row's audience list, which is filled as the move is revealed."""
        seat, (action, amount, items), audience = move.seat, spec.stored(move.action), list[int]()
        self._last_move_row[seat] = len(self.records.moves)
        columns = (action, move.label, amount, items, None, answer.valid, advice, delegated)
        probabilities, outside_mass = answer.drawn_from or (None, None)
        intended = action if answer.value == move.action else spec.stored(answer.value).action
        later = (probabilities, outside_mass, move.name or None, audience, intended)
        self.records.moves.append(MoveRow(self.round, order, seat, *columns, *later))
        if isinstance(spec, Choice) and (labelled := (spec, spec.labels)) != self._last_labelled.get(seat):
            self._last_labelled[seat] = labelled
            if list(spec.labels) != spec.actions:
                self.labels[seat].update(zip(spec.actions, spec.labels, strict=True))
        return audience

    def amend_last_move(self, seat: int, **columns: Any) -> None:
        row = self._last_move_row[seat]
        self.records.moves[row] = self.records.moves[row]._replace(**columns)

    async def speak(
        self,
        connection: AgentConnection,
        question: str,
        words: int,
        *,
        method: AgentMethod = "speak",
        private_to: int | None = None,
        audience: Audience | None = None,
    ) -> str | None:
        """Ask for a message, and deliver it to everyone, to an `audience`, or to the moderator and `private_to`."""
        is_moderator = connection.seat is None
        ask = Ask(self.round, checked_text(question), Text(words), target=private_to if is_moderator else None)
        await self.moderation.survey()
        edit = self._edit_at("message", self.order, connection.seat) if private_to is None else None
        if edit:
            answer = Answered(0, None, edited_value(edit, ask.spec))
        else:
            (answer,) = await self.ask(method, [(connection, ask)], [self.order])
        text = answer.value if isinstance(answer.value, str) else None
        listeners = [] if text is None else self.listeners(audience)
        if private_to is not None:
            listeners = [listener for listener in listeners if listener.seat in (None, private_to)]
        privacy = (tuple(listener.seat for listener in listeners), audience.channel) if audience else ((), "")
        for listener in listeners:
            listener.tell(Said(self.round, connection.seat, text or "", private_to, *privacy))
        # Silence leaves no row. A message that the model failed to give leaves one without text.
        if text is not None or not answer.valid:
            heard = tuple(listener.seat for listener in listeners if listener.seat not in (None, connection.seat))
            role = "moderator" if is_moderator else "player"
            self.record_message(role, connection.seat, heard, private_to, text, audience)
        if edit:
            self._diverge_after(edit)
        return text

    def listeners(self, audience: Audience | None) -> Sequence[AgentConnection]:
        """Return everyone, or an audience's members. A channel goes on without the seats that have left the game."""
        if audience is None:
            return self.everyone
        seats = self.roster.alive(audience.seats) if audience.channel else audience.seats
        moderators = self.everyone[len(self.players) :] if audience.has_moderator else []
        return [*(self.players[seat] for seat in sorted(seats)), *moderators]

    def tell(self, text: str, audience: Audience | None, data: bytes = b"", lasting: bool = False) -> None:
        """Tell an audience, or everyone, in the game's own voice."""
        self.publish(Told(self.round, checked_text(text), data, lasting), checked_text(text), audience)

    def publish(self, event: Event, text: str, audience: Audience | None) -> None:
        """Send an event to an audience, or to everyone, and store it as `text`."""
        listeners = self.listeners(audience)
        for listener in listeners:
            listener.tell(event)
        seats = tuple(listener.seat for listener in listeners if listener.seat is not None)
        channel = audience if audience and audience.channel else None
        self.record_message("game", None, seats, None if audience is None else 0, text, channel)

    def note(self, text: str) -> None:
        """Record a message that no agent is told."""
        self.record_message("game", None, (), None, text)

    def next_order(self) -> int:
        self.order += 1
        return self.order - 1

    def end_round(self, payoffs: Iterable[float], public: bool, hidden: bool = False, is_silent: bool = False) -> None:
        """Pay the seats and advance the round. With `hidden`, not even a seat's own payoff is shown."""
        if type(payoffs) not in (list, tuple) and isinstance(payoffs, Mapping | Set):
            raise TypeError(f"end_round takes a list of payoffs in seat order, not {payoffs!r}")
        paid = tuple([checked_number(payoff, "a payoff") for payoff in payoffs])
        if len(paid) != len(self.players):
            raise ValueError(f"end_round takes one payoff for each of the {len(self.players)} seats, not {len(paid)}")
        self.totals = [total + Decimal(repr(payoff)) for total, payoff in zip(self.totals, paid, strict=True)]
        scored = Scored(self.round, paid, tuple(map(float, self.totals)))
        for connection in () if is_silent else self.everyone if public else self.players:
            connection.tell(scored if public else scored.seen_by(None if hidden else connection.seat))
        # Only a seat's last move carries the payoff, so that the column can be summed.
        for seat, row in self._last_move_row.items():
            self.records.moves[row] = self.records.moves[row].paid(paid[seat])
        self.is_paid = True
        self.next_round(paid)

    def next_round(self, paid: tuple[float, ...]) -> None:
        self.check_not_over()
        self.records.rounds.append(RoundRow(self.round, self.next_order(), paid))
        self._last_move_row.clear()
        self.round += 1
        if self.branching:
            self.branching.round_starts(self.round)

    async def ask(
        self, method: AgentMethod, asks: Sequence[tuple[AgentConnection, Ask]], orders: Sequence[int] = ()
    ) -> list[Answered]:
        """Ask agents at once. Talk may overlap nothing, or who heard what would depend on timing and break replay."""
        if self._open_methods and not {method, *self._open_methods} <= _CONCURRENT_METHODS:
            raise RuntimeError("players speak one at a time; await each message before asking anything else")
        if method != "believe":
            self.check_not_over()
        if (out := self.roster.eliminated) and (out := out.intersection(connection.seat for connection, _ in asks)):
            raise ValueError(f"Player {min(out)} is out of the game, so it cannot be asked anything")
        before = min(orders, default=self.order)
        self._open_methods.append(method)
        try:
            return await ask_all(method, asks, orders)
        finally:
            self._open_methods.remove(method)
            self.log_beliefs([connection for connection, _ in asks], before)

    def log_beliefs(self, connections: Iterable[AgentConnection], before: int) -> None:
        """Add the beliefs that these agents have stated by themselves to the log."""
        for connection in connections:
            while connection.beliefs:
                self.belief_log.add(connection.beliefs.pop(0), before)

    def check_not_over(self) -> None:
        if self.is_over:
            raise RuntimeError("table.end_game has been called, so nothing more can be played")

    def _edit_at(self, kind: str, order: int, seat: int | None) -> Edit | None:
        return self.branching.edit_at(kind, order, seat) if self.branching else None

    def _diverge_after(self, edit: Edit) -> None:
        assert self.branching
        if edit.text is not None:
            who = "the moderator" if edit.seat is None else f"Player {edit.seat}"
            self.note(f"The last {edit.kind} of {who} is an edit, not its own. The original was: {edit.original}")
        self.branching.diverge()

    def record_message(
        self,
        role: Any,
        sender: int | None,
        heard: Any,
        private_to: int | None,
        text: str | None,
        group: Audience | None = None,
    ) -> None:
        is_private = private_to is not None or group is not None
        channel = (group.channel, group.has_moderator) if group else (None, None)
        row = MessageRow(self.round, self.next_order(), role, sender, heard, is_private, text, *channel)
        self.records.messages.append(row)


def checked_text(text: object) -> str:
    """Return `text` in a form that can be stored. Raises if it is not text or is too long."""
    if not isinstance(text, str):
        raise TypeError(f"expected text, not {text!r}")
    check_length(text, "the text")
    return text if text.isascii() and type(text) is str else replace_surrogates(text)


def checked_number(value: Any, what: str) -> float:
    """Return `value` as a float. Raises ValueError, naming `what`, unless it is finite and not too large."""
    if not hasattr(value, "__float__") or not math.isfinite(value):
        raise ValueError(f"{what} must be a finite number, not {value!r}")
    if abs(value) > _MAX_MAGNITUDE:
        raise ValueError(f"{what} must be at most {_MAX_MAGNITUDE:g} in size, not {float(value):g}")
    return float(value)
