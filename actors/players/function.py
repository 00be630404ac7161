"""A plain function as a player."""

import inspect
from collections.abc import Awaitable, Callable

from actors.messages import Action, Ask
from actors.players.base import Player
from actors.players.view import View

Bot = Callable[[View], Action | Awaitable[Action]]


class FunctionPlayer(Player):
    _version = 1  # of the built-in bots too
    _bot: Bot

    async def act(self, ask: Ask) -> Action:
        action = self._bot(self.view(ask))
        return await action if inspect.isawaitable(action) else action
