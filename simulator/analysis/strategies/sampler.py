"""Draws each subject's strategy from the posterior of a mixture, by Markov chain Monte Carlo.

A group is a mixture of a few *types*, each with a weight and a strategy from the prior, which approximates a Dirichlet
process (Ishwaran and Zarepour 2002). A whole type changes its strategy at once, and two types share out their weight
afresh, so a chain moves freely between strategies that the log cannot tell apart. All chains advance together.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from simulator.analysis.frame import Flags, Floats, Ints

_TYPES = 24
_BURN_IN, _SWEEPS = 50, 120
# A log of more subjects gets one chain, to stay quick.
_LARGE_LOG = 15_000
# Error rates are costly to draw, and settle quickly.
_SWEEPS_PER_ERROR_DRAW = 2
# In so many of the first sweeps, a chain is handed the strategy that it lacks most.
_GREEDY_SWEEPS = 30
# In the first half of those it is one with at least this share of the greatest prior. Otherwise a strategy that opens
# at random would stand in for two plain ones, which a large group's chain could not undo.
_PLAIN_PRIOR = 0.1
# The Dirichlet prior of each error rate's share. A group is expected to have one or two.
_ERROR_CONCENTRATION = 0.15
_MOST_CHAINS = 8
# A small log gets as many chains as make up this number of subjects.
_SUBJECTS_AT_ONCE = 1200
_DRAWS = 400
_SPLITS_TRIED = 5
_TINY = 1e-30
# Smaller weights would be subnormal in single precision, which processors are slow at.
_LEAST_LOG = -80


class Draws(NamedTuple):
    # By draw and subject.
    strategies: NDArray[np.int16]
    # By group, the share of subjects at each error rate.
    error_shares: Floats


def draw_strategies(log_likelihood: NDArray[np.float32], group: Ints, prior: Floats, rng: np.random.Generator) -> Draws:
    """Sample the posterior. `log_likelihood` is by error rate, subject and strategy, and `prior` is a Dirichlet's.

    There is one error rate, or an even number of them.
    """
    count = 1 if len(group) > _LARGE_LOG else int(np.clip(_SUBJECTS_AT_ONCE // len(group), 2, _MOST_CHAINS))
    chains = _Chains(log_likelihood, group, prior, count, rng)
    fit = log_likelihood[(len(log_likelihood) - 1) // 2]
    likelihood = np.exp(fit - fit.max(axis=1, keepdims=True))[chains.subject] + _TINY
    for sweep in range(_BURN_IN):
        if sweep < _GREEDY_SWEEPS:
            is_allowed = (prior >= _PLAIN_PRIOR * prior.max()) | (sweep >= _GREEDY_SWEEPS / 2)
            chains.add_lacking_strategy(likelihood, is_allowed, weight=1 / (sweep + 2))
        chains.sweep(sweep)
    strategies, error_shares = [], np.zeros_like(chains.error_shares)
    for sweep in range(_SWEEPS):
        chains.sweep(sweep)
        error_shares += chains.error_shares / _SWEEPS
        if sweep % max(count * _SWEEPS // _DRAWS, 1) == 0:
            strategies.append(chains.strategy_of_subjects().astype(np.int16).reshape(count, -1))
    return Draws(np.concatenate(strategies), error_shares.reshape(count, -1, len(log_likelihood)).mean(axis=0))


class _Chains:
    """A chain for each group, `count` times over. `subject`, `chain`, `type` and `error` describe their members.

    Arrays have the members along their last axis, since NumPy is slow to reduce many short rows.
    """

    def __init__(
        self, log_likelihood: NDArray[np.float32], group: Ints, prior: Floats, count: int, rng: np.random.Generator
    ) -> None:
        rates, subjects, strategies = log_likelihood.shape
        self._log_likelihood, self._rng = log_likelihood, rng
        self._prior, self._concentration = prior / prior.sum(), prior.sum() / _TYPES
        groups = int(group.max()) + 1
        self._count = count * groups
        self.subject = np.tile(np.arange(subjects), count)
        self.chain = (group + groups * np.arange(count)[:, None]).ravel()
        self.type = np.zeros_like(self.subject)
        # Few moves hardly tell a loose follower from random play, so half the chains start from either side.
        starts_loose = np.arange(self._count) // groups % 2 == 1
        self.error_shares = np.where(starts_loose[:, None], 1 / rates, np.eye(rates)[(rates - 1) // 2] + 0.01)
        self.error = self._choose(np.log(self.error_shares)[self.chain].T)
        self.strategy = rng.choice(strategies, (self._count, _TYPES), p=self._prior)
        self.weight = self._dirichlet(np.full(self.strategy.shape, self._concentration))

    def strategy_of_subjects(self) -> Ints:
        return self.strategy[self.chain, self.type]

    def add_lacking_strategy(self, likelihood: NDArray[np.float32], is_allowed: Flags, weight: float) -> None:
        """Give the lightest type the strategy that would gain most at this weight. By chance, that could take long."""
        of_types = np.take_along_axis(likelihood, self.strategy[self.chain], axis=1)
        mixed = (of_types * self.weight[self.chain]).sum(axis=1, keepdims=True).astype(np.float32)
        gain = sum_by(self.chain, self._count, np.log(1 - weight + weight / mixed * likelihood)) + np.log(self._prior)
        gain[:, ~is_allowed] = -np.inf
        chains = np.flatnonzero(gain.max(axis=1) > 0)
        lightest = self.weight[chains].argmin(axis=1)
        self.strategy[chains, lightest] = self._choose(gain[chains].T)
        self.weight[chains] *= 1 - weight
        self.weight[chains, lightest] += weight

    def sweep(self, number: int) -> None:
        _, subjects, strategies = self._log_likelihood.shape
        start = (self.error * subjects + self.subject) * strategies
        fit = self._log_likelihood.take(start + self.strategy.T.take(self.chain, axis=1))
        self.type = self._assign(fit, self.weight, self._concentration)
        if number % _SWEEPS_PER_ERROR_DRAW == 0 and len(self._log_likelihood) > 1:
            self._draw_errors()
        self._draw_types()

    def _assign(self, fit: NDArray[np.float32], weight: Floats, concentration: float) -> Ints:
        """Draw each member's type or error rate. Then pair those at random, and let each pair split its weight anew.

        A pair keeps its split, or takes one of a few from the prior, as suits the pair's members.
        """
        drawn = self._choose(fit + np.log(weight.T, dtype=np.float32).take(self.chain, axis=1))
        order = self._rng.permutation(weight.shape[1])
        firsts, seconds, pair = order[::2], order[1::2], np.argsort(order)[drawn] // 2
        members, places = np.arange(len(pair)), self.chain * len(firsts) + pair
        is_used = np.bincount(places, minlength=weight.size // 2) > 0
        place = (np.cumsum(is_used) - 1)[places]
        present = (weight[:, firsts] / (weight[:, firsts] + weight[:, seconds])).ravel()[is_used]
        splits = np.vstack([present, self._rng.beta(concentration, concentration, (_SPLITS_TRIED, len(present)))])
        odds = np.exp(np.clip(fit[firsts[pair], members] - fit[seconds[pair], members], -60, 60))
        tried = splits.take(place, axis=1)
        chosen = self._choose(np.array([np.bincount(place, each) for each in np.log(tried * odds + (1 - tried))]))
        split = tried[chosen[place], members]
        is_first = self._rng.random(len(pair)) * (split * odds + (1 - split)) < split * odds
        return np.where(is_first, firsts[pair], seconds[pair])

    def _draw_errors(self) -> None:
        rates = len(self._log_likelihood)
        fit = self._log_likelihood[:, self.subject, self.strategy_of_subjects()]
        self.error = self._assign(fit, self.error_shares, _ERROR_CONCENTRATION)
        counts = np.bincount(self.chain * rates + self.error, minlength=self._count * rates)
        self.error_shares = self._dirichlet(counts.reshape(-1, rates) + _ERROR_CONCENTRATION)

    def _draw_types(self) -> None:
        """Draw each type's strategy and weight, given its members."""
        place = self.chain * _TYPES + self.type
        counts = np.bincount(place, minlength=self.weight.size)
        rank = np.cumsum(counts > 0) - 1
        rows = self._log_likelihood.reshape(-1, len(self._prior))
        fit = sum_by(rank[place], rank[-1] + 1, rows, self.error * self._log_likelihood.shape[1] + self.subject)
        strategy = self._prior.cumsum()[:-1].searchsorted(self._rng.random(len(counts)))
        strategy[counts > 0] = self._choose((fit + np.log(self._prior, dtype=np.float32)).T)
        self.strategy = strategy.reshape(-1, _TYPES)
        self.weight = self._dirichlet(counts.reshape(-1, _TYPES) + self._concentration)

    def _choose(self, log_weights: NDArray[Any]) -> Ints:
        """Draw a row for each column."""
        weights = np.exp(np.maximum(log_weights - log_weights.max(axis=0), _LEAST_LOG))
        # A product adds up a few long rows far faster than `cumsum` does.
        is_short = len(weights) <= _TYPES
        totals = np.tri(len(weights), dtype=weights.dtype) @ weights if is_short else weights.cumsum(axis=0)
        chosen: Ints = (totals[:-1] <= self._rng.random(weights.shape[1], np.float32) * totals[-1]).sum(axis=0)
        return chosen

    def _dirichlet(self, counts: NDArray[Any]) -> Floats:
        drawn = self._rng.gamma(counts) + _TINY
        shares: Floats = drawn / drawn.sum(axis=1, keepdims=True)
        return shares


def sum_by(keys: Ints, count: int, values: NDArray[Any], rows: Ints | None = None) -> NDArray[Any]:
    """Return, for each key below `count`, the sum of its rows of `values`. With `rows`, the keys are those rows'."""
    from scipy import sparse

    ones, rows = np.ones(len(keys), values.dtype), np.arange(len(keys)) if rows is None else rows
    sums: NDArray[Any] = sparse.coo_array((ones, (keys, rows)), (count, len(values))) @ values
    return sums
