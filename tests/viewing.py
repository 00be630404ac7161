"""A view served from a thread, and a run that stops halfway until it is told to go on."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from simulator.report.view.routes import viewing
from tests.jobs import wait_until


@contextmanager
def viewed(folder):
    loop, view = asyncio.new_event_loop(), viewing(Path(folder).absolute())
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    try:
        yield asyncio.run_coroutine_threadsafe(view.__aenter__(), loop).result()
    finally:
        asyncio.run_coroutine_threadsafe(view.__aexit__(None, None, None), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


class HeldRun:
    """Two arms on three seeds. In the second arm, the model keeps its move of round 2 to itself until `finish`."""

    def __init__(self, play, server):
        self.folder, self._released, self._pool = Path("held").absolute(), threading.Event(), ThreadPoolExecutor(1)

        async def script(call):
            while "Slow." in call.prompt and "Round 2" in call.last and not self._released.is_set():
                await asyncio.sleep(0.02)
            return call.fitting(message="Let us share.")

        server.script = script
        settings = {"rounds": 3, "talk_rounds": 1, "ratings": "none", "model.price": {"input": 1000, "output": 0}}
        study = {"players": ["llm", "grim"], "seeds": 3, "set": settings, "sweep": {"persona": ["Quick.", "Slow."]}}
        self._results = self._pool.submit(play, out=self.folder, **study)

    def __enter__(self):
        wait_until(lambda: (self.folder / "manifest.json").exists() or self._results.done())
        return self

    def finish(self):
        self._released.set()
        return self._results.result()

    def __exit__(self, *error):
        self.finish()
        self._pool.shutdown()
