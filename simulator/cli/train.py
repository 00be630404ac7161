"""`mindmeet train`."""

import json
import shlex
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Group, Parameter

from actors.base.errors import InputError
from simulator.cli.shared_flags import NO_FLAGS, NO_OPTIONS, DryRun, RunOptions, StudyFlags, Target, typed_settings
from simulator.ui.defaults import GRPO_GAMES, GRPO_SAMPLES, GRPO_STEPS, TRAINING_EPISODES
from simulator.ui.flags import flag

_GUIDANCE = Parameter(group=Group("The search for guidance, without --seat", sort_key=2))
_ADAPTER = Parameter(group=Group("Training an adapter, which needs the extra `train`", sort_key=3))


def train(
    target: Target,
    /,
    *,
    flags: StudyFlags = NO_FLAGS,
    moderator: Annotated[str | None, flag("SPEC", once=True)] = None,
    out: Annotated[str | None, flag("DIR")] = None,
    dry_run: DryRun = False,
    episodes: Annotated[int, flag("N"), _GUIDANCE] = TRAINING_EPISODES,
    coach: Annotated[str | None, flag("SPEC"), _GUIDANCE] = None,
    seat: Annotated[str | None, flag("SEAT", once=True), _ADAPTER] = None,
    reward: Annotated[str | None, flag("MEASURE"), _ADAPTER] = None,
    penalty: Annotated[float | None, flag("NUMBER"), _ADAPTER] = None,
    steps: Annotated[int, flag("N"), _ADAPTER] = GRPO_STEPS,
    games: Annotated[int, flag("N"), _ADAPTER] = GRPO_GAMES,
    samples: Annotated[int, flag("N"), _ADAPTER] = GRPO_SAMPLES,
    grpo: Annotated[Sequence[str], flag("KEY=VALUE"), _ADAPTER] = (),
    lora: Annotated[Sequence[str], flag("KEY=VALUE"), _ADAPTER] = (),
    options: RunOptions = NO_OPTIONS,
) -> None:
    """Train a seat's weights with GRPO, or search for better instructions for the llm moderator.

    With --seat, each game has a fresh seed, unless --seeds gives some to go round.

    Args:
        moderator: The moderator, as for `run`.
        out: By default runs/train-NAME, with the seat added. A rerun resumes it.
        episodes: The most that the search may play.
        coach: The rewriting model, if not the moderator's.
        seat: Train a LoRA adapter for this seat's model: a number, moderator, or for self-play 0,1 or all.
        reward: A measure's name, or FILE.py:function. By default the seat's payoff, and U* for the moderator.
        penalty: The reward for an unusable reply. By default below the worst honest one.
        steps: Updates of the weights in all. Raise it to train a folder further.
        games: Games in a step.
        samples: Episodes of each game, which are compared with each other.
        grpo: A field of TRL's GRPOConfig, such as learning_rate=1e-5 or use_vllm=true.
        lora: A field of PEFT's LoraConfig, such as r=16.
    """
    from simulator.ui.paths import expand_user, run_folder
    from simulator.workflows.training.adapter import AdapterOptions, AdapterTraining
    from simulator.workflows.training.train import check_one_kind, estimate_train, train

    study = flags.study(target, moderator)
    if reward and ".py:" in reward:  # A study's paths start at its file, and typed ones do not.
        reward = str(expand_user(reward).absolute())
    tables = _fields("--grpo", grpo), _fields("--lora", lora)
    asked = AdapterOptions(_seats(seat), reward, penalty, steps, games, samples, *tables)
    check_one_kind(asked, episodes, coach)
    path = run_folder(
        out or None, "-".join(filter(None, ["train", Path(target).stem, seat and seat.replace(",", "+")]))
    )
    if seat is None:
        workflow = estimate_train if dry_run else train
        print(workflow(study, path, episodes=episodes, coach=coach, **vars(options)))
        return
    training = AdapterTraining(study, path, asked, options)
    shown = training.estimate() if dry_run else training.run()
    if not training.is_main:
        return
    print(shown)
    if not dry_run:
        seeds, measure = training.held_out_seeds, ["--measure", reward] if reward and ".py:" in reward else []
        words = [target, *_run_flags(flags, moderator, training.held_out_axes()), *measure]
        words += ["--seeds", f"{seeds[0]}..{seeds[-1]}", "--out", str(path / "held-out")]
        print(f"\nPlay its checkpoints on seeds that it never saw:\n  mindmeet run {shlex.join(words)}")


def _seats(typed: str | None) -> object:
    if typed is None:
        return None
    seats = [int(each) if each.isdecimal() else each for each in typed.lower().replace(" ", "").split(",")]
    return seats if len(seats) > 1 else seats[0]


def _fields(name: str, assignments: Sequence[str]) -> dict[str, Any]:
    """Read each value as JSON, or else as text."""
    fields = {}
    for assignment in assignments:
        key, equals, text = map(str.strip, assignment.partition("="))
        if not equals:
            raise InputError(f"{name} takes KEY=VALUE, not {assignment!r}.")
        try:
            fields[key] = json.loads({"True": "true", "False": "false", "None": "null"}.get(text, text))
        except ValueError:
            fields[key] = text
    return fields


def _run_flags(flags: StudyFlags, moderator: str | None, axes: Mapping[str, Sequence[Any]]) -> Iterator[str]:
    """Yield the flags that were typed, as the axes of the held-out study change them."""
    seats = zip(*axes.get("players", ()), strict=True)
    for player in [",".join(dict.fromkeys(each.reference for each in seat)) for seat in seats] or flags.player:
        yield from ("--player", player)
    if moderator := ",".join(each.reference for each in axes.get("moderator", ())) or moderator:
        yield from ("--moderator", moderator)
    adapters = {key: ",".join(paths) for key, paths in axes.items() if key.endswith(".adapter")}
    for key, text in (typed_settings(flags.set, flags.model, flags.base_url) | adapters).items():
        yield from ("--model", text) if key == "model" else ("--set", f"{key}={text}")
