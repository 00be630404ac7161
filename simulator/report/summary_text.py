"""The arms side by side, as plain text."""

import textwrap
from collections.abc import Sequence

from simulator.analysis.summary import Summary
from simulator.ui.terminal import columns, figure, one_line

_MOST_COLUMNS = 4
# Beyond this the table would be too wide to read, and measures are left to the statistics below it.
_MOST_ARMS_IN_FULL = 12
_COLUMN_WIDTH = 22
_TITLES = {
    "episodes": "episodes finished",
    "failed": "episodes failed",
    "unfinished": "episodes unfinished",
    "retried": "episodes retried",
    "episodes_cut": "episodes with history cut",
    "u_star": "U*",
    "measure.expected_u_star": "expected U*",
    "measure.outside_mass": "mass outside the labels",
    "u_star_best": "best possible U*",
    "reasks": "asked again",
    "cost": "cost (USD)",
}
_SECTIONS = ("episodes", "failed", "unfinished", "retried", "u_star", "u_star_best", "payoff", "measure", "rating")
# Shown only where there are some.
_RARE = (
    "unfinished",
    "retried",
    "episodes_cut",
    "unreadable_ratings",
    "unreadable_beliefs",
    "fallback_moves",
    "fallback_plans",
    "missing_messages",
    "calls",
    "reasks",
    "prompts_too_long",
    "predictions_lost",
)


def summary_text(summary: Summary) -> str:
    names = list(dict.fromkeys(name for values in summary.values() for name in values))
    names = [name for name in names if name not in _RARE or any(values[name] for values in summary.values())]
    is_long = len(summary) > _MOST_ARMS_IN_FULL
    names = [name for name in names if not (is_long and _section(name) in ("measure", "rating", "payoff"))]
    names = [name for name in names if name != "measure.expected_payoff"]  # Each seat's is shown.
    names.sort(key=lambda name: (*_SECTIONS, _section(name)).index(_section(name)))
    titles = [_title(name) for name in names]
    figures = {one_line(arm): [figure(values.get(name)) for name in names] for arm, values in summary.items()}
    if len(figures) > _MOST_COLUMNS:
        return columns([*_headings(["", *titles], 13), *([arm, *row] for arm, row in figures.items())])
    return columns([*_headings(["", *figures], _COLUMN_WIDTH), *zip(titles, *figures.values(), strict=True)])


def _headings(titles: Sequence[str], width: int) -> list[tuple[str, ...]]:
    wrapped = [textwrap.wrap(title, width, break_long_words=False, break_on_hyphens=False) for title in titles]
    height = max(map(len, wrapped))
    return list(zip(*([""] * (height - len(lines)) + lines for lines in wrapped), strict=True))


def _section(name: str) -> str:
    """Return the section that a row is sorted into. An expected value goes beside the realised one."""
    is_expected = name.startswith(("measure.expected_u_star", "measure.expected_payoff"))
    return (name.removeprefix("measure.expected_") if is_expected else name).partition(".")[0]


def _title(name: str) -> str:
    section, _, detail = name.partition(".")
    if name in _TITLES:
        return _TITLES[name]
    if section == "measure":
        return one_line(detail).replace(".seat", ": seat").replace("expected_payoff", "expected payoff")
    detail = one_line(detail).replace("team.", "team ").replace("role.", "role ")
    return f"{section}: {detail}" if detail else name.replace("_", " ")
