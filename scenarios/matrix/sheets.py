"""Reads a spreadsheet's cells and headings, and a payoff file that has a row for each pair of actions."""

import csv
import io
import itertools
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple
from unicodedata import normalize

from actors import InputError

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
_NOTES = re.compile(r"notes?|comments?|remarks?|descriptions?|sources?|outcomes?|labels?|id|index", re.IGNORECASE)
_PAYOFF_WORDS = re.compile(r"pay\w*|util\w*|rewards?|scores?|points?|profits?|gains?|values?|u|pi")
_ACTION_WORDS = re.compile(r"actions?|strateg\w+|moves?|choices?")
# The words for a seat, by its place. "Your" comes after "my", and before "their".
_SEAT_WORDS = {
    0.0: re.compile(r"rows?|r|first|one|a|x|i|my|mine|me|own|self"),
    0.5: re.compile(r"your?"),
    1.0: re.compile(r"columns?|col|c|second|two|b|y|ii|theirs?|other|opponent"),
}
_HEADING_HELP = "Head the columns row, column, row_payoff and column_payoff"
_ROW_HELP = "expected two actions and two payoffs, each a plain number such as -1500.5"
_MAX_COLUMNS = 50


class SheetRow(NamedTuple):
    line: int
    cells: list[str]

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""

    def count_pairs(self) -> int:
        return sum(parse_pair(cell) is not None for cell in self.cells)


def split_rows(text: str, separator: str) -> list[SheetRow]:
    """Split the text into rows, dropping comments, ruled lines, empty rows and trailing empty cells."""
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=separator != "\t")
    rows = []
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


def _parse_number(cell: str) -> float | None:
    is_number = len(cell) < _LONGEST_NUMBERS and re.fullmatch(f"{NUMBER}|{_DECIMAL_COMMA}", cell)
    return float(cell.replace(",", ".")) if is_number else None


def _with_brackets_whole(cells: list[str], separator: str) -> list[str]:
    """Join the halves of a pair such as (3,3), which the separator cuts if it has no quotes."""
    joined: list[str] = []
    for cell in cells:
        last = joined[-1] if joined else ""
        is_open = last.lstrip().startswith(("(", "[")) and not last.rstrip().endswith((")", "]"))
        pair = f"{last}{separator} {cell}"
        if is_open and cell.rstrip().endswith((")", "]")) and parse_pair(pair):
            joined[-1] = pair
        else:
            joined.append(cell)
    return joined


def _without_bold(cell: str) -> str:
    return cell[2:-2] if len(cell) > 4 and cell[:2] == cell[-2:] == "**" else cell


def is_of_notes(heading: str) -> bool:
    return bool(_NOTES.fullmatch(heading))


def _is_of_payoffs(heading: str) -> bool:
    return any(map(_PAYOFF_WORDS.fullmatch, _words(heading)))


def _is_of_actions(heading: str) -> bool:
    return any(map(_ACTION_WORDS.fullmatch, _words(heading)))


def are_reversed(headings: Sequence[str]) -> bool | None:
    """Return whether the first of two headings names the second seat, or None if they do not say."""
    first, second = map(_places, _differences(headings))
    return max(first) > max(second) if len(first) == len(second) == 1 and first != second else None


def _are_crossed(actions: Sequence[str], payoffs: Sequence[str]) -> bool | None:
    """Return whether each payoff's heading repeats the other seat's name, its own (False), or neither (None)."""

    def share_a_name(first: set[str], second: set[str]) -> bool:
        return any(a.startswith(b) or b.startswith(a) for a in first for b in second)

    owners, paid = _differences(actions), _differences(payoffs)
    is_straight, is_crossed = (all(map(share_a_name, owners, order)) for order in (paid, paid[::-1]))
    return None if is_straight == is_crossed else is_crossed


def _places(words: set[str]) -> set[float]:
    """Return the places of the seats that these words name, by number or otherwise."""
    numbers = {float(word) for word in words if word.isdecimal()}
    return numbers | {place for place, pattern in _SEAT_WORDS.items() if any(map(pattern.fullmatch, words))}


def _differences(headings: Sequence[str]) -> tuple[set[str], set[str]]:
    first, second = map(_words, headings)
    return first - second, second - first


