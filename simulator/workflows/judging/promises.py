"""Joins a promise to the move that followed it."""

from collections import Counter
from collections.abc import Iterable

from actors.answers.reading import strip_decoration
from scenarios.framework.records import MoveRow
from simulator.analysis.reading.episode import Episode
from simulator.store.schemas import Row
from simulator.workflows.judging.answers import NO_MOVE
from simulator.workflows.judging.transcripts import Line, decision_of


class Promises:
    def __init__(self, episodes: Iterable[Episode]) -> None:
        # A game's options are not stored, so the moves that were made tell which words name one.
        self._made = Counter(
            (episode.scenario, decision_of(move), word)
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
        for move in (move for move in later if move.name != "message" and decision in (None, decision_of(move))):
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
        return self._made[episode.scenario, decision_of(move), word] > (1 if word in _words(move, {}) else 0)


def _words(move: MoveRow, labels: dict[str, str]) -> set[str]:
    """Return the names of what the seat chose, whatever noise then made of it."""
    chosen = move.intended or move.action
    label = labels.get(chosen, move.label if chosen == move.action else chosen)
    # Where labels are swapped, one action's name is another's label.
    is_others_label = _plain(chosen) in {_plain(each) for action, each in labels.items() if action != chosen}
    return {_plain(label)} if is_others_label else {_plain(label), _plain(chosen)}


def _plain(text: str) -> str:
    return strip_decoration(text).casefold()
