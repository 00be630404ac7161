"""Sheets on which a person codes a sample of the transcripts."""

import csv
import io
import itertools
import random
from collections.abc import Iterator, Mapping
from pathlib import Path

from actors.base.errors import InputError
from actors.base.keys import hide_keys
from actors.base.templates import templates
from scenarios.framework.text_files import read_text
from simulator.store.schemas import Row
from simulator.study.loading.fingerprint import digest
from simulator.ui.paths import written_aside
from simulator.workflows.judging.codebook import Codebook
from simulator.workflows.judging.transcripts import Line, code_row, codes_for, unpacked

_LINES_OF_CONTEXT = 12
_VALUES = {
    **dict.fromkeys(("1", "1.0", "y", "yes", "true"), True),
    **dict.fromkeys(("0", "0.0", "n", "no", "false"), False),
}


def write_sheet(path: Path, transcripts: Mapping[str, bytes], codebook: Codebook, size: int) -> int:
    """Write a shuffled sample of what there is to code, with empty columns for the codes. Return its size."""
    items = sorted(_items(transcripts, codebook))
    chosen = random.Random(0).sample(items, min(size, len(items)))
    if path.exists():
        raise InputError(f"{path} exists already, and may hold a person's codes. Choose another name.")
    # With a byte-order mark, since Excel would otherwise not read it as UTF-8.
    with written_aside(path) as draft, draft.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["id", "context", "message", *codebook])
        for name in chosen:
            episode, line = _item(transcripts, name)
            lines = unpacked(transcripts[episode]).lines
            before = [each for each in lines if each.order < line.order][-_LINES_OF_CONTEXT:] if line else lines
            # Each cell starts with the word "Round", so a spreadsheet takes none for a formula.
            context, message = "\n".join(map(_worded, before)), _worded(line) if line else ""
            blanks = ["" if code in codes_for(codebook, line) else "-" for code in codebook]
            writer.writerow([_blind_id(name), context, message, *blanks])
    return len(chosen)


def read_sheet(path: Path, transcripts: Mapping[str, bytes], codebook: Codebook) -> list[Row]:
    """Return a person's codes as rows of `codes`. An empty cell is one that was not coded."""
    known, rows, seen = set(_items(transcripts, codebook)), [], set()
    by_id = {_blind_id(name): name for name in known}
    for number, cells in _rows(path, codebook):
        name = cells.get("id") or f"{cells['episode']}/{cells.get('order') or 'all'}"
        name = by_id.get(name, name)
        if name not in known or name in seen:
            cause = "is there twice" if name in seen else "is no message or episode of this folder"
            raise InputError(f"{path}, row {number}: {name!r} {cause}.")
        seen.add(name)
        episode, line = _item(transcripts, name)
        for code in (code for code in codebook if cells.get(code, "") not in ("", "-")):
            if cells[code] not in _VALUES or code not in codes_for(codebook, line):
                rule = "must be yes, no, 1, 0 or empty, and fit the row's level"
                raise InputError(f"{path}, row {number}: {code} {rule}.")
            rows.append(code_row(episode, line, code, _VALUES[cells[code]]))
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


def _items(transcripts: Mapping[str, bytes], codebook: Codebook) -> Iterator[str]:
    for episode, transcript in transcripts.items():
        for line in unpacked(transcript).questions(codebook).values():
            yield f"{episode}/{line.order if line else 'all'}"


def _item(transcripts: Mapping[str, bytes], name: str) -> tuple[str, Line | None]:
    episode, _, order = name.partition("/")
    return episode, next((line for line in unpacked(transcripts[episode]).lines if str(line.order) == order), None)


def _worded(line: Line) -> str:
    return hide_keys(templates().render("judge_line", line=line))
