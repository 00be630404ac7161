"""`table.secrets`, which gives seats what the game has declared to be hidden about them."""

from collections.abc import Iterable
from typing import Any, SupportsIndex

from actors import Learnt
from actors.base.type_checks import type_checked
from actors.core.secret import ROLE
from scenarios.framework.dialogue import Audience
from scenarios.framework.episode_state import EpisodeState
from scenarios.framework.table_parts import Roles


class Secrets:
    """What `table.secrets` offers, for the secrets that `Scenario.__secrets__` declares.

    Example:
        ```python
        table.secrets.assign(0, "value", 41)
        table.secrets.reveal(0, "value", to=[1])
        ```
    """

    def __init__(self, state: EpisodeState) -> None:
        self._state = state

    @type_checked
    def assign(self, seat: SupportsIndex, name: str, value: Any, *, tell: bool = True) -> None:
        """Give a seat's secret a value, which is stored in `secrets`. It alone is told, or with `tell=False` no one."""
        state, number = self._state, self._state.roster.number(seat)
        checked = state.checked_secret(number, name, value)
        if name == ROLE:
            Roles(state).assign(number, str(checked), tell=tell)
            return
        # A secret that is told shares its order with the message that tells it.
        state.keep_secret(number, name, checked, state.order if tell else state.next_order())
        if tell:
            self.reveal(number, name, to=[number])

    @type_checked
    def reveal(
        self, seats: Iterable[SupportsIndex] | SupportsIndex, name: str, *, to: Iterable[SupportsIndex] | None = None
    ) -> None:
        """Show the current value of a secret of one seat or several.

        Args:
            seats: The seat or seats whose secret is shown.
            name: The secret's name.
            to: The seats that see it. By default everyone, including the moderator.
        """
        state, roster = self._state, self._state.roster
        if name == ROLE:
            Roles(state).reveal(seats, to=to, team=False)
            return
        audience = None if to is None else Audience(tuple(roster.numbers(to)))
        for seat in roster.numbers(seats):
            if (seat, name) not in roster.secrets:
                raise ValueError(f"Player {seat} has no {name!r} to show. Call table.secrets.assign first")
            secret, value = state.declared_secrets[name], roster.secrets[seat, name]
            event = Learnt(state.round, seat, name, value, secret.spec.label(value), secret.meaning)
            state.publish(event, state.templates.render("learnt", event=event, me=None), audience)
