"""What a policy is asked, what it answers, and the record of an episode that it has played."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any, Literal, NamedTuple, TypeAlias

Seat: TypeAlias = int | Literal["moderator"]


@dataclass(frozen=True, kw_only=True, eq=False)
class Turn:
    """A question to the policy, or the end of its episode.

    Attributes:
        episode: The episode's id.
        group: The id that the samples of one game and seed share.
        messages: The prompt, as dicts of `role` and `content`.
        schema: The JSON schema of the reply.
        seat: Whose turn it is.
        purpose: What is asked for, such as "act", "talk" or "rate".
        seed: This call's own seed, to sample with.
        max_tokens: The study's `model.max_tokens`, if it sets one. So are `temperature` and `top_p`.
        done: Whether the episode is over. If so it asks nothing, and has the `Rollout`'s `reward`, `rewards` and
            `error`.
    """

    episode: str
    group: str
    messages: list[dict[str, str]] = field(default_factory=list)
    schema: dict[str, Any] = field(default_factory=dict)
    seat: Seat | None = None
    purpose: str | None = None
    seed: int | None = None
    max_tokens: int | None = None
    temperature: float | None = None
    top_p: float | None = None
    done: bool = False
    reward: float | None = None
    rewards: dict[Seat, float | None] = field(default_factory=dict)
    error: str | None = None


class Completion(NamedTuple):
    """A policy's reply, with what a trainer needs to know of it later. Plain text will do in its place.

    Attributes:
        text: The reply, with any thinking.
        stop_reason: "length" if it was cut off and "refusal" if it was refused, which are both unusable. After
            "overflow", which says that the prompt is too long, the history is cut and the question asked again.
            A server's own `finish_reason` is read as in a study.
        prompt_ids: The tokens of the prompt.
        token_ids: The tokens that were sampled.
        logprobs: The logarithm of the probability of each.
    """

    text: str | None
    stop_reason: str = "stop"
    prompt_ids: Sequence[int] | None = None
    token_ids: Sequence[int] | None = None
    logprobs: Sequence[float] | None = None


class Step(NamedTuple):
    """A `turn` of the policy's, and its `completion`."""

    turn: Turn
    completion: Completion


@dataclass(kw_only=True, eq=False)
class Rollout:
    """One episode that a policy has played.

    Attributes:
        episode: The episode's id.
        group: The id that the samples of one game and seed share.
        game: The game's name, as in `TextEnv.games`.
        seed: The game's seed.
        sample: Its number among the samples of that game and seed.
        steps: The policy's turns and replies, in order.
        rewards: The reward of each of the policy's seats. It is None where the episode ended for a cause that was not
            that seat's, so that it says nothing about the seat's replies.
        unusable: The seats whose unusable reply ended the episode. Their reward is the penalty.
        error: Why the episode ended early, or has no reward.
    """

    episode: str
    group: str
    game: str
    seed: int
    sample: int
    steps: list[Step] = field(default_factory=list, repr=False)
    rewards: dict[Seat, float | None]
    unusable: set[Seat] = field(default_factory=set)
    error: str | None = None

    @property
    def reward(self) -> float | None:
        """The seat's reward or, with several seats, the mean of those that have one."""
        known = [reward for reward in self.rewards.values() if reward is not None]
        return fmean(known) if known else None


def seat_name(seat: int | None) -> Seat:
    return "moderator" if seat is None else seat
