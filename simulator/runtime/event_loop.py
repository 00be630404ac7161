"""The driver's event loop: running it, stopping it on a signal, and keeping it from run to run."""

import asyncio
import contextlib
import contextvars
import signal
import threading
from collections.abc import Callable, Coroutine, Iterator
from concurrent.futures import ThreadPoolExecutor
from types import FrameType
from typing import Any, Self, TypeVar

from simulator.runtime.backend import IdleActors
from simulator.runtime.on_ray.clusters import cluster_address, local_cluster
from simulator.runtime.options import Options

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


class Interrupts:
    """Ctrl-C and SIGTERM ask a run to stop, so that the journal is flushed and Ray is shut down."""

    def __init__(self) -> None:
        self.received: signal.Signals | None = None
        self._stop: Callable[[], object] | None = None

    @contextlib.contextmanager
    def handling_signals(self) -> Iterator[None]:
        if threading.current_thread() is not threading.main_thread():
            yield
            return
        before = {number: signal.signal(number, self._handle) for number in (signal.SIGINT, signal.SIGTERM)}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler or signal.SIG_DFL)

    @contextlib.contextmanager
    def on_signal(self, stop: Callable[[], object]) -> Iterator[None]:
        """Call `stop` on a signal.

        Outside this block one is only recorded: start-up and clean-up are short, and are never cut off.
        """
        self._stop = stop
        try:
            if self.received:
                stop()
            yield
        finally:
            self._stop = None

    def _handle(self, number: int, _: FrameType | None) -> None:
        repeated, self.received = self.received, signal.Signals(number)
        if self._stop and repeated:
            raise KeyboardInterrupt  # Inline, the user's code may be blocking the loop that would stop.
        if self._stop:
            self._stop()


class KeptRuntime:
    """Holds the Ray cluster, the event loop and the idle actors with their models, between short runs."""

    def __init__(self, loop_factory: Callable[[], asyncio.AbstractEventLoop] = asyncio.new_event_loop) -> None:
        self.idle = IdleActors(list)
        self._cluster: contextlib.ExitStack | None = None
        # With a factory, it leaves the thread's own current loop alone.
        self._runner = asyncio.Runner(loop_factory=loop_factory)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._cluster or contextlib.nullcontext():
            run_coroutine(self._stop_actors, self._runner, is_last=True)

    def with_cluster(self, options: Options) -> Self:
        """Start any private cluster now, so that Ray's handler of SIGTERM holds between runs."""
        if options.on_ray and not cluster_address(options.address):
            self.start_cluster(local_cluster)
        return self

    def start_cluster(self, cluster: Callable[[], contextlib.AbstractContextManager[Any]]) -> None:
        """Enter the cluster's block, unless an earlier run has."""
        if self._cluster is None:
            stack = contextlib.ExitStack()
            stack.enter_context(cluster())
            self._cluster = stack

    def run(self, main: Callable[[], Coroutine[Any, Any, Result]]) -> Result:
        return run_coroutine(main, self._runner, is_last=False)

    def stop_actors(self) -> None:
        """Stop the idle actors, which frees their models. The cluster stays."""
        self.run(self._stop_actors)

    async def _stop_actors(self) -> None:
        await asyncio.gather(*(each.stop() for actors in self.idle.values() for each in actors))
        self.idle.clear()
