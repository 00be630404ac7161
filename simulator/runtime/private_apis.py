"""Every use of another library's private parts. None of these has a public equivalent.

tests/simulator/runtime/test_private_apis.py fails when a library changes one of them.
"""

import contextlib
import time
from collections.abc import Callable
from typing import Any
from unittest import mock

from asyncio_throttle.throttler import Throttler

# Each is a process that costs a second and 80 MB, and that a private cluster has no use for.
UNNEEDED_RAY_PROCESSES: tuple[Any, ...] = ("start_monitor", "start_log_monitor", "start_api_server")
RAY_FLAGS = CLUSTER_FLAG, UV_FLAG = "ENABLE_RAY_CLUSTER", "RAY_ENABLE_UV_RUN_RUNTIME_ENV"


def switch_off_ray_flags(*names: str) -> None:
    """Clear flags that Ray reads on import, since user code may have imported it already."""
    from ray._private import ray_constants

    for name in names:
        setattr(ray_constants, name, False)


def lean_ray_node(around_raylet: Callable[[Any], Any]) -> contextlib.AbstractContextManager[Any]:
    """Make `ray.init` leave out the unneeded processes, and start its workers under `around_raylet`."""
    from ray._private.node import Node

    skipped = dict.fromkeys(UNNEEDED_RAY_PROCESSES, mock.Mock())
    return mock.patch.multiple(Node, start_raylet=around_raylet(Node.start_raylet), **skipped)


def is_msgspec_cache(value: object) -> bool:
    """Whether this is the unpicklable object that msgspec leaves on a user's enum or dataclass."""
    return type(value).__module__ == "msgspec._core" and type(value).__name__.endswith(("Lookup", "Info"))


class CountingThrottler(Throttler):
    """A throttler that can be read and added to without waiting. Its public `acquire` always waits."""

    def entries(self) -> int:
        self.flush()  # type: ignore[no-untyped-call]
        return len(self._task_logs)

    def add_entry(self) -> None:
        self._task_logs.append(time.monotonic())
