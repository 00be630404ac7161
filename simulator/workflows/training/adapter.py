"""Trains a LoRA adapter for a seat with TRL's GRPO. PyTorch is imported only once the study has been checked."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import msgspec

from actors.base.errors import InputError
from actors.models import practice_model, weights
from actors.models.adapters import NO_ADAPTER, PeftAdapter
from scenarios.libraries.library import Library
from simulator.report.wording import counted
from simulator.results import load
from simulator.runtime.options import Options
from simulator.study.arm import Arm, notice_for
from simulator.study.loading.fingerprint import code_fingerprint, digest
from simulator.study.plan import Plan, plan, plan_part
from simulator.study.policy_seats import PolicySeats
from simulator.study.study import Study, with_dotted_keys
from simulator.ui.defaults import GRPO_GAMES, GRPO_SAMPLES, GRPO_STEPS
from simulator.ui.flags import check_options, whole_number
from simulator.ui.terminal import figure, log, printable, wrapped
from simulator.workflows.rl_environments.policy_host import EnvStopped
from simulator.workflows.rl_environments.rewards import Rewards
from simulator.workflows.rl_environments.rollouts import seat_name
from simulator.workflows.rl_environments.text_env import text_env
from simulator.workflows.running import RunStopped
from simulator.workflows.session import Session
from simulator.workflows.training import adapter_record as record

if TYPE_CHECKING:
    from simulator.workflows.training.grpo import SeatTrainer

_TRL = Library("TRL", "trl", "train")
_POLICY_NAME = "in-training"
# Far from the seeds that studies play unasked, so that those are all held out.
_FRESH_SEEDS = range(1_000_000, 2**40)
_HELD_OUT_SEEDS = 40
_CHECKPOINTS_PLAYED = 3
# The fields of GRPOConfig that change how fast a training goes or what it keeps, and not what it learns.
_FREE_FIELDS = ("save_", "log", "hub_", "report_to", "run_name", "vllm_server_", "vllm_gpu_", "activation_")


@dataclass(frozen=True)
class AdapterOptions:
    """The arguments of `train` that are for an adapter."""

    seat: Any = None
    reward: Any = None
    penalty: Any = None
    steps: Annotated[int, whole_number(1, 100_000)] = GRPO_STEPS
    games: Annotated[int, whole_number(1, 4096)] = GRPO_GAMES
    samples: Annotated[int, whole_number(2, 1024)] = GRPO_SAMPLES
    grpo: Mapping[str, Any] = field(default_factory=dict)
    lora: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        check_options(self)


@dataclass(frozen=True)
class TrainedAdapter:
    """The result of `train` with a `seat`. Print it for the learning curve.

    Attributes:
        path: The final adapter's folder. Give it as `model.adapter`.
        checkpoints: The folders of the checkpoints that were kept, oldest first. Each is an adapter too.
        curve: A row for each step, as in `curve.csv`.
        compute: The seconds, CPU seconds, episodes and tokens that it took, over all resumes.
        held_out: A study whose arms are the untrained model, some checkpoints and the final adapter, on unseen seeds.
    """

    path: Path
    checkpoints: Sequence[Path]
    curve: Sequence[Mapping[str, Any]] = field(repr=False)
    compute: Mapping[str, float]
    held_out: Study = field(repr=False)
    _text: str = field(default="", repr=False, compare=False)

    def __str__(self) -> str:
        return self._text


class AdapterTraining:
    """Creating it checks everything that can be checked without the weights, and writes nothing."""

    def __init__(self, study: Study, out: Path, asked: AdapterOptions, options: Options) -> None:
        self._study, self._asked = study, asked
        self._options = dataclasses.replace(options, runtime="inline")
        self._plan = plan_part(study, PolicySeats(asked.seat, _POLICY_NAME))
        seat = self._plan.arms[0].policy_seats[0]
        self._stand_ins = _stand_ins(study, self._plan)
        ordinary = plan(_swept(study, self._stand_ins))
        self._model, self._adapter_key = _trained_model(ordinary, self._plan), _adapter_key(ordinary.arms[0], seat)
        self._seeds = _FRESH_SEEDS if study.seeds == 1 else self._plan.seeds
        unseen = 0 if study.seeds == 1 else max(self._seeds) + 1
        self.held_out_seeds = range(unseen, unseen + _HELD_OUT_SEEDS)
        rewards = Rewards(self._plan, asked.reward, asked.penalty, study.base_folder or Path.cwd())
        self._reward, self._functions = rewards.name(seat_name(seat)), rewards.functions

        for module in ("torch", "peft", "trl"):
            _TRL.module(module)
        from simulator.workflows.training import grpo_setup

        sizes = asked.steps, asked.games, asked.samples
        self._args = grpo_setup.grpo_config(self._model, out / record.CHECKPOINTS, *sizes, asked.grpo)
        self._lora = grpo_setup.lora_config(self._model, asked.lora)
        self._episodes = grpo_setup.games_played(self._args) * self._args.num_generations
        self.is_main = self._args.process_index == 0
        notice = notice_for(arm.settings for arm in ordinary.arms)
        self._folder = record.TrainingFolder(out, self._settings(ordinary), notice)
        self._session = Session(self._options, [out / record.ROLLOUTS], self._plan.arms)
        self._one_of_each = [dataclasses.replace(self._plan, seeds=self._seeds[:1], warnings=ordinary.warnings)]

    def _settings(self, ordinary: Plan) -> dict[str, Any]:
        """Return all that a resumed training must share with its start. More steps only continue it."""
        asked, args = self._asked, self._args
        return {
            "the trained seat": [seat_name(seat) for seat in self._plan.arms[0].policy_seats],
            **ordinary.arms[0].settings,
            "the digest of its games, agents, files and weights": digest([arm.condition for arm in ordinary.arms])[:16],
            "seeds": str(self._seeds),
            "reward": self._reward,
            "the digest of the reward's code": [digest(code_fingerprint(each))[:16] for each in self._functions],
            "penalty": asked.penalty,
            "samples": args.num_generations,
            "games": args.generation_batch_size // args.num_generations,
            "steps": None if args.lr_scheduler_type.startswith("constant") else asked.steps,
            "grpo": {name: value for name, value in asked.grpo.items() if not name.startswith(_FREE_FIELDS)},
            "lora": dict(asked.lora),
        }

    def estimate(self) -> str:
        steps, done = self._asked.steps, self._folder.record.step
        left = max(steps - done, 0)
        episodes, calls, cost = self._session.estimate(self._one_of_each, self._times * left / steps)
        return (
            f"{counted(left, 'step')} of GRPO on {self._reward} to go, of {steps:,}.\n"
            f"{episodes:,} episodes and about {calls:,} calls, the policy's included, {cost}.\n"
            "A dry run: no model was called, and nothing was written."
        )

    @property
    def _times(self) -> float:
        return float(self._episodes / len(self._plan.arms))

    def run(self) -> TrainedAdapter:
        if self._folder.record.step < self._asked.steps:
            self._train()
        if self.is_main:
            self._folder.publish(self._model.name)
        return self._result()

    def _train(self) -> None:
        from simulator.workflows.training.adapter_play import ChatPolicy, GroupPlay
        from simulator.workflows.training.grpo_setup import build_trainer

        asked, folder, done = self._asked, self._folder, self._folder.record.step
        if self.is_main:
            self._session.check(self._one_of_each, self._times)
        trainer = build_trainer(self._model, self._args, self._lora, self._complete_step)
        policy, start = ChatPolicy(self._model, trainer), str(folder.checkpoint(done)) if done else None
        trainer.accelerator.wait_for_everyone()
        if not self.is_main:
            trainer.train(start)
            return
        rollouts = folder.path / record.ROLLOUTS
        name = practice_model.IN_TRAINING if self._model.name == practice_model.NAME else _POLICY_NAME
        scoring = {"reward": asked.reward, "penalty": asked.penalty, "name": name, "out": rollouts}
        try:
            with text_env(self._study, asked.seat, **scoring, **vars(self._options)) as env:
                trainer.play = GroupPlay(env, policy, self._seeds, folder).play
                self._train_on_main(trainer, start)
        except EnvStopped as stop:
            raise RunStopped(f"after step {folder.record.step}, {stop}", load(rollouts)) from None

    def _train_on_main(self, trainer: "SeatTrainer", start: str | None) -> None:
        self._folder.save()
        self._note(f"training {self._model.spec} from step {self._folder.record.step}, on {self._args.device}")
        try:
            trainer.train(start)
        except KeyboardInterrupt:
            self._note(f"stopped after step {self._folder.record.step}. Running it again resumes it.")
            raise
        finally:  # A step that is lost has taken its compute too.
            self._folder.save()
            self._folder.draw()

    def _complete_step(self, step: int, keep: bool) -> None:
        before = self._folder.record.compute.seconds
        point = self._folder.complete_step(step, keep)
        seconds = self._folder.record.compute.seconds - before
        played = point and f"{self._reward} {figure(point.reward)}, {point.unusable} unusable, {point.failed} failed, "
        self._note(f"step {step}/{self._asked.steps}: {played or ''}{seconds:,.1f} s")
        if step == 1:
            try:
                PeftAdapter(self._folder.checkpoint(step))
            except InputError as error:
                log.warning(str(error))

    def _note(self, text: str) -> None:
        if self._options.progress:
            log.info(text)

    def held_out_axes(self, start: Path = Path()) -> dict[str, Sequence[Any]]:
        """Return what the held-out study sweeps: the untrained model, a few checkpoints and the final adapter."""
        earlier = self._folder.checkpoints()[:-1]
        every = len(earlier) // (_CHECKPOINTS_PLAYED + 1) + 1
        arms = [self._model.adapter, *earlier[every - 1 :: every], self._folder.path / record.ADAPTER]
        return self._stand_ins | {self._adapter_key: [str(start / path) if path else NO_ADAPTER for path in arms]}

    def _result(self) -> TrainedAdapter:
        folder, study = self._folder, self._study
        measures = [*study.measures, *(each for each in self._functions if each not in self._plan.measures)]
        held_out = dataclasses.replace(study, seeds=self.held_out_seeds, measures=measures)
        return TrainedAdapter(
            path=folder.path / record.ADAPTER,
            checkpoints=folder.checkpoints(),
            curve=msgspec.to_builtins(folder.record.curve),
            compute=msgspec.to_builtins(folder.record.compute),
            held_out=_swept(held_out, self.held_out_axes(Path.cwd())),
            _text=self._summary() if self.is_main else "",
        )

    def _summary(self) -> str:
        path, done, compute = self._folder.path, self._folder.record, self._folder.record.compute
        lines = [
            record.curve_table(done.curve, self._reward),
            "",
            f"{counted(done.step, 'step')} took {compute.seconds:,.0f} s ({compute.cpu_seconds:,.0f} CPU seconds), "
            f"{compute.episodes:,} episodes and {compute.prompt_tokens:,} + {compute.reply_tokens:,} tokens.",
            "These are the training games. Only held-out seeds can show a gain.",
        ]
        if not any(point.informative_groups for point in done.curve):
            lines[-1] = wrapped(
                "Nothing was learnt, since the samples of a game never differed in reward. If they were unusable, "
                "start from a model that can answer without being held to a schema, such as local/practice."
            )
        lines += filter(None, [done.notice])
        lines += ["", f"Adapter:   {path / record.ADAPTER}", f"Curve:     {path / record.CHART}, and {record.CURVE}"]
        lines += [f"Replies:   {path / record.REPLIES}", f"Episodes:  {path / record.ROLLOUTS}"]
        return printable("\n".join(lines))


def _stand_ins(study: Study, planned: Plan) -> dict[str, Sequence[Any]]:
    """Return, as axes, the agents that the environment seats where the study gives a trained seat no model."""
    seats, lacking = _seats(planned), set()
    for arm in plan_part(study).arms:
        agents = {None: arm.moderator, **arm.agent_configs}
        lacking |= {seat for seat, agent in agents.items() if not (agent and agent.model)}.union(arm.people) & seats
    axes: dict[str, Sequence[Any]] = {}
    if None in lacking:
        axes["moderator"] = list(dict.fromkeys(arm.recipe.moderator for arm in planned.arms))
    if lacking - {None}:
        axes["players"] = list(dict.fromkeys(tuple(arm.recipe.players) for arm in planned.arms))
    return axes


def _seats(planned: Plan) -> set[int | None]:
    return {seat for arm in planned.arms for seat in arm.policy_seats}


def _swept(study: Study, axes: Mapping[str, Any]) -> Study:
    return dataclasses.replace(study, sweep=with_dotted_keys(study.sweep) | dict(axes))


def _adapter_key(arm: Arm, seat: int | None) -> str:
    """Return the key that gives this seat alone its adapter: the study's own, if it has one."""
    own = "moderator.model.adapter" if seat is None else f"seat{seat}.model.adapter"
    return next((key for key, choice in arm.choices.items() if choice.decides == [own]), own)


def _trained_model(ordinary: Plan, planned: Plan) -> weights.EngineConfig:
    seats = _seats(planned)
    agents = [agent for arm in ordinary.arms for seat, agent in arm.agent_configs.items() if seat in seats]
    model, *others = dict(agent.model for agent in agents if agent.model).values()
    if others:
        raise InputError("one adapter is trained, so the trained seats need one model and its settings, not several.")
    if not isinstance(model, weights.EngineConfig):
        raise InputError(
            f"{model.spec} has no weights here to train. Give the seat a local/ or vllm/ model, as in "
            "--set seat0.model=local/practice or --set moderator.model=local/practice."
        )
    if any(str(name).lower().endswith("gguf") for name in (model.name, model.adapter)):
        raise InputError("a GGUF file cannot be trained. Name the safetensors model, or the adapter's PEFT folder.")
    return model
