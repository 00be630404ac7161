"""Figures and verdicts in words, for the terminal and the report alike."""

import math
from collections.abc import Iterable, Sequence
from typing import Literal

from scenarios.framework.scenario import default_traits
from simulator.analysis.effects import Effect
from simulator.analysis.frame import NORMALISED_U_STAR
from simulator.analysis.intervals import SIGNIFICANCE_LEVEL
from simulator.analysis.means import Label, Mean
from simulator.analysis.missing import Missing
from simulator.study.loading.components import registered

Outcome = Literal[
    "higher",
    "lower",
    "constant",
    "uncorrected",
    "coarse",
    "unclear",
    "negligible",
    "cancelled",
    "same",
    "too few",
    "inconclusive",
    "lost",
    "not applied",
]

UNAPPLIED = {"moderator": "the moderator said nothing", "setting": "it changed no prompt and no move"}
_TITLES = {
    "agreed": "agreement",
    "payoff.seat0": "payoff of seat 0",
    "payoff.seat1": "payoff of seat 1",
    NORMALISED_U_STAR: "normalised U*",
    "u_star": "U*",
    "expected_u_star": "expected U*",
}
_UNLABELLED = ("scenario", "players", "arm", "branch", "measure", "agent", "persona", "trait", "term")
_PLURALS = {"story": "stories", "story or seed": "stories or seeds", "context or seed": "contexts or seeds"}


def title(measure: str) -> str:
    measure = measure.replace(".team.", ": team ").replace(".role.", ": role ")
    return _TITLES.get(measure, measure.replace("rating.", "rating: ").replace(".seat", ": seat ").replace("_", " "))


def group_name(group: Label) -> str:
    # An item's tag `game` says which game it is.
    tag = next((key for key in group if key.endswith(".game")), "")
    if group.get(tag) and group.get("scenario"):
        group = group | {"scenario": f"{group[tag]} {group['scenario']}", tag: None}
    parts = [
        value if key in (*_UNLABELLED, tag) else f"{key}={value}" for key, value in group.items() if value is not None
    ]
    return ", ".join(short_name(str(part)) for part in parts) or "all"


def effect_name(effect: Effect) -> str:
    return f"{group_name(effect.group)}: {effect.value}".removeprefix("all: ")


def short_name(name: str) -> str:
    game = registered("scenario").get(name)
    return (game and default_traits(game).short_name) or name


def even_decimals(values: Iterable[float | None]) -> int:
    """Return one number of decimals for a column: two digits of its largest value and, up to four, one of its least."""
    sizes = [abs(value) for value in values if value and math.isfinite(value) and round(value, 12)]
    if not sizes or min(sizes) >= 1000:
        return 0 if sizes else 2
    return max(2, 1 - math.floor(math.log10(max(sizes))), min(-math.floor(math.log10(min(sizes))), 4))


def format_number(value: float | None, signed: bool = False, decimals: int | None = None) -> str:
    if value is None:
        return "-"
    value = round(value, 12) + 0.0
    sign = "+" if signed and value else ""
    if abs(value) >= 1e15:  # An unlimited end too, which prints as inf.
        return f"{value:{sign}.3g}"
    if decimals is not None:
        return f"{value:{sign},.{decimals}f}"
    return f"{value:{sign}.2g}" if 0 < abs(value) < 0.01 else f"{value:{sign},.{2 if abs(value) < 1000 else 0}f}"


def format_interval(low: float | None, high: float | None, signed: bool = False, decimals: int | None = None) -> str:
    return "-" if low is None else f"{format_number(low, signed, decimals)} to {format_number(high, signed, decimals)}"


def p_value(p: float | None) -> str:
    """Format a p-value, never rounding it down to the level, where it would seem significant."""
    if p is None:
        return "-"
    return "<0.001" if p < 0.001 else f"{max(p, SIGNIFICANCE_LEVEL + 0.001) if p > SIGNIFICANCE_LEVEL else p:.3f}"


def counted(count: int, unit: str) -> str:
    return f"{count:,} {unit if count == 1 else _PLURALS.get(unit, unit + 's')}"


def listed(names: Sequence[str]) -> str:
    return f"{', '.join(names[:-1])} and {names[-1]}" if len(names) > 1 else "".join(names)


def outcome(effect: Effect) -> Outcome:
    """Classify an effect. Every sentence about one starts here, so that none can contradict its figures."""
    if not effect.pairs:
        return "lost"
    if effect.verdict in ("higher", "lower", "inconclusive", "not applied"):
        return effect.verdict
    if effect.ties == effect.pairs:
        return "same"
    if effect.missing.repeated and effect.verdict == "too few":
        return "too few"
    if effect.spread == 0:
        return "constant" if effect.difference else "cancelled"
    if effect.low is not None and effect.high is not None and (effect.low > 0 or effect.high < 0):
        return "uncorrected" if effect.p is not None and effect.p <= SIGNIFICANCE_LEVEL else "coarse"
    if effect.verdict == "too few":
        return "too few"
    return "negligible" if effect.is_within_margin else "unclear"


