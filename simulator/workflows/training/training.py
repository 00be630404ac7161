"""Improves a moderator's guidance, and tests the result on games that it never saw."""

import textwrap
from dataclasses import dataclass, field
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.compute as pc

from actors.base.errors import InputError
from actors.base.type_checks import type_checked
from simulator.analysis.effects import Effect, with_evidence, with_verdicts
from simulator.analysis.frame import Floats
from simulator.analysis.gate import bounded_estimate
from simulator.analysis.ranges import NEGLIGIBLE
from simulator.analysis.reading.run_data import open_folders
from simulator.report import wording
from simulator.runtime.launch import check_limits, check_runnable
from simulator.runtime.options import Options, options_from
from simulator.store import parts
from simulator.study.grid import Flags
from simulator.study.loading.components import write_guidance
from simulator.study.study import Study
from simulator.ui.paths import expand_user
from simulator.ui.terminal import log, printable
from simulator.workflows.running import results_or_raise
from simulator.workflows.training.reflection import Reflection
from simulator.workflows.training.runner import TrainingRunner, TrainingStopped
from simulator.workflows.training.search import SearchResult, episodes_per_step, normalised_u_star, search, size
from simulator.workflows.training.splits import Split, split

EPISODES = 500
# Episodes differ in cost, so this much more than their mean is kept back for each.
_COST_MARGIN = 1.25


@dataclass(frozen=True)
class Training:
    """The result of `train`. Print it for a summary.

    Attributes:
        path: The `moderator.toml` that was written. Give it as a study's moderator.
        guidance: The best guidance found, or "" if none beat the `llm` moderator on the validation games.
        gain: The gain in normalised U* over the `llm` moderator on the test games, or None without guidance.
        low: The lower end of the gain's 95% interval.
        high: The upper end of that interval.
        verdict: The test's verdict, such as "higher" or "lower". It is "null" without guidance.
    """

    path: Path
    guidance: str
    gain: float | None
    low: float | None
    high: float | None
    verdict: str
    _text: str = field(default="", repr=False, compare=False)

    def __str__(self) -> str:
        return self._text


@type_checked
def train(
    study: Study, out: str | PathLike[str], *, episodes: int = EPISODES, coach: str | None = None, **options: Any
) -> Training:
    """Search for guidance that improves the `llm` moderator, test it on unseen games, and write it to a file.

    Args:
        study: The games and players. It must have talk, and no moderator but `llm`.
        out: The folder for the episodes and `moderator.toml`. Training into it again resumes.
        episodes: The most episodes that the search may play. The test's are extra.
        coach: The model that rewrites the guidance. By default, the moderator's.
        **options: The options of `run`.

    Returns:
        The guidance, and its gain on the test games.

    Raises:
        InputError: If the study cannot be trained on, or the search gives nothing usable.
        RunStopped: If episodes are left unfinished.

    Example:
        ```python
        training = train(Study(scenario="stories", model="openai/gpt-6-luna"), "runs/coached", budget=5)
        print(training.gain, training.path)
        ```
    """
    return train_with(study, Flags(), expand_user(out), episodes, coach, options_from(options))


def prepare_training(
    study: Study, flags: Flags, out: Path, episodes: int, coach: str | None, options: Options
) -> tuple[TrainingRunner, Split]:
    """Check that a study can be trained on, and return its runner and its split. Nothing is played."""
    if study.moderator not in (None, "llm") or any("moderator" in table for table in (study.sweep, *study.arms)):
        raise InputError("training supplies the moderator. Remove it from the study.")
    trials = TrainingRunner(study, flags, coach, out, options)
    if not all(arm.scenario_config.factory.build().traits().has_talk for arm in trials.start.arms):
        raise InputError("this study has no talk, so no guidance could matter. Set talk_rounds.")
    games = split(trials.start)
    least = size(games.validation) + episodes_per_step(games)
    if type(episodes) is not int or episodes < least:
        raise InputError(
            f"one step of the search may take {least:,} episodes here, so give at least as many, not {episodes!r}."
        )
    check_limits(trials.models, options)
    return trials, games


