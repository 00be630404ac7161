"""The file that `mindmeet train` writes and --moderator accepts. It is data: nothing in it is run."""

import json
from collections.abc import Sequence
from pathlib import Path

from actors.base.errors import InputError
from scenarios.framework.text_files import read_toml
from simulator.ui.paths import written_aside
from simulator.ui.terminal import one_line


def read_guidance(path: Path) -> str:
    content = read_toml(path)
    if list(content) != ["guidance"] or not isinstance(content["guidance"], str):
        raise InputError(
            f'{path} is no moderator. It must hold one key, guidance = "TEXT", as `mindmeet train` writes.'
        )
    return " ".join(content["guidance"].split())


def write_guidance(path: Path, guidance: str, notes: Sequence[str]) -> None:
    quoted = json.dumps(guidance, ensure_ascii=False).replace("\x7f", "\\u007f")
    comments = "".join(f"# {one_line(note)}\n" for note in notes)
    with written_aside(path) as draft:
        draft.write_text(f"{comments}guidance = {quoted}\n", encoding="utf-8")
