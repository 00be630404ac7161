"""The README's experiment, as a ratio to another installation's time, and whether it gives the same rows twice.

uv run python -m benchmarks.first_run PATH/TO/OTHER/mindmeet

The model must be in the cache already, so run the experiment once first.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import fmean

import pyarrow.compute as pc

from benchmarks.calls import MINDMEET
from simulator import load
from simulator.store.schemas import TABLES

STUDY = Path(__file__).parents[1] / "examples/moderator_study.toml"


def measure(program: str) -> tuple[float, dict[str, list[dict[str, object]]]]:
    with tempfile.TemporaryDirectory() as folder:
        started = time.monotonic()
        command = [program, "run", str(STUDY), "--out", folder]
        subprocess.run(command, check=True, capture_output=True, cwd=folder)
        seconds, results = time.monotonic() - started, load(folder)
        print(f"{program}: {seconds:.1f} s, {pc.sum(results.calls['output_tokens'])} tokens written", flush=True)
        tables = {name: getattr(results, name) for name in TABLES}
        tables["calls"] = tables["calls"].drop_columns("latency")
        return seconds, {name: table.to_pylist() for name, table in tables.items()}


def main(baseline: str) -> None:
    first, theirs, second = (measure(program) for program in (MINDMEET, baseline, MINDMEET))
    print(f"{fmean([first[0], second[0]]) / theirs[0]:.2f} times the baseline's time")
    print("tables that differ between our two runs:", [name for name in TABLES if first[1][name] != second[1][name]])


if __name__ == "__main__":
    main(sys.argv[1])
