"""Deals a study's episodes to tables, and is the only writer of the run folder."""

import asyncio
import contextlib
import itertools
from collections.abc import Awaitable, Iterator, Sequence
from dataclasses import dataclass

from actors.runtime.host import Host
from actors.runtime.protocol import Episode, Halt, Journalled, Outage, Printed, Recalled, Retrying, Warned
from scenarios.host import Abandon, Deal, Finished
from simulator.progress import Progress
from simulator.runtime.topology import Topology
from simulator.store.folder import Journals
from simulator.store.rows import Row, call_row, episode_row

_FLUSH_SECONDS = 0.25


@dataclass
class _Live:
    episode: Episode
    table: str
    calls: int = 0
    finished: Finished | None = None


class Orchestrator(Host):
    inbox = Finished | Journalled | Retrying | Outage | Halt | Warned | Printed

    def __init__(
        self,
        waiting: Iterator[tuple[int, int, str]],
        arm_columns: Sequence[Row],
        replies: dict[tuple[str, int], list[Recalled]],
        topology: Topology,
        journals: Journals,
        progress: Progress,
    ) -> None:
        super().__init__()
        self._waiting = waiting
        self._arm_columns = arm_columns
        self._replies = replies
        self._topology = topology
        self._journals = journals
        self._progress = progress
        self._tickets = itertools.count()
        self._live: dict[int, _Live] = {}
        self._over = asyncio.Event()
        # Why some episodes are left unfinished, if they are.
        self.stopped: str | None = None
        self.halted = False

    async def run(self, after: Awaitable[None] | None = None) -> None:
        """Deal once `after` is done. The run can be halted while it waits."""
        self.spawn(self._begin(after))
        while not self._over.is_set():
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._over.wait(), _FLUSH_SECONDS)
            self._journals.flush()
            self._progress.tick()

    def halt(self, text: str) -> None:
        if not self._over.is_set():
            self.stopped, self.halted = text, True
            self._over.set()

    def receive(self, message: Finished | Journalled | Retrying | Outage | Halt | Warned | Printed) -> None:
        match message:
            case Journalled():
                # Paid for, so kept even if its episode has been given up.
                self._journals.calls.rows.append(call_row(message))
                self._progress.called(message.reply)
                if live := self._live.get(message.call.episode.ticket):
                    live.calls += 1
                    self._commit_if_whole(live)
            case Finished() if live := self._live.get(message.ticket):
                live.finished = message
                self._commit_if_whole(live)
            case Outage() if live := self._live.pop(message.ticket, None):
                self.send(live.table, Abandon(message.ticket))
                self.stopped = self.stopped or message.text
                self._progress.warn(f"episode {live.episode.id} is left unfinished: {message.text}")
                self._deal()
            case Retrying():
                self._progress.retrying(message)
            case Halt():
                self.halt(message.text)
            case Warned():
                self._progress.warn(message.text)
            case Printed():
                self._progress.printed(message.text)

    async def _begin(self, after: Awaitable[None] | None) -> None:
        if after:
            await after
        self._deal()

    def _commit_if_whole(self, live: _Live) -> None:
        """An episode's calls come by another channel than its end, and may be behind it."""
        if live.finished and live.calls >= live.finished.new_calls:
            episode = live.episode
            self._journals.episodes.rows.append(episode_row(episode, self._arm_columns[episode.arm], live.finished))
            self._progress.ended(episode.id, live.finished.outcome.error)
            del self._live[episode.ticket]
            self._deal()

    def _deal(self) -> None:
        if self._over.is_set():
            return
        for arm, seed, episode_id in itertools.islice(self._waiting, self._topology.live_episodes - len(self._live)):
            episode = Episode(next(self._tickets), episode_id, 0, arm, seed)
            table, players, moderator = self._topology.place(episode.ticket, arm)
            self._live[episode.ticket] = _Live(episode, table)
            self.send(table, Deal(episode, players, moderator, self._replies.pop((episode.id, episode.attempt), [])))
        if not self._live:
            self._over.set()
