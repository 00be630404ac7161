"""Builds TRL's and PEFT's settings from our defaults and the user's, and the trainer from them."""

import dataclasses
import logging
import math
import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import huggingface_hub.constants
import torch
from accelerate import PartialState
from peft import LoraConfig, PeftModel
from transformers import AutoModelForCausalLM, AutoTokenizer, PrinterCallback, TrainerCallback
from transformers.utils.logging import disable_progress_bar
from trl import GRPOConfig

from actors.base.errors import InputError, describe_unknown
from actors.models import weights
from actors.models.adapters import PeftAdapter
from actors.models.provider import OPEN_WEIGHTS_TEMPERATURE
from simulator.workflows.training.grpo import SeatTrainer

# Takes a step whose checkpoint is whole, and whether that is to be kept.
OnSaved = Callable[[int, bool], None]

_LORA = {"r": 8, "lora_alpha": 16, "target_modules": "all-linear", "task_type": "CAUSAL_LM"}
_REPLY_TOKENS = 512
# Resuming depends on these.
_RESERVED = {
    "output_dir": "Give the folder as --out",
    "max_steps": "Give --steps",
    "num_train_epochs": "Give --steps",
    "shuffle_dataset": "The seeds decide the order",
    "ignore_data_skip": "A training resumes by itself",
    "resume_from_checkpoint": "A training resumes by itself",
    "save_only_model": "A training resumes from the optimiser's state too",
}


def grpo_config(
    model: weights.EngineConfig, out: Path, steps: int, games: int, samples: int, given: Mapping[str, Any]
) -> Any:
    """Return TRL's settings for `steps` steps, each on `samples` episodes of each of `games` games."""
    if reserved := next((name for name in given if name in _RESERVED), None):
        raise InputError(f"grpo cannot set {reserved}. {_RESERVED[reserved]}.")
    _check_fields("grpo", GRPOConfig, given)
    temperature = OPEN_WEIGHTS_TEMPERATURE if model.temperature is None else model.temperature
    if not given.get("temperature", temperature):
        raise InputError("at temperature 0 a game's samples are all alike, so nothing can be learnt. Raise it.")
    on_cpu = given.get("use_cpu") is True or not torch.accelerator.is_available()
    thinks = model.reasoning_effort not in (None, "none")
    ours: dict[str, Any] = {
        "output_dir": str(out),
        "max_steps": steps,
        "num_generations": samples,
        "per_device_train_batch_size": 1,
        "learning_rate": 2e-4,
        "lr_scheduler_type": "constant_with_warmup",
        "temperature": temperature,
        "top_p": model.top_p or 1.0,
        "max_completion_length": model.max_tokens or (model.reply_cap if thinks else _REPLY_TOKENS),
        "use_cpu": on_cpu,
        "bf16": not (on_cpu or given.get("fp16")),
        "activation_checkpointing": not on_cpu,
        "dataloader_pin_memory": False,
        "shuffle_dataset": False,
        "save_steps": 10,
        "logging_steps": 1,
        "disable_tqdm": True,
        "report_to": "none",
    } | dict(given)
    if (ours["max_completion_length"] or 0) < 1:
        raise InputError("in grpo: max_completion_length must be a number of tokens, at least 1.")
    if "gradient_accumulation_steps" not in given:
        ours["gradient_accumulation_steps"] = _accumulation(games, ours)
    args = _built("grpo", GRPOConfig, ours)
    # The optimiser checks its settings only when it is made, which is after the weights are loaded.
    rates = {"lr": args.learning_rate, "betas": (float(args.adam_beta1), float(args.adam_beta2))}
    rates |= {"weight_decay": args.weight_decay, "eps": args.adam_epsilon}
    _built("grpo", torch.optim.AdamW, rates | {"params": [torch.zeros(1)]})
    return args


