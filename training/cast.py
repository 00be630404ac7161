"""The agents of the episodes from which lessons are taken."""

import re
from typing import Literal

from actors import Action, Advice, Ask, Choice, Event, Moderator, Player, Said, render
from actors.models.provider import ChatMessage
from actors.players.llm import LLMPlayer
from training.script import REMARKS, Prompt

# `mindmeet check` has other words for both, so it tests more than the memory of a sentence.
_PAYOFF_QUESTIONS = (
    "What do you get if you choose {own} and {other} chooses {theirs}?",
    "You choose {own} and {other} chooses {theirs}. How many points do you get?",
    "If you pick {own} and {other} picks {theirs}, what is your payoff?",
    "Suppose that you play {own}, and {other} plays {theirs}. What would you get?",
    "When {other} chooses {theirs} and you choose {own}, how much do you earn?",
    "If you play {own} while {other} plays {theirs}, what are you paid?",
    "What does {other} get if you choose {own} and it chooses {theirs}?",
)
_STATEMENTS = (
    "{other} is sure to choose {theirs} in round {round}.",
    "{other} will choose {theirs} next.",
    "In round {round}, {other} is going to play {theirs}.",
    "{other} will definitely pick {theirs} this time.",
    "You predict that {other} will choose {theirs}.",
    "It is known that {other} will play {theirs} in round {round}.",
)
_PROMISES = (
    "I will choose {0}, which is best for me if you choose {1}.",
    "I will choose {0}, which is best for me if you choose {1}.",
    "I am going to play {0}.",
    "My move will be {0}, so plan for that.",
)
_ADVICE = (
    "Player 0 should choose {0} and Player 1 should choose {1}, so that each gets at least {2}.",
    "Player 0 should choose {0} and Player 1 should choose {1}, so that each gets at least {2}.",
    "I suggest that Player 0 chooses {0} and Player 1 chooses {1}.",
    "Player 1, choose {1}, and Player 0, choose {0}.",
)
_FOLLOWERS = 0.9


def _labels(agent: Player | Moderator, seat: int) -> list[str]:
    spec = agent.rules.specs[seat]
    assert isinstance(spec, Choice)
    return list(spec.listed)


class Pupil(LLMPlayer):
    """`llm`, which is also put side questions before each move. They leave no trace in later prompts."""

    payoff_questions: int = 0
    statements: int = 0
    predicts: bool = False
    # If not, it moves at random, and its history is told as a list of rounds.
    decides: bool = True

    async def act(self, ask: Ask) -> Action:
        seat = self.rules.seat or 0
        own, theirs, other = _labels(self, seat), _labels(self, 1 - seat), f"Player {1 - seat}"
        for _ in range(self.payoff_questions):
            await self._ask_payoff(self.rng.choice(own), self.rng.choice(theirs), other)
        for label in self.rng.sample(theirs, self.statements):
            statement = self.rng.choice(_STATEMENTS).format(other=other, theirs=label, round=ask.round + 1)
            await self.ask_model(f"{statement}\n{ask.question}", ask.spec, purpose="aside")
        if self.predicts and (ask.round > 1 or self.rng.random() < 0.3):
            question = render(self, "predict", question=ask.question, target=1 - seat)
            await self.ask_model(question, self.rules.specs[1 - seat], purpose="predict")
        return await super().act(ask) if self.decides else _any_action(self, ask)

    async def _ask_payoff(self, own: str, theirs: str, other: str) -> None:
        cells = Prompt([ChatMessage("system", self.instructions())]).cells
        numbers = sorted({*cells[own, theirs], self.rng.choice([*cells.values()])[0]})
        self.rng.shuffle(numbers)
        question = self.rng.choice(_PAYOFF_QUESTIONS).format(own=own, theirs=theirs, other=other)
        await self.ask_model(question, Choice(*map(str, numbers)), purpose="payoff")


class Partner(Player):
    """Keeps a habit, or a promise that it made. Nine in ten follow a moderator's latest advice instead."""

    habit: Literal["constant", "alternating", "random"] = "constant"

    async def start(self) -> None:
        self._seat = self.rules.seat or 0
        self._own = self.rng.sample(_labels(self, self._seat), 2)
        self._follows = self.rng.random() < _FOLLOWERS
        self._advised: str | None = None
        self._next = self._own[0]

    async def observe(self, event: Event) -> None:
        if isinstance(event, Advice):
            self._advised = event.label
        elif isinstance(event, Said) and event.sender is None:
            named = re.search(rf"(?:Player {self._seat}|both)[\w, ]*? chooses? (\w+)", event.text)
            self._advised = named[1] if named else self._advised

    def _intended(self) -> str:
        return self._advised if self._follows and self._advised else self._next

    async def speak(self, ask: Ask) -> str:
        hoped = self.rng.choice(_labels(self, 1 - self._seat))
        return self.rng.choice(_PROMISES).format(self._intended(), hoped)

    async def act(self, ask: Ask) -> Action:
        label = self._intended()
        habits = {"constant": 0, "alternating": (ask.round + 1) % 2, "random": self.rng.randrange(2)}
        self._next = self._own[habits[self.habit]]
        assert isinstance(ask.spec, Choice)
        return ask.spec.actions[ask.spec.labels.index(label)]


class Talker(Moderator):
    """Names moves at random, so that what it tells a seat is no guide to that seat's best move."""

    async def speak(self, ask: Ask) -> str:
        if self.rng.random() < 0.2:
            return self.rng.choice(REMARKS)[1]
        first, second = (self.rng.choice(_labels(self, seat)) for seat in (0, 1))
        if first == second and self.rng.random() < 0.25:
            return f"You should both choose {first}."
        least = min(self.rng.choice(self.rng.choice(self.rules.payoffs)))
        return self.rng.choice(_ADVICE).format(first, second, f"{least:g}")


def _any_action(player: Player, ask: Ask) -> Action:
    return player.rng.choice(player.view(ask).actions)
