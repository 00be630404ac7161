import asyncio

import pytest

from simulator.runtime.event_loop import KeptRuntime


def test_an_interrupted_run_ends_at_once_and_is_not_resumed():
    steps = []

    async def interrupt():
        raise KeyboardInterrupt

    async def main():
        interrupted = asyncio.create_task(interrupt())
        try:
            await asyncio.sleep(0)
            steps.append("went on")
        finally:
            steps.append(type(interrupted.exception()))

    with KeptRuntime() as runtime:
        with pytest.raises(KeyboardInterrupt):
            runtime.run(main)
        assert steps == [KeyboardInterrupt]
