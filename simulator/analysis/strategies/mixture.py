"""Estimates each subject's strategy and each group's shares, from how often each strategy gave the subject's moves."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from actors.minds.strategies.recording import Integers
from simulator.analysis.frame import Flags, Floats, Ints, group_positions
from simulator.analysis.strategies.sampler import draw_strategies, sum_by

# The rates at which subjects may break their strategy, as shares of the rate of one who moves at random.
_ERROR_RATES = np.array([0.004, 0.04, 0.1, 0.2, 0.33, 0.5])
# Under the prior, 50 subjects follow about six strategies.
_CONCENTRATION = 1.5
# Bits beyond these count twice. A predictor gains from hedging among elaborate twins, and an explanation does not.
_PLAIN_BITS, _MOST_BITS = 3, 30
# An elaborate rule is so many times less likely for a subject whom a plain one fits as well. Otherwise a few subjects
# who need it would take with them all who merely always defect. One that opens by chance counts too, since it
# would stand in for two plain ones that differ in their opening.
_ELABORATE_BITS, _NEEDLESS = 6, 4
# The share of those who move at random that have a leaning, and its Dirichlet prior, under which few are extreme.
_LEANING, _EVENNESS = 0.1, 3.0
_LEAST_ERROR = 1e-6
_MOST_STEPS, _CONVERGED = 2000, 1e-6


class Matches(NamedTuple):
    """How each strategy's moves compare with each subject's. The arrays are by subject and strategy."""

    # Where it prescribed one move, and the subject made it or did not.
    hits: NDArray[np.float32]
    misses: NDArray[np.float32]
    # The log-likelihood of the moves that it left to chance.
    by_chance: NDArray[np.float32]
    actions: int

    def log_likelihood(self, error: Any) -> NDArray[np.float32]:
        """Return it by subject and strategy. An error is any other move, with equal chances."""
        kept, broken = (np.log(chance).astype(np.float32) for chance in (1 - error, error / (self.actions - 1)))
        found: NDArray[np.float32] = self.hits * kept + self.misses * broken + self.by_chance
        return found


class GroupFit(NamedTuple):
    subjects: Ints
    # By subject and strategy.
    likelihood: Floats
    probability: Floats
    # By strategy.
    share: Floats
    # By draw from the posterior and strategy: the population's shares, and those among these very subjects.
    population: Floats
    sample: Floats
    error_rate: float


def compare_moves(codes: Integers, chances: NDArray[Any], actions: Integers, subject: Ints) -> Matches:
    """Sum up, for each subject, the chances that each strategy gave to its moves."""
    is_mixed = (chances > 0) & (chances < 1)
    terms = (chances == 1, chances == 0, np.log(chances, where=is_mixed, out=np.zeros_like(chances)))
    cells, count = codes * np.int32(chances.shape[1]) + actions[:, None].astype(np.int32), int(subject.max()) + 1
    hits, misses, by_chance = (sum_by(subject, count, term.astype(np.float32).take(cells)) for term in terms)
    return Matches(hits, misses, by_chance, chances.shape[1])


def without_rule(actions: Integers, subject: Ints, count: int) -> Floats:
    """Return each subject's log-likelihood if it draws every move alike: evenly, or with a leaning of its own."""
    from scipy import special

    made = sum_by(subject, int(subject.max()) + 1, np.eye(count), actions.astype(np.int64))
    moves, total = made.sum(axis=1), _EVENNESS * count
    leaning = (special.gammaln(made + _EVENNESS) - special.gammaln(_EVENNESS)).sum(axis=1)
    leaning -= special.gammaln(total + moves) - special.gammaln(total)
    found: Floats = np.logaddexp(np.log(_LEANING) + leaning, np.log(1 - _LEANING) - moves * np.log(count))
    return found