def train_with(study: Study, flags: Flags, out: Path, episodes: int, coach: str | None, options: Options) -> Training:
    trials, games = prepare_training(study, flags, out, episodes, coach, options)
    check_runnable(trials.start.arms, options)
    for config in trials.models:
        if not config.has_weights:
            config.check_access()
    for warning in trials.start.warnings:
        log.warning(warning)

    def can_afford(step: int) -> bool:
        ahead = _COST_MARGIN * trials.mean_cost * (step + 2 * size(games.test))
        return options.budget is None or trials.cost + ahead <= options.budget

    try:
        with trials.runtime.with_cluster(options):
            found = search(trials, games, episodes, can_afford, options.progress)
            _check_search_result(found, out)
            effect = _test_guidance(trials, games, found.guidance, out) if found.guidance else None
    except TrainingStopped as stop:
        results_or_raise(stop.outcome)
        raise
    counts = f"{len(games.training)} training, {len(games.validation)} validation and {len(games.test)} test games"
    notes = [f"{wording.counted(found.proposed, 'rewrite')} of the guidance tried, with {counts}."]
    if found.failed or found.unusable:
        notes += [
            f"{found.failed:,} of the {found.played:,} episodes failed and scored 0; {found.unusable} "
            "rewrites were unusable."
        ]
    if effect:
        notes += [
            f"On the validation games, which chose it, it scored {found.score:.2f} against {found.baseline_score:.2f}.",
            _verdict(effect),
        ]
    else:
        notes += ["No gain: none beat the llm moderator on the validation games, so there was nothing to test."]
    if not found.proposed and not can_afford(episodes_per_step(games)):
        notes += ["The budget left no room to search and then test. Raise it, and run again."]
    path = out / "moderator.toml"
    write_guidance(path, found.guidance, ["Model-written guidance, from `mindmeet train`.", *notes])
    if found.guidance:
        notes.append(f"Guidance: {found.guidance}")
    text = "\n".join(textwrap.fill(line, 110) for line in notes)
    figures = (effect.difference, effect.low, effect.high, effect.verdict) if effect else (None, None, None, "null")
    return Training(path, found.guidance, *figures, printable(f"{text}\nUse it with --moderator {path}"))


def _check_search_result(found: SearchResult, out: Path) -> None:
    """Raise InputError if the search is shorter than the stored one, or had no usable rewrite.

    Neither shows that there is no gain, and neither may replace a moderator that was found before.
    """
    stored = parts.read(out / "search", "episodes", ["seed"], pc.field("scenario") == Reflection.__name__)
    if (earlier := pc.max(stored["seed"]).as_py() or 0) > found.proposed:
        raise InputError(
            f"{out} holds a search of {earlier} rewrites, and these limits allow {found.proposed}. "
            "Raise the episodes or the budget, or choose another folder."
        )
    if found.proposed and found.unusable == found.proposed:
        raise InputError(
            f"none of the coach's {found.proposed} replies was usable. Name another coach, or raise model.max_tokens."
        )


def _test_guidance(trials: TrainingRunner, games: Split, guidance: str, out: Path) -> Effect:
    """Compare the guidance with none on the test games. Whole games are resampled: the claim is about unseen ones."""

    played = {text: list(chain(*trials.play(text, games.test, "test"))) for text in ("", guidance)}
    frame = open_folders([out / "test"]).frame
    doubtful = set(frame.episodes["episode"].filter(frame.missing.doubtful).to_pylist())

    def scores(text: str) -> tuple[Floats, Floats, Floats]:
        """Return each episode's score, with the least and the most that it could have been."""
        values = np.array([normalised_u_star(episode) for episode in played[text]], float)
        is_doubtful = [episode.episode in doubtful for episode in played[text]]
        return values, np.where(is_doubtful, 0, values), np.where(is_doubtful, 1, values)

    (baseline, floor, ceiling), (trained, least, most) = scores(""), scores(guidance)
    units = np.repeat(np.arange(len(games.test)), [len(game.episodes) for game in games.test])
    evidence = bounded_estimate(trained - baseline, least - ceiling, most - floor, units)._replace(unit="game")
    failed, control_failed = (int(np.isnan(side).sum()) for side in (trained, baseline))
    named = Effect(
        {}, "trained", "llm", 0, failed, control_failed, ties=int((trained == baseline).sum()), margin=NEGLIGIBLE
    )
    return with_verdicts([with_evidence(named, trained, baseline, evidence, (-1, 1))])[0]


def _verdict(effect: Effect) -> str:
    finding = {"higher": "a gain", "lower": "a loss"}.get(effect.verdict)
    finding = finding or f"no gain is shown ({wording.verdict(effect._replace(needed=None))})"
    text = (
        f"On {wording.counted(effect.units, 'test game')} that it never saw, normalised U* changed by "
        f"{wording.format_number(effect.difference, True)} "
        f"(95% interval {wording.format_interval(effect.low, effect.high, True)}) "
        f"from the llm moderator's: {finding}."
    )
    if effect.failed + effect.control_failed:
        text += (
            f" {effect.failed} of its episodes and {effect.control_failed} of llm's failed, which could put the change "
            f"anywhere from {wording.format_interval(effect.least, effect.most, True)}."
        )
    return text
