"""TRL's GRPO trainer, on the episodes of an environment.

A later prompt shows the earlier replies without their explanations, so an episode is not one sequence of tokens. Each
turn is a row of its own, with the tokens that it was sampled from and as, and with its episode's advantage.
"""

import contextlib
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import torch
from accelerate.utils import broadcast_object_list, gather_object
from datasets import Dataset
from trl import GRPOTrainer
from trl.trainer.utils import selective_log_softmax_and_entropy

from actors.base.errors import InputError


class SampledReply(NamedTuple):
    """One reply of the policy, as tokens. Only vLLM gives log-probabilities."""

    prompt_ids: list[int]
    token_ids: list[int]
    logprobs: list[float] | None


class Trajectory(NamedTuple):
    """One seat's replies in one episode. Without a reward, it gives no gradient and is in no baseline."""

    samples: list[SampledReply]
    reward: float | None


Sampler = Callable[[list[list[int]]], list[SampledReply]]
# Plays each of the numbered games so many times, and returns a group of trajectories for each game and trained seat.
Play = Callable[[list[int], int, Sampler], list[list[Trajectory]]]
# A turn and its episode's reward. An episode that is shorter than others of its group is filled up with None.
TurnRow = tuple[SampledReply | None, float | None]


def rows_of(groups: Sequence[Sequence[Trajectory]], batch_size: int) -> list[TurnRow]:
    """Lay out whole batches in which each run of rows that TRL compares holds one group's rewards."""
    rows: list[TurnRow] = []
    for group in groups:
        replies = [each.samples if each.reward is not None else [] for each in group]
        for turn in itertools.zip_longest(*replies):
            rows += zip(turn, (each.reward for each in group), strict=True)
    batches = max(math.ceil(len(rows) / batch_size), 1)
    return rows + [(None, 0.0)] * (batches * batch_size - len(rows))


def episode_reward(reward: list[float | None], **_: Any) -> list[float | None]:
    return reward


