"""Ends processes that we started. Run as a script, it does so once its parent is gone.

Ray's agents outlive a killed driver by a minute, and a vLLM engine can outlive its actor.
"""

import contextlib
import shutil
import subprocess
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Collection

import psutil


def with_descendants(processes: Collection[psutil.Process]) -> set[psutil.Process]:
    children = defaultdict(list)
    for process in psutil.process_iter(["ppid"]):
        children[process.info["ppid"]].append(process)
    family = [process for process in processes if process.is_running()]
    for process in family:
        family += children.pop(process.pid, [])
    return set(family)


def kill_all(processes: Collection[psutil.Process]) -> None:
    """Kill processes and wait for them. psutil checks start times, so one that reuses an id is safe."""
    for process in processes:
        with contextlib.suppress(psutil.Error):
            process.kill()
    deadline = time.monotonic() + 5
    for process in processes:
        # A zombie counts as dead: in a container without an init, no one may ever reap it.
        with contextlib.suppress(psutil.Error):
            while process.is_running() and process.status() != psutil.STATUS_ZOMBIE and time.monotonic() < deadline:
                time.sleep(0.01)


def start_cleanup(processes: Collection[psutil.Process], folder: str = "") -> "subprocess.Popen[bytes]":
    """Start a process that kills these processes and deletes `folder` once this process has died."""
    # -P keeps this file's neighbours off the path, and a session of its own keeps it from signals to our group.
    command = [sys.executable, "-P", __file__, folder, *(str(process.pid) for process in processes)]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, start_new_session=True)


def _watch(folder: str, pids: list[int]) -> None:
    watched: set[psutil.Process] = set()
    for pid in pids:
        with contextlib.suppress(psutil.Error):
            watched.add(psutil.Process(pid))
    # Descendants are recorded as they appear, since an orphan cannot be traced. The pipe closes when the parent dies.
    family = with_descendants(watched)
    parent = threading.Thread(target=sys.stdin.read)  # Windows cannot select on a pipe.
    parent.start()
    while parent.is_alive():
        family |= with_descendants(watched)
        parent.join(2)
    kill_all(with_descendants(family) - {psutil.Process()})
    if folder:
        shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    _watch(sys.argv[1], [int(pid) for pid in sys.argv[2:]])
