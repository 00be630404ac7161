"""`mindmeet show`."""

import argparse
import shutil
from pathlib import Path

import pyarrow.compute as pc

from actors.errors import InputError, unknown
from scenarios.meltingpot.animation import animate
from simulator.paths import expanded
from simulator.results.episode import Episode
from simulator.results.results import Results, load
from simulator.results.transcript import transcript
from simulator.terminal import printable

_OTHERS_LISTED = 20


def command(options: argparse.Namespace) -> int:
    episodes = load(options.folder).episodes
    if not episodes.num_rows:
        raise InputError(f"{options.folder} holds no finished episode yet.")
    matches = episodes.filter(pc.starts_with(episodes["episode"], (options.episode or "").lower()))
    if not matches.num_rows:
        ids = episodes["episode"].slice(0, 1000).to_pylist()
        raise InputError(f"in {options.folder}: {unknown('episode', options.episode, ids)}")
    if options.episode and matches.num_rows > 1:
        raise InputError(f"{matches.num_rows} episodes start with {options.episode!r}. Give more of the id.")
    first, *others = matches.slice(0, 1 + _OTHERS_LISTED).to_pylist()
    # Narrowed to one episode, so that a large folder's other rows are not read.
    (episode,) = Results(expanded(options.folder), {first["condition"]: first["arm"]}, [first["seed"]], ())
    if options.animate is not None:
        return _animate(episode, expanded(options.animate))
    print(transcript(episode, width=max(40, min(shutil.get_terminal_size((120, 0)).columns, 120))))
    if others:
        print(f"\nOther episodes ({len(others)} of {matches.num_rows - 1:,}):")
        for row in others:
            print(printable(f"  {row['episode']}  seed {row['seed']}  {row['status']}  {row['arm']}"))
    return 0


def _animate(episode: Episode, path: Path) -> int:
    if not episode.replays:
        raise InputError(f"episode {episode.episode} has no steps to replay. Only Melting Pot episodes are animated.")
    if path.suffix.lower() != ".gif":
        raise InputError(f"an animation is a GIF, so its name must end in .gif, unlike {path}.")
    try:
        path.open("ab").close()  # Refused now, rather than after the replay.
        frames = animate(episode, path)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror or error}.") from None
    print(printable(f"Wrote {frames} frames of episode {episode.episode} to {path}"))
    return 0
