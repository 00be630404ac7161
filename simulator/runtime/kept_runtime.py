"""What one run leaves standing for the next, when a training or an evolution plays many short runs in a row."""

import asyncio
import contextlib
from collections.abc import Callable, Coroutine
from typing import Any, Self

from simulator.runtime.backend import IdleActors
from simulator.runtime.event_loop import Result, run_coroutine
from simulator.runtime.on_ray.joined_cluster import cluster_address
from simulator.runtime.on_ray.local_cluster import local_cluster
from simulator.runtime.options import Options


class KeptRuntime:
    """Holds the Ray cluster, the event loop and the idle actors, with their loaded models, until its block ends."""

    def __init__(self) -> None:
        self.idle = IdleActors(list)
        self._cluster: contextlib.ExitStack | None = None
        # With a factory, it leaves the thread's own current loop alone.
        self._runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._cluster or contextlib.nullcontext():
            run_coroutine(self._stop_actors, self._runner, is_last=True)

    def with_cluster(self, options: Options) -> Self:
        """Start a private cluster now, if one is needed, so that Ray's handler of SIGTERM holds between runs."""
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
