"""`train`. It hands a seat's weights on, or else improves a moderator's guidance and tests that on unseen games."""

import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias, overload

import numpy as np
import pyarrow.compute as pc

from actors.base.errors import InputError
from actors.base.type_checks import type_checked
from simulator.analysis.effects import Effect, with_evidence, with_verdicts
from simulator.analysis.frame import Floats, Frame
from simulator.analysis.gate import bounded_estimate
from simulator.analysis.missing import doubtful_episodes
from simulator.analysis.ranges import NEGLIGIBLE
from simulator.analysis.reading.run_data import open_folders
from simulator.report import wording
from simulator.runtime.options import options_from
from simulator.store import parts
from simulator.study.loading.components import write_guidance
from simulator.study.plan import Measure
from simulator.study.study import Study
from simulator.ui.defaults import GRPO_GAMES, GRPO_SAMPLES, GRPO_STEPS, TRAINING_EPISODES
from simulator.ui.paths import expand_user, run_folder
from simulator.ui.terminal import log, printable
from simulator.workflows.training.adapter import AdapterOptions, AdapterTraining, TrainedAdapter
from simulator.workflows.training.search import Search, normalised_u_star
from simulator.workflows.training.trainer import Reflection, Trainer

Seats: TypeAlias = int | str | Sequence[int | str]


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


@overload
def train(study: Study, out: str | PathLike[str], *, seat: None = None, **others: Any) -> Training: ...
@overload
def train(study: Study, out: str | PathLike[str], *, seat: Seats, **others: Any) -> TrainedAdapter: ...
@type_checked
def train(
    study: Study,
    out: str | PathLike[str],
    *,
    episodes: int = TRAINING_EPISODES,
    coach: str | None = None,
    seat: Seats | None = None,
    reward: str | Measure | None = None,
    penalty: float | None = None,
    steps: int = GRPO_STEPS,
    games: int = GRPO_GAMES,
    samples: int = GRPO_SAMPLES,
    grpo: Mapping[str, Any] | None = None,
    lora: Mapping[str, Any] | None = None,
    **options: Any,
) -> Training | TrainedAdapter:
    """Train a LoRA adapter for a `seat` with TRL's GRPO, which needs the extra `train`.

    Without a seat, search for guidance that improves the `llm` moderator, test it on unseen games, and write it to
    `moderator.toml`. That takes `episodes` and `coach`, and a study with talk and no moderator but `llm`.

    Args:
        study: The games and players. For an adapter each game has a fresh seed, unless it gives some to go round.
        out: The folder for the episodes and the result. Training into it again resumes.
        episodes: The most episodes that the search may play. The test's are extra.
        coach: The model that rewrites the guidance. By default, the moderator's.
        seat: Whose model is trained, from its `model.adapter` if it has one. It is given as to `text_env`.
        reward: As for `text_env`. By default the seat's payoff, and U* for the moderator.
        penalty: The reward for an unusable reply. By default it is below the worst honest one.
        steps: The updates of the weights in all. Raise it to train a folder further.
        games: The games in a step.
        samples: The episodes of each game, which are compared with each other.
        grpo: Fields of TRL's `GRPOConfig`.
        lora: Fields of PEFT's `LoraConfig`.
        **options: The options of running, as in `Options`.

    Returns:
        The adapter and its learning curve, or the guidance and its gain on the test games.

    Raises:
        InputError: If the study cannot be trained on, `out` has other settings, or the search gives nothing usable.
        RunStopped: If episodes are left unfinished.

    Example:
        ```python
        training = train(Study(scenario="stories", model="openai/gpt-6-luna"), "runs/coached", budget=5)
        trained = train(Study(scenario="stag-hunt", players=["llm", "grim"]), "runs/hunter", seat=0, steps=20)
        print(run(trained.held_out, "runs/hunter/held-out"))
        ```
    """
    asked = AdapterOptions(seat, reward, penalty, steps, games, samples, grpo or {}, lora or {})
    check_one_kind(asked, episodes, coach)
    if seat is not None:
        return AdapterTraining(study, run_folder(out, ""), asked, options_from(options)).run()
    trainer = Trainer(study, expand_user(out), episodes, coach, options_from(options))
    for warning in trainer.start.warnings:
        log.warning(warning)
    trainer.session.check([trainer.start], trainer.times)
    with trainer.session:
        search = Search(trainer)
        guidance, score, baseline = search.run()
        _check_search(search, trainer.search_folder)
        effect = _test_guidance(trainer, guidance) if guidance else None
    counts = "{} training, {} validation and {} test games".format(*map(len, trainer.games))
    notes = [f"{wording.counted(search.proposed, 'rewrite')} of the guidance tried, with {counts}."]
    if search.failed or search.unusable:
        failures = f"{search.failed:,} of the {search.played:,} episodes failed and scored 0"
        notes.append(f"{failures}; {search.unusable} rewrites were unusable.")
    if effect:
        notes.append(f"On the validation games, which chose it, it scored {score:.2f} against {baseline:.2f}.")
        notes.append(_verdict(effect))
    else:
        notes.append("No gain: none beat the llm moderator on the validation games, so there was nothing to test.")
    if not search.proposed and not trainer.can_afford_a_step():
        notes.append("The budget left no room to search and then test. Raise it, and run again.")
    notes += filter(None, [open_folders([trainer.search_folder]).notice])
    path = expand_user(out) / "moderator.toml"
    write_guidance(path, guidance, ["Model-written guidance, from `mindmeet train`.", *notes])
    if guidance:
        notes.append(f"Guidance: {guidance}")
    text = "\n".join(textwrap.fill(line, 110) for line in notes)
    figures = (effect.difference, effect.low, effect.high, effect.verdict) if effect else (None, None, None, "null")
    return Training(path, guidance, *figures, printable(f"{text}\nUse it with --moderator {path}"))


