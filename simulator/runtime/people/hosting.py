"""Keeps the terminal or the web server open to people while their episodes are played."""

import asyncio
import contextlib
import os
import socket
import sys
import time
from collections.abc import AsyncIterator, Callable, Sequence
from pathlib import Path

from actors.base.errors import InputError
from simulator.runtime.options import SeatOptions
from simulator.runtime.people.in_terminal import TerminalSeat
from simulator.runtime.people.people import Desk, People, consent_text
from simulator.runtime.people.register import SeatRecord, SeatRegister
from simulator.study.arm import Arm
from simulator.study.stored_arms.backlog import Backlog
from simulator.ui.terminal import log, one_line

# All of their episodes are live at once, since anyone may come at any time.
_MAX_SEATS = 5000
_LINKS_PRINTED = 12
# After the last game, someone who has lost their connection has this long to fetch the end and their code.
_LINGER_SECONDS = 60.0
_PAGE_SECONDS = 1.5
_POLL_SECONDS = 0.05


class SeatHost:
    def __init__(self, seating: SeatOptions, folder: Path, arms: Sequence[Arm], backlog: Backlog) -> None:
        self._arms, self._backlog = arms, backlog
        seats = sum(len(arms[arm].people) * count for arm, count in backlog.missing.items())
        if seats > _MAX_SEATS:
            raise InputError(f"this run has {seats:,} seats for people, and the most is {_MAX_SEATS:,}. Lower --seeds.")
        self.people = People(seating, SeatRegister(folder))
        self.terminal = TerminalSeat(self.people) if _uses_terminal(seating, arms) else None
        self._results = sys.stdout  # While Ray runs, sys.stdout leads to standard error.

    @contextlib.asynccontextmanager
    async def seated(
        self, arms: Sequence[int], halt: Callable[[str], None], is_stopping: Callable[[], object]
    ) -> AsyncIterator[None]:
        """Let people play the missing episodes of these arms."""
        for episode in self._backlog.episodes(arms):
            self.people.expect(episode, self._arms[episode.arm])
        desks = [desk for seats in self.people.playing.values() for desk in seats.values()]
        try:
            if self.terminal:
                playing = asyncio.create_task(self.terminal.play(desks, halt))
                yield
                if not self.people.playing:
                    await playing
                playing.cancel()
            else:
                async with self._serving(desks):
                    yield
                    self.people.register.write_participants()
                    await self._linger(desks, is_stopping)
        finally:
            self.people.register.write_participants()

    @contextlib.asynccontextmanager
    async def _serving(self, desks: Sequence[Desk]) -> AsyncIterator[None]:
        # aiohttp's server takes a while to import, which a run without people need not pay.
        from simulator.runtime.people.in_browser import SeatPages
        from simulator.ui.web_server import LOOPBACK, is_loopback, serving

        seating, register, pages = self.people.seating, self.people.register, SeatPages(self.people)
        host = seating.host or LOOPBACK
        port = (register.port if seating.port is None else seating.port) or _free_port()
        async with serving(
            pages.routes(), pages.tokens, host=host, port=port, public_url=seating.public_url
        ) as address:
            register.keep_port(port)
            links = [(desk.record, f"{address}/{pages.token_of(desk)}/") for desk in desks]
            path = register.write_links(links)
            lines = [f"{_describe(record)}: {link}" for record, link in links[:_LINKS_PRINTED]]
            if pages.study_token:
                link = f"{address}/{pages.study_token}/?{seating.participant_param}=ID"
                lines = [f"The study's link, for everyone: {link}"]
            print(*map(one_line, lines), sep="\n", file=self._results, flush=True)
            log.info(f"waiting for people. The private link of each seat, {len(links):,} in all, is in {path}")
            if not (is_loopback(host) or address.startswith("https:")):
                log.warning("the links and answers cross the network unencrypted. Outside a lab, use --public-url")
            yield

    async def _linger(self, desks: Sequence[Desk], is_stopping: Callable[[], object]) -> None:
        until = time.monotonic() + _LINGER_SECONDS
        owed = [desk for desk in desks if desk.is_present and desk.record.outcome and not desk.is_late]
        # Someone who timed out has probably left, so they get only the time that an open page needs.
        if any(desk.is_late and desk.is_present and not desk.has_seen_end for desk in desks):
            await asyncio.sleep(_PAGE_SECONDS)
        while time.monotonic() < until and not is_stopping() and not all(desk.has_seen_end for desk in owed):
            await asyncio.sleep(_POLL_SECONDS)


def check_seating(seating: SeatOptions, arms: Sequence[Arm]) -> None:
    """Raise InputError if these arms cannot be seated so."""
    if any(arm.people for arm in arms):
        consent_text(seating)
        _uses_terminal(seating, arms)
    elif seating.given:
        raise InputError(f"{seating.given[0]} is for people, and none plays. Add --player human.")


def _uses_terminal(seating: SeatOptions, arms: Sequence[Arm]) -> bool:
    """Whether people play in the terminal. Raises InputError if they are to, and cannot."""
    if seating.via == "browser" or seating.for_browser:
        return False
    if any(len(arm.people) > 1 for arm in arms):
        obstacle = "several people in one game would read each other's secrets in one terminal"
    elif not _has_standard_input():
        obstacle = "there is no standard input to read answers from here"
    else:
        return True
    if seating.via == "terminal":
        raise InputError(f"{obstacle}. Use --via browser.")
    return False


def _has_standard_input() -> bool:
    """Whether standard input can be polled. A notebook's leads nowhere."""
    try:
        sys.stdin.fileno()
    except (AttributeError, OSError, ValueError):
        return False
    return os.name == "posix" and "ipykernel" not in sys.modules


def _describe(record: SeatRecord) -> str:
    seat = record.seat if record.seat == "moderator" else f"seat {record.seat}"
    return f"{record.arm}, seed {record.seed}, {seat}"


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])
