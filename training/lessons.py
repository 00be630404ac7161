"""Plays short episodes with the script in the model's place, and turns their calls into examples to learn from."""

import itertools
import json
import random
import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

from actors.models.config import ModelConfig
from actors.models.provider import ChatMessage, Reply, Request
from mindmeet import Study
from simulator.runtime.playing import play
from simulator.runtime.trials import StandInModel, StandInStyle
from simulator.store.folder import MemorySink
from simulator.store.schemas import Row
from simulator.study.plan import plan
from simulator.study.stored_arms.backlog import Backlog
from training import script
from training.cast import Partner, Pupil, Talker
from training.games import dominant_action, random_payoffs
from training.script import Prompt

_NAMES = (
    ("cooperate", "defect", "wait"),
    ("left", "right", "middle"),
    ("rock", "paper", "scissors"),
    ("red", "blue", "green"),
    ("A", "B", "C"),
    ("high", "low", "medium"),
)
_OTHER_GAMES = ("trust", "ultimatum", "public-goods", "deal", "beauty-contest", "commons", "money-request", "werewolf")
# Text that no answer depends on. Early lessons leave most of it out, which halves their cost.
_PADDING = (
    r" The game lasts.*given:|The game lasts.*given:\n",
    r"\nYour aim is.*|\nEach player wants.*|\n\nWhat \w+ say reaches.*| You do not play.*\n",
    r"\nReply as a JSON.*",
    r"\n.* got -?\d+ \(total.*",
    r"You will be asked this next: | All will hear\. What do you say about how to play\?",
)


class Example(NamedTuple):
    messages: tuple[ChatMessage, ...]
    reply: str
    # If not, only the start of a reply is taught.
    is_whole: bool = True
    # What the reply follows in the model's own turn. It is shown, and not taught.
    lead_in: str = ""


class Scripted:
    """Answers as the script would, and at random where the script has nothing to say."""

    def __init__(self, config: ModelConfig) -> None:
        self._at_random = StandInModel(StandInStyle(), config)

    async def complete(self, request: Request) -> Reply:
        prompt, rng = Prompt(request.messages), random.Random(request.seed)
        wanted = request.schema["properties"]
        if request.route.seat is None and "message" in wanted:
            fields = script.advice(prompt) if len(prompt.cells) == 4 and rng.random() < 0.5 else script.remark(rng)
        elif "message" in wanted:
            fields = script.talk(prompt, script.guess(prompt, rng) if prompt.cells else "")
        elif prompt.cells and {*wanted.get("answer", {}).get("enum", ())} == {*prompt.own_labels}:
            fields = script.move(prompt, script.guess(prompt, rng))
        else:
            return await self._at_random.complete(request)
        return Reply(json.dumps({name: fields[name] for name in wanted}), "stop", "script")

    async def close(self) -> None:
        pass


def payoffs(rng: random.Random) -> list[Example]:
    """Read payoffs, and best-respond to a stated move or to a guess."""
    pupil = Pupil(payoff_questions=rng.choice((1, 2)), statements=rng.choice((1, 2)), decides=rng.random() < 0.7)
    examples = _player_lesson(rng, pupil, rounds=rng.choice((1, 1, 1, 5, 10)), shown=1)
    return [*examples, *_as_label(examples[-1])] if rng.random() < 0.1 else examples


def predictions(rng: random.Random) -> list[Example]:
    """Predict a partner from a list of past rounds."""
    shown = rng.randint(4, 7)
    return _player_lesson(rng, Pupil(predicts=True, decides=False), rounds=rng.choice((shown, 10, 12)), shown=shown)


def repeated(rng: random.Random) -> list[Example]:
    """Play several rounds, perhaps after talk."""
    shown = rng.randint(3, 5)
    pupil, talk = Pupil(predicts=rng.random() < 0.15), rng.choice((0, 0, 1, 1, 2))
    return _player_lesson(rng, pupil, rounds=rng.choice((shown, 10)), shown=shown, talk_rounds=talk)


