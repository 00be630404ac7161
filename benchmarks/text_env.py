"""The CPU time of a step of `text_env`, beside that of a call in a study whose model answers at once.

    uv run python -m benchmarks.text_env

Both include all of the game: its script, the bot, writing the prompt and reading the reply.
"""

import json
import time
from collections.abc import Callable
from functools import partial
from statistics import median

from actors.answers.forms import QUALITIES
from actors.models.provider import Reply, Request
from mindmeet import Study, TextEnv, text_env
from simulator.runtime.options import Options
from simulator.runtime.playing import play
from simulator.store.folder import MemorySink
from simulator.study.plan import plan

STUDY = Study(scenario="stag-hunt", players=["llm", "tit-for-tat"], model="openai/instant")
EPISODES, STEPS, REPEATS = 32, 14, 5
REPLIES = {
    "message": json.dumps({"explanation": "Both gain.", "message": "Let us both choose F."}),
    "answer": json.dumps({"explanation": "As agreed.", "answer": "F"}),
    QUALITIES[-1]: json.dumps(dict.fromkeys(QUALITIES, 5)),
}


def reply_to(schema: dict) -> str:
    return REPLIES[next(reversed(schema["properties"]))]


class InstantModel:
    async def complete(self, request: Request) -> Reply:
        return Reply(reply_to(request.schema), "stop", "instant")

    async def close(self) -> None:
        pass


def in_a_study() -> None:
    """One call at a time, as a loop of steps makes them."""
    (arm,), sink = plan(STUDY).arms, MemorySink()
    episodes = [arm.episode(seed, 0, 0) for seed in range(EPISODES)]
    play([arm], episodes, {}, sink, lambda _: InstantModel(), options=Options(runtime="inline", max_in_flight=1))
    assert len(sink.call_rows) == EPISODES * STEPS


def step_by_step(env: TextEnv) -> None:
    for seed in range(EPISODES):
        turn = env.reset(seed)
        while not turn.done:
            turn = env.step(reply_to(turn.schema))
        assert turn.error is None


def in_batches(env: TextEnv) -> None:
    env.rollouts(lambda turns: [reply_to(turn.schema) for turn in turns], EPISODES)


def milliseconds(work: Callable[[], None]) -> float:
    started = time.process_time()
    work()
    return 1000 * (time.process_time() - started) / (EPISODES * STEPS)


def main() -> None:
    with text_env(STUDY) as env:
        ways = {"study": in_a_study, "step": partial(step_by_step, env), "batched": partial(in_batches, env)}
        # In turns, so that a slow moment of the machine falls on all three.
        times = zip(*([milliseconds(work) for work in ways.values()] for _ in range(REPEATS)), strict=True)
        medians = dict(zip(ways, map(median, times), strict=True))
    for name, taken in medians.items():
        print(f"{name}: {taken:.2f} ms, {taken / medians['study']:.2f} times a study's call")


if __name__ == "__main__":
    main()
