"""A channel: talk, notices and votes that only some seats take part in."""

from collections.abc import Iterable
from typing import SupportsIndex

from actors.base.type_checks import type_checked
from scenarios.framework.await_check import must_be_awaited
from scenarios.framework.episode_state import EpisodeState
from scenarios.framework.roster import Audience
from scenarios.framework.talk import hold_talk, say
from scenarios.framework.voting import Candidates, TieRule, Vote, VoteRules, hold_vote


class Channel:
    """Some seats that talk and vote among themselves, from `Table.channel`. No one else learns that they do.

    Example:
        ```python
        pack = table.channel("wolves", [1, 4])
        await pack.talk()
        victim = (await pack.vote("Whom do you attack?", [0, 2, 3], tie="random")).winner
        ```
    """

    def __init__(self, state: EpisodeState, audience: Audience) -> None:
        self._state = state
        self._audience = audience

    @property
    def members(self) -> list[int]:
        """The numbers of its seats that are still in the game."""
        return self._state.roster.alive(self._audience.seats)

    @must_be_awaited
    @type_checked
    async def talk(
        self,
        rounds: int = 1,
        *,
        words: int = 40,
        speakers: Iterable[SupportsIndex] | None = None,
        question: str | None = None,
    ) -> None:
        """Hold rounds of talk that only the channel hears. The arguments are those of `Table.talk`."""
        order = self.members if speakers is None else self._state.roster.numbers(speakers)
        await hold_talk(self._state, order, rounds, words, question, self._audience)

    @must_be_awaited
    @type_checked
    async def say(self, seat: SupportsIndex, question: str, *, words: int = 40) -> str | None:
        """Ask one member for a message to the channel. Return it, or None if the player stays silent."""
        return await say(self._state, self._state.roster.numbers(seat)[0], question, words, self._audience)

    def announce(self, text: str, *, lasting: bool = True) -> None:
        """Tell the channel `text`, in the game's own voice. `lasting` is as in `Seat.tell`."""
        self._state.tell(text, self._audience, lasting=lasting)

    @must_be_awaited
    @type_checked
    async def vote(
        self,
        question: str,
        candidates: Candidates,
        *,
        tie: TieRule = "none",
        majority: bool = False,
        anonymous: bool = False,
        self_votes: bool = False,
        name: str = "",
    ) -> Vote:
        """Hold a vote of the members, which only the channel sees. The arguments are those of `Table.vote`."""
        name = name or f"{self._audience.channel} vote"
        rules = VoteRules(name, tie, majority, anonymous, self_votes, self._audience)
        return await hold_vote(self._state, question, candidates, self.members, rules)
