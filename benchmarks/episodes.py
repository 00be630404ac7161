"""How time and memory grow from 10,000 ten-round episodes of two bots to 100,000, on Ray, and the cost of resuming.

uv run python -m benchmarks.episodes [SMALL]
"""

import contextlib
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from benchmarks.calls import MINDMEET


def measure(episodes: int, folder: str) -> tuple[float, float, float]:
    """The command's seconds, start-up included, and the peak MB of all its processes: proportional, and resident."""
    study = ["prisoners-dilemma", "--player", "tit-for-tat", "--player", "random", "--seeds", str(episodes)]
    started, peaks = time.monotonic(), [0, 0]
    run = psutil.Popen([MINDMEET, "run", *study, "--out", folder], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while True:
        with contextlib.suppress(psutil.Error):
            sizes = [process.memory_full_info() for process in (run, *run.children(recursive=True))]
            peaks = list(map(max, peaks, (sum(size.pss for size in sizes), sum(size.rss for size in sizes))))
        with contextlib.suppress(psutil.TimeoutExpired):
            assert run.wait(1) == 0
            return time.monotonic() - started, peaks[0] / 1e6, peaks[1] / 1e6


def main(small: int) -> None:
    figures = []
    for episodes in (small, 10 * small):
        with tempfile.TemporaryDirectory() as folder:
            seconds, proportional, resident = measure(episodes, folder)
            figures.append((seconds, proportional, resident))
            resumed, files = measure(episodes, folder)[0], sum(path.is_file() for path in Path(folder).rglob("*"))
        print(
            f"{episodes:,} episodes: {seconds:.1f} s, {episodes / seconds:.0f} a second, {proportional:.0f} MB PSS, "
            f"{resident:.0f} MB RSS; resumed in {resumed:.1f} s; {files} files",
            flush=True,
        )
    ratios = [large / base for base, large in zip(*figures, strict=True)]
    print("ten times the episodes: {:.2f} times the time, {:.2f} times the PSS, {:.2f} times the RSS".format(*ratios))


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 10_000)
