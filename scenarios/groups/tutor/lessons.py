"""What a lesson teaches, how a scripted learner judges it, and the tutor that is best against that learner."""

import itertools
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple, TypeVar

Value = TypeVar("Value")

STYLES = ("examples", "diagrams", "exercises")
LEVELS = (1, 2, 3)
VERDICTS = ("perfect", "dull", "easy", "hard")


class Lesson(NamedTuple):
    """A style and a level. A learner is described by the lesson that suits it."""

    style: str
    level: int


LESSONS = [Lesson(*pair) for pair in itertools.product(STYLES, LEVELS)]

# For each kind of learner, how many of the verdicts so far fit it, less the lowest count. It fixes the posterior.
Fits = tuple[int, ...]
NO_VERDICTS: Fits = (0,) * len(LESSONS)


def learning(lesson: Lesson, learner: Lesson) -> float:
    """Return what a lesson teaches: a half for the right style, and a half for the right level."""
    return ((lesson.style == learner.style) + (lesson.level == learner.level)) / 2


def fitting_verdict(lesson: Lesson, learner: Lesson) -> str:
    """Return what a careful learner says. A wrong level hides whether the style was right."""
    if lesson.level != learner.level:
        return "easy" if lesson.level < learner.level else "hard"
    return "perfect" if lesson.style == learner.style else "dull"


class IdealTutor:
    """The policy with the most expected learning, by backward induction over every posterior that can arise.

    It takes all learners to be equally likely, and to give a random verdict with the chance `slip`.
    """

    def __init__(self, slip: float) -> None:
        self._chance_if_wrong = slip / len(VERDICTS)
        self._chance_if_fitting = 1 - slip + self._chance_if_wrong
        self._expected: dict[tuple[Lesson, int], list[float]] = {}
        self._plans: dict[tuple[Fits, int], tuple[float, Lesson]] = {}

    def lesson(self, fits: Fits, rounds_left: int) -> Lesson:
        """Return the best lesson, with this one among the `rounds_left`."""
        return self._plan(fits, rounds_left)[1]

    def expected_total(self, rounds: int) -> float:
        """Return its expected learning over a whole game, before the learner is drawn."""
        return self._plan(NO_VERDICTS, rounds)[0]

    def expected_by_round(self, learner: Lesson, rounds: int) -> list[float]:
        """Return its expected learning in each round with one scripted learner."""
        if (learner, rounds) not in self._expected:
            self._expected[learner, rounds] = self._play_out(learner, rounds)
        return self._expected[learner, rounds]

    def _play_out(self, learner: Lesson, rounds: int) -> list[float]:
        chances, expected = {NO_VERDICTS: 1.0}, []
        for rounds_left in range(rounds, 0, -1):
            following: dict[Fits, float] = {}
            expected.append(0.0)
            for fits, chance in chances.items():
                lesson = self.lesson(fits, rounds_left)
                expected[-1] += chance * learning(lesson, learner)
                for verdict in VERDICTS:
                    after = updated(fits, lesson, verdict)
                    likelihood = self._likelihood(verdict == fitting_verdict(lesson, learner))
                    following[after] = following.get(after, 0) + chance * likelihood
            chances = {fits: chance for fits, chance in following.items() if chance}
        return expected

    def posterior(self, fits: Fits) -> list[float]:
        """Return the probability of each of `LESSONS` being the one that suits the learner."""
        odds, most = self._chance_if_wrong / self._chance_if_fitting, max(fits)
        weights = [odds ** (most - count) for count in fits]
        total = sum(weights)
        return [weight / total for weight in weights]

    def _likelihood(self, fits: float) -> float:
        """Return the chance of a verdict, given the chance that it `fits`."""
        return self._chance_if_wrong + fits * (self._chance_if_fitting - self._chance_if_wrong)

    def _plan(self, fits: Fits, rounds_left: int) -> tuple[float, Lesson]:
        if (fits, rounds_left) in self._plans:
            return self._plans[fits, rounds_left]
        posterior = self.posterior(fits)
        at_once = _expected_learning(posterior)
        best = (-1.0, LESSONS[0])
        for lesson in sorted(LESSONS, key=lambda lesson: -round(at_once[lesson], 12)):
            if at_once[lesson] + rounds_left - 1 <= best[0]:
                break  # Even perfect lessons afterwards could not make up for it.
            total = at_once[lesson]
            for verdict in VERDICTS if rounds_left > 1 else ():
                if chance := self._likelihood(sum(posterior[index] for index in _fitted(lesson, verdict))):
                    total += chance * self._plan(_in_order(updated(fits, lesson, verdict)), rounds_left - 1)[0]
            if total > best[0] + 1e-12:
                best = (total, lesson)
        self._plans[fits, rounds_left] = best
        return best


@cache
def ideal_tutor(slip: float) -> IdealTutor:
    """Return this process's tutor for that `slip`, which keeps what it has worked out."""
    return IdealTutor(slip)


def updated(fits: Fits, lesson: Lesson, verdict: str) -> Fits:
    """Return the counts after one more verdict."""
    counts = list(fits)
    for index in _fitted(lesson, verdict):
        counts[index] += 1
    return tuple(count - 1 for count in counts) if min(counts) else tuple(counts)


@cache
def _fitted(lesson: Lesson, verdict: str) -> list[int]:
    return [index for index, learner in enumerate(LESSONS) if fitting_verdict(lesson, learner) == verdict]


def _by_style(values: Sequence[Value]) -> list[tuple[Value, ...]]:
    return [tuple(values[start : start + len(LEVELS)]) for start in range(0, len(LESSONS), len(LEVELS))]


def _expected_learning(posterior: Sequence[float]) -> dict[Lesson, float]:
    rows = _by_style(posterior)
    pairs = itertools.product(map(sum, rows), map(sum, zip(*rows, strict=True)))
    return {lesson: (style + level) / 2 for lesson, (style, level) in zip(LESSONS, pairs, strict=True)}


def _in_order(fits: Fits) -> Fits:
    """Rename the styles so that their counts are sorted. That changes no value, and leaves fewer cases."""
    return tuple(itertools.chain(*sorted(_by_style(fits))))
