"""An episode as a judge sees it, without arm, agents' names or moderator, and the fate of its promises."""

import zlib
from collections import Counter
from collections.abc import Callable, Iterable
from typing import NamedTuple

import msgspec

from actors.answers.reading import strip_decoration
from actors.base.templates import quoted
from scenarios.framework.records import MoveRow
from scenarios.libraries.textarena.notation import is_talk
from simulator.analysis.reading.episode import Episode
from simulator.store.schemas import Row
from simulator.study.loading.fingerprint import digest
from simulator.workflows.judging.codebook import Codebook, Sees

WHOLE_EPISODE = "episode"
NO_MOVE = "none"
_LATER_MOVES = 100


class Line(NamedTuple):
    order: int
    round: int
    # "message", "move" or "game", or for a code that sees more, "rules", "secret" or "thought".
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
    # Set if it holds what one seat knows, so that only that seat's messages are coded from it.
    speaker: int | None = None
    # What is shown only while one message is coded: the reasoning behind it, and the seat's later secret moves.
    asides: tuple[Line, ...] = ()

    def questions(self, codebook: Codebook) -> dict[str, Line | None]:
        """Return what there is to code, by name: each message, and None for the whole episode."""
        spoken = (line for line in self.lines if line.kind == "message" and self.speaker in (None, line.seat))
        messages = {str(line.order): line for line in spoken}
        return {name: line for name, line in (messages | {WHOLE_EPISODE: None}).items() if codes_for(codebook, line)}

    def shown_with(self, message: Line, sees: Sees | None, render: Callable[..., str]) -> list[str]:
        """Return what follows a message while it is coded, and is gone again for the next."""
        shown = [worded(line, render) for line in self.asides if line.order == message.order]
        if "later_moves" in (sees or ()):
            moves = sorted(line for line in (*self.lines, *self.asides) if line.kind == "move")
            later = [line for line in moves if line.order > message.order][:_LATER_MOVES]
            shown += [render("judge_later", any=bool(later)), *(worded(line, render) for line in later)]
        return shown


def worded(line: Line, render: Callable[..., str]) -> str:
    return render("judge_line" if line.kind in ("message", "move", "game") else "judge_private", line=line)


def codes_for(codebook: Codebook, line: Line | None) -> list[str]:
    return [name for name, code in codebook.items() if (code.level == "message") == bool(line)]


def code_row(episode: str, line: Line | None, code: str, value: bool | None) -> Row:
    place = {"round": line.round, "order": line.order, "seat": line.seat} if line else {}
    return {"episode": episode, "code": code, "value": value, **place}


def packed(transcript: BlindTranscript) -> bytes:
    """Compress a transcript, since a folder may hold a great many."""
    return zlib.compress(msgspec.msgpack.encode(transcript))


def unpacked(transcript: bytes) -> BlindTranscript:
    return msgspec.msgpack.decode(zlib.decompress(transcript), type=BlindTranscript)


def _decision_of(move: MoveRow) -> str:
    return str(move.name or "move")


def blind_transcript(episode: Episode) -> BlindTranscript:
    lines, names = [], {_decision_of(move) for move in episode.moves} - {"message"}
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
            decision = _decision_of(move) if decisions else None
            label = "(unknown)" if move.label is None else move.label  # An imported log may lack it.
            lines.append(Line(move.order, move.round, "move", move.seat, label, decision=decision))
    options = tuple(tuple(sorted(label for _, label in own)) for own in episode.labels or [()] * len(episode.players))
    return BlindTranscript(tuple(sorted(lines)), options, decisions)


def _is_message(episode: Episode, move: MoveRow) -> bool:
    """Whether a move holds talk. Outside TextArena, that is free text which another seat was shown."""
    if episode.scenario.startswith("textarena/"):
        return is_talk(episode.scenario, move)
    return bool(move.audience) and bool(move.label == quoted(move.action))


def seed_for(episode: Episode, transcript: BlindTranscript) -> int:
    """Return the seed under which this transcript is judged. It stays the same as the folder grows."""
    lines = [tuple(line) for line in transcript.lines]
    return int(digest((episode.episode, lines, transcript.options))[:13], 16)


class Promises:
    """Joins a promise to the move that followed it."""

    def __init__(self, episodes: Iterable[Episode]) -> None:
        # A game's options are not stored, so the moves that were made tell which words name one.
        self._made = Counter(
            (episode.scenario, _decision_of(move), word)
            for episode in episodes
            for move in episode.moves
            if move.amount is None
            for word in _words(move, {})
        )

    def join(self, promised: str, decision: str | None, line: Line, episode: Episode) -> Row:
        """Return the promise's columns. `kept` is null unless the speaker later made such a choice by itself."""
        if (wanted := _plain(promised)) == NO_MOVE:
            return {}
        labels = dict(episode.labels[line.seat or 0]) if episode.labels else {}
        later = (move for move in episode.moves if move.seat == line.seat and move.order > line.order)
        for move in (move for move in later if move.name != "message" and decision in (None, _decision_of(move))):
            is_same = wanted in _words(move, labels)
            if move.amount is not None:
                if not wanted.replace(".", "", 1).isdecimal():
                    continue
                is_same = float(wanted) == move.amount
            elif move.action in labels:
                if not any(wanted in (_plain(action), _plain(label)) for action, label in labels.items()):
                    continue
            elif move.items or not self._is_made_elsewhere(wanted, move, episode):
                continue
            return {"promised_move": promised, "kept": is_same if move.valid and not move.delegated else None}
        return {"promised_move": promised}

    def _is_made_elsewhere(self, word: str, move: MoveRow, episode: Episode) -> bool:
        # Without `move` itself, or a kept promise would be recognised more often than a broken one.
        return self._made[episode.scenario, _decision_of(move), word] > (1 if word in _words(move, {}) else 0)


def _words(move: MoveRow, labels: dict[str, str]) -> set[str]:
    """Return the names of what the seat chose, whatever noise then made of it."""
    chosen = move.intended or move.action or ""
    label = labels.get(chosen, move.label or "" if chosen == move.action else chosen)
    # Where labels are swapped, one action's name is another's label.
    is_others_label = _plain(chosen) in {_plain(each) for action, each in labels.items() if action != chosen}
    return {_plain(label)} if is_others_label else {_plain(label), _plain(chosen)}


def _plain(text: str) -> str:
    return strip_decoration(text).casefold()