def _words(heading: str) -> set[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|['\u2019]s\b", " ", heading[:200])
    return set(re.findall(r"[^\W\d_]+|\d+", spaced.casefold()))


def read_list(path: Path, rows: Sequence[SheetRow]) -> NamedPayoffs | None:
    """Return the game, or None if the rows are no such list."""
    start = next((at for at, row in enumerate(rows) if sum(map(_starts_as_number, row.cells)) >= 2), len(rows))
    body = rows[start:]
    if len(body) < 2 or len(body[0].cells) > _MAX_COLUMNS:
        return None
    has_heading = start and sum(map(bool, rows[start - 1].cells)) >= 2
    heading = rows[start - 1] if has_heading else SheetRow(0, [])
    if not (found := _find_columns(heading, body)):
        return None
    # A row above that names one of the actions has lost its payoffs, and is no heading.
    names_an_action = any(heading.cell(at) == row.cell(at) for at in found[0] for row in body)
    if names_an_action and not any(map(_is_of_payoffs, heading.cells)):
        raise InputError(f"{path}:{heading.line}: {_ROW_HELP}.")
    width = len(heading.cells) or min(len(row.cells) for row in body)
    for row in body:  # As where a payoff of 1,500 was typed without quotes.
        if any(_parse_number(cell) is not None for cell in row.cells[width:]):
            raise InputError(f"{path}:{row.line}: {_ROW_HELP}.")
    return _read_rows(path, body, *_by_seat(path, heading, *found))


def _find_columns(heading: SheetRow, body: Sequence[SheetRow]) -> tuple[list[int], list[int]] | None:
    """Return the two columns of actions and the two of payoffs, each from left to right."""

    def mostly(column: int, holds: Callable[[str], bool]) -> bool:
        return 2 * sum(holds(row.cell(column)) for row in body) >= len(body)

    def repeats(column: int) -> bool:
        values = {row.cell(column).casefold() for row in body}
        return 1 < len(values) < len(body) and "" not in values

    def headed(columns: Sequence[int], says: Callable[[str], bool]) -> list[int]:
        return [column for column in columns if says(heading.cell(column))]

    columns = [at for at in range(len(body[0].cells)) if not is_of_notes(heading.cell(at))]
    numbers = [at for at in columns if mostly(at, lambda cell: _parse_number(cell) is not None)]
    others = [at for at in columns if at not in numbers]
    if any(mostly(at, lambda cell: parse_pair(cell) is not None) for at in others):
        return None
    payoffs = numbers if len(numbers) == 2 else headed(numbers, _is_of_payoffs)
    actions = [at for at in columns if at not in payoffs and repeats(at)]
    if len(actions) > 2:
        named = [at for at in actions if at in others]
        guesses = (headed(actions, _is_of_actions), named, actions[:2] if len(named + numbers) == 4 else [])
        actions = next((guess for guess in guesses if len(guess) == 2), [])
    if len(payoffs) != 2:
        payoffs = [at for at in numbers if at not in actions]
        # Four columns of numbers may as well be a grid, unless two of them hold every pair of their values.
        if not set(actions) <= set(others) and not _has_every_pair(body, actions):
            return None
    # Under a heading that names actions, the columns are one seat's actions, and the table is a grid.
    names = {row.cell(at) for row in body for at in actions}
    is_grid = all(heading.cell(at) in names for at in payoffs)
    return (actions, payoffs) if len(actions) == 2 and len(payoffs) >= 2 and not is_grid else None


def _by_seat(path: Path, heading: SheetRow, actions: list[int], payoffs: list[int]) -> tuple[list[int], list[int]]:
    """Put seat 0's columns first, as the headings say."""
    if len(payoffs) > 2:
        raise InputError(f"{path} has {len(payoffs)} columns of numbers, and two must be the payoffs. {_HEADING_HELP}.")
    owners, paid = ([heading.cell(column) for column in columns] for columns in (actions, payoffs))
    swaps_actions, swaps_payoffs = are_reversed(owners), are_reversed(paid)
    if (is_crossed := _are_crossed(owners, paid)) is not None:
        swaps_actions = bool(swaps_actions)
        swaps_payoffs = swaps_actions != is_crossed
    elif swaps_payoffs is None and (swaps_actions or (paid[0] != paid[1] and all(paid))):
        raise InputError(
            f"{path}:{heading.line}: it is unclear whose payoffs {paid[0]!r} and {paid[1]!r} are. {_HEADING_HELP}."
        )
    return actions[::-1] if swaps_actions else actions, payoffs[::-1] if swaps_payoffs else payoffs


def _read_rows(path: Path, body: Sequence[SheetRow], actions: list[int], payoffs: list[int]) -> NamedPayoffs:
    cells: dict[tuple[str, ...], Pair] = {}
    spellings: dict[tuple[int, str], str] = {}
    for row in body:
        names = tuple(
            spellings.setdefault((at, normalize("NFKC", row.cell(at)).casefold()), row.cell(at)) for at in actions
        )
        mine, theirs = (_parse_number(row.cell(at)) for at in payoffs)
        if mine is None or theirs is None:
            raise InputError(f"{path}:{row.line}: {_ROW_HELP}.")
        if names in cells:
            raise InputError(f"{path}:{row.line}: {names[0]} against {names[1]} is given twice.")
        cells[names] = mine, theirs
    first, second = (list(dict.fromkeys(own)) for own in zip(*cells, strict=True))
    for a, b in itertools.product(first, second):
        if (a, b) not in cells:
            raise InputError(f"{path} has no row for {a} against {b}.")
    return [[cells[a, b] for b in second] for a in first], first, second


def _has_every_pair(body: Sequence[SheetRow], actions: Sequence[int]) -> bool:
    pairs = {tuple(row.cell(at) for at in actions) for row in body}
    return len(actions) == 2 and len({a for a, _ in pairs}) * len({b for _, b in pairs}) == len(pairs) == len(body)


def _starts_as_number(cell: str) -> bool:
    return bool(re.match(r"[-+]?\.?\d(?![a-z]{2})", cell))
