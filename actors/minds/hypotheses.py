"""Scores, stores and ranks hypotheses. It makes no model calls."""

import bisect
import itertools
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

from actors.core.messages import Action
from actors.core.protocol import HypothesisRow

# So that an id is unique for its target, rules and a model's hypotheses count from 0. Patterns and responses
# to advice count from the first of these, and hypotheses about what the target believes from the second.
FIRST_SCRIPTED_ID = 500_000
FIRST_SECOND_ORDER_ID = 1_000_000
# So that a value which equals the threshold on paper, such as 0.51, does not miss it in floating point.
_TOLERANCE = 1e-12
# Numbers, words and symbols, but not punctuation or a hyphen within a word.
_WORDING_TOKEN = re.compile(r"\d+\.\d+|\w+|!=|(?<![a-z])-|-(?![a-z])|[^\w\s.,;:!?'\"`\u2019\u201c\u201d-]")


@dataclass(eq=False, kw_only=True)
class Score:
    """The value rule of Hypothetical Minds: a moving average of rewards, which runs from -1 to 1."""

    alpha: float = 0.3
    threshold: float = 0.7
    value: float = 0.0

    @property
    def is_validated(self) -> bool:
        return self.value >= self.threshold - _TOLERANCE

    def update(self, is_right: bool) -> None:
        self.add_reward(1 if is_right else -1)

    def add_reward(self, reward: float) -> None:
        self.value += self.alpha * (reward - self.value)


@dataclass(eq=False)
class Hypothesis(Score):
    """A sentence about how a seat plays, with its score."""

    id: int
    text: str

    def row(self, seat: int | None, target: int, number: int, move: Action | None, is_right: bool) -> HypothesisRow:
        """Return its row of `hypotheses` for the round `number`. `move` is its prediction, if it made one."""
        depth = 2 if self.id >= FIRST_SECOND_ORDER_ID else 1
        scored = (None if move is None else str(move), is_right, self.value, self.is_validated)
        return HypothesisRow(seat, target, number, self.id, self.text, *scored, depth=depth)


def _rank(hypothesis: Hypothesis) -> tuple[float, int]:
    """Sort key that puts the highest value first, and the older of two equals."""
    return -hypothesis.value, hypothesis.id


class HypothesisPool:
    """The hypotheses that a model has written about one agent."""

    def __init__(self, alpha: float, threshold: float, first_id: int = 0) -> None:
        self.newest: Hypothesis | None = None
        self.validated: Hypothesis | None = None
        self.ids = itertools.count(first_id)
        self._new = partial(Hypothesis, alpha=alpha, threshold=threshold)
        self._by_wording: dict[tuple[str, ...], Hypothesis] = {}
        # Kept in order, so that a round costs the same however many hypotheses have piled up.
        self._ranked: list[Hypothesis] = []

    def add(self, text: str) -> Hypothesis:
        """Add a hypothesis as the newest. One that is only restated keeps its value.

        Only case, spacing and punctuation are ignored, since "F after J" and "J after F" differ by little.
        """
        wording = tuple(_WORDING_TOKEN.findall(text.casefold()))
        if wording not in self._by_wording:
            self._by_wording[wording] = self._new(next(self.ids), text)
            bisect.insort(self._ranked, self._by_wording[wording], key=_rank)
        self.newest = self._by_wording[wording]
        return self.newest

    def clear(self) -> None:
        self.newest = self.validated = None
        self._by_wording, self._ranked = {}, []

    def promising(self, top_k: int) -> list[Hypothesis]:
        return [hypothesis for hypothesis in self._ranked[:top_k] if hypothesis.value > 0]

    def to_test(self, top_k: int, lead: str) -> list[Hypothesis]:
        """Return the hypotheses that should predict the next move, with the leading one first."""
        if self.validated:
            return [self.validated]
        if not self.newest:
            return []
        older = [each for each in self._ranked[: top_k + 1] if each is not self.newest][:top_k]
        return [self.newest, *older] if lead == "newest" else sorted([self.newest, *older], key=_rank)

    def update(self, rewards: Mapping[Hypothesis, float]) -> None:
        """Move each value toward its reward. Only a hypothesis that was just tested can be validated."""
        for hypothesis, reward in rewards.items():
            del self._ranked[bisect.bisect_left(self._ranked, _rank(hypothesis), key=_rank)]
            hypothesis.add_reward(reward)
            bisect.insort(self._ranked, hypothesis, key=_rank)
        if rewards:
            self.validated = min((each for each in rewards if each.is_validated), key=_rank, default=None)