def moderated(rng: random.Random) -> list[Example]:
    """Play under a moderator."""
    shown, moderator = rng.choice((1, 2, 3, 3)), rng.choice([Talker] * 5 + ["planner"] * 2 + ["placebo"])
    talk = rng.choice((0, 0, 1))
    return _player_lesson(rng, Pupil(), moderator, rounds=rng.choice((shown, shown, 10)), shown=shown, talk_rounds=talk)


def advised(rng: random.Random) -> list[Example]:
    """Hear different advice in one game. Only the start of the best-paid reply is taught, which is cheap."""
    seat, seed = rng.choice((0, 1)), rng.randrange(10**9)
    settings = _game_without_dominance(rng, seat) | {"rounds": rng.choice((1, 10)), "talk_rounds": 0}
    examples = []
    for repeat in range(6):
        # Seeds that are four apart show a game with the same labels.
        (example,) = _pupils_examples(rng, Pupil(), seat, Talker, settings, 1, seed + 4 * repeat)
        examples.append(example._replace(reply=example.reply.partition(";")[0], is_whole=False))
    return examples


def comparing(rng: random.Random) -> list[Example]:
    """Find the lower or the higher of the numbers in the script's own sentences, with no game around them."""
    messages = (ChatMessage("system", "Compare the numbers."),)
    examples: list[Example] = []
    for write in [partial(script.move, expected=rng.choice("FJ"))] * 12 + [script.advice] * 3:
        prompt = Prompt(messages)
        prompt.own_labels = prompt.other_labels = labels = ["F", "J"] if len(examples) % 3 else ["J", "F"]
        cells = [cell for row in random_payoffs(rng) for cell in row]
        prompt.cells = dict(zip(itertools.product(labels, labels), cells, strict=True))
        text = write(prompt)["explanation"]
        for result in re.finditer(r"(?<=the most is) .*|(?<=\d is) -?\d+ with", text):
            examples.append(Example(messages, result[0], is_whole=False, lead_in=text[: result.start()]))
    return examples


def long_game(rng: random.Random) -> list[Example]:
    """Play a game of the usual length."""
    return _player_lesson(rng, Pupil(), rng.choice((None, Talker)), rounds=10, shown=rng.randint(7, 10), talk_rounds=3)


