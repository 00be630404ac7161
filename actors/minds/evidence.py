"""Decides which events test the hypotheses about a seat, beside the moves that were predicted."""

from actors.base.templates import render
from actors.core.agent import Agent, agent_context
from actors.core.messages import Assigned, Event, Learnt, Observed, Said, Scored, Told
from actors.core.model_client import gather_all
from actors.minds.hypothesis_loop import HypothesisLoop, Interaction
from actors.minds.secret_guesses import ask_about_secret, declared_secrets, unknown_secrets


class EvidenceReader:
    """Passes a loop whatever is said or done by a seat that has a secret, or by one that only talks."""

    def __init__(self, agent: Agent, loop: HypothesisLoop, is_on: bool) -> None:
        self._agent, self._loop, self._is_on = agent, loop, is_on
        # By seat, the round of the last beliefs about it, unless there has been evidence since.
        self._believed_in: dict[int, int] = {}
        secrets = declared_secrets(agent.rules).values() if is_on else ()
        self._with_secrets = {seat for seat in range(agent.rules.seats) if any(s.is_held_by(seat) for s in secrets)}
        for seat in sorted(self._with_secrets):
            loop.add_target(Interaction(seat))
        # The game's latest news in this round, and the seats whose moves have been seen in it.
        self._news: str | None = None
        self._have_moved: set[int] = set()

    def is_read(self, seat: int) -> bool:
        """Return whether more than its predicted moves count as evidence about `seat`."""
        may_only_talk = not (self._agent.rules.specs or self._loop.targets.get(seat))
        return self._is_on and (seat in self._with_secrets or may_only_talk)

    def read(self, event: Event) -> None:
        """Take in the agent's latest event. For a move, also call `read_unpredicted` unless a prediction is scored."""
        if isinstance(event, Said) and event.sender is not None:
            self._note(event.sender, self._in_words("said", event))
        elif isinstance(event, Learnt) and self._agent.rules.secrets[event.name].each_round:
            self._note(event.seat, self._in_words("learnt", event))
        elif isinstance(event, Learnt) or (isinstance(event, Assigned) and event.role):
            if event.seat in self._with_secrets and event.seat in self._loop.targets:
                self._loop.theory.start_afresh(event.seat)
        elif isinstance(event, Assigned):
            self._note(event.seat, self._in_words("assigned", event))
        elif isinstance(event, Observed):
            self._have_moved.add(event.seat)
            self._believed_in.pop(event.seat, None)
        elif isinstance(event, Told) and self._have_moved:
            self._news = event.text
        elif isinstance(event, Scored):
            # Where moves stay hidden, the game's own account of the round is all that there is to go by.
            for seat in sorted(self._with_secrets.intersection(self._loop.targets) - self._have_moved):
                self._note(seat, self._news)
            self._news, self._have_moved = None, set()

    def read_unpredicted(self, move: Observed) -> bool:
        """Have the hypotheses judged on a move that they did not predict. Return whether they will be."""
        return self._note(move.seat, self._in_words("observed", move))

    async def state_beliefs(self) -> None:
        """Have the agent state a belief about each secret that it does not know: each round, and after new evidence."""
        context = agent_context(self._agent)
        modelled = sorted(self._with_secrets.intersection(self._loop.targets))
        due = [seat for seat in modelled if self._believed_in.get(seat) != context.round]
        self._believed_in |= dict.fromkeys(due, context.round)
        await gather_all(
            ask_about_secret(self._agent, seat, name, secret)
            for seat in due
            for name, secret in unknown_secrets(context, seat).items()
        )

    def _note(self, seat: int, text: str | None) -> bool:
        if not (text and self.is_read(seat)) or self._loop.add_target(Interaction(seat)) is None:
            return False
        self._believed_in.pop(seat, None)
        self._loop.note(seat, text)
        return True

    def _in_words(self, template: str, event: Event) -> str | None:
        return render(self._agent, template, event=event, me=self._agent.rules.seat) if self._is_on else None