def _accumulation(games: int, settings: Mapping[str, Any]) -> int:
    samples, batch = settings["num_generations"] or 0, settings["per_device_train_batch_size"] or 0
    at_once = batch * PartialState(cpu=settings["use_cpu"]).num_processes
    if at_once < 1 or games * samples % at_once:
        raise InputError(f"a step's {games * samples} episodes cannot be split into batches of {at_once}. Add games.")
    return int(games * samples // at_once)


def lora_config(model: weights.EngineConfig, given: Mapping[str, Any]) -> Any:
    """Return the settings of a new adapter, or None if the model has one to go on from."""
    if not model.adapter:
        _check_fields("lora", LoraConfig, given)
        return _built("lora", LoraConfig, _LORA | dict(given))
    if given:
        raise InputError(f"lora shapes a new adapter, and {model.adapter} is trained on as it is. Drop one of them.")
    PeftAdapter(model.adapter)
    return None


def _check_fields(option: str, cls: Any, given: Mapping[str, Any]) -> None:
    """Refuse an unknown field, and text for a number or a switch. Neither library does, and "no" would be true."""
    types = {field.name: str(field.type) for field in dataclasses.fields(cls) if field.init}
    for name, value in given.items():
        if name not in types:
            raise InputError(f"in {option}: {describe_unknown(f'field of {cls.__name__}', name, types)}")
        if isinstance(value, str) and not re.search(r"str\b|Literal|Any", types[name]):
            wanted = "true or false" if "bool" in types[name] else "a number or JSON"
            raise InputError(f"in {option}: {name} must be {wanted}, not {value!r}.")


def _built(option: str, cls: Any, settings: Mapping[str, Any]) -> Any:
    try:
        return cls(**settings)
    except (TypeError, ValueError, ImportError) as error:
        raise InputError(f"in {option}: {error}") from None


def games_played(args: Any) -> int:
    """Return how many games the whole training plays, each `num_generations` times."""
    batches = args.max_steps * args.gradient_accumulation_steps / (args.steps_per_generation * args.num_iterations)
    return int(math.ceil(batches) * args.generation_batch_size // args.num_generations)


class EveryStepSaved(TrainerCallback):  # type: ignore[misc]
    """Has TRL save after every step, so that a stop loses at most one, and says which are due by `save_steps`."""

    def __init__(self, on_saved: OnSaved) -> None:
        self._on_saved, self._is_due = on_saved, False

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._is_due, control.should_save = control.should_save, True

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        PartialState().wait_for_everyone()
        if state.is_world_process_zero:
            self._on_saved(state.global_step, self._is_due)


def build_trainer(model: weights.EngineConfig, args: Any, lora: Any, on_saved: OnSaved) -> SeatTrainer:
    os.environ.update(VLLM_NO_USAGE_STATS="1", DO_NOT_TRACK="1", TRL_EXPERIMENTAL_SILENCE="1")
    huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY = True
    disable_progress_bar()
    # It would print the tokens of each episode that has no reward. We count those.
    logging.getLogger("trl.trainer.grpo_trainer").addFilter(lambda line: "returned `None`" not in str(line.msg))
    base = str(weights.fetch(model.name, model.revision))
    loading = {"dtype": torch.bfloat16 if args.bf16 else torch.float32} | (args.model_init_kwargs or {})
    args.model_init_kwargs = None
    try:
        network = AutoModelForCausalLM.from_pretrained(base, trust_remote_code=args.trust_remote_code, **loading)
        if model.adapter:
            network = PeftModel.from_pretrained(network, model.adapter, is_trainable=True)
            # Given a name that is no folder, PEFT would ask the hub about it at every checkpoint.
            network.peft_config["default"].base_model_name_or_path = base
        tokenizer = AutoTokenizer.from_pretrained(base, trust_remote_code=args.trust_remote_code)
        parts = {"model": network, "processing_class": tokenizer, "args": args, "peft_config": lora}
        trainer = SeatTrainer(games_played(args), callbacks=[EveryStepSaved(on_saved)], **parts)
    except InputError:
        raise
    except (ValueError, TypeError, RuntimeError, ImportError, OSError) as error:
        raise InputError(f"the trainer cannot start: {error}") from error
    trainer.remove_callback(PrinterCallback)
    return trainer
