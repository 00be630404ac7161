"""Reads a payoff matrix from a spreadsheet's CSV, a Markdown table or a Gambit strategic game."""

import contextlib
import csv
import re
from collections.abc import Sequence
from fractions import Fraction
from pathlib import Path
from typing import Any

from actors import InputError
from scenarios.framework.text_files import read_text
from scenarios.matrix.matrix import MAX_ACTIONS, PAYOFFS_HELP
from scenarios.matrix.sheets import (
    NUMBER,
    NamedPayoffs,
    Pair,
    SheetRow,
    are_reversed,
    is_of_notes,
    parse_pair,
    read_list,
    split_rows,
)

_MAX_BYTES = 1 << 20
_LAYOUT_HELP = (
    'Give a row for each of seat 0\'s actions, with both payoffs in each cell, as in "3, 5". The first row and the '
    "first column may name the actions"
)
_MINUS = re.compile(r"\u2212|(?<![^\W\d])[\u2010-\u2015\ufe63\uff0d](?=\.?\d)")
_GAMBIT_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*+"|[{}]|[^\s{},"]+', re.DOTALL)


def read_matrix(path: Path) -> dict[str, Any]:
    """Return the settings `payoffs` and, if the file names them, `actions`."""
    if path.suffix.lower() not in (".csv", ".tsv", ".txt", ".md", ".nfg"):
        raise InputError(f"payoffs is {path.name!r}, which is no .csv or .nfg file. Give one, or: {PAYOFFS_HELP}.")
    text = _MINUS.sub("-", read_text(path, _MAX_BYTES)).replace("\xa0", " ")
    is_gambit = path.suffix.lower() == ".nfg" or text.lstrip().startswith("NFG")
    payoffs, rows, columns = _read_gambit(path, text) if is_gambit else _read_spreadsheet(path, text)
    if not (rows or columns):
        return {"payoffs": payoffs}
    unnamed = ([f"action{index}" for index in range(count)] for count in (len(payoffs), len(payoffs[0])))
    actions = [given or default for given, default in zip((rows, columns), unnamed, strict=True)]
    return {"payoffs": payoffs, "actions": actions}


def _read_spreadsheet(path: Path, text: str) -> NamedPayoffs:
    """Read a list with a row for each pair of actions, or else a grid, split so as to give most pairs."""
    if re.search(r";|\t[^\t\n]*\d,\d", text) and (found := re.search(r"(?<![\d.])[1-9]\d{0,2}\.\d{3}(?!\d)", text)):
        raise InputError(f"{path} has {found[0]}, whose point could mark thousands. Write it without, or add a digit.")
    try:
        splits = {separator: split_rows(text, separator) for separator in ",;\t|"}
    except csv.Error as error:
        raise InputError(f"{path} is not a CSV file: {error}.") from None
    for rows in splits.values():
        if listed := read_list(path, rows):
            return listed
    separator = max(splits, key=lambda separator: sum(row.count_pairs() for row in splits[separator]))
    return _read_grid(path, splits[separator], separator)


def _read_grid(path: Path, rows: Sequence[SheetRow], separator: str) -> NamedPayoffs:
    # With one cell a row, it is more likely a table of single payoffs whose separator was taken for a pair's.
    if all(row.count_pairs() <= 1 for row in rows):
        raise InputError(f"{path} has no row of cells with two payoffs each. {_LAYOUT_HELP}.")
    first, start = next((i, j) for i, row in enumerate(rows) for j, cell in enumerate(row.cells) if parse_pair(cell))
    body, heading = rows[first:], rows[first - 1].cells if first else []
    while heading and is_of_notes(heading[-1]) and not any(parse_pair(r.cell(len(heading) - 1)) for r in body):
        heading = heading[:-1]
        body = [SheetRow(row.line, row.cells[: len(heading)]) for row in body]
    end = max(len(row.cells) for row in body)
    payoffs = [[_required_pair(path, row, column) for column in range(start, end)] for row in body]
    _check_cells_are_pairs(path, [cell for row in body for cell in row.cells[start:]], separator)
    _check_rows_are_seat_0s(path, rows[:first], body, start)
    row_names = [row.cells[start - 1] for row in body] if start else []
    column_names = heading[start - end :] if len(heading) in (end, end - start) else []
    if len(heading) > 1 and not (column_names and all(column_names)):
        raise InputError(f"{path}:{rows[first - 1].line}: this row must name each of the {end - start} columns.")
    for name in (*row_names, *column_names):  # A mistyped cell must not pass for a name.
        if re.fullmatch(r"\W*\d[\d.]*\W+\w*\W*|\W*\w\W+\d+\W*|\W*+\d[\d.]*+\W++\d[\W\d]*+", name):
            raise InputError(f"{path}: {name!r} is neither two payoffs nor an action's name. {_LAYOUT_HELP}.")
    return payoffs, row_names if any(row_names) else [], column_names


