# mypy: disable-error-code="misc"
"""`text_env` in the terms of verifiers: a task is a seed, and each of the policy's seats has a trace and a reward."""

import asyncio
import contextlib
from collections.abc import Iterator
from typing import Any, Literal

import aiohttp
import verifiers.v1 as vf
from verifiers.v1.dialects.chat import message_to_wire
from verifiers.v1.runtimes import ProgramResult, SubprocessConfig

from simulator.workflows.rl_environments.rollouts import Completion, Rollout, Seat, Turn
from simulator.workflows.rl_environments.text_env import seeds_of, study_from, text_env

_STUDY_WORDS = {"players", "moderator", "model", "seeds", "set"}
_ENV_WORDS = {"seat", "reward", "penalty", "out", "budget"}


class GameConfig(vf.TasksetConfig):
    """The arguments of `text_env`. `scenario` may be a study file, and `model` is that of the frozen seats."""

    scenario: str = "prisoners-dilemma"
    seat: Seat | list[Seat] | Literal["all"] = 0
    players: str | list[str] | None = None
    moderator: str | None = None
    model: str | None = None
    seeds: int | str | None = None
    set: dict[str, Any] | None = None
    reward: str | None = None
    penalty: float | None = None
    out: str | None = None
    budget: float | None = None


class SeedData(vf.TaskData):
    seed: int


class SeedTask(vf.Task[SeedData, vf.State, vf.TaskConfig]):
    pass


class GameTaskset(vf.Taskset[SeedTask, GameConfig]):
    def __init__(self, config: GameConfig) -> None:
        super().__init__(config)
        self.study = study_from(config.scenario, config.model_dump(include=_STUDY_WORDS, exclude_none=True))
        self.INFINITE = self.study.seeds == 1

    def load(self) -> Iterator[SeedTask]:
        for seed in seeds_of(self.study):
            yield SeedTask(SeedData(name=f"seed {seed}", prompt=None, seed=seed), self.config.task)


class WholePromptHarness(vf.Harness[vf.HarnessConfig]):
    """Sends each turn's prompt as it is, from this process.

    The harnesses of verifiers add a turn to the earlier ones, whose private explanations a study leaves out.
    """

    APPENDS_SYSTEM_PROMPT = SUPPORTS_RESUME = True
    EXECUTES_CODE = NEEDS_CONTAINER = False

    async def launch(self, *_: Any) -> ProgramResult:
        raise NotImplementedError("a game opens every exchange")

    async def resume(self, *arguments: Any) -> ProgramResult:
        context, _trace, _runtime, endpoint, secret, _tools, _task, messages, *_ = arguments
        body = {"model": context.model, "messages": [message_to_wire(message) for message in messages]}
        headers, no_limit = {"Authorization": f"Bearer {secret}"}, aiohttp.ClientTimeout()
        async with aiohttp.request(
            "POST", f"{endpoint}/chat/completions", json=body, headers=headers, timeout=no_limit
        ) as response:
            return ProgramResult(exit_code=int(not response.ok), stdout="", stderr=await response.text())


class GameEnvConfig(vf.EnvConfig):
    # The default runtime is a hosted sandbox, and nothing is executed here.
    player: vf.AgentConfig = vf.AgentConfig(runtime=SubprocessConfig())


class GameEnv(vf.Env[GameEnvConfig]):
    async def start(self) -> None:
        words = self.taskset.config.model_dump(include=_ENV_WORDS)
        self._env = await asyncio.to_thread(text_env, self.taskset.study, **words)

    async def stop(self) -> None:
        if hasattr(self, "_env"):
            await asyncio.to_thread(self._env.close)

    async def run(self, task: SeedTask, agents: Any) -> None:
        seats: dict[Seat | None, Any] = {}

        async def policy(turn: Turn) -> Completion:
            if turn.seat not in seats:
                seats[turn.seat] = await exchanges.enter_async_context(agents.player.interaction(task))
            segment, trace = await seats[turn.seat].turn(turn.messages), seats[turn.seat].trace
            if segment.terminated:  # An outage or a limit of the run, which is no reply of the policy's.
                cause = trace.last_error.message if trace.last_error else trace.stop_condition
                raise RuntimeError(f"no reply came: {cause}")
            return Completion(segment.last_reply, trace.calls[-1].finish_reason or "stop")

        async with contextlib.AsyncExitStack() as exchanges:
            rollout = await self._env.rollout(policy, task.data.seed)
            if rollout.reward is None:  # verifiers would take a missing reward for 0.
                raise RuntimeError(rollout.error)
            for seat, exchange in seats.items():
                _record(exchange.trace, rollout, seat)


def _record(trace: Any, rollout: Rollout, seat: Any) -> None:
    trace.info.update(episode=rollout.episode, group=rollout.group, game=rollout.game, seat=seat)
    trace.record_metric("unusable", seat in rollout.unusable)
    if rollout.rewards[seat] is None:  # Another seat ended the episode.
        trace.agent.trainable = False
    else:
        trace.record_reward("reward", rollout.rewards[seat])
