"""Which episode's code is running, and how much time each has taken.

Hundreds of episodes share one event loop, so the wall clock would charge each for its neighbours and its queues.
"""

import asyncio
import contextlib
import ctypes
import os
import signal
import threading
from collections.abc import Callable, Coroutine, Generator, Iterator
from dataclasses import dataclass
from time import monotonic
from typing import Any, NamedTuple

from simulator.study.arm import NO_TICKET

HEARTBEAT_SECONDS = 0.5
_MIN_REPORTED = 0.05  # seconds
_TICK_SECONDS = 0.25
# Once the run is asked to stop, code has this long to yield.
_GRACE_SECONDS = 1.0
# Code that has swallowed the interrupt gets another after so long.
_REPEAT_SECONDS = 2.0
# After SIGTERM, code that has swallowed the interrupt for so long ends with the process. The journal survives that.
_KILL_SECONDS = 10.0


class Heartbeat(NamedTuple):
    # Seconds since the event loop last made progress.
    blocked_seconds: float
    # (ticket, whose time it is, seconds so far), for those that have grown. Thousands of episodes may be waiting.
    spent: list[tuple[int, str, float]]


@dataclass(eq=False, slots=True)
class Meter:
    """The time of a script or agent in one episode: its code, and its waits for all but another actor."""

    ticket: int
    owner: str
    is_awaiting_peer: Callable[[], object]
    tasks: int = 0
    spent: float = 0.0
    reported: float = 0.0
    # On the stopwatch's idle clock, which stands still while any episode's code runs.
    waiting_since: float | None = None


class Stopwatch:
    """Times the code of every episode on one event loop."""

    def __init__(self, marker: Any = None) -> None:
        """`marker[0]` holds the ticket whose code is running. Mapped to a file, it outlives a crash."""
        self.meters: set[Meter] = set()
        self._marker = [NO_TICKET] if marker is None else marker
        self._running: Meter | None = None
        self._busy = 0.0
        self._last_progress = monotonic()
        self._loop = asyncio.get_running_loop()
        self._loop.set_task_factory(self._new_task)
        self._tick()

    def heartbeat(self) -> Heartbeat:
        """Report the loop's state. Safe to call from another thread, which is how a blocked loop is seen."""
        running, last_progress, now = self._running, self._last_progress, monotonic()
        idle_clock = (last_progress if running else now) - self._busy
        spent = []
        for meter in list(self.meters):
            since, seconds = meter.waiting_since, meter.spent
            if meter is running:
                seconds += now - last_progress
            elif since is not None:
                seconds += idle_clock - since
            if abs(seconds - meter.reported) > _MIN_REPORTED:
                meter.reported = seconds
                spent.append((meter.ticket, meter.owner, seconds))
        return Heartbeat(now - last_progress, spent)

    @property
    def step_started(self) -> float:
        """When the episode's code that is now running took over the event loop."""
        return self._last_progress

    def current_step(self) -> tuple[float, float]:
        """Return since when, and for how long, an episode's code has run without yielding. Thread-safe."""
        running, last_progress = self._running, self._last_progress
        return last_progress, monotonic() - last_progress if running else 0.0

    def stop(self) -> None:
        self._timer.cancel()

    def metered(self, work: Any, meter: Meter) -> Any:
        meter.tasks += 1
        return _Metered(work, meter, self._step)

    def _new_task(self, loop: asyncio.AbstractEventLoop, work: Any, **options: Any) -> asyncio.Task[Any]:
        """Create a task, charged to the episode whose code starts it."""
        return asyncio.Task(self.metered(work, self._running) if self._running else work, loop=loop, **options)

    def _step(self, meter: Meter, resume: Callable[[Any], Any], value: Any) -> Any:
        self._last_progress = started = monotonic()
        if meter.waiting_since is not None:
            meter.spent += started - self._busy - meter.waiting_since
            meter.waiting_since = None
        self._running, self._marker[0] = meter, meter.ticket
        try:
            return resume(value)
        except BaseException:  # StopIteration among them: the task is over.
            meter.tasks -= 1
            raise
        finally:
            self._running, self._marker[0] = None, NO_TICKET
            self._last_progress = ended = monotonic()
            self._busy += ended - started
            meter.spent += ended - started
            if meter.tasks and not meter.is_awaiting_peer():
                meter.waiting_since = ended - self._busy

    def _tick(self) -> None:
        self._last_progress = monotonic()
        self._timer = self._loop.call_later(_TICK_SECONDS, self._tick)


class _Metered(Coroutine[Any, Any, Any]):
    __slots__ = ("_meter", "_step", "_work")

    def __init__(self, work: Coroutine[Any, Any, Any], meter: Meter, step: Callable[..., Any]) -> None:
        self._work, self._meter, self._step = work, meter, step

    def send(self, value: Any) -> Any:
        return self._step(self._meter, self._work.send, value)

    def throw(self, error: Any, *_: Any) -> Any:
        return self._step(self._meter, self._work.throw, error)

    def close(self) -> None:
        self._work.close()

    def __await__(self) -> Generator[Any, None, Any]:
        return self._work.__await__()


class TimeLimitExceeded(BaseException):
    """Raised inside an episode's code. It is not an Exception, which that code might catch."""

    def __str__(self) -> str:
        return "it ran past its time limit (episode-timeout) without a pause"


@contextlib.contextmanager
def watchdog(stopwatch: Stopwatch, seconds: float, is_stopping: Callable[[], object]) -> Iterator[None]:
    """Raise in this thread when an episode's code runs for over `seconds` without yielding.

    Inline, such code blocks the loop that would time it out.
    """
    watched, done = threading.get_ident(), threading.Event()
    # Code that waits in a system call gets the exception only once a signal's handler runs. Few programs use SIGURG.
    can_wake = threading.current_thread() is threading.main_thread() and hasattr(signal, "SIGURG")
    handler = signal.signal(signal.SIGURG, lambda *_: None) if can_wake else None

    def watch() -> None:
        raised_in, overdue = None, 0.0
        while not done.wait(_TICK_SECONDS):
            since, blocked = stopwatch.current_step()
            stop_signal = is_stopping() if blocked > _GRACE_SECONDS else None
            error: type[BaseException] | None = TimeLimitExceeded if blocked > seconds else None
            if stop_signal:
                error = KeyboardInterrupt
            # Seldom twice, or the next might land in our own code.
            occasion = (since, error, overdue // _REPEAT_SECONDS)
            if error and occasion != raised_in:
                raised_in = occasion
                ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(watched), ctypes.py_object(error))
                if can_wake:
                    signal.pthread_kill(watched, signal.SIGURG)
            overdue = overdue + _TICK_SECONDS if stop_signal else 0
            if overdue > _KILL_SECONDS and stop_signal == signal.SIGTERM:
                os._exit(1)

    thread = threading.Thread(target=watch, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
        if can_wake:
            signal.signal(signal.SIGURG, handler or signal.SIG_DFL)
