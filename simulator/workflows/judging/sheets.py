"""Sheets on which a person codes a sample of the transcripts."""

import csv
import io
import itertools
import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from actors.base.errors import InputError
from actors.base.keys import hide_keys
from actors.base.templates import templates
from scenarios.framework.text_files import read_text
from simulator.store.schemas import Row
from simulator.study.loading.fingerprint import digest
from simulator.ui.paths import written_aside
from simulator.workflows.judging.codebook import Codebook
from simulator.workflows.judging.transcripts import Line, code_row, codes_for, unpacked, worded
from simulator.workflows.judging.views import JudgeView

_LINES_OF_CONTEXT = 12
# A cell of a spreadsheet holds about so many.
_LINES_OF_A_VIEW = 100
_VALUES = {
    **dict.fromkeys(("1", "1.0", "y", "yes", "true"), True),
    **dict.fromkeys(("0", "0.0", "n", "no", "false"), False),
}


class _SheetItem(NamedTuple):
    """A message or an episode, as the codes of one view see it."""

    view: JudgeView
    episode: str
    transcript: bytes
    line: Line | None


def write_sheet(path: Path, views: Sequence[JudgeView], size: int) -> int:
    """Write a shuffled sample of what there is to code, with empty columns for the codes. Return its size."""
    items, codes = _items(views), [code for view in views for code in view.codes]
    chosen = random.Random(0).sample(sorted(items), min(size, len(items)))
    if path.exists():
        raise InputError(f"{path} exists already, and may hold a person's codes. Choose another name.")
    # With a byte-order mark, since Excel would otherwise not read it as UTF-8.
    with written_aside(path) as draft, draft.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["id", "context", "message", *codes])
        for name in chosen:
            asked = codes_for(items[name].view.codes, items[name].line)
            writer.writerow([_blind_id(name), *_cells(items[name]), *("" if code in asked else "-" for code in codes)])
    return len(chosen)


def _cells(item: _SheetItem) -> tuple[str, str]:
    """Return the context and the message. Each starts with words of ours, so no spreadsheet takes it for a formula."""
    transcript, line, sees, render = unpacked(item.transcript), item.line, item.view.sees, templates().render
    before = list(transcript.lines[: transcript.lines.index(line)] if line else transcript.lines)
    if line:
        older = before[: -(_LINES_OF_CONTEXT if sees is None else _LINES_OF_A_VIEW)]
        secrets = [
            each for each in older if each.kind in ("rules", "secret") or (each.kind == "game" and each.heard_by)
        ]
        before = (secrets if sees else []) + before[len(older) :]
    message = [worded(line, render), *transcript.shown_with(line, sees, render)] if line else []
    return hide_keys("\n".join(worded(each, render) for each in before)), hide_keys("\n".join(message))


def read_sheet(path: Path, views: Sequence[JudgeView]) -> list[Row]:
    """Return a person's codes as rows of `codes`. An empty cell is one that was not coded."""
    codebook = {name: code for view in views for name, code in view.codes.items()}
    # A row that is named by its episode and order may have the codes of any view.
    known: dict[str, list[_SheetItem]] = defaultdict(list)
    for name, item in _items(views).items():
        known[name.partition(" ")[0]].append(item)
        known[_blind_id(name)].append(item)
    rows, seen = [], set[object]()
    for number, cells in _rows(path, codebook):
        name = cells.get("id") or f"{cells['episode']}/{cells.get('order') or 'all'}"
        places = {(id(item.view), item.episode, item.line) for item in known.get(name, ())}
        if not places or places & seen:
            cause = "is there twice" if places else "is no message or episode of this folder"
            raise InputError(f"{path}, row {number}: {name!r} {cause}.")
        seen |= places
        asked = {code: item for item in known[name] for code in codes_for(item.view.codes, item.line)}
        for code in (code for code in codebook if cells.get(code, "") not in ("", "-")):
            if cells[code] not in _VALUES or code not in asked:
                rule = "must be yes, no, 1, 0 or empty, and fit the row's level and view"
                raise InputError(f"{path}, row {number}: {code} {rule}.")
            rows.append(code_row(asked[code].episode, asked[code].line, code, _VALUES[cells[code]]))
    if not rows:
        raise InputError(f"{path} has no code filled in. Write yes or no under {', '.join(codebook)}.")
    return rows


def _rows(path: Path, codebook: Codebook) -> Iterator[tuple[int, dict[str, str]]]:
    """Yield the rows below the heading, in lower case. The heading also tells which separator the file has."""
    text = read_text(path)
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    readings = [
        [[cell.strip().lower() for cell in row] for row in csv.reader(io.StringIO(text), delimiter=separator)]
        for separator in ",;\t"
    ]
    # The earliest heading under any separator, since a message further down may pose as one.
    for at, headings in enumerate(itertools.zip_longest(*readings, fillvalue=list[str]())):
        for rows, heading in zip(readings, headings, strict=True):
            if {"id", "episode"} & set(heading) and len(heading) > 1 and not set(heading).isdisjoint(codebook):
                for number, row in enumerate(rows[at + 1 :], at + 2):
                    if any(row):
                        yield number, {"episode": ""} | dict(zip(heading, row, strict=False))
                return
    raise InputError(
        f"{path} needs a heading with id (or episode and order), and a column for a code: {', '.join(codebook)}."
    )


def _blind_id(name: str) -> str:
    """An episode's id would show which rows share an arm. The letter keeps a spreadsheet from reading a number."""
    return f"r{digest(name)[:12]}"


def _items(views: Sequence[JudgeView]) -> dict[str, _SheetItem]:
    items = {}
    for view in views:
        suffix = "" if view.sees is None else f" {','.join(view.sees)}"
        for episode, own in view.transcripts.items():
            for transcript in own.values():
                for line in unpacked(transcript).questions(view.codes).values():
                    name = f"{episode}/{line.order if line else 'all'}{suffix}"
                    items[name] = _SheetItem(view, episode, transcript, line)
    return items
