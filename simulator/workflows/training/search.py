"""Searches for a moderator's guidance with GEPA (Agrawal et al., arXiv 2507.19457), through its library."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from statistics import fmean
from types import SimpleNamespace
from typing import Any, NamedTuple

from gepa.api import optimize
from gepa.core.adapter import EvaluationBatch

from actors.base.errors import InputError
from simulator.analysis.reading.episode import Episode
from simulator.report.episodes.transcript import transcript
from simulator.ui.terminal import log
from simulator.workflows.training.runner import TrainingRunner
from simulator.workflows.training.splits import Split, TrainingGame

_MINIBATCH_SIZE = 3
_RECORD_CHARACTERS = 3000
_END_CHARACTERS = 600


class SearchResult(NamedTuple):
    guidance: str
    proposed: int
    unusable: int
    played: int
    failed: int
    # Mean scores on the validation games.
    score: float
    baseline_score: float


def normalised_u_star(episode: Episode) -> float | None:
    if episode.status != "ok":
        return None
    return float((episode.u_star - episode.u_star_worst) / (episode.u_star_best - episode.u_star_worst))


def search(
    trials: TrainingRunner, games: Split, episodes: int, can_afford: Callable[[int], bool], show_progress: bool
) -> SearchResult:
    """Search for the best guidance. A step starts only if its most episodes fit both `episodes` and the budget."""
    trials.require_budget(episodes + 2 * size(games.test))
    adapter, step = _Adapter(trials, show_progress), episodes_per_step(games)
    result: Any = optimize(
        {"guidance": ""},
        games.training,
        games.validation,
        adapter=adapter,
        reflection_minibatch_size=_MINIBATCH_SIZE,
        stop_callbacks=lambda gepa_state: adapter.episodes + step > episodes or not can_afford(step),
        logger=SimpleNamespace(log=lambda message: None),
        track_best_outputs=False,
    )
    scores = result.val_aggregate_scores
    best = scores.index(max(scores))  # A tie goes to the earlier candidate.
    guidance = result.candidates[best]["guidance"]
    return SearchResult(
        guidance, adapter.proposed, adapter.unusable, adapter.episodes, adapter.failed, scores[best], scores[0]
    )


def episodes_per_step(games: Split) -> int:
    return 2 * _MINIBATCH_SIZE * max(len(game.episodes) for game in games.training) + size(games.validation)


def size(games: Sequence[TrainingGame]) -> int:
    return sum(len(game.episodes) for game in games)


class _Adapter:
    """The interface through which GEPA plays games and asks for rewrites."""

    def __init__(self, trials: TrainingRunner, show_progress: bool) -> None:
        self._trials, self._show_progress = trials, show_progress
        self.episodes = self.failed = self.proposed = self.unusable = 0
        self._has_spoken = False
        self.propose_new_texts: Any = self._propose

    def evaluate(
        self, batch: list[TrainingGame], candidate: dict[str, str], capture_traces: bool = False
    ) -> EvaluationBatch[Any, None]:
        """Score guidance on some games. A failed episode scores 0, so that causing failures cannot win."""
        played = self._trials.play(candidate["guidance"], batch, "search")
        scores = [fmean(normalised_u_star(episode) or 0 for episode in episodes) for episodes in played]
        self.episodes += size(batch)
        all_episodes = list(itertools.chain.from_iterable(played))
        errors = [episode.error for episode in all_episodes if episode.error]
        self.failed += len(errors)
        if self.failed == self.episodes:
            raise InputError(f"every episode under the llm moderator failed, as in: {errors[0]}")
        self._has_spoken |= any(m.role == "moderator" for episode in all_episodes for m in episode.messages)
        if not self._has_spoken:
            raise InputError(
                "the moderator said nothing in these games, so no guidance could matter. Give it turns to talk."
            )
        if self._show_progress:
            log.info(
                f"{self.episodes:,} episodes, {self.proposed} proposals: {fmean(scores):.2f} on {len(batch)} games"
            )
        worst = [min(episodes, key=lambda episode: normalised_u_star(episode) or 0) for episodes in played]
        return EvaluationBatch([None] * len(batch), scores, worst if capture_traces else None)

    def make_reflective_dataset(
        self, candidate: dict[str, str], eval_batch: EvaluationBatch[Any, None], components_to_update: list[str]
    ) -> Mapping[str, Sequence[Mapping[str, Any]]]:
        episodes = eval_batch.trajectories or []
        return {"guidance": [{"score": normalised_u_star(e) or 0.0, "record": _episode_summary(e)} for e in episodes]}

    def _propose(
        self, candidate: dict[str, str], dataset: Mapping[str, Sequence[Mapping[str, Any]]], components: list[str]
    ) -> dict[str, str]:
        self.proposed += 1
        records = [(entry["score"], entry["record"]) for entry in dataset["guidance"]]
        guidance = self._trials.reflect(candidate["guidance"], records, self.proposed)
        if guidance is None:
            self.unusable += 1
        return {"guidance": guidance or candidate["guidance"]}


def _episode_summary(episode: Episode) -> str:
    """Return what the moderator was told, the talk and the moves. A long game keeps its start and its end."""
    prompt = next((call.prompt for call in episode.calls if call.role == "moderator"), "")
    lines = itertools.chain(
        prompt.partition("\n\n[user]")[0].split("\n\n")[1:],
        transcript(episode, 10**6, with_thoughts=False).splitlines()[1:],
    )
    text = " ".join(" ".join(line for line in lines if not line.startswith("  Game (")).split())
    if len(text) <= _RECORD_CHARACTERS:
        return text
    return f"{text[: _RECORD_CHARACTERS - _END_CHARACTERS]} [...] {text[-_END_CHARACTERS:]}"
