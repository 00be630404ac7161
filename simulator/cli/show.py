"""`mindmeet show`."""

import argparse
import shutil
from pathlib import Path

from actors.base.errors import InputError
from scenarios.meltingpot.animation import animate
from simulator.analysis.reading.episode import Episode
from simulator.analysis.reading.run_data import find_episodes, open_folders
from simulator.report.transcript import transcript
from simulator.ui.paths import expand_user, written_aside
from simulator.ui.terminal import printable

_OTHERS_LISTED = 20


def command(args: argparse.Namespace) -> int:
    data = open_folders([args.folder])
    matches = find_episodes(data, args.episode)
    (episode,) = data.episodes_at(matches[:1])
    others = data.episodes.take(matches[: 1 + _OTHERS_LISTED]).to_pylist()[1:]
    if args.animate is not None:
        return _animate(episode, expand_user(args.animate))
    print(transcript(episode, width=max(40, min(shutil.get_terminal_size((120, 0)).columns, 120))))
    if others:
        print(f"\nOther episodes ({len(others)} of {len(matches) - 1:,}):")
        for row in others:
            print(printable(f"  {row['episode']}  seed {row['seed']}  {row['status']}  {row['arm']}"))
    return 0


def _animate(episode: Episode, path: Path) -> int:
    if not episode.replays:
        raise InputError(f"episode {episode.episode} has no steps to replay. Only Melting Pot episodes are animated.")
    if path.suffix.lower() != ".gif":
        raise InputError(f"an animation is a GIF, so its name must end in .gif, unlike {path}.")
    with written_aside(path) as draft:
        frames = animate(episode, draft)
    print(printable(f"Wrote {frames} frames of episode {episode.episode} to {path}"))
    return 0
