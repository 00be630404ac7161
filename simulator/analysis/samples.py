"""Values together with the least and the most that they could have been, had nothing been missing."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from simulator.analysis.frame import Frame
from simulator.analysis.intervals import Flags, Floats, Ints
from simulator.analysis.ranges import Range, Scale

# The extremes seen stand in for a measure's unknown ends only while at most this share of an arm is missing.
MOST_MISSING_WITHOUT_RANGE = 0.1


class Sample(NamedTuple):
    """A row for each episode, or for each weighted sum of episodes, such as a pair's difference."""

    # NaN where an episode failed, has no such measure, or ended out of turn.
    values: Floats
    # NaN where the row plays no part. Where nothing is missing, both equal the value.
    least: Floats
    most: Floats
    # The episodes of each row, side by side.
    episodes: Ints
    measures: tuple[str, ...]
    # What a row could be of which nothing is known.
    limits: Range

    @property
    def is_known(self) -> Flags:
        return ~np.isnan(self.values)

    def rows(self, chosen: Ints | Flags) -> "Sample":
        values, least, most, episodes = (
            self.values[chosen],
            self.least[chosen],
            self.most[chosen],
            self.episodes[chosen],
        )
        return self._replace(values=values, least=least, most=most, episodes=episodes)

    def known_only_in(self, chosen: Flags) -> "Sample":
        """Take the other rows out of the mean. They still count in its bounds."""
        return self._replace(values=np.where(chosen, self.values, np.nan))

    def times(self, weight: float) -> "Sample":
        least, most = (self.least, self.most) if weight > 0 else (self.most, self.least)
        low, high = sorted(weight * end for end in self.limits)
        return self._replace(values=weight * self.values, least=weight * least, most=weight * most, limits=(low, high))

    def plus(self, other: "Sample") -> "Sample":
        return Sample(
            self.values + other.values,
            self.least + other.least,
            self.most + other.most,
            np.hstack([self.episodes, other.episodes]),
            tuple({*self.measures, *other.measures}),
            (self.limits[0] + other.limits[0], self.limits[1] + other.limits[1]),
        )

    def minus(self, other: "Sample") -> "Sample":
        return self.plus(other.times(-1))


def sample_of(frame: Frame, measure: str, episodes: Ints, scale: Scale) -> Sample:
    """Return a measure in these episodes. What is missing from one could have been anything on the `scale`."""
    values, in_turn = frame.values(measure)[episodes], frame.in_turn[episodes]
    missing = frame.missing
    reasked = np.where(np.isnan(values), 0.0, missing.reasked[episodes])
    unknown = np.where(missing.doubtful[episodes], 1.0, np.maximum(missing.unread(measure)[episodes], reasked))
    unplayed = frame.broke_off[np.unique(frame.arm[episodes])].sum()
    is_little = unknown[in_turn].sum() + unplayed <= MOST_MISSING_WITHOUT_RANGE * (in_turn.sum() + unplayed)
    limits = scale.seen if is_little else scale.possible

    def filled(end: float) -> Floats:
        found, rows = values.copy(), unknown > 0
        found[rows] = (1 - unknown[rows]) * np.nan_to_num(values[rows]) + unknown[rows] * end
        return np.where(in_turn, found, np.nan)

    least, most = map(filled, limits)
    return Sample(np.where(in_turn, values, np.nan), least, most, episodes[:, None], (measure,), limits)


def stacked(samples: Sequence[Sample]) -> Sample:
    """Put samples one below the other."""
    width = max(sample.episodes.shape[1] for sample in samples)
    return Sample(
        np.concatenate([sample.values for sample in samples]),
        np.concatenate([sample.least for sample in samples]),
        np.concatenate([sample.most for sample in samples]),
        np.vstack([np.pad(each.episodes, ((0, 0), (0, width - each.episodes.shape[1])), "edge") for each in samples]),
        tuple({measure for sample in samples for measure in sample.measures}),
        (min(sample.limits[0] for sample in samples), max(sample.limits[1] for sample in samples)),
    )
