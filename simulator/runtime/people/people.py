"""The people of a run: what each is being asked, their time limits, and how their games end.

The dispatcher hands a person's calls here instead of to a gateway. The terminal and the browser are two views of it.
"""

import hashlib
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import NamedTuple

from actors.base.errors import InputError
from actors.models.provider import ChatMessage, Request
from scenarios.framework.text_files import read_text
from simulator.runtime.options import OWN_CODES, SeatOptions
from simulator.runtime.people.form import EntryError, FormField, form_of, reply_from
from simulator.runtime.people.register import SeatRecord, SeatRegister
from simulator.study.arm import Arm, EpisodeRef
from simulator.ui.paths import expand_user

_MAX_CONSENT_BYTES = 1 << 20
_ENDINGS = {
    "finished": "The game is over. Thank you for playing.",
    "timed out": "The time for your answer ran out, so the game has ended.",
    "absent": "This game has ended without you.",
    "failed": "The game ended early, and could not be finished. Thank you for playing.",
}


class OpenQuestion(NamedTuple):
    id: str
    request: Request
    # Takes the reply, and the seconds that it took. It returns once the reply is on disk.
    answer: Callable[[str, float], None]
    fail: Callable[[str], None]


@dataclass(eq=False)
class Desk:
    """One person's place in one episode."""

    record: SeatRecord
    questions: deque[OpenQuestion] = field(default_factory=deque)
    history: tuple[ChatMessage, ...] = ()
    # Whether the person has been here during this run, and has been shown the end.
    is_present: bool = False
    has_seen_end: bool = False
    # The episode cannot go on in this run, as when a model is out.
    is_paused: bool = False
    is_late: bool = False
    # When the first question was first shown, and when its time is up.
    shown_at: float | None = None
    deadline: float | None = None

    @property
    def form(self) -> list[FormField]:
        return form_of(self.questions[0].request.schema) if self.questions else []

    @property
    def stage(self) -> str:
        if self.record.outcome:
            return "over"
        if self.is_paused:
            return "paused"
        return "asked" if self.questions else "waiting"

    @property
    def ending(self) -> str:
        return _ENDINGS.get(self.record.outcome, "")

    def show(self) -> tuple[ChatMessage, ...]:
        """Return all that the person may see now, and start timing their answer."""
        self.has_seen_end = bool(self.record.outcome)
        if self.questions:
            self.history = self.questions[0].request.messages
            self.shown_at = self.shown_at or time.monotonic()
        return self.history

    def answer(self, question: str, entries: Mapping[str, str]) -> None:
        """Answer the question with that id, or raise EntryError."""
        if not self.questions or self.questions[0].id != question or self.shown_at is None:
            raise EntryError("That question is no longer open.")
        reply, seconds = reply_from(self.form, entries), time.monotonic() - self.shown_at
        self.history += (ChatMessage("assistant", reply),)
        self.shown_at = self.deadline = None
        self.questions.popleft().answer(reply, seconds)