def fit_library(matches: Matches, group: Ints, bits: Floats, opens_by_chance: Flags) -> Iterator[GroupFit]:
    """Yield each group's posterior, where a few strategies of many are expected, and each subject has an error rate."""
    rates = _ERROR_RATES * (1 - 1 / matches.actions)
    log_likelihood = np.stack([matches.log_likelihood(rate) for rate in rates])
    fit = log_likelihood.max(axis=0)
    best_plain = fit.max(axis=1, where=bits <= _PLAIN_BITS, initial=-np.inf, keepdims=True)
    is_elaborate = (bits >= _ELABORATE_BITS) | (opens_by_chance & (bits > _PLAIN_BITS))
    log_likelihood -= np.float32(np.log(_NEEDLESS)) * (is_elaborate & (fit <= best_plain + 1e-3))
    prior = 2 ** -np.minimum(bits + np.maximum(bits - _PLAIN_BITS, 0), _MOST_BITS)
    prior *= _CONCENTRATION / prior.sum()
    return _posteriors(log_likelihood, np.tile(rates, (group.max() + 1, 1)), group, prior)


def fit_named(matches: Matches, group: Ints) -> Iterator[GroupFit]:
    """Yield each group's shares by the strategy frequency estimation method, and the rest from the posterior."""
    shares, errors = _maximum_likelihood(matches, group)
    moves = np.bincount(group, (matches.hits + matches.misses).max(axis=1))
    never_sure = (errors * moves + 0.5) / (moves + 1)  # That no one has erred does not show that no one can.
    log_likelihood = matches.log_likelihood(never_sure[group, None])[None]
    jeffreys_prior = np.full(shares.shape[1], 0.5)
    for fit, share in zip(_posteriors(log_likelihood, errors[:, None], group, jeffreys_prior), shares, strict=True):
        yield fit._replace(share=share)


def _maximum_likelihood(matches: Matches, group: Ints) -> tuple[Floats, Floats]:
    """Return each group's shares and its one error rate, by EM (Dal Bó and Fréchette 2011)."""
    sizes, strategies = np.bincount(group), matches.hits.shape[1]
    shares, errors = np.full((len(sizes), strategies), 1 / strategies), np.full(len(sizes), 0.1)
    for _ in range(_MOST_STEPS):
        weights = _scaled(matches.log_likelihood(errors[group, None])) * shares[group]
        weights /= weights.sum(axis=1, keepdims=True)
        hits, misses = (np.bincount(group, (weights * each).sum(axis=1)) for each in (matches.hits, matches.misses))
        errors = np.clip(misses / np.maximum(hits + misses, 1), _LEAST_ERROR, 1 - 1 / matches.actions)
        before, shares = shares, sum_by(group, len(sizes), weights) / sizes[:, None]
        if np.abs(shares - before).max() < _CONVERGED:
            break
    return shares, errors


def _posteriors(log_likelihood: NDArray[np.float32], rates: Floats, group: Ints, prior: Floats) -> Iterator[GroupFit]:
    """`log_likelihood` is by error rate, subject and strategy, and `rates` by group and error rate."""
    rng = np.random.default_rng(0)
    draws = draw_strategies(log_likelihood, group, prior, rng)
    for number, subjects in group_positions(group).items():
        own, error_shares = log_likelihood[:, subjects], draws.error_shares[number]
        own -= own.max(axis=(0, 2), keepdims=True)
        likelihood = np.tensordot(error_shares.astype(np.float32), np.exp(own, out=own), 1).astype(float)
        drawn = draws.strategies[:, subjects]
        counts = np.array([np.bincount(each, minlength=len(prior)) for each in drawn])
        probability = _given_the_others(likelihood, drawn, counts + prior)
        population = rng.gamma(counts + prior)
        population /= population.sum(axis=1, keepdims=True)
        share, error_rate = probability.mean(axis=0), float(error_shares @ rates[number])
        yield GroupFit(subjects, likelihood, probability, share, population, counts / len(subjects), error_rate)


def _given_the_others(likelihood: Floats, drawn: NDArray[np.int16], counts: Floats) -> Floats:
    """Average each subject's probabilities given the others' drawn strategies, which is finer than counting its own."""
    subjects = np.arange(len(likelihood))
    inverse_total = 1 / (counts @ likelihood.T - likelihood[subjects, drawn])
    own = np.bincount((subjects * counts.shape[1] + drawn).ravel(), inverse_total.ravel(), likelihood.size)
    probability: Floats = likelihood * (inverse_total.T @ counts - own.reshape(likelihood.shape)) / len(drawn)
    return probability


def _scaled(log_likelihood: NDArray[np.float32]) -> Floats:
    likelihood: Floats = np.exp(log_likelihood - log_likelihood.max(axis=1, keepdims=True), dtype=float)
    return likelihood
