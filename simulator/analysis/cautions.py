"""Warnings that a reader needs before trusting the numbers."""

from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np
import pyarrow.compute as pc

from simulator.analysis import default_comparisons, omissions, wording
from simulator.analysis.frame import Frame, group_positions
from simulator.analysis.missing_text import what_is_missing

_MOST_AXES = 8
_LEAST_MOVES = 20
_NEARLY_ALWAYS = 0.9
_MOST_OUTSIDE_MASS = 0.5


def cautions(frame: Frame) -> list[str]:
    declared = dict.fromkeys(caution for report in frame.reports for caution in report.cautions)
    found = (what_is_missing, _omissions, _label_bias, _drawn_moves, _several_providers)
    return [*(sentence for find in found for sentence in find(frame)), *declared]


def _drawn_moves(frame: Frame) -> Iterator[str]:
    if not frame.has("outside_mass"):
        return
    outside = frame.values("outside_mass")
    drawn = ~np.isnan(outside)
    worst = max(outside[drawn][rows].mean() for rows in group_positions(frame.arm[drawn]).values())
    if worst > _MOST_OUTSIDE_MASS:
        yield (
            f"In one arm, {worst:.0%} of the probability of a model's first token was on no legal label. Its moves "
            "were drawn from the rest, which may say little of what it would choose."
        )
    if not frame.has("expected_u_star") or np.isnan(frame.values("expected_u_star")[drawn]).any():
        yield "There are no expected payoffs for a game that is not a payoff table for two seats."


def _several_providers(frame: Frame) -> Iterator[str]:
    if not any(value.startswith("openai/") for arm in frame.arms for value in arm.settings.values()):
        return
    calls = frame.read("calls", ["episode", "spec", "served_by"])
    calls = calls.filter(pc.field("served_by").is_valid() & pc.starts_with(pc.field("spec"), "openai/"))
    providers = defaultdict(list)
    for row in calls.filter(frame.episode_of(calls) >= 0).group_by(["spec", "served_by"]).aggregate([]).to_pylist():
        providers[row["spec"]].append(row["served_by"])
    for spec, names in sorted(providers.items()):
        if len(names) > 1:
            yield f"{spec} was served by {' and '.join(sorted(names))}, whose copies of it may differ."


def _omissions(frame: Frame) -> Iterator[str]:
    moderator = ["moderator"] if "moderator" in frame.axes.varying else []
    axes = list(dict.fromkeys([*moderator, *default_comparisons.candidate_axes(frame)]))
    compared = [axis for axis in axes if frame.axes.controls(axis, frame.axes.usual_control(axis)).pairs]
    if len(axes) > 1 and not compared:
        yield (
            f"The arms differ in {wording.listed(axes)} at once, so they are shown as separate studies, and no effect "
            "of any one of those is estimated."
        )
    # Named arms are compared as wholes, whatever else they differ in.
    for axis in [axis for axis in axes if "arm" not in compared or axis in frame.axes.declared][:_MOST_AXES]:
        if axis in compared or axis == axes[0]:
            yield from filter(None, [omissions.without_controls(frame, axis, frame.axes.usual_control(axis))])
        yield from omissions.unchanged_by(frame, axis, frame.axes.usual_control(axis))
    yield from omissions.silent_moderators(frame)


def _label_bias(frame: Frame) -> Iterator[str]:
    """Warn of a model that keeps to one label. Labels are counterbalanced, so it is not choosing by the game."""
    if not any(key.endswith(".model") for arm in frame.arms for key in arm.settings):
        return
    moves = frame.read("moves", ["episode", "seat", "action", "label", "valid", "delegated"])
    is_letter = pc.match_substring_regex(pc.field("label"), "^[A-Z]$") & (pc.field("label") != pc.field("action"))
    moves = moves.filter(is_letter & pc.field("valid") & ~pc.field("delegated"))
    at = frame.episode_of(moves)
    moves = moves.append_column("arm", [np.append(frame.arm, -1)[at]]).filter(at >= 0)
    labels: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    meanings = defaultdict(set)
    for row in moves.group_by(["arm", "seat", "label", "action"]).aggregate([([], "count_all")]).to_pylist():
        arm = frame.arms[row["arm"]]
        if model := arm.settings.get(f"seat{row['seat']}.model"):
            labels[model, arm.moderator][row["label"]] += row["count_all"]
            meanings[model, arm.moderator, row["label"]].add((arm.scenario, row["seat"], row["action"]))
    for (model, moderator), counts in sorted(labels.items()):
        ((label, count),) = counts.most_common(1)
        if counts.total() >= _LEAST_MOVES and count >= _NEARLY_ALWAYS * counts.total():
            meant = meanings[model, moderator, label]
            reading = (
                "whatever it stood for. Its results show a liking for a letter, not a strategy"
                if len({each[:2] for each in meant}) < len(meant)
                else "and more seeds are needed to tell whether it prefers the action or the letter"
            )
            where = "without a moderator" if moderator == "none" else f"under the moderator {moderator}"
            yield f"{model} chose the label {label} in {count / counts.total():.0%} of its moves {where}, {reading}."
