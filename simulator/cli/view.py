"""`mindmeet view`."""

import argparse
import asyncio
import contextlib
import signal

from simulator.report.view.routes import viewing
from simulator.store.manifest import Manifest
from simulator.ui.paths import expand_user
from simulator.ui.terminal import log
from simulator.ui.web_server import is_loopback


def command(args: argparse.Namespace) -> int:
    folder = expand_user(args.folder).absolute()
    Manifest.read(folder)

    async def serve() -> None:
        stopped = asyncio.Event()
        with contextlib.suppress(NotImplementedError):  # On Windows.
            asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stopped.set)
        async with viewing(folder, args.host, args.port) as address:
            print(address, flush=True)
            log.info("Open that address in a browser. Whoever has it can read every prompt. Ctrl-C ends the view.")
            if not is_loopback(args.host):
                log.warning("other machines can reach the view, and its traffic is not encrypted.")
            await stopped.wait()

    with contextlib.suppress(KeyboardInterrupt):  # The usual way to end it.
        asyncio.run(serve())
    return 0
