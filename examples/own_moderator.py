"""A moderator that steps in only when the totals drift apart.

mindmeet run prisoners-dilemma --player tit-for-tat --player always-defect \
    --moderator examples/own_moderator.py:Referee --set rounds=3
"""

from mindmeet import Ask, Event, Moderator, Scored, Text


class Referee(Moderator):
    uses_model = True
    tolerance: float = 3

    async def start(self) -> None:
        self.totals = [0.0] * self.rules.seats

    async def observe(self, event: Event) -> None:
        if isinstance(event, Scored):
            self.totals = [total or 0.0 for total in event.totals]

    async def speak(self, ask: Ask) -> str | None:
        gap = max(self.totals) - min(self.totals)
        if gap <= self.tolerance:
            return None
        behind = self.totals.index(min(self.totals))
        question = f"Player {behind} is {gap:g} points behind. Tell the players how to even this out."
        return await self.ask_model(question, Text(words=30), purpose="appeal", remember=True)
