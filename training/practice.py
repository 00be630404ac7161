"""Trains the adapter of `local/practice`: `python -m training.practice`. Run it again to resume."""

import argparse
import os
import random
from pathlib import Path
from typing import Any, NamedTuple

os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM, AutoTokenizer, Trainer, TrainingArguments, set_seed
from transformers.trainer_utils import get_last_checkpoint

from training import lessons
from training.packing import TokenTree, pack

BASE = "HuggingFaceTB/SmolLM2-135M-Instruct"
_LINEAR_LAYERS = ["q_proj", "k_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj"]
# The backward pass stops at the lowest layer that is trained.
_TRAINED_LAYERS = list(range(6, 30))
_LESSONS_A_STEP = 2


class Stage(NamedTuple):
    steps: int
    # The chance that each kind of padding is left out of a lesson's prompts.
    abridging: float
    # The lessons, which take turns.
    turns: tuple[lessons.Lesson, ...]


def _in_turn(**counts: int) -> tuple[lessons.Lesson, ...]:
    """Return each lesson so many times, spread evenly."""
    places = sorted(((turn + 0.5) / count, name) for name, count in counts.items() for turn in range(count))
    return tuple(getattr(lessons, name) for _, name in places)


STAGES = (
    Stage(200, 0.9, _in_turn(payoffs=3, moderating=2, predictions=1, repeated=1, moderated=1)),
    Stage(110, 0.8, _in_turn(comparing=3, advised=3, payoffs=1, predictions=1, moderated=1, moderating=1)),
    # The learning rate falls to zero over the last stage.
    Stage(
        270,
        0.2,
        _in_turn(
            payoffs=12,
            predictions=5,
            repeated=4,
            long_game=1,
            comparing=3,
            moderated=5,
            advised=4,
            moderating=5,
            moderating_later=1,
            other_games=2,
        ),
    ),
)


class Course(torch.utils.data.Dataset[dict[str, Any]]):  # type: ignore[misc]
    """The lessons in order. Each depends on its number alone, and none is seen twice."""

    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer
        self._lessons = [
            (stage.turns[turn % len(stage.turns)], stage.abridging)
            for stage in STAGES
            for turn in range(stage.steps * _LESSONS_A_STEP)
        ]

    def __len__(self) -> int:
        return len(self._lessons)

    def __getitem__(self, number: int) -> dict[str, Any]:
        (lesson, abridging), rng = self._lessons[number], random.Random(f"lesson {number}")
        examples = lessons.abridged(lesson(rng), rng, abridging)
        return {"tree": pack(map(self._tokens, examples)), "name": lesson.__name__}

    def _tokens(self, example: lessons.Example) -> tuple[list[int], list[int]]:
        tokenizer = self._tokenizer
        messages = [{"role": message.role, "content": message.content} for message in example.messages]
        prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True, tokenize=False)
        reply = example.reply + tokenizer.eos_token if example.is_whole else example.reply
        return tokenizer.encode(prompt + example.lead_in), tokenizer.encode(reply)


def token_losses(model: Any, tree: TokenTree) -> torch.Tensor:
    """Return the loss at each taught token."""
    sees = torch.eye(len(tree.tokens), dtype=torch.bool)
    for node, parent in enumerate(tree.parents[1:], 1):
        sees[node] |= sees[parent]
    tokens, taught = torch.tensor(tree.tokens), torch.tensor(list(tree.taught))
    logits = model(
        input_ids=tokens[None].to(model.device),
        position_ids=torch.tensor([tree.positions], device=model.device),
        attention_mask=sees[None, None].to(model.device),
        logits_to_keep=torch.tensor(tree.parents)[taught].to(model.device),
        use_cache=False,
    ).logits[0]
    return torch.nn.functional.cross_entropy(logits, tokens[taught].to(model.device), reduction="none")


class TreeTrainer(Trainer):  # type: ignore[misc]
    def compute_loss(self, model: Any, inputs: Any, *_: Any, **__: Any) -> Any:
        tree = inputs["tree"]
        losses = token_losses(model, tree)
        # Not a mean, under which a long lesson's tokens would count for less.
        return losses @ torch.tensor(list(tree.taught.values())).to(losses) / 100


def train(work: Path, out: Path, steps: int | None = None) -> None:
    set_seed(0)
    course = Course(AutoTokenizer.from_pretrained(BASE))
    lora = LoraConfig(r=16, lora_alpha=32, target_modules=_LINEAR_LAYERS, layers_to_transform=_TRAINED_LAYERS)
    model = get_peft_model(AutoModelForCausalLM.from_pretrained(BASE, dtype=torch.float32), lora)
    arguments = TrainingArguments(
        output_dir=str(work),
        max_steps=steps or len(course) // _LESSONS_A_STEP,
        per_device_train_batch_size=1,
        gradient_accumulation_steps=_LESSONS_A_STEP,
        train_sampling_strategy="sequential",
        learning_rate=1.2e-3,
        adam_beta2=0.99,
        warmup_steps=10,
        lr_scheduler_type="warmup_stable_decay",
        lr_scheduler_kwargs={"num_decay_steps": STAGES[-1].steps, "decay_type": "linear"},
        logging_steps=20,
        save_steps=20,
        remove_unused_columns=False,
        dataloader_pin_memory=False,
        report_to="none",
    )
    trainer = TreeTrainer(model, arguments, data_collator=lambda batch: batch[0], train_dataset=course)
    trainer.train(resume_from_checkpoint=get_last_checkpoint(work) if work.is_dir() else None)
    model.half().save_pretrained(str(out))
    (out / "README.md").unlink()  # PEFT's blank model card


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=Path, default=Path("runs/practice"), help="the folder of checkpoints")
    parser.add_argument("--out", type=Path, default=Path("actors/models/practice"), help="the adapter's folder")
    train(**vars(parser.parse_args()))