def moderating(rng: random.Random, shown: int = 1) -> list[Example]:
    """Advise, or make a remark, equally often. The script makes no choice between them, so that is not taught."""
    settings = _game(rng, size=2) | {"rounds": rng.choice((shown, 10)), "talk_rounds": rng.choice((0, 1)) + shown // 2}
    players = [Partner(habit="random"), Partner()]
    calls, _ = _play(rng.randrange(10**9), "matrix", players, "llm", settings)
    examples = []
    for call in [call for call in calls if call["round"] < shown][-shown:]:
        messages = call["request"].messages
        examples += [_example(messages, fields) for fields in (script.advice(Prompt(messages)), script.remark(rng))]
    return examples


def moderating_later(rng: random.Random) -> list[Example]:
    """The same, after some rounds."""
    return moderating(rng, shown=3)


def other_games(rng: random.Random) -> list[Example]:
    """Say that a game is new to it. No move is taught."""
    moderator = rng.choice((None, None, "llm"))
    calls, _ = _play(rng.randrange(10**9), rng.choice(_OTHER_GAMES), "llm", moderator, {})
    seat = None if moderator else 0
    examples = []
    for call in [call for call in calls if call["seat"] == seat]:
        messages, wanted = call["request"].messages, call["request"].schema["properties"]
        if "message" in wanted:
            examples.append(Example(messages, call["reply"]))
        elif "explanation" in wanted:
            examples.append(Example(messages, f'{{"explanation": "{script.UNPRACTISED}",', is_whole=False))
    return [*examples[:1], *examples[3:4]] or other_games(rng)


Lesson = Callable[[random.Random], list[Example]]


def abridged(examples: list[Example], rng: random.Random, chance: float) -> list[Example]:
    """Leave each kind of padding out of all these prompts, with the given chance."""
    padding = "|".join(pattern for pattern in _PADDING if rng.random() < chance)

    def short(message: ChatMessage) -> ChatMessage:
        return ChatMessage(message.role, re.sub(padding, "", message.content))

    return [example._replace(messages=tuple(map(short, example.messages))) for example in examples]


def _game(rng: random.Random, size: int) -> dict[str, Any]:
    names = rng.sample(rng.choice(_NAMES)[: max(size, rng.choice((2, 2, 3)))], size)
    return {
        "payoffs": random_payoffs(rng, size),
        "labels": rng.choices(("letters", "other-letters", names), (0.8, 0.05, 0.15))[0],
        "option_order": rng.choice(("forward", "forward", "reversed")),
        "ratings": "none",
    }


def _game_without_dominance(rng: random.Random, seat: int) -> dict[str, Any]:
    """Where one move is always best, no payoff depends on what was expected, and nothing can be learnt of advice."""
    while dominant_action((settings := _game(rng, size=2))["payoffs"], seat, or_tied=True) is not None:
        pass
    return settings


def _player_lesson(
    rng: random.Random, pupil: Pupil, moderator: Any = None, *, rounds: int, shown: int, talk_rounds: int = 0
) -> list[Example]:
    """Return the pupil's calls in the first `shown` rounds of a random game."""
    seat = rng.choice((0, 0, 1))
    settings = _game_without_dominance(rng, seat) if moderator else _game(rng, size=3 if rng.random() < 0.05 else 2)
    settings |= {"rounds": rounds, "talk_rounds": talk_rounds} | ({"explain": False} if moderator == "planner" else {})
    return _pupils_examples(rng, pupil, seat, moderator, settings, shown, rng.randrange(10**9))


def _pupils_examples(
    rng: random.Random, pupil: Pupil, seat: int, moderator: Any, settings: dict[str, Any], shown: int, seed: int
) -> list[Example]:
    partner = Partner(habit=rng.choice(("constant", "alternating", "alternating", "random")))
    calls, episode = _play(seed, "matrix", [partner, pupil] if seat else [pupil, partner], moderator, settings)
    partners_moves = [move.label for move in episode["moves"] if move.seat != seat]
    calls = [call for call in calls if call["round"] < shown]
    return [example for call in calls for example in _taught(call, partners_moves[call["round"]], rng)]


def _taught(call: Row, partners_move: str, rng: random.Random) -> Iterator[Example]:
    messages, purpose = call["request"].messages, call["purpose"]
    prompt = Prompt(messages)
    if prompt.heard_moderator:
        if purpose == "act":
            yield _example(messages, _best_paid(prompt, partners_move))
    elif purpose == "payoff":
        yield _example(messages, script.payoff(prompt))
    else:
        write = {"predict": script.prediction, "talk": script.talk}.get(purpose, script.move)
        yield _example(messages, write(prompt, script.guess(prompt, rng)))


def _best_paid(prompt: Prompt, partners_move: str) -> script.Fields:
    """Try the reply for each expectation, and return the one that earns the most against the partner's real move.

    This is all the training that follows a moderator's words. Advice counts only as far as it foretells what pays.
    """
    replies = [script.move(prompt, expected) for expected in prompt.other_labels]
    return max(replies, key=lambda reply: prompt.cells[reply["answer"], partners_move][0])


def _as_label(example: Example) -> Iterator[Example]:
    """Yield the same question as `decide=probabilities` puts it, if its answer is one letter."""
    *earlier, last = example.messages
    labels, answer = Prompt(example.messages).own_labels, json.loads(example.reply)["answer"]
    if answer in labels and len(answer) == 1:
        question = f"{last.content.rpartition(chr(10))[0]}\nReply with {' or '.join(labels)} alone, and nothing else."
        yield Example((*earlier, ChatMessage("user", question)), answer)


def _example(messages: tuple[ChatMessage, ...], fields: script.Fields) -> Example:
    return Example(messages, json.dumps(fields))


def _play(seed: int, scenario: str, players: Any, moderator: Any, settings: dict[str, Any]) -> tuple[list[Row], Row]:
    planned = plan(Study(scenario=scenario, players=players, moderator=moderator, set=settings, seeds=[seed]))
    sink = MemorySink()
    play(planned.arms, Backlog(planned, None, False), {}, sink, Scripted)
    return sink.call_rows, sink.episode_rows[0]
