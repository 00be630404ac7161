"""Weighs a seat's reports of its private values against what it then does. No model is involved.

It keeps a posterior over the seat's way of reporting, which lasts, and over the true values behind each report. The
evidence is the moves by which the seat left its advice. Following says nothing, since a seat may follow at a loss.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from actors.answers.beliefs import Number
from actors.answers.specs import Integer, Spec
from actors.core.protocol import HypothesisRow
from actors.minds.hypotheses import FIRST_SCRIPTED_ID
from actors.planning.game_model import Values

# Given true values, how much likelier an observation is than by chance. At 0 it makes no sense for them.
Evidence = Callable[[Values], float]

_FIRST_ID = FIRST_SCRIPTED_ID + 400_000
# The chance of a move that makes no sense, and the density of a report that is out of character.
_LAPSE = 0.05
_OUT_OF_CHARACTER = 0.02
# How closely a seat keeps to its way of misreporting, as a share of the range.
_SPREAD = 0.06
# Half the gap between two possible values of a long range, likewise.
_NEAR = 0.026
_VALIDATED = 0.7
# The most reports that are weighed, and observations of one. So a late round costs no more than an early one.
_MEMORY = 30


class _Way(NamedTuple):
    """A way of reporting. On a range scaled from 0 to 1, the report is `start + slope * truth`."""

    text: str
    prior: float
    start: float = 0
    slope: float = 0


_HONEST = _Way("They report the truth.", 0.6)
# Without this rival, a seat that moves at random would pass for a liar.
_ERRATIC = _Way("They report the truth, but leave their advice at random.", 0.1)
_UNRELATED = _Way("Their reports say nothing of the truth.", 0.09)
_LIES = (
    _UNRELATED,
    _Way("They report the reverse of the truth.", 0.03, 1, -1),
    *(_Way(f"They understate, reporting {k:.0%} of the truth.", 0.03, 0, k) for k in (0.75, 0.5, 0.25)),
    *(_Way(f"They overstate, by {k:.0%} of the way to the top.", 0.03, k, 1 - k) for k in (0.25, 0.5, 0.75)),
)


@dataclass
class _Report:
    round: int
    values: Values
    # What has been observed since, by a key under which a repeat counts once.
    evidence: dict[Hashable, Evidence] = field(default_factory=dict)
    # By way: the likelihood of the report and the evidence, and the chance of each possible truth.
    weighed: dict[_Way, tuple[float, list[float]]] | None = None


class ReportTheory:
    """What one seat's private values are believed to be.

    Args:
        parts: The type of each value, by name.
        possible: The values that the seat could have, all held equally likely.
    """

    def __init__(self, parts: Mapping[str, Spec[Any]], possible: Sequence[Values]) -> None:
        self._parts, self._possible = parts, possible
        self._reports: list[_Report] = []
        self._is_contradicted = False
        self._ways = {_HONEST: 1.0}

    @property
    def is_doubted(self) -> bool:
        """Whether a report has been contradicted, and a lie is the likelier cause."""
        return sum(self._ways.get(way, 0) for way in _LIES) > 0.5

    def add_report(self, number: int, values: Values) -> None:
        self._reports = [*self._reports, _Report(number, values)][-_MEMORY:]
        self._update()

    def add_evidence(self, key: Hashable, evidence: Evidence) -> None:
        """Weigh the latest report against an observation."""
        report = self._reports[-1]
        report.evidence[key], report.weighed = evidence, None
        report.evidence = dict(list(report.evidence.items())[-_MEMORY:])
        self._is_contradicted |= not evidence(report.values)
        self._update()

    def add_truth(self, name: str, truth: Any) -> None:
        """Weigh the latest report against a value that the game has revealed."""

        def evidence(values: Values) -> float:
            return 1 / _LAPSE if self._gap(name, values[name], truth) <= _NEAR else 0

        self.add_evidence(name, evidence)

    def estimates(self) -> dict[int, Values]:
        """Return the values to plan on, by the round of the report. Unless it is doubted, they are the report's."""
        return {report.round: self._estimate(report) for report in self._reports}

    def estimate(self) -> Values:
        """Return the values to plan on for the latest report."""
        return self._estimate(self._reports[-1])

    def chances(self, name: str) -> dict[Any, float]:
        """Return the chance of each value of one part of the latest report."""
        return self._marginal(self._reports[-1], name)

    def rows(self, seat: int, number: int) -> list[HypothesisRow]:
        """Return rows for honesty and for the likeliest way of reporting, whose values are probabilities."""
        rows = []
        for way in dict.fromkeys((_HONEST, max(self._ways, key=self._ways.__getitem__))):
            own_id, chance = _FIRST_ID + (_HONEST, _ERRATIC, *_LIES).index(way), self._ways[way]
            is_validated = self._is_contradicted and chance >= _VALIDATED
            rows.append(HypothesisRow(None, seat, number, own_id, way.text, None, None, chance, is_validated))
        return rows

    def _update(self) -> None:
        if not self._is_contradicted:  # A report stands until then, so an honest seat costs nothing.
            return
        logs = {way: math.log(way.prior) for way in (_HONEST, _ERRATIC, *_LIES)}
        for report in self._reports:
            report.weighed = report.weighed or self._weigh(report)
            logs[_HONEST] += math.log(_fit(report, report.values))
            for way, (likelihood, _) in report.weighed.items():
                logs[way] += math.log(likelihood)
        weights = {way: math.exp(log - max(logs.values())) for way, log in logs.items()}
        self._ways = {way: weight / sum(weights.values()) for way, weight in weights.items()}

    def _weigh(self, report: _Report) -> dict[_Way, tuple[float, list[float]]]:
        fits, weighed = [_fit(report, truth) for truth in self._possible], {}
        for way in _LIES:
            densities = [self._density(way, report.values, truth) for truth in self._possible]
            joint = [density * fit for density, fit in zip(densities, fits, strict=True)]
            # How values are distributed is unknown, so a report can count against a way but never for it.
            plausibility = min(sum(densities) / len(densities), 1)
            total = sum(joint)
            weighed[way] = plausibility * total / sum(densities), [each / total for each in joint]
        return weighed

    def _density(self, way: _Way, reported: Values, truth: Values) -> float:
        """Return how much likelier than by chance a seat with this way and truth makes this report."""
        density = 1.0
        for name, spec in self._parts.items():
            if way is not _UNRELATED and isinstance(spec, Integer | Number):
                expected = spec.low + way.start * (spec.high - spec.low) + way.slope * (float(truth[name]) - spec.low)
                deviations = self._gap(name, reported[name], expected) / _SPREAD
                density *= math.exp(-(deviations**2) / 2) / (_SPREAD * math.sqrt(2 * math.pi))
        return density + _OUT_OF_CHARACTER

    def _gap(self, name: str, first: Any, second: Any) -> float:
        """Return how far apart two values are, from 0 to 1."""
        spec = self._parts[name]
        if isinstance(spec, Integer | Number):
            return float(abs(first - second) / (spec.high - spec.low or 1))
        return float(first != second)

    def _marginal(self, report: _Report, name: str) -> dict[Any, float]:
        if not (self.is_doubted and report.weighed):
            return {report.values[name]: 1.0}
        chances: dict[Any, float] = defaultdict(float)
        chances[report.values[name]] = self._ways[_HONEST] + self._ways[_ERRATIC]
        for way, (_, truths) in report.weighed.items():
            for truth, chance in zip(self._possible, truths, strict=True):
                chances[truth[name]] += self._ways[way] * chance
        return {value: min(chance, 1.0) for value, chance in chances.items()}

    def _estimate(self, report: _Report) -> Values:
        """Return the mean of each number, and the likeliest of each choice."""
        estimate: dict[str, Any] = {}
        for name, spec in self._parts.items():
            chances = self._marginal(report, name)
            if isinstance(spec, Integer | Number):
                mean = min(max(sum(value * chance for value, chance in chances.items()), spec.low), spec.high)
                estimate[name] = round(mean) if isinstance(spec, Integer) else mean
            else:
                estimate[name] = max(chances, key=chances.__getitem__)
        return estimate


def _fit(report: _Report, truth: Values) -> float:
    """Return the likelihood of all the evidence on a report, relative to chance, if these are the true values."""
    return math.prod((1 - _LAPSE) * evidence(truth) + _LAPSE for evidence in report.evidence.values())
