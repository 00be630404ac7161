"""Reads a log's file into columns of text, and collects what is doubtful in it."""

import csv
import io
import itertools
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from actors.base.errors import InputError, describe_unknown
from scenarios.framework.text_files import read_text

_MAX_BYTES = 256 << 20
_SEPARATORS = ",;\t|"
_MAX_TITLE_LINES = 30
_LINES_NAMED = 5
# How `describe_doubt` begins.
DOUBT_START = r"Lines? \d[^:]* of the log: "


@dataclass
class Log:
    path: Path
    # By heading. A blank cell is "".
    columns: dict[str, Sequence[str]]
    # The line of the file at which each row starts.
    lines: Sequence[int]
    # The lines of each doubt. Its words are published, so they quote no id.
    doubts: dict[str, list[int]] = field(default_factory=lambda: defaultdict(list))

    def heading(self, name: str) -> str:
        """Return the heading that a user means by this name."""
        found = [name] if name in self.columns else [each for each in self.columns if plain(each) == plain(name)]
        if len(found) != 1:
            raise InputError(f"{self.path}: {describe_unknown('column', name, self.columns, list_all=True)}")
        return found[0]

    def refusal(self, line: int, text: str) -> InputError:
        return InputError(f"{self.path}:{line}: {text}")


def plain(heading: str) -> str:
    """Return a heading without its letter case, spaces and underscores."""
    return re.sub(r"[\s_-]+", "", heading.casefold())


def plain_value(cell: str) -> str:
    """Return a cell in a form to compare by. Spreadsheets write 1 as 1.0, and respell truth values."""
    text = re.sub(r"^\+?(-?\d+)[.,]0{1,2}$", r"\1", cell.strip().casefold())
    return {"true": "1", "false": "0"}.get(text, text)


def describe_doubt(text: str, lines: Sequence[int]) -> str:
    distinct = sorted(set(lines))
    named = ", ".join(map(str, distinct[:_LINES_NAMED]))
    more = f" and {len(distinct) - _LINES_NAMED:,} more" if len(distinct) > _LINES_NAMED else ""
    return f"{'Line' if len(distinct) == 1 else 'Lines'} {named}{more} of the log: {text}"


def read_log(path: Path, is_known_heading: Callable[[str], bool]) -> Log:
    """Read a CSV file. Its header is the early line, and its separator the one, that give most known headings."""
    if path.suffix.lower() in (".xlsx", ".xls", ".ods", ".numbers", ".dta", ".sav", ".rds", ".rdata", ".parquet"):
        raise InputError(f"{path} is not a CSV file. Save its table as CSV in UTF-8, and import that.")
    text = read_text(path, _MAX_BYTES)
    log, line = Log(path, {}, []), 1
    try:
        skipped, separator = _find_header(text, is_known_heading)
        source = itertools.islice(io.StringIO(text), skipped, None)
        reader = csv.reader(source, delimiter=separator, skipinitialspace=separator != "\t", strict=True)
        header = [cell.strip() for cell in next(reader, [])]
        rows, lines, line = [], [], skipped + reader.line_num + 1
        for cells in reader:
            row = [cell.strip() for cell in cells]
            if any(row) and row != header:  # Files that were joined repeat their header.
                rows.append(row if len(row) == len(header) else _fitted(log, line, row, len(header)))
                lines.append(line)
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        raise log.refusal(line, f"this is not CSV: {error}. Look for a stray quotation mark.") from None
    if not rows:
        raise InputError(f"{path} has no rows below its header. Give a CSV file with a row for each move.")
    log.lines = lines
    for heading, column in zip(header, zip(*rows, strict=True), strict=True):
        if heading and log.columns.setdefault(heading, column) != column:
            raise log.refusal(skipped + 1, f"two columns are headed {heading!r}. Rename one.")
    return log


def _find_header(text: str, is_known_heading: Callable[[str], bool]) -> tuple[int, str]:
    scores = {}
    for number, line in enumerate(itertools.islice(io.StringIO(text), _MAX_TITLE_LINES)):
        for separator in _SEPARATORS:
            cells = [cell.strip(' "\n') for cell in line.split(separator)]
            scores[number, separator] = sum(map(is_known_heading, cells)), sum(map(bool, cells))
    return max(scores, key=scores.__getitem__, default=(0, ","))


def _fitted(log: Log, line: int, row: list[str], width: int) -> list[str]:
    if any(row[width:]):
        raise log.refusal(line, f"this row has {len(row)} cells, and the header {width}. Quote a cell with a comma.")
    if len(row) < width:
        log.doubts["the row has fewer cells than the header. Its last are taken as blank."].append(line)
    return (row + [""] * width)[:width]
