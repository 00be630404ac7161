"""The commands that read a run: `show`, `view`, `report`, `export` and `replay`."""

import contextlib
import shutil
import signal
from collections.abc import Sequence
from typing import Annotated, Any

import simulator
from actors.base.errors import InputError
from simulator.cli.shared_flags import Folder, argument, measure_and_size
from simulator.ui.flags import flag

_OTHERS_LISTED = 20
_EXPORTED = {"chat": "conversation", "preference": "pair", "bundle": "episode"}


def show(
    folder: Folder,
    episode: Annotated[str | None, argument("EPISODE", "An id, or its start. By default the first.")] = None,
    /,
    *,
    animate: Annotated[str | None, flag("FILE.gif", "Animate a Melting Pot episode instead.")] = None,
) -> None:
    """Print an episode as a transcript."""
    from scenarios.meltingpot.replay import animate as write_animation
    from simulator.analysis.reading.run_data import find_episodes, open_folders
    from simulator.report.episodes.transcript import transcript
    from simulator.ui.paths import expand_user, written_aside
    from simulator.ui.terminal import printable

    data = open_folders([folder])
    matches = find_episodes(data, episode)
    (shown,) = data.episodes_at(matches[:1])
    if animate is not None:
        path = expand_user(animate)
        if not shown.replays:
            raise InputError(f"episode {shown.episode} has no steps to replay. Only Melting Pot episodes are animated.")
        if path.suffix.lower() != ".gif":
            raise InputError(f"an animation is a GIF, so its name must end in .gif, unlike {path}.")
        with written_aside(path) as draft:
            frames = write_animation(shown, draft)
        print(printable(f"Wrote {frames} frames of episode {shown.episode} to {path}"))
        return
    print(transcript(shown, width=max(40, min(shutil.get_terminal_size((120, 0)).columns, 120))))
    if others := data.episodes.take(matches[: 1 + _OTHERS_LISTED]).to_pylist()[1:]:
        print(f"\nOther episodes ({len(others)} of {len(matches) - 1:,}):")
        for row in others:
            print(printable(f"  {row['episode']}  seed {row['seed']}  {row['status']}  {row['arm']}"))


def view(
    folder: Folder,
    /,
    *,
    port: Annotated[int, flag("N", "The port to listen on. By default any free one.")] = 0,
    host: Annotated[str, flag("ADDRESS", "The address to listen on.")] = "127.0.0.1",
) -> None:
    """Watch a run in the browser, finished or still going. Its folder is only read."""
    import asyncio

    from simulator.report.view.routes import viewing
    from simulator.store.manifest import Manifest
    from simulator.ui.paths import expand_user
    from simulator.ui.terminal import log
    from simulator.ui.web_server import is_loopback

    path = expand_user(folder).absolute()
    Manifest.read(path)

    async def serve() -> None:
        stopped = asyncio.Event()
        with contextlib.suppress(NotImplementedError):  # On Windows.
            asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stopped.set)
        async with viewing(path, host, port) as address:
            print(address, flush=True)
            log.info("Open that address in a browser. Whoever has it can read every prompt. Ctrl-C ends the view.")
            if not is_loopback(host):
                log.warning("other machines can reach the view, and its traffic is not encrypted.")
            await stopped.wait()

    with contextlib.suppress(KeyboardInterrupt):  # The usual way to end it.
        asyncio.run(serve())


def report(
    folders: Annotated[Sequence[str], argument("DIR", "Run folders, finished or not.")],
    /,
    *,
    measure: Annotated[Sequence[str], flag("FILE.py:name", "A function of an episode, to report too.")] = (),
    out: Annotated[str | None, flag("FILE.html", "By default report.html in the first folder.")] = None,
    contrast: Annotated[Sequence[str], flag("TEXT", "A comparison, as in 'moderator: llm - placebo'.")] = (),
    margin: Annotated[Sequence[str], flag("[MEASURE=]SIZE", "The difference that is no effect.")] = (),
) -> None:
    """Write one HTML file with the answers, the charts and the episodes."""
    from simulator.ui.terminal import printable

    margins = dict(measure_and_size("--margin", typed) for typed in margin)
    path = simulator.load(*folders, measures=measure, contrasts=contrast, margin=margins).report(out)
    print(printable(f"Wrote {path}"))


def export(
    folder: Folder,
    /,
    *,
    format: Annotated[str, flag("chat|preference|bundle|methods", "What to write.")],
    out: Annotated[str, flag("PATH", "A new file. For a bundle, a new folder or FILE.zip.")],
    where: Annotated[Sequence[str], flag("CONDITION", "Keep only outcomes such as 'payoff>=20'.")] = (),
    seat: Annotated[str | None, flag("N|moderator", "Only this seat's view, not every player's.")] = None,
    reader: Annotated[str, flag("trl|openai", "The layout of preference pairs.")] = "trl",
    measure: Annotated[str, flag("NAME", "What makes a fork's branch the better.")] = "payoff",
    margin: Annotated[float, flag("SIZE", "The difference that a pair must exceed. By default 0.")] = 0.0,
) -> None:
    """Write data for fine-tuning, a replication bundle or a methods paragraph."""
    from simulator.report.wording import counted
    from simulator.ui.terminal import printable

    seat = seat and seat.removeprefix("seat")
    whose = int(seat) if seat and seat.isdecimal() else seat
    choices: dict[str, Any] = {"format": format, "seat": whose, "reader": reader}  # `export` checks them.
    count = simulator.export(folder, out, where=where, measure=measure, margin=margin, **choices)
    what = counted(count, _EXPORTED[format]) if format in _EXPORTED else "the methods paragraph"
    print(printable(f"Wrote {what} to {out}"))


def replay(
    bundle: Annotated[str, argument("BUNDLE", "A folder or zip from `mindmeet export`. Its Python files are run.")],
    /,
    *,
    out: Annotated[str, flag("DIR", "A new run folder.")],
) -> None:
    """Play a bundle again from its stored replies, and compare the tables."""
    print(simulator.replay(bundle, out))
    print("\nEvery table is the same as the original's, and no model was called.")
