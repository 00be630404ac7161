"""A parent writes a strategy for its children. As an episode, the call is journalled and budgeted like any other."""

from actors.answers.text import Statement
from actors.base.templates import render
from scenarios.framework.scenario import Scenario
from scenarios.framework.table import Table
from simulator.analysis.reading.episode import Episode

# A parent is reminded of this many games, each cut to its opening and its end.
GAMES_RECALLED = 3
_OPENING_CHARACTERS, _END_CHARACTERS = 3000, 3000


class Handover(Scenario):
    _version = 1
    seats = 1

    strategy: str = ""
    # Each is the parent's total in a game, if it may know that, and its last prompt and reply there.
    records: tuple[tuple[float | None, str], ...] = ()
    words: int = 80

    def rules(self, seat: int) -> str:
        return render(self, "population_role")

    async def play(self, table: Table) -> None:
        question = render(self, "population_handover", strategy=self.strategy, records=self.records)
        await table.seats[0].choose(question, Statement("strategy", self.words))
        table.end_round([0])


def recollection(episode: Episode, seat: int) -> str:
    """Return a seat's last prompt and reply in a game. Made of nothing else, it holds only what the seat knew."""
    calls = [c for c in episode.calls if (c.seat, c.role, c.attempt) == (seat, "player", episode.attempt)]
    if not calls:
        return ""
    last = max(calls, key=lambda call: (call.round, len(call.prompt)))
    text = "\n\n".join([*(message["text"] for message in last.messages), last.reply])
    if len(text) <= _OPENING_CHARACTERS + _END_CHARACTERS:
        return text
    return f"{text[:_OPENING_CHARACTERS]}\n[...]\n{text[-_END_CHARACTERS:]}"
