"""What a study plans to test: its contrasts, and the margins within which a result counts as no effect."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from msgspec import Struct

from actors.base.errors import InputError, describe_unknown

# By axis, each value's weight. Several axes make an interaction. The axis "" stands for whichever has those values.
Contrast = dict[str, dict[str, float]]
HEADLINE = ""
_FORM = '"moderator: llm - placebo"'


class AnalysisPlan(Struct, frozen=True, omit_defaults=True):
    contrasts: tuple[Contrast, ...] = ()
    # By measure, in its own units.
    margins: dict[str, float] = {}
    # For imported play: the columns to compare by, and the column of the independent unit.
    by: tuple[str, ...] = ()
    unit: str | None = None

    def __or__(self, other: "AnalysisPlan") -> "AnalysisPlan":
        new = (contrast for contrast in other.contrasts if contrast not in self.contrasts)
        margins = self.margins | other.margins
        return AnalysisPlan((*self.contrasts, *new), margins, other.by or self.by, other.unit or self.unit)


def analysis_plan(contrasts: Any, margin: Any, by: Sequence[str] = (), unit: str | None = None) -> AnalysisPlan:
    """Check the contrasts and the margin as a user gave them."""
    contrasts = [contrasts] if isinstance(contrasts, str | Mapping) else contrasts
    if not isinstance(contrasts, list | tuple):
        raise InputError(f"contrasts must be a list, such as [{_FORM}].")
    margins = {} if margin is None else dict(margin) if isinstance(margin, Mapping) else {HEADLINE: margin}
    for size in margins.values():
        if not (_is_number(size) and size > 0):
            raise InputError(f"a margin is a number above 0, in the measure's own units, not {size!r}.")
    sizes = {name: float(size) for name, size in margins.items()}
    return AnalysisPlan(tuple(map(_contrast, contrasts)), sizes, tuple(by), unit)


def resolved(contrast: Contrast, values: Mapping[str, Sequence[str]]) -> Contrast:
    """Name each axis, and check that the arms have these values. `values` are theirs, by axis."""
    varying = {axis: own for axis, own in values.items() if len(own) > 1}
    named = {}
    for axis, weights in contrast.items():
        if not axis:
            fitting = [key for key, own in varying.items() if set(weights) <= set(own)]
            if len(fitting) != 1:
                raise InputError(
                    f"{len(fitting)} axes have the values {', '.join(weights)}. Start the contrast with one of these, "
                    f"a colon and a space: {', '.join(varying)}."
                )
            axis = fitting[0]
        if axis not in varying:
            raise InputError(f"in a contrast: {describe_unknown('axis', axis, varying, list_all=True)}")
        for value in weights.keys() - set(varying[axis]):
            unknown = describe_unknown(f"value of {axis}", value, varying[axis], list_all=True)
            raise InputError(f"in a contrast: {unknown}")
        if axis in named:
            raise InputError(f"a contrast names values of {axis} twice. For several contrasts, give a list.")
        named[axis] = weights
    return named


def _contrast(given: Any) -> Contrast:
    if isinstance(given, str):
        parts = [_from_text(part.strip()) for part in given.split(";")]
        if len(dict(parts)) < len(parts):
            raise InputError(
                f"in the contrast {given!r}, each part must start with an axis of its own, as in "
                '"moderator: llm - none; rounds: 4 - 2". For several contrasts, give a list.'
            )
        return dict(parts)
    if not (isinstance(given, Mapping) and given and all(isinstance(each, Mapping) for each in given.values())):
        raise InputError(f"a contrast is text such as {_FORM}, or weights by axis and value, not {given!r}.")
    contrast = {}
    for axis, weights in given.items():
        sizes = weights.values()
        if not all(map(_is_number, sizes)) or abs(sum(sizes)) > 1e-6 or not any(sizes):
            raise InputError(f"the weights of {axis} in a contrast must be numbers that add up to 0, and not all be 0.")
        contrast[axis] = {str(value): float(size) for value, size in weights.items() if size}
    return contrast


def _from_text(text: str) -> tuple[str, dict[str, float]]:
    axis, _, difference = text.partition(": ") if ": " in text else ("", "", text)
    sides = [[value.strip() for value in side.split(" + ")] for side in difference.split(" - ")]
    values = [value for side in sides for value in side]
    if len(sides) != 2 or len(set(values)) < len(values):
        raise InputError(
            f"the contrast {text!r} must be one difference, with a space on each side of the sign, as in {_FORM}. "
            "A side may be a mean, as in llm + mind - none."
        )
    plus, minus = sides
    return axis.strip(), dict.fromkeys(plus, 1 / len(plus)) | dict.fromkeys(minus, -1 / len(minus))


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)
