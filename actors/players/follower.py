"""The bot that shows what a moderator's advice is worth when it is taken."""

from actors.messages import Action, Ask
from actors.players.base import Player


class Follower(Player):
    """Takes a moderator's advice, and plays at random without any. It reports truthfully, and delegates if it may."""

    _version = 1

    async def act(self, ask: Ask) -> Action:
        action = ask.spec._fallback(self.rng) if self._advice is None else self._advice
        if action is None:
            raise ValueError("follower has no advice, and cannot make up free text")
        return action

    async def delegate(self, ask: Ask) -> bool:
        return True
