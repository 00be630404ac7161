"""Model calls a second on the reference workload, beside two baselines, and the time to the first call.

    uv run --group bench python -m benchmarks.calls

Each client is a process of its own, and the server measures them all in the same way. Ours logs everything.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from benchmarks.timing_server import Probe, timing_server

MINDMEET = str(Path(sys.executable).with_name("mindmeet"))
REPEATS = 3


def command(server: Probe, episodes: int, in_flight: int, folder: str, runtime: str = "ray") -> list[str]:
    study = ["prisoners-dilemma", "--moderator", "llm", "--set", "speaks=talk-only"]
    study += ["--model", "openai/m", "--seeds", str(episodes)]
    how = ["--base-url", server.url, "--max-in-flight", str(in_flight), "--runtime", runtime]
    return [MINDMEET, "run", *study, *how, "--out", folder]


def ours(server: Probe, episodes: int, in_flight: int, runtime: str = "ray") -> Probe:
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(command(server, episodes, in_flight, folder, runtime), check=True, capture_output=True)
    return server


def baseline(name: str, server: Probe, episodes: int) -> Probe:
    subprocess.run([sys.executable, "-m", "benchmarks.baselines", name, server.url, str(episodes), "64"], check=True)
    return server


def first_call(server: Probe, runtime: str) -> float:
    started = time.time()
    return ours(server, 1, 64, runtime).arrivals()[0] - started


def show(name: str, values: list[float], unit: str) -> None:
    print(f"{name}: {median(values):.2f} {unit} ({min(values):.2f} to {max(values):.2f})", flush=True)


def main() -> None:
    with timing_server() as server:
        # In turns, so that a slow minute of the machine falls on all three.
        rates = [
            (
                ours(server, 640, 64).steady_rate(),
                baseline("loop", server, 192).steady_rate(),
                baseline("inspect", server, 64).steady_rate(),
            )
            for _ in range(REPEATS)
        ]
        for name, values in zip(
            ("mindmeet on Ray", "asyncio loop", "Inspect AI"), zip(*rates, strict=True), strict=True
        ):
            show(name, list(values), "calls/s")
        show("against the loop", [mine / loop for mine, loop, _ in rates], "times")
        show("against Inspect AI", [mine / inspect for mine, _, inspect in rates], "times")
        for runtime in ("ray", "inline"):
            show(f"first call, {runtime}", [first_call(server, runtime) for _ in range(REPEATS)], "s")
    with timing_server(delay=0.2) as server:
        rate = ours(server, 128, 32).steady_rate()
        print(f"200 ms a call, 32 in flight: {rate:.1f} calls/s, {rate / 160:.1%} of the 160 possible")


if __name__ == "__main__":
    main()
