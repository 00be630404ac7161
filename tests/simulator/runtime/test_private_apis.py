"""These fail when a library changes a private part that `simulator/runtime/private_apis.py` relies on."""

import asyncio
import enum
import inspect

import msgspec

from simulator.runtime import private_apis


def test_ray_starts_each_process_through_the_method_that_we_replace():
    from ray._private.node import Node

    starts = inspect.getsource(Node.start_head_processes) + inspect.getsource(Node.start_ray_processes)
    for name in (*private_apis.UNNEEDED_RAY_PROCESSES, "start_raylet"):
        assert f"self.{name}(" in starts


def test_ray_has_the_flags_that_we_switch_off():
    from ray._private import ray_constants

    for name in private_apis.RAY_FLAGS:
        assert isinstance(getattr(ray_constants, name), bool)


def test_the_throttler_counts_its_own_entries_and_ours():
    throttler = private_apis.CountingThrottler(rate_limit=5, period=3600)
    asyncio.run(throttler.acquire())
    throttler.add_entry()
    assert throttler.entries() == 2
    throttler.period = -1
    assert throttler.entries() == 0


def test_msgspec_leaves_a_cache_that_we_recognise():
    class Colour(enum.Enum):
        RED = "red"

    before = set(vars(Colour))
    msgspec.convert("red", Colour)
    (added,) = set(vars(Colour)) - before
    assert private_apis.is_msgspec_cache(vars(Colour)[added])
