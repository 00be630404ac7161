"""Searches for a moderator's guidance with GEPA (Agrawal et al., arXiv 2507.19457), through its library."""

import itertools
from collections.abc import Mapping, Sequence
from statistics import fmean
from types import SimpleNamespace
from typing import Any

from gepa.api import optimize
from gepa.core.adapter import EvaluationBatch

from actors.base.errors import InputError
from simulator.analysis.reading.episode import Episode
from simulator.report.episodes.transcript import transcript
from simulator.ui.terminal import log
from simulator.workflows.training.trainer import MINIBATCH_SIZE, Trainer, TrainingGame, size

_RECORD_CHARACTERS = 3000
_END_CHARACTERS = 600
_Dataset = Mapping[str, Sequence[Mapping[str, Any]]]


class _SearchStopped(BaseException):
    """Carries an error past GEPA, which would take an Exception for a failed proposal and go on."""

    def __init__(self, error: Exception) -> None:
        self.error = error


class Search:
    """The adapter through which GEPA plays games and asks for rewrites. It counts both."""

    def __init__(self, trainer: Trainer) -> None:
        self._trainer, self._has_spoken = trainer, False
        self.played = self.failed = self.proposed = self.unusable = 0

    def run(self) -> tuple[str, float, float]:
        """Return the best guidance, its mean score on the validation games, and the score of none."""
        trainer = self._trainer
        adapter: Any = self
        try:
            result: Any = optimize(
                {"guidance": ""},
                trainer.games.training,
                trainer.games.validation,
                adapter=adapter,
                reflection_minibatch_size=MINIBATCH_SIZE,
                stop_callbacks=lambda gepa_state: not self._has_room_for_a_step(),
                logger=SimpleNamespace(log=lambda message: None),
                track_best_outputs=False,
            )
        except _SearchStopped as stop:
            raise stop.error from None
        scores = result.val_aggregate_scores
        best = scores.index(max(scores))  # A tie goes to the earlier candidate.
        return result.candidates[best]["guidance"], scores[best], scores[0]

    def _has_room_for_a_step(self) -> bool:
        return self.played + self._trainer.step_size <= self._trainer.episodes and self._trainer.can_afford_a_step()

    def evaluate(
        self, batch: list[TrainingGame], candidate: dict[str, str], capture_traces: bool = False
    ) -> EvaluationBatch[Any, None]:
        try:
            played = self._trainer.play(candidate["guidance"], batch, self._trainer.search_folder)
        except Exception as error:
            raise _SearchStopped(error) from None
        episodes = list(itertools.chain.from_iterable(played))
        errors = [episode.error for episode in episodes if episode.error]
        self.played += size(batch)
        self.failed += len(errors)
        if self.failed == self.played:
            raise InputError(f"every episode under the llm moderator failed, as in: {errors[0]}")
        self._has_spoken |= any(row.role == "moderator" for episode in episodes for row in episode.messages)
        if not self._has_spoken:
            raise InputError(
                "the moderator said nothing in these games, so no guidance could matter. Give it turns to talk."
            )
        scores = [fmean(map(_score, of_game)) for of_game in played]
        if self._trainer.session.options.progress:
            log.info(f"{self.played:,} episodes, {self.proposed} proposals: {fmean(scores):.2f} on {len(batch)} games")
        worst = [min(of_game, key=_score) for of_game in played]
        return EvaluationBatch([None] * len(batch), scores, worst if capture_traces else None)

    def make_reflective_dataset(
        self, candidate: dict[str, str], batch: EvaluationBatch[Any, None], components: list[str]
    ) -> _Dataset:
        episodes = batch.trajectories or []
        return {"guidance": [{"score": _score(each), "record": _episode_summary(each)} for each in episodes]}

    def propose_new_texts(self, candidate: dict[str, str], dataset: _Dataset, components: list[str]) -> dict[str, str]:
        self.proposed += 1
        records = [(entry["score"], entry["record"]) for entry in dataset["guidance"]]
        try:
            guidance = self._trainer.reflect(candidate["guidance"], records, self.proposed)
        except Exception as error:
            raise _SearchStopped(error) from None
        self.unusable += guidance is None
        return {"guidance": guidance or candidate["guidance"]}


def normalised_u_star(episode: Episode) -> float | None:
    if episode.status != "ok":
        return None
    return float((episode.u_star - episode.u_star_worst) / (episode.u_star_best - episode.u_star_worst))


def _score(episode: Episode) -> float:
    """A failed episode scores 0, so that causing failures cannot win."""
    return normalised_u_star(episode) or 0.0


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
