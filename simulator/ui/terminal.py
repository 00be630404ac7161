"""Log lines on standard error, and text that is safe to print."""

import re
import sys
import textwrap
from collections.abc import Sequence
from typing import Any

import structlog
from rich.cells import cell_len
from structlog.typing import EventDict

# Control characters, escapes among them, and the marks that reorder text on screen.
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_WIDTH = 110


def printable(text: str) -> str:
    """Escape control characters, so that text cannot move the cursor, recolour the screen or retitle the window."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def one_line(text: str) -> str:
    return printable(text).replace("\n", "\\n").replace("\t", "\\t")


def wrapped(text: str) -> str:
    return textwrap.fill(one_line(text), _WIDTH, break_on_hyphens=False, break_long_words=False)


def columns(rows: Sequence[Sequence[str]], left: bool = False) -> str:
    """Align rows as a text table: the first column to the left, and the others to the right unless `left`."""
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    lines = []
    for row in rows:
        cells: list[str] = []
        for cell, width in zip(row, widths, strict=True):
            padding = " " * (width - cell_len(cell))
            cells.append(cell + padding if left or not cells else padding + cell)
        lines.append("  ".join(cells).rstrip())
    return "\n".join(lines)


def figure(value: float | None) -> str:
    if value is None:
        return "-"
    if isinstance(value, int):
        return f"{value:,}"
    return f"{value:.2g}" if 0 < abs(value) < 0.01 else f"{value:,.2f}"


class _Stderr:
    """Looks the stream up at each line, so that lines land above a live progress display."""

    def info(self, line: str) -> None:
        print(printable(line), file=sys.stderr, flush=True)

    warning = info


def _as_line(_: Any, level: str, event: EventDict) -> str:
    time, text = event.pop("timestamp"), event.pop("event")
    fields = "".join(f" {name}={value}" for name, value in event.items())
    return f"{time} {'warning: ' if level == 'warning' else ''}{text}{fields}"


# Wrapped rather than configured, which leaves the user's own structlog set-up alone.
log = structlog.wrap_logger(
    _Stderr(),
    processors=[structlog.processors.TimeStamper(fmt="%H:%M:%S", utc=False), _as_line],
    wrapper_class=structlog.BoundLogger,
)