class SeatTrainer(GRPOTrainer):  # type: ignore[misc]
    """The main process plays every episode, so there is one budget and one writer. All processes sample and learn."""

    # Given to the main process before it trains.
    play: Play

    def __init__(self, games: int, **others: Any) -> None:
        numbers = Dataset.from_dict({"prompt": [""] * games, "game": range(games)})
        super().__init__(train_dataset=numbers, reward_funcs=episode_reward, rollout_func=_rollout, **others)
        if self._tp_size > 1:
            raise InputError("training shares out episodes, not layers. Launch it without tensor parallelism.")

    def _generate_and_score_completions(self, inputs: list[dict[str, Any]]) -> Any:
        """Hand TRL a row for each turn, where it expects one for each episode."""
        games = [each["game"] for each in gather_object(inputs)[:: self.num_generations]]
        rows: list[TurnRow] = []
        if self.accelerator.is_main_process:
            rows = rows_of(self.play(games, self.num_generations, self._sample), self.args.generation_batch_size)
            self._sample([])
        else:
            while self._sample([]):
                pass
        own = self._own_share(broadcast_object_list([rows])[0])
        return super()._generate_and_score_completions([{"prompt": row, "reward": reward} for row, reward in own])

    def _sample(self, prompts: list[list[int]]) -> list[SampledReply]:
        """Have all processes share the main one's prompts. An empty list tells them that the episodes are over."""
        (prompts,) = broadcast_object_list([prompts])
        if not prompts:
            return []
        own = self._own_share(prompts + prompts[:1] * (-len(prompts) % self.accelerator.num_processes))
        replies, logprobs, _ = self._generate_single_turn(own, None, 1)
        samples = list(map(SampledReply, own, map(list, replies), logprobs or itertools.repeat(None)))
        return list(gather_object(samples)[: len(prompts)])

    def _own_share(self, items: list[Any]) -> list[Any]:
        size = len(items) // self.accelerator.num_processes
        return items[self.accelerator.process_index * size :][:size]

    def compute_loss(self, model: Any, inputs: dict[str, Any], *_: Any, **__: Any) -> Any:
        """Go through the turns a device's batch at a time, so that memory does not grow with their number."""
        batches = list(self._batches(inputs))
        if not batches:
            return torch.zeros((), device=self.args.device, requires_grad=True)
        *earlier, last = batches
        total = 0.0
        for batch in earlier:
            with self._accumulating(model):
                loss = self._compute_loss(model, batch)
                self.accelerator.backward(loss, **({"scale_wrt_gas": False} if self.is_deepspeed_enabled else {}))
            total += loss.item()
        return total + self._compute_loss(model, last)

    def _batches(self, inputs: dict[str, Any]) -> Iterator[dict[str, Any]]:
        """Yield the rows that give a gradient, with like lengths together. Every process takes as many."""
        counts = (inputs["completion_mask"] * inputs["tool_mask"]).any(dim=1)
        if not (self.beta or self._entropy_bonus_enabled or self.aux_loss_enabled):
            counts &= inputs["advantages"] != 0
        lengths = inputs["prompt_mask"].sum(dim=1)
        order = (lengths * counts).argsort(descending=True, stable=True)
        needed = int(self.accelerator.gather(counts.sum()).max())
        # Processes exchange their gradients in the backward pass, so they cannot do without one.
        needed = max(needed, self.accelerator.num_processes > 1)
        size = self.args.per_device_train_batch_size
        for rows in order.split(size)[: math.ceil(needed / size)]:
            batch = {name: values[rows] if values.dim() else values for name, values in inputs.items()}
            width = int(lengths[rows].max())
            yield batch | {name: batch[name][:, -width:] for name in ("prompt_ids", "prompt_mask")}

    @contextlib.contextmanager
    def _accumulating(self, model: Any) -> Iterator[None]:
        """Keep DeepSpeed from stepping its optimiser, as it does after what it takes for the last backward pass."""
        was_last, self.accelerator.sync_gradients = self.accelerator.sync_gradients, False
        yield
        self.accelerator.sync_gradients = was_last

    def _get_per_token_logps_and_entropies(
        self, model: Any, input_ids: Any, attention_mask: Any, logits_to_keep: int, **options: Any
    ) -> Any:
        """On a CPU, read no padding and score only the replies. TRL would score every token of the prompts too."""
        if self.args.device.type != "cpu" or self.aux_loss_enabled:
            return super()._get_per_token_logps_and_entropies(
                model, input_ids, attention_mask, logits_to_keep, **options
            )
        logprobs, entropies = (torch.zeros(len(input_ids), logits_to_keep) for _ in range(2))
        for row, mask in enumerate(attention_mask.bool()):
            tokens, length = input_ids[row, mask][None], max(int(mask[-logits_to_keep:].sum()), 1)
            logits = model(input_ids=tokens, logits_to_keep=length + 1, use_cache=False).logits[:, -length - 1 : -1]
            logprobs[row, :length], entropies[row, :length] = selective_log_softmax_and_entropy(
                logits, tokens[:, -length:], self._entropy_bonus_enabled, self.temperature
            )
        return logprobs, entropies, None


def _rollout(rows: list[SampledReply | None], trainer: SeatTrainer) -> dict[str, Any]:
    """TRL's `rollout_func`. The episodes have been played, and a row that only fills up is masked."""
    end = [trainer.eos_token_ids[0]]
    samples = [row or SampledReply(end * 2, end, [0.0]) for row in rows]
    return {
        "prompt_ids": [each.prompt_ids for each in samples],
        "completion_ids": [each.token_ids for each in samples],
        "logprobs": [each.logprobs for each in samples] if trainer.use_vllm else None,
        "env_mask": [[int(row is not None)] * len(each.token_ids) for row, each in zip(rows, samples, strict=True)],
    }
