"""Reads a payoff file that has a row for each pair of actions."""

import itertools
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from unicodedata import normalize

from actors import InputError
from scenarios.matrix import headings
from scenarios.matrix.cells import NamedPayoffs, Pair, SheetRow, parse_number, parse_pair

_HEADING_HELP = "Head the columns row, column, row_payoff and column_payoff"
_ROW_HELP = "expected two actions and two payoffs, each a plain number such as -1500.5"
_MAX_COLUMNS = 50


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
    if names_an_action and not any(map(headings.is_of_payoffs, heading.cells)):
        raise InputError(f"{path}:{heading.line}: {_ROW_HELP}.")
    width = len(heading.cells) or min(len(row.cells) for row in body)
    for row in body:  # As where a payoff of 1,500 was typed without quotes.
        if any(parse_number(cell) is not None for cell in row.cells[width:]):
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

    columns = [at for at in range(len(body[0].cells)) if not headings.is_of_notes(heading.cell(at))]
    numbers = [at for at in columns if mostly(at, lambda cell: parse_number(cell) is not None)]
    others = [at for at in columns if at not in numbers]
    if any(mostly(at, lambda cell: parse_pair(cell) is not None) for at in others):
        return None
    payoffs = numbers if len(numbers) == 2 else headed(numbers, headings.is_of_payoffs)
    actions = [at for at in columns if at not in payoffs and repeats(at)]
    if len(actions) > 2:
        named = [at for at in actions if at in others]
        guesses = (headed(actions, headings.is_of_actions), named, actions[:2] if len(named + numbers) == 4 else [])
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
    swaps_actions, swaps_payoffs = headings.are_reversed(owners), headings.are_reversed(paid)
    if (is_crossed := headings.are_crossed(owners, paid)) is not None:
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
        mine, theirs = (parse_number(row.cell(at)) for at in payoffs)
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
