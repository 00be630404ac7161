"""Running a coroutine to its end, whether or not this thread has a loop running already."""

import asyncio
import contextlib
import contextvars
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

Result = TypeVar("Result")


def run_coroutine(
    main: Callable[[], Coroutine[Any, Any, Result]], runner: asyncio.Runner | None = None, is_last: bool = True
) -> Result:
    """Run `main` on a new loop, or on `runner`, which is closed afterwards if this `is_last`."""

    def run() -> Result:
        used = runner or asyncio.Runner()
        with used if is_last else contextlib.nullcontext():
            try:
                return used.run(main(), context=contextvars.copy_context())
            except BaseException:  # An interrupted run must not go on when the loop is next used.
                tasks = asyncio.all_tasks(used.get_loop())
                for task in tasks:
                    task.cancel()
                if tasks:
                    used.get_loop().run_until_complete(asyncio.gather(*tasks, return_exceptions=True))
                raise

    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass  # The run starts outside this block, so that its errors are not chained to this one.
    else:  # A notebook's loop cannot be entered twice, so ours gets a thread.
        with ThreadPoolExecutor(max_workers=1) as thread:
            return thread.submit(run).result()
    return run()
