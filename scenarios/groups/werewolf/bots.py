"""A scripted player of Werewolf."""

import re
from typing import Any

from actors import Action, Ask, Event, InputError, Player, Said
from scenarios.groups.werewolf.game import SEER, WEREWOLF

_ACCUSATION = re.compile(r"I am the seer, and Player (\d{1,2}) is a werewolf\.")


class WerewolfBot(Player):
    """As the seer it names a werewolf that it has found. The village believes it, and the werewolves hunt it."""

    _version = 1

    async def start(self) -> None:
        self._seer: int | None = None
        self._accused: list[int] = []

    async def observe(self, event: Event) -> None:
        if isinstance(event, Said) and (found := _ACCUSATION.fullmatch(event.text)):
            self._seer = event.sender
            self._accused.append(int(found[1]))

    async def speak(self, ask: Ask) -> str | None:
        view = self.view(ask)
        wolves = [seat for seat in view.alive if view.roles.get(seat) == WEREWOLF]
        if view.roles[view.rules.seat or 0] == SEER and wolves:
            return f"I am the seer, and Player {wolves[0]} is a werewolf."
        return None

    async def act(self, ask: Ask) -> Action:
        view = self.view(ask)
        wanted: list[int | None] = [self._seer]
        options = list(view.actions)
        if view.roles[view.rules.seat or 0] == WEREWOLF:
            options = [seat for seat in options if view.roles.get(int(seat)) != WEREWOLF]
        elif ask.name == "vote":
            wanted = [*self._accused, *(seat for seat, role in view.roles.items() if role == WEREWOLF)]
        elif ask.name == "inspect":
            wanted = []
        return next((seat for seat in wanted if seat is not None and seat in options), self.rng.choice(options))

    def check_for_scenario(self, scenario: Any) -> None:
        if WEREWOLF not in scenario.sample_briefing(0).roles:
            raise InputError("werewolf-bot plays only werewolf.")
