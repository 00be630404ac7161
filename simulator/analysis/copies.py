"""Finds episodes that are copies of one game, and so are one piece of evidence however many seeds played it."""

from collections import Counter, defaultdict
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pyarrow.compute as pc

from actors.models.config import PERSON
from simulator.analysis.intervals import Flags, Ints
from simulator.analysis.row_digests import Digests, call_digests, calls_of, digests, text_digest
from simulator.study.loading.components import catalogue_of, registered

if TYPE_CHECKING:
    from simulator.analysis.frame import Frame

_QUESTION = ("seat", "purpose", "round", "target", "hypothesis", "turn", "reask")
# Even a server that does not sample changes a reply now and then, as its batches differ.
_MOST_JITTER = 0.02
_ZERO = ("0", "0.0")
# A model's name, and its temperature as stored.
_Sampler = tuple[str, str]


class Copies:
    def __init__(self, frame: "Frame") -> None:
        self._frame = frame

    @cached_property
    def original(self) -> Ints:
        """For each episode, the first of its condition with the same prompts, or itself.

        Episodes of a model that samples may agree by chance, and are independent all the same. So only those count
        whose models are at temperature 0, or are seen to give the same reply whenever a prompt comes again.
        """
        frame = self._frame
        if not len(frame.calls):
            return np.arange(len(frame))
        # A move that is drawn from a model's probabilities is sampled, whatever the reply.
        drawn = frame.read("moves", ["episode", "outside_mass"]).filter(pc.field("outside_mass").is_valid())
        wanted = frame.ok & self._has_calls & ~frame.has_rows_in(drawn)
        replies = call_digests(frame, np.flatnonzero(wanted), [*_QUESTION, "reply"])
        first = self._first_alike(replies, wanted)
        settings = (item for arm in frame.arms for item in arm.settings.items())
        is_cold = any(key.endswith("model.temperature") and value in _ZERO for key, value in settings)
        if not is_cold and (first == np.arange(len(frame))).all():  # The usual case, in which no prompt need be read.
            return first
        prompts, is_sampled = self._read_prompts(wanted)
        # Where nothing is sampled, replies that differ and change no later prompt are only the server's jitter.
        return self._first_alike(prompts, wanted & ~is_sampled)

    def are_one_game(self, episodes: Ints) -> bool:
        """Whether a user's player, with no model, went through one and the same game in every seed.

        It may be replaying a log. A registered bot stands for nothing but itself, so what it always does is exact.
        """
        frame = self._frame
        episodes = np.unique(episodes[frame.ok[episodes]])
        _, firsts, at = np.unique(frame.condition[episodes], return_index=True, return_inverse=True)
        if len(firsts) == len(episodes) or self._has_calls[episodes].any():
            return False
        players = {name for arm in np.unique(frame.arm[episodes]) for name in frame.arms[arm].players}
        if all(name in registered("player") or catalogue_of("player", name) for name in players):
            return False
        payoffs, originals = frame.episodes["payoffs"], episodes[firsts][at]
        if not payoffs.take(episodes).equals(payoffs.take(originals)):
            return False
        return bool((self._plays[episodes] == self._plays[originals]).all())

    def count(self, episodes: Ints) -> int:
        """Count the episodes that repeat another of these."""
        episodes = np.unique(episodes[self._frame.ok[episodes]])
        games = self._frame.condition if self.are_one_game(episodes) else self.original
        return len(episodes) - len(np.unique(games[episodes]))

    @cached_property
    def _has_calls(self) -> Flags:
        return self._frame.has_rows_in(self._frame.calls)

    @cached_property
    def _plays(self) -> Digests:
        """Digest what was done, by its meaning: labels and the order of speaking turn with the seed."""
        frame, moved = self._frame, ("round", "seat", "action", "amount")
        moves = digests(frame, frame.read("moves", ["episode", *moved]), moved)
        return moves + digests(frame, frame.measure_rows(), ("round", "seat", "name", "value"))

    def _read_prompts(self, wanted: Flags) -> tuple[Digests, Flags]:
        """Return a digest of each episode's prompts, and whether a model that samples took part in it."""
        frame = self._frame
        prompts = np.zeros(len(frame), np.uint64)
        answers: dict[_Sampler, Counter[tuple[int, int]]] = defaultdict(Counter)
        played: dict[_Sampler, set[int]] = defaultdict(set)
        columns = ["spec", "prompt", "reply", "thinking", "stop_reason", *_QUESTION]
        for episode, spec, prompt, reply, thinking, stop_reason, *question in calls_of(
            frame, np.flatnonzero(wanted), columns
        ):
            asked, place = text_digest(prompt or ""), "moderator" if question[0] is None else f"seat{question[0]}"
            prompts[episode] ^= np.uint64(text_digest(repr((asked, question))))
            sampler = spec, frame.arms[frame.arm[episode]].settings.get(f"{place}.model.temperature", "")
            played[sampler].add(episode)
            if stop_reason == "stop":
                answers[sampler][asked, text_digest(f"{thinking}{reply}")] += 1
        is_sampled = np.zeros(len(frame), bool)
        for (spec, temperature), episodes in played.items():
            if spec == PERSON or (temperature not in _ZERO and _varies(answers[spec, temperature])):
                is_sampled[list(episodes)] = True
        return prompts, is_sampled

    def _first_alike(self, keys: Digests, wanted: Flags) -> Ints:
        found, chosen = np.arange(len(keys)), np.flatnonzero(wanted)
        keys = keys[chosen] + self._frame.condition[chosen].astype(np.uint64)
        _, firsts, at = np.unique(keys, return_index=True, return_inverse=True)
        found[chosen] = chosen[firsts][at]
        return found


def _varies(answers: Counter[tuple[int, int]]) -> bool:
    """Whether a prompt that came again got other replies than its commonest, given counts by prompt and reply."""
    commonest = Counter[int]()
    for (prompt, _), count in answers.items():
        commonest[prompt] = max(commonest[prompt], count)
    return answers.total() - commonest.total() > _MOST_JITTER * (answers.total() - len(commonest))