def verdict(effect: Effect) -> str:
    found, unit = outcome(effect), effect.unit
    if effect.unapplied:
        ties = f"; no difference in any {tie_unit(effect)}" if effect.ties == effect.pairs else ""
        return f"not estimated: {UNAPPLIED[effect.unapplied]}{ties}"
    words = {
        "lost": lost_phrase(effect),
        "inconclusive": "inconclusive: too much is missing",
        "too few": f"too few: the seeds repeat {counted(effect.units, unit)}" if effect.missing.repeated else found,
        "same": f"no difference in any {tie_unit(effect)}",
        "cancelled": f"differences cancel out in every {unit}",
        "constant": f"the same in all {counted(effect.units, unit)}, too few for a test",
        "uncorrected": "significant only before correction",
        "coarse": "too few" if effect.verdict == "too few" else "too few different outcomes for significance",
        "unclear": "no clear effect",
        "negligible": f"no effect above {margin_phrase(effect)}",
    }.get(found, found)
    if effect.is_significant and effect.is_within_margin:
        words += f", but by less than {margin_phrase(effect)}"
    if effect.needed:
        words += f"; {'about' if effect.units > 1 else 'at least'} {counted(effect.needed, unit)} needed"
    return f"{words}; not applied in {effect.untreated:,} of the pairs" if effect.untreated else words


def tie_unit(effect: Effect) -> str:
    return "seed" if effect.missing.repeated else effect.unit


def lost_phrase(effect: Effect) -> str:
    return "every pair has a failure" if effect.failed or effect.control_failed else "no seed has all its arms"


def margin_phrase(effect: Effect) -> str:
    return f"the margin of {float(f'{effect.margin or 0:.3g}'):g}"


def missing_phrase(missing: Missing) -> str:
    """List the counts that are not 0, as in "3 failed, 19 retried"."""
    words = {"fallback": "with fallbacks", "reasked": "with re-asks"}
    return ", ".join(f"{count:,} {words.get(kind, kind)}" for kind, count in missing._asdict().items() if count)


def interval_phrase(row: Mean) -> str:
    """Describe a mean's interval, in words that follow the mean in a sentence."""
    if row.missing.repeated and row.low is None:
        return f", but the seeds repeat {counted(row.units, row.unit)}, too few for an interval"
    if row.units > 1 and row.low == row.high:
        return f", the same in every {row.unit}"
    if row.low is None:
        return ", too few for an interval"
    allowing = f", allowing for {phrase}" if (phrase := missing_phrase(row.missing)) else ""
    return f" (95% interval {format_interval(row.low, row.high)}{allowing})"


def mean_cells(rows: Sequence[Mean], decimals: int | None = None) -> list[list[str]]:
    cells = [["", "episodes", "failed", "resampled", "mean", "95% interval", "coin flips", "missing"]]
    for row in rows:
        counts = (f"{row.episodes:,}", f"{row.failed:,}", counted(row.units, row.unit))
        cells.append(
            [
                group_name(row.group),
                *counts,
                format_number(row.mean, decimals=decimals),
                format_interval(row.low, row.high, decimals=decimals),
                format_number(row.random, decimals=decimals),
                missing_phrase(row.missing._replace(failed=0)) or "-",
            ]
        )
    return _without_empty(cells)


def effect_cells(rows: Sequence[Effect], decimals: int | None = None) -> list[list[str]]:
    cells = [["", "pairs", "left out", "difference", "95% interval", "p (Holm)", "missing", "bounds", "verdict"]]
    for row in rows:
        cells.append(
            [
                effect_name(row),
                f"{row.pairs:,}",
                f"{row.left_out:,}" if row.left_out else "-",
                format_number(None if row.unapplied else row.difference, True, decimals),
                format_interval(row.low, row.high, True, decimals),
                p_value(row.p_holm),
                missing_phrase(row.missing) or "-",
                format_interval(row.least, row.most, True, decimals) if row.least != row.most else "-",
                verdict(row),
            ]
        )
    return _without_empty(cells)


def gain_cells(rows: Sequence[Effect], decimals: int | None = None) -> list[list[str]]:
    return effect_cells([row._replace(value=f"under {row.value}") for row in rows], decimals)


def gap_cells(rows: Sequence[Effect], decimals: int | None = None) -> list[list[str]]:
    return effect_cells([row._replace(value=f"{row.value} less {row.control}") for row in rows], decimals)


def _without_empty(cells: list[list[str]]) -> list[list[str]]:
    kept = [column for column in zip(*cells, strict=True) if set(column[1:]) != {"-"}]
    return [list(row) for row in zip(*kept, strict=True)]
