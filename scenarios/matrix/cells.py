"""Splits a spreadsheet's text into cells, and reads the numbers in them."""

import csv
import io
import re
from typing import NamedTuple

Pair = tuple[float, float]
# The payoffs, and the names of the rows and of the columns. A list of names is empty if the file gives none.
NamedPayoffs = tuple[list[list[Pair]], list[str], list[str]]

NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{1,2})?"
_DECIMAL_COMMA = r"[-+]?\d+,(?:\d{1,2}|\d{4,})"  # With three digits, the comma may mark thousands.
_PAIR_PATTERNS = (
    re.compile(rf"({NUMBER}|{_DECIMAL_COMMA})(?:\s*[;/|]\s*|\s+)({NUMBER}|{_DECIMAL_COMMA})"),
    re.compile(rf"({NUMBER})\s*,\s*(?!0\d)({NUMBER})"),
)
_LONGEST_NUMBERS = 100


class SheetRow(NamedTuple):
    line: int
    cells: list[str]

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""

    def count_pairs(self) -> int:
        return sum(parse_pair(cell) is not None for cell in self.cells)


def split_rows(text: str, separator: str) -> list[SheetRow]:
    """Split the text into rows, dropping comments, ruled lines, empty rows and the empty cells at the end of a row."""
    reader, rows = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=separator != "\t"), []
    for cells in reader:
        kept = [_without_bold(cell.strip()) for cell in _with_brackets_whole(cells, separator)]
        while kept and not kept[-1]:
            kept.pop()
        is_comment = kept and kept[0].startswith(("#", "```")) and not any(map(parse_pair, kept))
        is_ruled = all(not cell.strip("-\u2013\u2014=:+| ") and cell.strip(":+| ") for cell in kept if cell)
        if not (is_ruled or is_comment):
            rows.append(SheetRow(reader.line_num, kept))
    return rows


def parse_pair(cell: str) -> Pair | None:
    """Return the two payoffs in a cell, or None if it holds anything else."""
    inner = cell.strip("()[] ")
    for pattern in _PAIR_PATTERNS:
        if len(inner) < _LONGEST_NUMBERS and (found := pattern.fullmatch(inner)):
            return float(found[1].replace(",", ".")), float(found[2].replace(",", "."))
    return None


def parse_number(cell: str) -> float | None:
    is_number = len(cell) < _LONGEST_NUMBERS and re.fullmatch(f"{NUMBER}|{_DECIMAL_COMMA}", cell)
    return float(cell.replace(",", ".")) if is_number else None


def _with_brackets_whole(cells: list[str], separator: str) -> list[str]:
    """Join the halves of a pair such as (3,3), which the separator cuts if it has no quotes."""
    joined: list[str] = []
    for cell in cells:
        is_open = joined and joined[-1].lstrip().startswith(("(", "[")) and not joined[-1].rstrip().endswith((")", "]"))
        if is_open and cell.rstrip().endswith((")", "]")) and parse_pair(pair := f"{joined[-1]}{separator} {cell}"):
            joined[-1] = pair
        else:
            joined.append(cell)
    return joined


def _without_bold(cell: str) -> str:
    return cell[2:-2] if len(cell) > 4 and cell[:2] == cell[-2:] == "**" else cell
