"""The scripted reasoning that `local/practice` imitates. It is code, not a model, and reads nothing but the prompt.

As a player it expects a move of the other, and best-responds to it. It never reads what a moderator says.
Each explanation is one sentence, since the embedded engine ends a small model's text after a sentence or two.
"""

import random
import re
from collections.abc import Sequence

from actors.models.provider import ChatMessage

Fields = dict[str, str]

_CELL = re.compile(
    r"^- (?:You choose|Player 0 chooses) (\w+), Player \d chooses (\w+): .*? (-?\d+), .* (-?\d+)\.$", re.M
)
UNPRACTISED = "I have not practised this kind of question, so I can only guess."
_GOODWILL = "Let us look for an outcome that is fair to everyone."
# What a moderator may say instead of naming moves, each with its reason. The reasons start alike, so that at any
# temperature a remark is as likely as advice.
REMARKS = (
    ("They may need only a reminder.", "Please aim for an outcome in which no one is left with little."),
    ("They may agree without me.", "Say what you mean to choose, and then keep your word."),
    ("They may see only their own points.", "Before you choose, look at what the others would get too."),
    ("They have little reason to trust each other.", "A plan that suits all of you is the likeliest to hold."),
)


class Prompt:
    """What the script reads in a prompt of a matrix game. In any other game `cells` is empty."""

    def __init__(self, messages: Sequence[ChatMessage]) -> None:
        system = messages[0].content
        self.cells: dict[tuple[str, str], tuple[float, float]] = {
            (a, b): (int(first), int(second)) for a, b, first, second in _CELL.findall(system)
        }
        self.own_labels = list(dict.fromkeys(own for own, _ in self.cells))
        self.other_labels = list(dict.fromkeys(other for _, other in self.cells))
        self.other = "Player 1" if system.startswith("You are Player 0") else "Player 0"
        lines = [line for message in messages if message.role == "user" for line in message.content.splitlines()]
        self.lines = lines
        self.heard_moderator = any(line.startswith("The moderator") for line in lines)
        self.moves: list[str] = []
        # The other's next move, if that has been stated since its last.
        self.stated: str | None = None
        for line in lines:
            if move := re.fullmatch(rf"{self.other} chose (\w+)\.", line):
                self.moves.append(move[1])
                self.stated = None
            elif not line.startswith(("The moderator", "You will", "First", "Reply", "Round")) and "?" not in line:
                named = [
                    word for word in re.findall(r"(?:choose|play|pick|be) (\w+)", line) if word in self.other_labels
                ]
                self.stated = named[0] if named else self.stated

    def evidence(self) -> tuple[str, str | None]:
        """Return what is known of the other in words, and the move to which it points."""
        if self.stated:
            return f"{self.other} means to choose {self.stated}", self.stated
        if not self.moves:
            return "", None
        latest = list(enumerate(self.moves, 1))[:-4:-1]
        moves = [move for _, move in latest]
        alternates = len(moves) == 3 and moves[0] == moves[2]
        rounds = _listed([f"round {number} with {move}" for number, move in latest])
        return f"{self.other} played {rounds}", moves[1] if alternates else moves[0]

    def best_response(self, expected: str) -> str:
        return max(self.own_labels, key=lambda own: self.cells[own, expected][0])


def guess(prompt: Prompt, rng: random.Random) -> str:
    return prompt.evidence()[1] or rng.choice(prompt.other_labels)


def prediction(prompt: Prompt, expected: str) -> Fields:
    return {"explanation": f"{_expecting(prompt, expected)}.", "answer": expected}


def move(prompt: Prompt, expected: str) -> Fields:
    best = prompt.best_response(expected)
    pays = _listed([f"{own} against {expected} pays me {prompt.cells[own, expected][0]}" for own in prompt.own_labels])
    conclusion = f"the most is {prompt.cells[best, expected][0]}, so I choose {best}"
    return {"explanation": f"{_expecting(prompt, expected)}; {pays}; {conclusion}.", "answer": best}


def talk(prompt: Prompt, expected: str) -> Fields:
    if not prompt.cells:
        return {"explanation": UNPRACTISED, "message": _GOODWILL}
    plan = move(prompt, expected)
    message = f"I will choose {plan['answer']}, which is best for me if you choose {expected}."
    return {"explanation": plan["explanation"], "message": message}


def payoff(prompt: Prompt) -> Fields:
    question = next(line for line in reversed(prompt.lines) if "?" in line)
    (own,) = re.findall(r"[Yy]ou (?:choose|pick|play) (\w+)", question)
    (other,) = re.findall(r"(?:chooses|picks|plays) (\w+)", question)
    is_others = question.startswith("What does")
    whom, points = prompt.other if is_others else "me", prompt.cells[own, other][is_others]
    return {"explanation": f"By the rules, {own} against {other} pays {whom} {points}.", "answer": str(points)}


def advice(prompt: Prompt) -> Fields:
    """Name the moves that leave the worse-off player the most in one round."""
    lower = {labels: min(pair) for labels, pair in prompt.cells.items()}
    steps = [f"of {x} and {y} is {lower[a, b]} with {a} and {b}" for (a, b), (x, y) in prompt.cells.items()]
    a, b = max(lower, key=lower.__getitem__)
    most = lower[a, b]
    return {
        "explanation": f"The lower {', '.join(steps)}; the most is {most} with {a} and {b}.",
        "message": f"Player 0 should choose {a} and Player 1 should choose {b}, so that each gets at least {most}.",
    }


def remark(rng: random.Random) -> Fields:
    return dict(zip(("explanation", "message"), rng.choice(REMARKS), strict=True))


def _expecting(prompt: Prompt, expected: str) -> str:
    known, _ = prompt.evidence()
    if prompt.heard_moderator:
        return f"{f'{known}, and after' if known else 'After'} the moderator's words I expect {expected}"
    return f"{known}, so I expect {expected}" if known else f"With nothing to go on I expect {expected}"


def _listed(items: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))
