"""Plays a training's episodes: turns the environment's prompts into tokens, and the sampled tokens into replies."""

from collections.abc import Sequence
from functools import cache, partial
from typing import Any

from actors.base.errors import InputError
from actors.models.chat_template import THINK_TAG, thinking_switch, with_usual
from actors.models.config import ModelConfig
from actors.models.errors import PermanentError
from actors.models.provider import ChatMessage, Request, messages_of
from simulator.runtime.event_loop import run_coroutine
from simulator.ui.terminal import log
from simulator.workflows.rl_environments.rollouts import Completion, Rollout, Seat, Turn
from simulator.workflows.rl_environments.text_env import TextEnv
from simulator.workflows.training.adapter_record import Played, TrainingFolder
from simulator.workflows.training.grpo import SampledReply, Sampler, SeatTrainer, Trajectory


class ChatPolicy:
    """The model under training, prompted as `local/` and `vllm/` will prompt it."""

    def __init__(self, model: ModelConfig, trainer: SeatTrainer) -> None:
        self._model, self._tokenizer, self._ends = model, trainer.processing_class, trainer.eos_token_ids
        if not self._tokenizer.chat_template:
            raise InputError(f"{model.spec} has no chat template. Choose a model that was tuned to chat.")
        switch = thinking_switch(model, self._tokenizer.get_chat_template())
        try:
            self._mode = run_coroutine(partial(switch.mode, model.reasoning_effort))
        except PermanentError as error:
            raise InputError(str(error)) from None
        self._arguments = with_usual(self._mode.arguments) | trainer.chat_template_kwargs
        self._opening = f"{THINK_TAG}\n" if self._mode.needs_tag else ""
        self._cap = trainer.max_completion_length
        self._window = getattr(trainer.model.config.get_text_config(), "max_position_embeddings", None)

    def answer(self, sample: Sampler, turns: Sequence[Turn]) -> list[Completion]:
        prompts = list(map(self._tokens, turns))
        fitting = list(filter(self._fits, prompts))
        replies = map(self._completion, sample(fitting) if fitting else ())
        return [next(replies) if self._fits(prompt) else Completion("", "overflow") for prompt in prompts]

    def _tokens(self, turn: Turn) -> list[int]:
        messages: list[Any] = turn.messages
        request = Request(tuple(ChatMessage(**message) for message in messages), {}, 0, self._cap)
        messages = messages_of(self._mode.adapt(request, self._model))
        prompt = self._tokenizer.apply_chat_template(messages, tokenize=False, **self._arguments)
        return list(self._tokenizer.encode(prompt + self._opening, add_special_tokens=False))

    def _fits(self, prompt: list[int]) -> bool:
        return not self._window or len(prompt) + self._cap <= self._window

    def _completion(self, sample: SampledReply) -> Completion:
        has_ended = sample.token_ids[-1] in self._ends
        text = self._tokenizer.decode(sample.token_ids[: -1 if has_ended else None], skip_special_tokens=True)
        # Without its opening tag, thinking that is never closed would pass for the reply.
        return Completion(self._mode.opened_by + self._opening + text, "stop" if has_ended else "length", *sample)


class GroupPlay:
    """Plays each game several times, and notes in the folder what was said and what it took."""

    def __init__(self, env: TextEnv, policy: ChatPolicy, seeds: Sequence[int], folder: TrainingFolder) -> None:
        self._env, self._policy, self._seeds, self._folder = env, policy, seeds, folder
        self._warn = cache(log.warning)

    def play(self, games: list[int], samples: int, sample: Sampler) -> list[list[Trajectory]]:
        seeds = [self._seeds[number % len(self._seeds)] for number in games]
        rollouts = self._env.rollouts(partial(self._answer, sample), seeds, samples)
        self._folder.record.compute.episodes += len(rollouts)
        groups = []
        for start in range(0, len(rollouts), samples):
            group = rollouts[start : start + samples]
            for seat in group[0].rewards:
                self._folder.add([self._played(rollout, seat) for rollout in group])
                groups.append([Trajectory(_samples(rollout, seat), rollout.rewards[seat]) for rollout in group])
        return groups

    def _answer(self, sample: Sampler, turns: list[Turn]) -> list[Completion]:
        completions, compute = self._policy.answer(sample, turns), self._folder.record.compute
        compute.prompt_tokens += sum(len(each.prompt_ids or ()) for each in completions)
        compute.reply_tokens += sum(len(each.token_ids or ()) for each in completions)
        return completions

    def _played(self, rollout: Rollout, seat: Seat) -> Played:
        if rollout.reward is None:
            self._warn(f"an episode that fails through no fault of the policy gives no gradient: {rollout.error}")
        return Played(
            step=self._folder.record.step + 1,
            episode=rollout.episode,
            game=rollout.game,
            seed=rollout.seed,
            seat=seat,
            reward=rollout.rewards[seat],
            unusable=seat in rollout.unusable,
            replies=[each.text or "" for each in _completions(rollout, seat)],
            reply_tokens=sum(len(each.token_ids) for each in _samples(rollout, seat)),
        )


def _completions(rollout: Rollout, seat: Seat) -> list[Any]:
    """Return what the seat sampled. A prompt that was too long gave nothing."""
    return [completion for turn, completion in rollout.steps if turn.seat == seat and completion.token_ids]


def _samples(rollout: Rollout, seat: Seat) -> list[SampledReply]:
    return [SampledReply(each.prompt_ids, each.token_ids, each.logprobs) for each in _completions(rollout, seat)]
