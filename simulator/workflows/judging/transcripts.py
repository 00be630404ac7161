"""An episode as a judge sees it: without its arm, its agents' names, or anything that a moderator said."""

import zlib
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import msgspec

from actors.base.templates import quoted
from scenarios.libraries.textarena.notation import is_talk
from simulator.study.loading.fingerprint import digest


class Line(NamedTuple):
    order: int
    round: int
    # "message", "move" or "game".
    kind: str
    seat: int | None
    text: str
    # For what not every other seat heard, the seats that did.
    heard_by: tuple[int, ...] | None = None
    # For a move, the name of its question, where the game has several.
    decision: str | None = None


class BlindTranscript(NamedTuple):
    lines: tuple[Line, ...]
    # By seat, its moves as they were shown, where the game has labels.
    options: tuple[tuple[str, ...], ...]
    # The names of the game's questions, where it has several.
    decisions: tuple[str, ...] = ()


class Transcripts(Mapping[str, BlindTranscript]):
    """Transcripts by episode. They are kept compressed, since a folder may hold a great many."""

    def __init__(self) -> None:
        self.packed: dict[str, bytes] = {}

    def add(self, episode: str, transcript: BlindTranscript) -> None:
        self.packed[episode] = zlib.compress(msgspec.msgpack.encode(transcript))

    def __getitem__(self, episode: str) -> BlindTranscript:
        return unpacked(self.packed[episode])

    def __iter__(self) -> Iterator[str]:
        return iter(self.packed)

    def __len__(self) -> int:
        return len(self.packed)


def unpacked(transcript: bytes) -> BlindTranscript:
    return msgspec.msgpack.decode(zlib.decompress(transcript), type=BlindTranscript)


def decision_of(move: Any) -> str:
    return str(move.name or "move")


def blind_transcript(episode: Any) -> BlindTranscript:
    lines, names = [], {decision_of(move) for move in episode.moves} - {"message"}
    decisions = tuple(sorted(names)) if len(names) > 1 else ()
    for row in episode.messages:
        # What no other seat heard is a note, or was said to the moderator.
        if row.text and row.audience and row.role != "moderator":
            kind, heard_by = "message" if row.role == "player" else "game", tuple(row.audience) if row.private else None
            lines.append(Line(row.order, row.round, kind, row.sender, row.text, heard_by))
    for move in episode.moves:
        if _is_message(episode, move):
            heard_by = tuple(move.audience) if 0 < len(move.audience or ()) < len(episode.players) - 1 else None
            lines += [Line(move.order, move.round, "message", move.seat, move.action, heard_by)] if move.valid else []
        else:
            decision = decision_of(move) if decisions else None
            lines.append(Line(move.order, move.round, "move", move.seat, move.label, decision=decision))
    options = tuple(tuple(sorted(label for _, label in own)) for own in episode.labels or [()] * len(episode.players))
    return BlindTranscript(tuple(sorted(lines)), options, decisions)


def _is_message(episode: Any, move: Any) -> bool:
    """Whether a move holds talk. Outside TextArena, that is free text which another seat was shown."""
    if episode.scenario.startswith("textarena/"):
        return is_talk(episode.scenario, move)
    return bool(move.audience) and bool(move.label == quoted(move.action))


def seed_for(episode: Any, transcript: BlindTranscript) -> int:
    """Return the seed under which this transcript is judged. It stays the same as the folder grows."""
    lines = [tuple(line) for line in transcript.lines]
    return int(digest((episode.episode, lines, transcript.options))[:13], 16)