def _required_pair(path: Path, row: SheetRow, column: int) -> Pair:
    cell = row.cell(column)
    if (pair := parse_pair(cell)) is None:
        what = f"{cell[:40]!r} in column {column + 1} is not two payoffs" if cell else f"column {column + 1} is empty"
        raise InputError(f"{path}:{row.line}: {what}. {_LAYOUT_HELP}.")
    return pair


def _check_cells_are_pairs(path: Path, cells: Sequence[str], separator: str) -> None:
    """Refuse a grid whose every cell could as well be one number. An account puts a loss in brackets."""
    doubts = {"a comma for thousands": r"\(?[-+]?[1-9]\d{0,2},\d{3}\)?"}
    if separator in ";\t":  # Spreadsheets that write decimal commas use these separators.
        doubts["a decimal comma"] = r"\(?[-+]?\d+,\d+\)?"
    for doubt, pattern in doubts.items():
        bare = [cell for cell in cells if not cell.startswith("(")]
        if bare and all(re.fullmatch(pattern, cell) for cell in cells):
            raise InputError(
                f"{path}: {bare[0]!r} could be two payoffs, or one number with {doubt}. Each cell needs both seats' "
                f"payoffs: write them as in ({bare[0].replace(',', ', ')})."
            )


def _check_rows_are_seat_0s(path: Path, above: Sequence[SheetRow], body: Sequence[SheetRow], start: int) -> None:
    """Refuse a grid whose labels give the rows to the second seat, since its pairs could then be in either order."""
    sides = [cell for row in body for cell in row.cells[: max(start - 1, 0)] if cell]
    tops = [cell for row in above[:-1] for cell in row.cells[start:] if cell]
    corners = [re.split(r"[\\/]+", cell) for row in above[-1:] for cell in row.cells[:start]]
    for labels in ([*sides[:1], *tops[-1:]], *corners):
        if len(labels) == 2 and are_reversed(labels):
            raise InputError(
                f"{path} gives the rows to {labels[0].strip()!r} and the columns to {labels[1].strip()!r}, so it is "
                f"unclear whose payoff comes first in a cell. {_LAYOUT_HELP}."
            )


def _read_gambit(path: Path, text: str) -> NamedPayoffs:
    """Read either version of the format: a list of payoffs, or outcomes and each profile's number."""
    parts = _parse_braces(path, text)
    if parts[:2] != ["NFG", "1"] or len(parts) < 6 or not all(isinstance(part, list) for part in parts[4:6]):
        raise InputError(f"{path} is not a Gambit strategic game, which starts with NFG 1 R. Export it as a .nfg file.")
    players, strategies = parts[4:6]
    body = [part for part in parts[6:] if not str(part).startswith('"')]
    if len(players) != 2:
        raise InputError(f"{path} has {len(players)} players, and a matrix game has 2. Write a scenario for it.")
    with contextlib.suppress(ValueError, TypeError, IndexError, ZeroDivisionError):
        names = [list(map(_unquoted, entry)) if isinstance(entry, list) else [] for entry in strategies]
        height, width = (len(entry) if isinstance(entry, list) else int(entry) for entry in strategies)
        if max(height, width) > MAX_ACTIONS:
            body = []
        if isinstance(body[0], list):
            outcomes = [(0.0, 0.0), *((_parse_rational(a), _parse_rational(b)) for _, a, b in body[0])]
            pairs = [outcomes[int(number)] for number in body[1:] if number.isdecimal()]
        else:
            pairs = list(zip(map(_parse_rational, body[::2]), map(_parse_rational, body[1::2]), strict=True))
        if height > 0 and pairs and height * width == len(pairs):  # The first player's strategy changes fastest.
            rows, columns = (entry if all(entry) else [] for entry in names)
            return [pairs[row::height] for row in range(height)], rows, columns
    raise InputError(
        f"{path} does not give two payoffs for each pair of strategies, of which each player has 1 to {MAX_ACTIONS}."
    )


def _parse_braces(path: Path, text: str) -> list[Any]:
    """Split the text into tokens, with a nested list for each pair of braces."""
    open_lists: list[list[Any]] = [[]]
    for token in _GAMBIT_TOKEN.findall(text):
        if token == "{" and len(open_lists) < 3:
            open_lists.append([])
        elif token == "}" and len(open_lists) > 1:
            inner = open_lists.pop()
            open_lists[-1].append(inner)
        elif token in "{}":
            break
        else:
            open_lists[-1].append(token)
    else:
        if len(open_lists) == 1:
            return open_lists[0]
    raise InputError(f"the braces in {path} do not match.")


def _unquoted(token: str) -> str:
    return token[1:-1].replace('\\"', '"') if token.startswith('"') else token


def _parse_rational(token: str) -> float:
    return float(token) if re.fullmatch(NUMBER, token) else float(Fraction(*map(int, token.split("/", 1))))
