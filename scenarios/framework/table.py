"""The table, through which a scenario's `play` talks to the agents."""

import operator
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, SupportsIndex, TypeVar, cast

from actors.answers.forms import Ratings
from actors.answers.specs import Spec
from actors.base.type_checks import type_checked
from actors.core.messages import Ask, Eliminated, Told
from scenarios.framework.agent_connection import ask_all
from scenarios.framework.await_check import must_be_awaited
from scenarios.framework.beliefs import Beliefs
from scenarios.framework.channel import Channel
from scenarios.framework.episode_state import EpisodeState, checked_number, checked_text
from scenarios.framework.noise import Noise
from scenarios.framework.records import MeasureRow, RatingRow
from scenarios.framework.roles import Roles
from scenarios.framework.roster import Audience
from scenarios.framework.seat import Seat
from scenarios.framework.steps import Steps
from scenarios.framework.talk import hold_talk
from scenarios.framework.voting import Candidates, TieRule, Vote, VoteRules, hold_vote

Value = TypeVar("Value")


class Table:
    """What `Scenario.play` uses to ask, inform and pay the players. Wherever a seat is expected, its number will do.

    Attributes:
        seats: The seats, in order.
        speakers: The seats in speaking order. The first speaker changes with the seed.
        roles: The methods for roles and teams.
        beliefs: The methods for asking what seats believe.
        steps: The methods for a game that runs in an engine's steps.
        noise: The methods for moves that slip or are seen wrongly.

    Example:
        ```python
        async def play(self, table):
            await table.talk()
            first, second = await table.choose("Which side?", Choice("left", "right"))
            table.reveal()
            table.end_round([1, 1] if first == second else [0, 0])
        ```
    """

    def __init__(self, state: EpisodeState, first_speaker: int) -> None:
        self.seats = tuple(Seat(index, state) for index in range(len(state.players)))
        self.steps = Steps(state)
        self._state = state
        self.beliefs = Beliefs(state)
        self.roles = Roles(state)
        self.noise = Noise(state)
        self.speakers = self.seats[first_speaker:] + self.seats[:first_speaker]

    @property
    def round(self) -> int:
        """The number of rounds that have ended."""
        return self._state.round

    @property
    def has_moderator(self) -> bool:
        """Whether a moderator is present."""
        return self._state.moderator is not None

    @property
    def alive(self) -> list[Seat]:
        """The seats that are still in the game."""
        return [seat for seat in self.seats if seat.is_alive]

    @property
    def totals(self) -> list[float]:
        """Each seat's total payoff so far."""
        return [float(total) for total in self._state.totals]

    @must_be_awaited
    @type_checked
    async def talk(
        self,
        rounds: int = 1,
        *,
        words: int = 40,
        speakers: Iterable[SupportsIndex] | None = None,
        among: Iterable[SupportsIndex] | None = None,
        question: str | None = None,
    ) -> None:
        """Hold rounds of talk. In each, every player speaks in turn, and then the moderator.

        Args:
            rounds: The number of rounds of talk.
            words: The length that a message is asked to keep to.
            speakers: The seats that speak, in order. By default all that are in the game, or all of `among`.
            among: If given, only these seats hear, and the moderator takes no part.
            question: What each speaker is asked, in place of "What do you say about how to play?".
        """
        roster = self._state.roster
        audience = None if among is None else Audience(tuple(roster.numbers(among)))
        order = roster.alive(audience.seats if audience else map(operator.index, self.speakers))
        order = order if speakers is None else roster.numbers(speakers)
        await hold_talk(self._state, order, rounds, words, question, audience)

    @type_checked
    def channel(self, name: str, seats: Iterable[SupportsIndex], *, moderator: bool = False) -> Channel:
        """Return a named channel of some seats. With `moderator`, the moderator hears it and speaks in it too."""
        if not name.strip():
            raise ValueError("a channel needs a name")
        return Channel(self._state, Audience(tuple(self._state.roster.numbers(seats)), moderator, checked_text(name)))

    @must_be_awaited
    @type_checked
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
        name: str = "vote",
    ) -> Vote:
        """Hold a vote, and tell everyone its result. The voters are told its rules, and get no advice.

        Args:
            question: The question in words.
            candidates: Seats, or a `Choice`.
            voters: The seats that vote. By default all that are in the game.
            tie: What follows a tie: no winner, a draw by lot, the first candidate as listed, or one more vote.
            majority: Whether the winner needs more than half of the votes.
            anonymous: Whether only the count is shown, and not who voted how.
            self_votes: Whether a seat may vote for itself.
            name: The `name` of the votes in the `moves` table.
        """
        rules = VoteRules(name, tie, majority, anonymous, self_votes)
        return await hold_vote(self._state, question, candidates, self._state.roster.chosen(voters), rules)

    @must_be_awaited
    @type_checked
    async def poll(
        self,
        question: str | Sequence[str],
        spec: Spec[Value] | Sequence[Spec[Value]],
        *,
        name: str,
        seats: Iterable[SupportsIndex] | None = None,
        data: bytes = b"",
    ) -> list[Value | None]:
        """Ask seats in private for a decision that is no move, such as whether they accept a contract.

        No moderator advises on it, and it is stored in `messages`. The arguments are those of `choose`, and `data`
        reaches a player's code as `Ask.data`.

        Returns:
            The answers, with None for a seat that abstains, as most bots do.
        """
        state, asked = self._state, self._state.roster.chosen(seats)
        pairs = zip(_per_seat(question, asked), _per_seat(spec, asked), strict=True)
        asks = [Ask(state.round, checked_text(text), kind, name=checked_text(name), data=data) for text, kind in pairs]
        connections = [state.players[seat] for seat in asked]
        answers = await state.ask("answer_poll", list(zip(connections, asks, strict=True)), [state.order] * len(asks))
        for seat, ask, answer in zip(asked, asks, answers, strict=True):
            if answer.value is not None or not answer.valid:
                text = f"{ask.name}: {ask.spec.label(answer.value)}" if answer.valid else None
                state.record_message("player", seat, (), seat, text, Audience((seat,)))
        return [cast(Value, answer.value) if answer.valid else None for answer in answers]

    @must_be_awaited
    @type_checked
    async def consult(self, *, words: int = 40) -> None:
        """Let the moderator, if any, put one private question to each seat and hear its answer, in `words` words."""
        state = self._state
        if not state.moderator:
            return
        for seat in (seat for seat in self.speakers if seat.is_alive):
            invitation = state.templates.render("consult", target=seat.index)
            if await state.speak(state.moderator, invitation, words, method="question", private_to=seat.index):
                reply = state.templates.render("consulted")
                await state.speak(state.players[seat.index], reply, words, private_to=seat.index)

    @must_be_awaited
    @type_checked
    async def choose(
        self,
        question: str | Sequence[str],
        spec: Spec[Value] | Sequence[Spec[Value]],
        *,
        seats: Iterable[SupportsIndex] | None = None,
        name: str = "",
        secret: bool = False,
        made_for: Mapping[int, Value] | None = None,
    ) -> list[Value]:
        """Ask all seats, or some, for a move at once. No one else learns a move until it is revealed.

        Args:
            question: One question for all, or a list with one for each seat that is asked.
            spec: The answer type, likewise one or a list.
            seats: The seats to ask. By default all that are in the game.
            name: Lets `reveal` show this question's answers alone.
            secret: If true, only a `reveal` by name shows the answers, and no moderator learns of the question.
            made_for: Moves that the game makes for some of those seats, which are not asked. They are `delegated`.

        Returns:
            The moves, in the order of `seats`.

        Raises:
            ValueError: If a seat is unknown or repeated, or a list has the wrong length.
        """
        asked = self._state.roster.chosen(seats)
        questions, specs, made = _per_seat(question, asked), _per_seat(spec, asked), {}
        for seat, move in (made_for or {}).items():
            if seat not in asked:
                raise ValueError(f"made_for has a move for seat {seat}, which is not choosing")
            made[seat] = specs[asked.index(seat)].check(move)
        return await self._state.choose(asked, questions, specs, isinstance(spec, Spec), name, bool(secret), made)

    @type_checked
    def reveal(
        self,
        seats: Iterable[SupportsIndex] | SupportsIndex | None = None,
        *,
        to: Iterable[SupportsIndex] | None = None,
        name: str | None = None,
    ) -> None:
        """Show moves of the latest round.

        Args:
            seats: The seat or seats whose moves are shown. By default all.
            to: The seats that see them. By default everyone, including the moderator.
            name: Show only the answers to questions of this name. By default each seat's last that is not secret.

        Raises:
            ValueError: If no question has that name, or a seat is unknown or repeated. Also if `name` is needed: a seat
                has an earlier answer that is not yet shown, or all seats are meant and their questions' names differ.
        """
        state = self._state
        listeners = state.everyone if to is None else [state.players[seat] for seat in self._state.roster.numbers(to)]
        state.visibility.reveal(None if seats is None else state.roster.numbers(seats), listeners, name or None)

    @type_checked
    def announce(self, text: str, *, data: bytes = b"", lasting: bool = False) -> None:
        """Tell everyone `text`, in the game's own voice. `data` reaches their code as `Told.data`.

        What is announced before the first move, or with `lasting=True`, is never cut from a long prompt.
        """
        self._state.tell(text, None, data, lasting or not self._state.records.moves)

    def tell_moderator(self, text: str, *, lasting: bool = True) -> None:
        """Tell the moderator alone `text`, if there is one. It is not stored. `lasting` is as in `Seat.tell`."""
        # A row would make an episode's `order` differ with a moderator and without.
        event = Told(self.round, checked_text(text), lasting=bool(lasting))
        for connection in self._state.everyone[len(self.seats) :]:
            connection.tell(event)

    def note(self, text: str) -> None:
        """Store `text` for whoever reads the episode. No agent is told it."""
        self._state.note(checked_text(text))

    @type_checked
    def end_round(self, payoffs: Iterable[float], *, public: bool = False, hidden: bool = False) -> None:
        """Pay the seats and end the round. By default each learns only its own payoff.

        Args:
            payoffs: One number for each seat, in seat order.
            public: Show everyone all the payoffs, and the totals so far.
            hidden: Show no payoffs, not even a seat's own. It overrides `public`.

        Raises:
            TypeError: If `payoffs` is a mapping or a set.
            ValueError: If there is not one finite number for each seat.
        """
        self._state.end_round(payoffs, public and not hidden, hidden)

    def next_round(self) -> None:
        """End a round that pays nothing, in a game whose end pays once. No one is told a payoff."""
        self._state.next_round((0.0,) * len(self.seats))

    @type_checked
    def end_game(self, payoffs: Iterable[float] | None = None, *, winner: str | None = None) -> None:
        """End the last round and pay every seat, eliminated ones too. Everyone sees the payoffs and the totals.

        Args:
            payoffs: One number for each seat.
            winner: Instead of `payoffs`, a team. Each of its seats gets 1, and every other seat 0.
        """
        teams = self._state.roster.teams
        if (payoffs is None) == (winner is None) or (winner is not None and winner not in teams):
            raise ValueError(f"end_game takes either payoffs, or one of the teams {sorted(set(filter(None, teams)))}")
        self._state.end_round([float(team == winner) for team in teams] if payoffs is None else payoffs, public=True)
        self._state.is_over = True

    @type_checked
    def eliminate(self, seat: SupportsIndex) -> None:
        """Take a seat out of the game, and tell everyone. It is asked nothing more, but is still paid."""
        state, (number,) = self._state, self._state.roster.numbers(seat)
        if number in state.roster.eliminated:
            raise ValueError(f"Player {number} is out of the game already")
        state.roster.eliminated.add(number)
        state.publish(Eliminated(state.round, number), f"Player {number} is out of the game.", None)

    @must_be_awaited
    @type_checked
    async def rate(self, *, others: int | None = None) -> None:
        """Have each player privately rate all the others, or only the next `others`. No later prompt shows it."""
        state, seats = self._state, self._state.roster.alive()
        rated_round = state.round_just_played
        for step in range(1, len(seats))[:others]:
            targets = seats[step:] + seats[:step]
            asks = [Ask(rated_round, state.templates.render("rate", target=t), Ratings(), target=t) for t in targets]
            answers = await ask_all("rate", [(state.players[s], ask) for s, ask in zip(seats, asks, strict=True)])
            for seat, target, answer in zip(seats, targets, answers, strict=True):
                scores: Any = answer.value if isinstance(answer.value, dict) else {}
                state.records.ratings += [RatingRow(rated_round, seat, target, *s) for s in scores.items()]

    def record(self, name: str, value: float | None, *, seat: SupportsIndex | None = None) -> None:
        """Store a measure. An episode's value for `name` is the mean of all that it recorded.

        Args:
            name: The measure's name.
            value: A finite number, or None for a missing value.
            seat: The seat that it is about, if any.

        Raises:
            ValueError: If `value` is not a finite number, or the seat is unknown.
        """
        number = None if value is None else checked_number(value, f"the measure {name!r}")
        whose = None if seat is None else self._state.roster.numbers([seat])[0]
        row = MeasureRow(self._state.round_just_played, whose, checked_text(name), number)
        self._state.records.measures.append(row)


def _per_seat(given: Any, seats: Sequence[int]) -> Sequence[Any]:
    if not isinstance(given, list | tuple):
        return [given] * len(seats)
    if len(given) != len(seats):
        raise ValueError(f"{len(seats)} seats are choosing, but {len(given)} questions or specs were given")
    return given
