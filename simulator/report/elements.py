"""The building blocks of a report, and the export of tables to CSV and LaTeX."""

import csv
import io
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import pyarrow as pa

from simulator.analysis import wording
from simulator.analysis.effects import Effect
from simulator.analysis.means import Mean
from simulator.analysis.tables import as_table
from simulator.report.latex import as_latex
from simulator.ui.terminal import one_line

MOST_ROWS_SHOWN = 200
# What pandas or R reads as a missing value, even in quotation marks.
_READ_AS_MISSING = {"na", "n/a", "#na", "#n/a", "#n/a n/a", "<na>", "nan", "null", "1.#ind", "1.#qnan"}


class ReportTable(NamedTuple):
    # The rounded text that is shown, starting with the heading row.
    cells: Sequence[Sequence[str]]
    # The same rows at full precision.
    data: pa.Table

    def csv(self) -> str:
        file = io.StringIO()
        rows = self.data.to_pylist()
        rows = [row | {"verdict": "not significant"} if row.get("verdict") == "null" else row for row in rows]
        csv.writer(file).writerows(map(_as_text, row) for row in [self.data.column_names, *map(dict.values, rows)])
        return file.getvalue()

    def latex(self, title: str = "", caption: str = "") -> str:
        """Return the table as LaTeX, under its figure's title and the first sentence of its caption."""
        return as_latex(
            self.cells, " ".join(f"{text.rstrip('.')}." for text in (title, caption.split(". ")[0]) if text)
        )


def mean_table(rows: Sequence[Mean]) -> ReportTable:
    return ReportTable(wording.mean_cells(rows, wording.even_decimals(row.mean for row in rows)), as_table(Mean, rows))


def effect_table(rows: Sequence[Effect], cells: Callable[..., list[list[str]]] = wording.effect_cells) -> ReportTable:
    return ReportTable(cells(rows, wording.even_decimals(row.difference for row in rows)), as_table(Effect, rows))


def plain_table(rows: Sequence[Mapping[str, Any]]) -> ReportTable:
    """Make a table of records. A column of empty names, such as that of a chart's only series, is left out."""
    data = pa.Table.from_pylist(list(rows))
    data = data.select([name for name in data.column_names if set(data[name].to_pylist()) != {""}])
    columns = [[name, *even_texts(data[name].to_pylist())] for name in data.column_names]
    return ReportTable(list(zip(*columns, strict=True)), data)


def even_texts(values: Sequence[Any]) -> list[str]:
    """Write a column's values, with the same decimals for all that are not whole numbers or text."""
    decimals = wording.even_decimals(value for value in values if isinstance(value, float))
    return [
        str(each) if isinstance(each, str | int) else wording.format_number(each, False, decimals) for each in values
    ]


def matrix_cells(
    values: Mapping[tuple[str, str], float], rows: Sequence[str], columns: Sequence[str]
) -> list[list[str]]:
    texts = dict(zip(values, even_texts(list(values.values())), strict=True))
    return [["", *columns], *([row, *(texts.get((row, column), "-") for column in columns)] for row in rows)]


class Figure(NamedTuple):
    title: str
    caption: str
    svg: str | None
    table: ReportTable | None = None


class Answer(NamedTuple):
    question: str
    sentences: Sequence[str]
    # Rows that are the answer, such as standings, starting with their heading.
    cells: Sequence[Sequence[str]] = ()


class Section(NamedTuple):
    """The answers and figures that one kind of analysis adds to the page."""

    answers: Sequence[Answer] = ()
    figures: Sequence[Figure] = ()


def _as_text(cell: object) -> object:
    """Quote text that a spreadsheet would run as a formula, or that would be read as a missing value."""
    if not isinstance(cell, str):
        return cell
    text = one_line(cell)
    is_misread = text == "None" or text.strip().lower() in _READ_AS_MISSING
    return f"'{text}" if is_misread or text.lstrip().startswith(("=", "+", "-", "@")) else text
