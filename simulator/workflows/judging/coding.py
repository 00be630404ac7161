"""The scenario in which a judge codes one transcript. As an episode, its calls are journalled and budgeted."""

from collections.abc import Mapping
from typing import NamedTuple

from actors.base.errors import InvalidAnswer
from actors.base.templates import render
from actors.core.messages import Action, Ask, Event, Told
from actors.core.player import Player
from scenarios.framework.scenario import Scenario
from scenarios.framework.table import Table
from simulator.workflows.judging.answers import Codes, guarded
from simulator.workflows.judging.codebook import Code
from simulator.workflows.judging.transcripts import unpacked

UNREADABLE = "{}"
WHOLE_EPISODE = "episode"


class Assignment(NamedTuple):
    """What one episode of `Coding` is to code."""

    transcript: bytes
    # For a retry, the names of the questions that are still unread.
    only: frozenset[str] | None = None


class Judge(Player):
    """Codes each message on what came before it. It is never shown its own earlier answers."""

    _version = 1
    uses_model = True

    def instructions(self) -> str:
        return self.rules.text

    async def act(self, ask: Ask) -> Action:
        spec = guarded(ask.spec, (event.text for event in self.history if isinstance(event, Told)))
        try:
            codes: str = await self.ask_model(ask.question, spec, purpose="code")
        except InvalidAnswer:
            return UNREADABLE
        return codes

    def shown_event(self, event: Event) -> Event | None:
        return event if isinstance(event, Told) else None


class Coding(Scenario):
    _version = 1
    seats = 1
    # By seed. They are no setting, since the id would then change whenever the folder grew.
    _assignments: Mapping[int, Assignment]

    codes: dict[str, Code]

    def rules(self, seat: int) -> str:
        return render(self, "judge", codes=self.codes)

    async def play(self, table: Table) -> None:
        (packed, only), (judge,) = self._assignments[self.seed], table.seats
        transcript = unpacked(packed)
        of_messages, of_episode = (
            [n for n, c in self.codes.items() if c.level == each] for each in ("message", "episode")
        )
        promise = next((name for name, code in self.codes.items() if code.names_move), None)
        for line in transcript.lines:
            judge.tell(render(self, "judge_line", line=line))
            if line.kind == "message" and of_messages and (only is None or str(line.order) in only):
                options = transcript.options[line.seat or 0] if promise else None
                question = render(
                    self, "judge_message", seat=line.seat, promise=promise, decisions=transcript.decisions
                )
                await judge.choose(question, Codes(of_messages, options, transcript.decisions), name=str(line.order))
        if of_episode and (only is None or WHOLE_EPISODE in only):
            await judge.choose(render(self, "judge_episode"), Codes(of_episode, None), name=WHOLE_EPISODE)
        table.end_round([0])
