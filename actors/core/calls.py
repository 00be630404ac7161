"""The records that identify a question to a model, and each call that is made for it."""

from typing import Any, NamedTuple

from actors.answers.specs import Spec


class Topic(NamedTuple):
    """Who asks, why and in which round, and for a prediction about whom and under which hypothesis."""

    seat: int | None
    purpose: str
    round: int
    target: int | None = None
    hypothesis: int | None = None


class CallKey(NamedTuple):
    """Identifies a call within an episode's attempt. It never depends on the order in which replies arrive."""

    topic: Topic
    turn: int
    reask: int


class Question(NamedTuple):
    """A question for a model, with how it is to be asked."""

    topic: Topic
    turn: int
    text: str
    spec: Spec[Any]
    reasks: int
    explanation_words: int
    remember: bool = False
    # For a predictor, the cap that its agent has come to need.
    max_tokens: int | None = None


class MoveProbabilities(NamedTuple):
    """The probabilities that a move was drawn from."""

    # By action. They add up to 1.
    probabilities: dict[str, float]
    # The probability that the model gave to anything but a legal label.
    outside_mass: float
