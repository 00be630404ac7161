"""What the run folder keeps of the people who play, under `people/`: their links, consent and how their games ended.

It is apart from the tables, so that no report or export holds a link or a participant's id.
"""

import csv
import hmac
import os
import secrets
from collections.abc import Iterable, Sequence
from pathlib import Path

import msgspec

from actors.models.provider import ChatMessage

FOLDER = "people"
_COLUMNS = ("episode", "attempt", "arm", "seed", "seat", "participant", "joined", "consent", "outcome", "code")


class SeatRecord(msgspec.Struct):
    episode: str
    attempt: int
    arm: str
    seed: int
    # A seat's number, or "moderator".
    seat: str
    participant: str = ""
    # When the person first took the seat, and a hash of the text that they agreed to.
    joined: str = ""
    consent: str = ""
    # "finished", "timed out" (this person did), "absent" (no one came) or "failed" (for any other cause).
    outcome: str = ""
    code: str = ""
    # All that the seat had been shown by the end.
    history: tuple[ChatMessage, ...] = ()
    # A hash of the secret of the browser that was dealt this seat at the study's link.
    browser: str = ""

    @property
    def key(self) -> tuple[str, int, str]:
        return self.episode, self.attempt, self.seat


class SeatRegister:
    def __init__(self, run_folder: Path) -> None:
        self.folder = run_folder / FOLDER
        self.folder.mkdir(mode=0o700, exist_ok=True)
        if not (self.folder / "secret").exists():
            self._replace("secret", secrets.token_hex(32))
        self._secret = (self.folder / "secret").read_bytes()
        self._journal = self.folder / "seats.jsonl"
        self.records: dict[tuple[str, int, str], SeatRecord] = {}
        for line in self._journal.read_bytes().splitlines() if self._journal.exists() else ():
            try:
                record = msgspec.json.decode(line, type=SeatRecord)
            except msgspec.DecodeError:  # Blank, or torn by a kill.
                continue
            self.records[record.key] = record

    def derived(self, purpose: str, *about: object) -> str:
        """Return 128 unguessable bits, which are the same in every run into this folder."""
        return hmac.new(self._secret, repr((purpose, *about)).encode(), "sha256").hexdigest()[:32]

    def save(self, record: SeatRecord) -> None:
        self.records[record.key] = record
        with self._journal.open("ab") as file:
            file.write(b"\n" + msgspec.json.encode(record))
            file.flush()
            os.fsync(file.fileno())

    @property
    def port(self) -> int:
        """The port in the links that were last given out, or 0."""
        try:
            return int((self.folder / "port").read_text())
        except (FileNotFoundError, ValueError):
            return 0

    def keep_port(self, port: int) -> None:
        self._replace("port", str(port))

    def write_participants(self) -> None:
        rows = ([getattr(record, name) for name in _COLUMNS] for record in self.records.values())
        self._write_table("participants.csv", _COLUMNS, rows)

    def write_links(self, links: Iterable[tuple[SeatRecord, str]]) -> Path:
        rows = ([record.episode, record.arm, record.seed, record.seat, link] for record, link in links)
        return self._write_table("links.csv", ("episode", "arm", "seed", "seat", "link"), rows)

    def _write_table(self, name: str, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> Path:
        draft = self.folder / f"{name}.tmp"
        with draft.open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([columns, *rows])
        return draft.replace(self.folder / name)

    def _replace(self, name: str, text: str) -> None:
        draft = self.folder / f"{name}.tmp"
        with draft.open("w") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(self.folder / name)
