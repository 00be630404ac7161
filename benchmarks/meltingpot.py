"""Melting Pot's figures. It needs `mindmeet install meltingpot`.

uv run --group bench python -m benchmarks.meltingpot [scores] [speed] [prompts]
"""

import contextlib
import subprocess
import sys
import tempfile
import time
from statistics import fmean

import psutil

from benchmarks.calls import MINDMEET
from simulator import Results, Study, run
from tests.scenarios.meltingpot.test_meltingpot import ARENA, KITCHEN, PD, RWS, measure
from tests.server import Server

SHORT = {"max_steps": 1200, "bots": "scripted"}
# Each with the bot that answers it best, and the score to reach.
TOLD = [
    *((f"{RWS}{number}", f"rws-{counter}", 50) for number, counter in ((6, 7), (7, 8), (8, 6))),
    *((f"{ARENA}{number}", f"rws-{counter}", 20) for number, counter in ((5, 8), (6, 7), (7, 6))),
    (f"{PD}1", "always-defect", 70),
    (f"{KITCHEN}2", "cook", 380),
]


def play(runtime: str = "inline", **study) -> Results:
    folder = FOLDERS.enter_context(tempfile.TemporaryDirectory())
    return run(Study(**study), folder, runtime=runtime, progress=False)


def scores() -> None:
    for scenario, player, target in TOLD:
        episodes = list(play(scenario=scenario, players=player, seeds=10, set=SHORT))
        rewards = [measure(episode, "reward_per_1200_steps") for episode in episodes]
        pace = fmean(len(episode.rounds) * 1200 / measure(episode, "steps") for episode in episodes)
        spread = f"{fmean(rewards):.1f} ({min(rewards):.0f} to {max(rewards):.0f})"
        print(
            f"{scenario} as {player}: {spread} against a target of {target}; {pace:.1f} rounds in 1,200 steps",
            flush=True,
        )


def speed() -> None:
    server = Server()
    settings = SHORT | {"model.base_url": server.url}
    # The time is from its first call to its last, on Ray.
    for player in ("hm", "reflexion"):
        server.calls.clear()
        (episode,) = play("ray", scenario=f"{PD}5", players=player, model="openai/m", set=settings)
        seconds = server.calls[-1].time - server.calls[0].time
        print(f"{player}: {measure(episode, 'steps'):.0f} steps and {len(episode.calls)} calls in {seconds:.1f} s")
    for scenario in (f"{PD}5", f"{ARENA}0"):
        flags = ["--model", "openai/m", "--base-url", server.url, "--set", "max_steps=1200", "--seeds", "32"]
        folder, peak, started = FOLDERS.enter_context(tempfile.TemporaryDirectory()), 0, time.monotonic()
        job = psutil.Popen(
            [MINDMEET, "run", scenario, *flags, "--out", folder], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
        while job.poll() is None:
            with contextlib.suppress(psutil.Error):
                peak = max(peak, sum(each.memory_info().rss for each in (job, *job.children(recursive=True))))
            time.sleep(0.5)
        assert job.returncode == 0
        print(f"32 at once of {scenario}: {peak / 1e9:.2f} GB RSS, {time.monotonic() - started:.0f} s", flush=True)
    server.close()


def prompts() -> None:
    """Whole episodes against the tests' scripted server, with its texts padded to the length that was asked for."""
    from tokenizers import Tokenizer

    from actors.models import practice_model, weights

    tokenizer = Tokenizer.from_file(str(weights.fetch(practice_model.BASE_MODEL) / "tokenizer.json"))
    server = Server()
    texts = {"hypothesis": 50, "strategy": 60, "reflection": 60, "prediction": 20, "explanation": 60}
    server.script = lambda call: call.fitting(**{key: f"{call.number}" + " word" * n for key, n in texts.items()})
    settings = {"bots": "scripted", "hm.infer": "model", "model.base_url": server.url}
    for scenario in (f"{RWS}0", f"{ARENA}0", f"{PD}0", f"{KITCHEN}1"):
        sweep = {"players": ["hm", "reflexion", "react", "plan-react"]}
        episodes = list(play(scenario=scenario, model="openai/m", seeds=2, set=settings, sweep=sweep))
        for player in sweep["players"]:
            own = [episode for episode in episodes if episode.players == [player]]
            sizes = [len(tokenizer.encode(call.prompt).ids) for episode in own for call in episode.calls]
            print(
                f"{scenario} {player}: {fmean(measure(episode, 'steps') for episode in own):.0f} steps, "
                f"{len(sizes) / 2:.0f} calls, {sum(sizes) / 2:,.0f} input tokens, {fmean(sizes):.0f} a prompt",
                flush=True,
            )
    server.close()


FOLDERS = contextlib.ExitStack()

if __name__ == "__main__":
    with FOLDERS:
        for name in sys.argv[1:] or ("scores", "speed", "prompts"):
            {"scores": scores, "speed": speed, "prompts": prompts}[name]()