def check_one_kind(asked: AdapterOptions, episodes: int, coach: str | None) -> None:
    """Raise InputError for an argument that the chosen kind of training would ignore."""
    given = [name for name, default in vars(AdapterOptions()).items() if getattr(asked, name) != default]
    if asked.seat is None and given:
        raise InputError(f"{given[0]} is for training an adapter. Add --seat 0 or --seat moderator, or drop it.")
    if asked.seat is not None and (coach or episodes != TRAINING_EPISODES):
        raise InputError("episodes and coach are for the search for guidance. An adapter takes steps instead.")


def estimate_train(study: Study, out: Path, *, episodes: int, coach: str | None, **options: Any) -> str:
    """Return the size of a whole training, less the coach's calls. Nothing is played."""
    trainer = Trainer(study, out, episodes, coach, options_from(options))
    most, calls, cost = trainer.session.estimate([trainer.start], trainer.times)
    return f"At most {most:,} episodes, the test's included: about {calls:,} calls, {cost}."


def _check_search(search: Search, folder: Path) -> None:
    """Raise InputError if the search is shorter than the stored one, or had no usable rewrite.

    Neither shows that there is no gain, and neither may replace a moderator that was found before.
    """
    stored = parts.read(folder, "episodes", ["seed"], pc.field("scenario") == Reflection.__name__)
    if (earlier := pc.max(stored["seed"]).as_py() or 0) > search.proposed:
        raise InputError(
            f"{folder.parent} holds a search of {earlier} rewrites, and these limits allow "
            f"{search.proposed}. Raise the episodes or the budget, or choose another folder."
        )
    if search.proposed and search.unusable == search.proposed:
        raise InputError(
            f"none of the coach's {search.proposed} replies was usable. Name another coach, or raise model.max_tokens."
        )


def _test_guidance(trainer: Trainer, guidance: str) -> Effect:
    """Compare the guidance with none on the test games. Whole games are resampled: the claim is about unseen ones."""
    games = trainer.games.test
    played = {text: list(chain(*trainer.play(text, games, trainer.test_folder))) for text in ("", guidance)}
    frame = Frame(open_folders([trainer.test_folder]))
    doubtful = set(frame.episodes["episode"].filter(doubtful_episodes(frame)).to_pylist())

    def scores(text: str) -> tuple[Floats, Floats, Floats]:
        """Return each episode's score, with the least and the most that it could have been."""
        values = np.array([normalised_u_star(episode) for episode in played[text]], float)
        is_doubtful = [episode.episode in doubtful for episode in played[text]]
        return values, np.where(is_doubtful, 0, values), np.where(is_doubtful, 1, values)

    (baseline, floor, ceiling), (trained, least, most) = scores(""), scores(guidance)
    units = np.repeat(np.arange(len(games)), [len(game.episodes) for game in games])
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
            f" {effect.failed} of its episodes and {effect.control_failed} of llm's failed, which could put "
            f"the change anywhere from {wording.format_interval(effect.least, effect.most, True)}."
        )
    return text