class People:
    def __init__(self, seating: SeatOptions, register: SeatRegister) -> None:
        self.seating, self.register = seating, register
        self.consent = consent_text(seating)
        self._consent_hash = hashlib.sha256(self.consent.encode()).hexdigest()[:16] if self.consent else ""
        # The links of games that have ended still show the end, and the code.
        self.desks = {key: Desk(record, history=record.history) for key, record in register.records.items()}
        # The episodes of this phase that have not ended, each with its desks by seat.
        self.playing: dict[str, dict[int | None, Desk]] = {}
        self._has_changed = False

    def expect(self, episode: EpisodeRef, arm: Arm) -> None:
        """Set up the desks of an episode that is about to be played."""
        desks = self.playing[episode.id] = {}
        for seat in arm.people:
            name = "moderator" if seat is None else str(seat)
            new = SeatRecord(episode.id, episode.attempt, arm.name, episode.seed, name)
            record = self.register.records.get(new.key, new)
            record.outcome = record.code = ""  # A kill may have come between this record and the episode's own row.
            desks[seat] = self.desks[new.key] = Desk(record)

    def is_admitted(self, desk: Desk) -> bool:
        """Whether the person has joined, and has agreed to the consent text as it now is."""
        record = desk.record
        return bool(record.joined and (record.outcome or self._consent_hash in ("", record.consent)))

    def admit(self, desk: Desk, participant: str) -> None:
        record = desk.record
        if not (self.is_admitted(desk) or record.outcome):
            record.participant, record.consent = record.participant or participant, self._consent_hash
            record.joined = record.joined or datetime.now(UTC).isoformat(timespec="seconds")
            self._save(record)

    def deal_seat(self, participant: str, secret: str) -> Desk:
        """Admit a participant to the first free seat, so that games fill in turn, or return the one that they have.

        An id is no secret, so only the browser that was dealt a seat is led back to it.
        """
        browser = self.register.derived("browser", secret)
        own = next((desk for desk in self.desks.values() if desk.record.participant == participant), None)
        if own:
            if own.record.browser != browser:
                raise EntryError(
                    "This participant id has a seat already. Please go on in the browser that you began in."
                )
            return own
        free = (desk for desks in self.playing.values() for desk in desks.values() if not desk.record.joined)
        if not (desk := next(free, None)):
            raise EntryError("Every seat in this study is taken. Thank you for coming.")
        desk.record.browser = browser
        self.admit(desk, participant)
        return desk

    def arrive(self, desk: Desk) -> None:
        if not desk.is_present:
            desk.is_present, desk.deadline = True, None  # Whoever kept the others waiting still gets the whole time.
        self._start_clocks(list(self.playing.get(desk.record.episode, {}).values()))

    def ask(self, episode: str, seat: int | None, question: OpenQuestion) -> None:
        self.playing[episode][seat].questions.append(question)

    def set_history(self, episode: str, seat: int | None, history: tuple[ChatMessage, ...]) -> None:
        self.playing[episode][seat].history = history

    def end(self, episode: str, error: str | None) -> None:
        for desk in self.playing.pop(episode, {}).values():
            record, code = desk.record, self.seating.completion_code or ""
            desk.questions.clear()
            record.outcome = "timed out" if desk.is_late else "failed" if error else "finished"
            if error and not record.joined and not desk.is_present:
                record.outcome = "absent"
            if record.joined and not desk.is_late:
                record.code = self.register.derived("code", record.key)[:8].upper() if code == OWN_CODES else code
            record.history, desk.deadline = desk.history, None
            self._save(record)

    def pause(self, episode: str) -> None:
        for desk in self.playing.pop(episode, {}).values():
            desk.questions.clear()
            desk.is_paused, desk.deadline = True, None

    def tick(self) -> None:
        """Fail the episodes of those whose time is up, and bring the list of participants up to date."""
        for desks in list(self.playing.values()) if self.seating.time_limit else ():
            self._start_clocks(list(desks.values()))
            late = {seat: d for seat, d in desks.items() if d.deadline and d.deadline < time.monotonic()}
            for seat, desk in desks.items():
                desk.is_late = seat in late
            if late:
                seat, desk = next(iter(late.items()))
                who = "the moderator" if seat is None else f"seat {seat}"
                desk.questions[0].fail(f"{who} (human): no answer within {self.seating.time_limit:g} s (time-limit)")
        if self._has_changed:
            self._has_changed = False
            self.register.write_participants()

    def _start_clocks(self, desks: Sequence[Desk]) -> None:
        """A game that no one has opened waits without limit. Once someone is there, no one may keep them waiting."""
        if self.seating.time_limit and any(desk.is_present for desk in desks):
            for desk in desks:
                if desk.questions and desk.deadline is None:
                    desk.deadline = time.monotonic() + self.seating.time_limit

    def _save(self, record: SeatRecord) -> None:
        self.register.save(record)
        self._has_changed = True


def consent_text(seating: SeatOptions) -> str:
    if seating.consent is None:
        return ""
    if not (text := read_text(expand_user(seating.consent), _MAX_CONSENT_BYTES).strip()):
        raise InputError(f"the consent file {seating.consent} is empty. Write in it what people agree to.")
    return text
