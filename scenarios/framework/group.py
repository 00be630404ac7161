"""Talk and votes, among everyone at a table or in a channel."""

import operator
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, Literal, NamedTuple, SupportsIndex, TypeAlias, get_args

from actors import Choice, SeatChoice, Spec
from scenarios.framework.dialogue import Audience, checked_call, checked_text
from scenarios.framework.episode_state import EpisodeState

TieRule: TypeAlias = Literal["none", "random", "first", "revote"]
Candidates: TypeAlias = Choice | Iterable[SupportsIndex]


class Vote(NamedTuple):
    """The result of a vote.

    Attributes:
        winner: The seat's number or the option that won, or None if none did.
        counts: The votes for each candidate that got any, the most first.
        ballots: Each voter's vote, by seat.
    """

    winner: Any
    counts: dict[Any, int]
    ballots: dict[int, Any]


class _VoteRules(NamedTuple):
    question: str
    voters: Sequence[int]
    name: str
    tie: TieRule
    majority: bool
    anonymous: bool
    self_votes: bool


class Group:
    """Seats that talk and vote together: everyone at a `Table`, or the members of a `Channel`."""

    speakers: Sequence[SupportsIndex]

    def __init__(self, state: EpisodeState, audience: Audience | None) -> None:
        self._state = state
        # None is everyone.
        self._audience = audience

    @checked_call
    async def talk(
        self,
        rounds: int = 1,
        *,
        words: int = 40,
        speakers: Iterable[SupportsIndex] | None = None,
        among: Iterable[SupportsIndex] | None = None,
        question: str | None = None,
    ) -> None:
        """Hold rounds of talk. In each, every player speaks in turn, and then the moderator if it listens.

        Args:
            rounds: The number of rounds of talk.
            words: The length that a message is asked to keep to.
            speakers: The seats that speak, in order. By default all who hear and are in the game.
            among: If given, only these seats hear, and the moderator takes no part. Not for a channel.
            question: What each speaker is asked, in place of "What do you say about how to play?".
        """
        state, audience, listed = self._state, self._audience, self.speakers
        if among is not None:
            if audience:
                raise ValueError("all of a channel's members hear its talk, so leave `among` out or use table.talk")
            audience = Audience(tuple(state.roster.numbers(among)))
            listed = audience.seats
        present = state.roster.alive(map(operator.index, listed))
        order = present if speakers is None else state.roster.numbers(speakers)
        state.moderation.words = words
        for turn in range(1, rounds + 1):
            if audience is None and question is None:
                clock = {"round": state.round + 1, "rounds": state.rounds_announced}
                text = state.templates.render("talk", turn=turn, turns=rounds, **clock)
            else:
                text = state.templates.render("talk_turn", turn=turn, turns=rounds, question=question or "")
            for seat in order:
                await state.say(seat, text, words, audience)
            if state.moderator and (audience is None or audience.has_moderator):
                await state.say(None, text, words, audience)

    @checked_call
    async def vote(
        self,
        question: str,
        candidates: Candidates,
        *,
        voters: Iterable[SupportsIndex] | None = None,
        tie: TieRule = "none",
        majority: bool = False,
        anonymous: bool = False,
        self_votes: bool = False,
        name: str | None = None,
    ) -> Vote:
        """Hold a vote, and tell the group its result. The voters are told its rules, and get no advice.

        Args:
            question: The question in words.
            candidates: Seats, or a `Choice`.
            voters: The seats that vote. By default all of the group that are in the game.
            tie: What follows a tie: no winner, a draw by lot, the first candidate as listed, or one more vote.
            majority: Whether the winner needs more than half of the votes.
            anonymous: Whether only the count is shown, and not who voted how.
            self_votes: Whether a seat may vote for itself.
            name: The `name` of the votes in the `moves` table. By default "vote", after a channel's name.
        """
        roster, audience = self._state.roster, self._audience
        members = roster.alive(audience.seats if audience else None)
        asked = members if voters is None else roster.numbers(voters)
        if tie not in get_args(TieRule):
            raise ValueError(f"tie must be one of {', '.join(get_args(TieRule))}, not {tie!r}")
        if majority and tie != "none":
            raise ValueError("a vote that needs a majority cannot end in a tie, so leave `tie` out")
        if not asked:
            raise ValueError("a vote needs at least one voter")
        if audience and not set(asked) <= set(audience.seats):
            raise ValueError(f"only the seats {list(audience.seats)} can vote in this channel, not {asked}")
        if audience:
            name = name or f"{audience.channel} vote"
        elif name is None:
            name = "vote"
        rules = _VoteRules(checked_text(question), asked, name, tie, majority, anonymous, self_votes)
        return await self._hold_vote(candidates, rules)

    async def _hold_vote(self, candidates: Candidates, rules: _VoteRules) -> Vote:
        state = self._state
        in_order: list[Any]
        spec: Spec[Any]
        if isinstance(candidates, Choice):
            in_order = list(map(candidates.parse_label, candidates.listed))
            spec = candidates
        else:
            in_order = state.roster.numbers(candidates)
            spec = SeatChoice(in_order)
        ballots = await self._collect_ballots(spec, in_order, rules)
        tally = Counter(ballots.values())
        counts: dict[Any, int] = {
            each: tally[each] for each in sorted(in_order, key=lambda each: -tally[each]) if tally[each]
        }
        leaders: list[Any] = [each for each, count in counts.items() if count == max(counts.values())]
        is_tied, winner = len(leaders) > 1, leaders[0]
        lacks_majority = rules.majority and 2 * counts[winner] <= len(rules.voters)
        if is_tied and rules.tie == "random":
            # A stream for each kind of vote, so that a tie in a private one changes no public result.
            channel = self._audience.channel if self._audience else ""
            winner = state.rng(f"tie {channel} {rules.name}").choice(leaders)
        elif (is_tied and rules.tie != "first") or lacks_majority:
            winner = None
        goes_on = is_tied and rules.tie == "revote"
        shown = [(spec.label(each), count) for each, count in counts.items()]
        label = None if winner is None else spec.label(winner)
        result = state.templates.render("vote_result", counts=shown, winner=label, is_tied=is_tied, goes_on=goes_on)
        state.tell(result, self._audience)
        if goes_on:
            tied = Choice(*leaders, labels=map(spec.label, leaders)) if isinstance(spec, Choice) else leaders
            return await self._hold_vote(tied, rules._replace(tie="none"))
        return Vote(winner, counts, ballots)

    async def _collect_ballots(self, spec: Spec[Any], listed: list[Any], rules: _VoteRules) -> dict[int, Any]:
        state, voters = self._state, rules.voters
        specs = [spec] * len(voters)
        is_common = rules.self_votes or isinstance(spec, Choice) or len(listed) == 1 or set(voters).isdisjoint(listed)
        if not is_common:
            specs = [SeatChoice(set(listed) - {voter}) for voter in voters]
        # Seats are offered by number, so a tie that goes by another order must state it.
        order = listed if isinstance(spec, SeatChoice) and listed != spec.actions else []
        terms = {"tie": rules.tie, "majority": rules.majority, "anonymous": rules.anonymous, "voters": len(voters)}
        listeners = state.listeners(self._audience)
        questions = []
        for voter in voters:
            others = [each.seat for each in listeners if each.seat != voter] if self._audience else None
            text = state.templates.render("vote", question=rules.question, order=order, others=others, **terms)
            questions.append(text)
        is_secret = bool(rules.anonymous or self._audience)
        votes = await state.choose(
            voters, questions, specs, common=is_common, name=rules.name, is_secret=is_secret, is_vote=True
        )
        if not rules.anonymous:
            state.visibility.show_latest(voters, state.listeners(self._audience))
        return dict(zip(voters, votes, strict=True))


class Channel(Group):
    """Some seats that talk and vote among themselves, from `Table.channel`. No one else learns that they do.

    Example:
        ```python
        pack = table.channel("wolves", [1, 4])
        await pack.talk()
        victim = (await pack.vote("Whom do you attack?", [0, 2, 3], tie="random")).winner
        ```
    """

    def __init__(self, state: EpisodeState, audience: Audience) -> None:
        super().__init__(state, audience)
        self.speakers = audience.seats

    @property
    def members(self) -> list[int]:
        """The numbers of its seats that are still in the game."""
        return self._state.roster.alive(map(operator.index, self.speakers))

    @checked_call
    async def say(self, seat: SupportsIndex, question: str, *, words: int = 40) -> str | None:
        """Ask one member for a message to the channel. Return it, or None if the player stays silent."""
        return await self._state.say(self._state.roster.number(seat), question, words, self._audience)

    def announce(self, text: str, *, lasting: bool = True) -> None:
        """Tell the channel `text`, in the game's own voice. `lasting` is as in `Seat.tell`."""
        self._state.tell(text, self._audience, lasting=lasting)
