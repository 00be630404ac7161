"""A plain function as a player."""

import inspect
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

from actors import Action, Ask, Player, View

Bot = Callable[[View], Action | Awaitable[Action]]


class FunctionPlayer(Player):
    """A player whose moves come from `bot`, a plain or async function that takes a `View`."""

    _version = 1  # It covers the built-in bots too.
    if TYPE_CHECKING:  # At run time an annotation would make a setting.
        bot: Bot

    async def act(self, ask: Ask) -> Action:
        action = self.bot(self.view(ask))
        return await action if type(action) is not str and inspect.isawaitable(action) else action
