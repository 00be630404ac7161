"""The pages of the seats. A link's token stands for one seat, and every answer is about that seat alone."""

import re
import time
from pathlib import Path
from typing import Annotated, Any

import msgspec
from aiohttp import web

from simulator.runtime.people.form import EntryError
from simulator.runtime.people.people import Desk, People

_ASSETS = {"": "text/html", "seat.js": "text/javascript", "seat.css": "text/css"}
# It starts with a letter or digit, so that a spreadsheet cannot take it for a formula.
_PARTICIPANT = re.compile(r"[A-Za-z0-9][\w.@+-]{0,99}", re.ASCII)


class _Submission(msgspec.Struct):
    question: str
    entries: dict[str, str]


class _Arrival(msgspec.Struct):
    secret: Annotated[str, msgspec.Meta(min_length=16, max_length=100)]


class SeatPages:
    def __init__(self, people: People) -> None:
        self._people = people
        self._desks = {self.token_of(desk): desk for desk in people.desks.values()}
        # One link for all, since recruiting platforms take only one. It deals out seats, and opens none itself.
        self.study_token = people.register.derived("study") if people.seating.participant_param else None
        self.tokens = [*self._desks, *filter(None, [self.study_token])]

    def token_of(self, desk: Desk) -> str:
        return self._people.register.derived("link", desk.record.key)

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/{token}/state", self._state),
            web.post("/{token}/join", self._join),
            web.post("/{token}/answer", self._answer),
            web.get("/{token}/{name:[^/]*}", self._asset),
        ]

    async def _asset(self, request: web.Request) -> web.Response:
        if (name := request.match_info["name"]) not in _ASSETS:
            raise web.HTTPNotFound
        text = (Path(__file__).with_name("assets") / (name or "seat.html")).read_text(encoding="utf-8")
        return web.Response(text=text, content_type=_ASSETS[name])

    async def _state(self, request: web.Request) -> web.Response:
        if request.match_info["token"] == self.study_token:
            self._participant(request)
            return _json(self._welcome())
        return self._view(self._desk(request), request.headers.get("X-Shown"))

    async def _join(self, request: web.Request) -> web.Response:
        if request.match_info["token"] == self.study_token:
            secret = (await _body(request, _Arrival)).secret
            try:
                desk = self._people.deal_seat(self._participant(request), secret)
            except EntryError as problem:
                raise web.HTTPConflict(text=str(problem)) from None
            return _json({"seat": self.token_of(desk)})
        desk = self._desk(request)
        self._people.admit(desk, self._participant(request))
        return self._view(desk)

    async def _answer(self, request: web.Request) -> web.Response:
        submission, desk = await _body(request, _Submission), self._desk(request)
        if not self._people.is_admitted(desk):
            raise web.HTTPForbidden(text="Please agree to take part first.")
        try:
            desk.answer(submission.question, submission.entries)
        except EntryError as problem:
            raise web.HTTPUnprocessableEntity(text=str(problem)) from None
        return self._view(desk)

    def _participant(self, request: web.Request) -> str:
        required = self._people.seating.participant_param
        participant = request.query.get(required or "participant", "")
        if (required or participant) and not _PARTICIPANT.fullmatch(participant):
            raise web.HTTPBadRequest(text="This link lacks a valid participant id. Open it from the study's own page.")
        return participant

    def _desk(self, request: web.Request) -> Desk:
        if not (desk := self._desks.get(request.match_info["token"])):
            raise web.HTTPNotFound
        if (participant := self._participant(request)) and desk.record.participant not in ("", participant):
            raise web.HTTPConflict(text="Another participant has taken this link. Please ask for one of your own.")
        return desk

    def _welcome(self) -> dict[str, Any]:
        consent = self._people.consent
        return {"version": f"welcome {hash(consent)}", "stage": "welcome", "consent": consent}

    def _view(self, desk: Desk, shown: str | None = None) -> web.Response:
        """Describe what the page is to show. If that is the version `shown`, only the clock is sent."""
        people, record = self._people, desk.record
        view: dict[str, Any]
        if people.is_admitted(desk):
            people.arrive(desk)
            question = desk.questions[0].id if desk.questions else None
            history = desk.show()
            view = {"version": f"{desk.stage} {question} {len(history)}", "stage": desk.stage}
            if view["version"] != shown:
                turns = [(message.role, message.content) for message in history]
                view |= {"history": turns, "question": question, "form": _form(desk)}
                view |= {"ending": desk.ending, "code": record.code}
            view["seconds"] = desk.deadline and max(desk.deadline - time.monotonic(), 0)
        elif record.outcome:
            view = {"version": "missed", "stage": "over", "history": [], "ending": "This game has ended without you."}
        else:
            view = self._welcome()
        return _json(view)


def _json(view: dict[str, Any]) -> web.Response:
    return web.Response(body=msgspec.json.encode(view), content_type="application/json")


async def _body(request: web.Request, kind: Any) -> Any:
    try:
        return msgspec.json.decode(await request.read(), type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        raise web.HTTPBadRequest(text="What was sent could not be read.") from None


def _form(desk: Desk) -> list[dict[str, Any]]:
    """Options go as a list, since JavaScript would reorder keys that are numbers."""
    return [msgspec.structs.asdict(field) | {"options": list(field.options)} for field in desk.form]
