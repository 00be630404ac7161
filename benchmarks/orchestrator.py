"""What the two processes that every call passes through could take in, if each had a core to itself.

    uv run python -m benchmarks.orchestrator

A study runs on Ray at two sizes, and the extra CPU time of each process is divided by the extra work. The model is the
tests' stand-in for vLLM, on two logical GPUs. The driver's time includes Ray's threads, the journal and the Parquet.
"""

import contextlib
import os
import subprocess
import tempfile
import time

import psutil

from benchmarks.calls import MINDMEET
from tests.conftest import ROOT
from tests.jobs import role_of

CALLS_AN_EPISODE = 31
MODELS = ["--moderator", "llm", "--model", "vllm/stand-in"]


def cpu_seconds(flags: list[str], episodes: int) -> dict[str, float]:
    stand_in = {"PYTHONPATH": str(ROOT / "tests/stand_in_vllm"), "STAND_IN_LOG": os.devnull}
    environment = os.environ | stand_in | {"RAY_OVERRIDE_RESOURCES": '{"GPU": 2}'}
    watched, seconds = {}, {}
    with tempfile.TemporaryDirectory() as folder:
        command = [MINDMEET, "run", "prisoners-dilemma", *flags, "--seeds", str(episodes), "--out", folder]
        run = psutil.Popen(command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        while run.poll() is None:
            with contextlib.suppress(psutil.Error):
                if "--model" in flags and not watched:
                    routers = [child for child in run.children(recursive=True) if role_of(child) == "engines"]
                    watched = {"router": routers[0]} if routers else {}
                for name, process in ({"orchestrator": run} | watched).items():
                    seconds[name] = sum(process.cpu_times()[:2])
            time.sleep(0.1)
        assert run.returncode == 0
    return seconds


def main() -> None:
    long_prompts = [*MODELS, "--set", f"persona={'Patient and fair. ' * 900}"]
    for name, flags, sizes, unit, each in (
        ("the reference workload", MODELS, (256, 768), "calls", CALLS_AN_EPISODE),
        ("players' prompts 16 kB longer", long_prompts, (256, 768), "calls", CALLS_AN_EPISODE),
        ("two bots", ["--player", "random"], (1000, 7000), "episodes", 1),
    ):
        small, large = (cpu_seconds(flags, episodes) for episodes in sizes)
        for process in large:
            rate = (sizes[1] - sizes[0]) * each / (large[process] - small[process])
            print(f"{name}: the {process} takes {rate:,.0f} {unit} a CPU-second", flush=True)


if __name__ == "__main__":
    main()
