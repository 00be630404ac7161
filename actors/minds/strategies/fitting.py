"""Fits a population to recorded play, by expectation-maximisation, and predicts subjects that it was not fitted to."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse, spatial

from actors.minds.rule_language.learner import Floats, Learner
from actors.minds.strategies.library import Strategy
from actors.minds.strategies.population import DEPARTURES, MAX_RATE, RECALL, SWITCHING, Population
from actors.minds.strategies.recording import UNKNOWN, Integers, Prescriptions, Recording
from actors.minds.strategies.situations import Situations, game_features, situations_of

_STEPS = 10
# Only the last steps see all of a large log. Each of the others sees one block of its subjects.
_STEPS_ON_ALL = 3
_MOVES_IN_BLOCK = 20_000
# Steps are lengthened by this power, which takes about half as many.
_OVERSHOOT = 0.8
_NEIGHBOURS = 50


def fit(recording: Recording, prescriptions: Prescriptions, strategies: Sequence[Strategy]) -> Population:
    """Return the population that best explains a recording."""
    blocks = list(_blocks(recording, prescriptions, np.arange(len(recording.game))))
    return _fitted(Population.unfitted(recording.games, strategies), blocks)


def predict_held_out(
    recording: Recording,
    prescriptions: Prescriptions,
    strategies: Sequence[Strategy],
    folds: Integers,
    allowed: Mapping[int, NDArray[np.bool_]] | None = None,
) -> Floats:
    """Return each action's probability at each move, from the subject's earlier moves and the other folds.

    `folds` has an entry for each move, and `allowed` marks the strategies that a fold may be predicted by.
    """
    chances = np.empty((len(folds), prescriptions.chances.shape[1]))
    for fold in np.unique(folds).tolist():
        kept = allowed[fold] if allowed else np.ones(len(strategies), bool)
        prescribed = prescriptions._replace(codes=prescriptions.codes[:, kept]) if allowed else prescriptions
        population = Population.unfitted(recording.games, list(itertools.compress(strategies, kept)))
        population = _fitted(population, list(_blocks(recording, prescribed, np.flatnonzero(folds != fold))))
        for block in _blocks(recording, prescribed, np.flatnonzero(folds == fold)):
            chances[block.rows] = _Pass(population, block).chances(prescribed)
    return chances / chances.sum(axis=1, keepdims=True)


class _Block(NamedTuple):
    """Whole subjects' moves: everyone's first, then everyone's second, and so on, the longest record first."""

    rows: Integers
    turns: list[slice]
    game: Integers
    action: Integers
    situations: Situations
    # By move and strategy, the chance of the action that was chosen, or 1 if that is unknown.
    prescribed: Floats


def _blocks(recording: Recording, prescriptions: Prescriptions, rows: Integers) -> Iterator[_Block]:
    """Deal the subjects of these rows into blocks, so that each block is like the whole."""
    subjects = np.unique(recording.subject[rows], return_inverse=True)[1]
    count = min(-(-len(rows) // _MOVES_IN_BLOCK), subjects.max(initial=0) + 1)
    chances = np.column_stack([prescriptions.chances, np.ones(len(prescriptions.chances))]).astype(np.float32)
    for number in range(count):
        own_rows = rows[subjects % count == number]
        part = recording.select(own_rows)
        _, starts, subject, lengths = np.unique(part.subject, True, True, True)
        turn = np.arange(len(subject)) - starts[subject]
        order = np.lexsort((subject, -lengths[subject], turn))
        turns = list(itertools.starmap(slice, itertools.pairwise([0, *np.cumsum(np.bincount(turn)).tolist()])))
        situations = Situations(*(column[order] for column in situations_of(part)))
        prescribed = chances[prescriptions.codes[own_rows[order]], part.action[order, None]]
        yield _Block(own_rows[order], turns, part.game[order], part.action[order], situations, prescribed)


class _Counts(NamedTuple):
    """The expected counts that each of a population's tables is estimated from."""

    taken_up: Floats
    dropped: Floats
    held: Floats
    dropped_in_game: Floats
    expected_in_game: Floats
    departed: Floats
    moved: Floats
    slipped: Floats


class _Pass:
    """Runs the learner over a block, and keeps what the backward pass needs."""

    def __init__(self, population: Population, block: _Block) -> None:
        self._population, self._block = population, block
        game, situations = block.game, block.situations
        slips = population.slip_chances(situations)[np.arange(len(game)), block.action]
        self._slip = np.where(block.action == UNKNOWN, 1, slips)
        self._likelihood = population.likelihood(game, situations, block.prescribed, self._slip)
        self._switching = population.switching_in(game, situations)
        self._taken_up = population.prior[game, situations.is_opening]
        # By move: each column's weight before the move is seen, and the weight that was dropped just before.
        self.before, self._dropped = np.empty_like(self._likelihood), np.zeros_like(self._likelihood)
        self._chance, self._fresh = np.ones((2, len(game)), np.float32)
        learner = Learner(self._taken_up[block.turns[0]], RECALL)
        for turn in block.turns:
            if turn.start:
                self._dropped[turn], self._taken_up[turn] = learner.drift(self._taken_up[turn], self._switching[turn])
                self._fresh[turn] = learner.fresh_share * self._dropped[turn].sum(axis=1)
            self.before[turn] = learner.weights
            self._chance[turn] = learner.observe(self._likelihood[turn])

    def chances(self, prescriptions: Prescriptions) -> Floats:
        """Return each action's probability at each move, before that move is seen."""
        population, block = self._population, self._block
        codes, slips = prescriptions.codes[block.rows], population.slip_chances(block.situations)
        by_action = []
        for by_code, slip in zip(prescriptions.chances.T.astype(np.float32), slips.T, strict=True):
            likelihood = population.likelihood(block.game, block.situations, by_code[codes], slip)
            by_action.append(np.vecdot(self.before, likelihood))
        return np.column_stack(by_action)

    def counts(self) -> _Counts:
        """Run backwards, and count. What a player recalls is taken as given, so this is not exact."""
        population, block = self._population, self._block
        # How much likelier each column makes this move and all the later ones, and the same for a fresh start.
        support = self._likelihood / self._chance[:, None]
        restart = np.zeros(len(support), np.float32)
        earlier = np.zeros(len(support), np.intp)
        for turn, previous in itertools.pairwise(reversed(block.turns)):
            going_on = slice(previous.start, previous.start + turn.stop - turn.start)
            restart[turn] = np.vecdot(self._taken_up[turn], support[turn])
            support[going_on] *= support[turn] + self._switching[turn] * (restart[turn, None] - support[turn])
            earlier[turn] = np.arange(going_on.start, going_on.stop)
        followed = self.before * support
        game, last, has_earlier = block.game, block.situations.last, restart > 0
        by_closeness = (len(game), len(DEPARTURES), -1)
        is_known = (block.action != UNKNOWN)[:, None]
        departed = (followed / self._likelihood).reshape(by_closeness).sum(axis=2) * is_known
        departed *= population.departures[game, last] * self._slip[:, None]
        held = followed[earlier]
        in_game, steps = (
            population.restlessness.shape,
            (block.action - block.situations.base) % population.slips.shape[1],
        )
        return _Counts(
            taken_up=population.prior
            * _sums(support, (game, block.situations.is_opening), population.prior.shape[:2], self._fresh),
            dropped=_sums(self._dropped, (last,), in_game[1:], restart),
            held=_sums(held, (last,), in_game[1:], has_earlier * population.restlessness[game, last]),
            dropped_in_game=_sums(self._dropped.sum(axis=1), (game, last), in_game, restart),
            expected_in_game=_sums(np.vecdot(held, population.switching[last]), (game, last), in_game, has_earlier),
            departed=_sums(departed, (game, last), in_game),
            moved=_sums(followed.reshape(by_closeness).sum(axis=2) * is_known, (game, last), in_game),
            slipped=_sums(departed.sum(axis=1), (block.situations.last_two, steps), population.slips.shape),
        )


def _sums(
    values: Floats, keys: tuple[Integers, ...], shape: tuple[int, ...], weights: np.ndarray | float = 1
) -> Floats:
    """Add up weighted rows of `values` by their keys, into a table of this shape."""
    cells, count = np.ravel_multi_index(keys, shape), len(values)
    data = np.broadcast_to(weights, count).astype(np.float32)
    adding = sparse.csc_array((data, cells, np.arange(count + 1)), (np.prod(shape), count))
    sums: Floats = (adding @ values).reshape(shape + values.shape[1:])
    return sums


def _fitted(unfitted: Population, blocks: Sequence[_Block]) -> Population:
    population, likeness = unfitted, _likeness(unfitted)
    for step in range(_STEPS if blocks else 0):
        seen = blocks if step >= _STEPS - _STEPS_ON_ALL else [blocks[step % len(blocks)]]
        counts = _Counts(*map(sum, zip(*(_Pass(population, block).counts() for block in seen), strict=True)))
        estimate = _estimate(unfitted, counts, likeness)
        population = _overshot(population, estimate) if step < _STEPS - 1 else estimate
    return population


def _likeness(population: Population) -> sparse.csr_array:
    """Return how much each game's subjects tell of each other game's."""
    points = game_features(population.games)
    count = min(len(points), _NEIGHBOURS)
    distances, nearest = spatial.KDTree(points).query(points, list(range(1, count + 1)))
    weights = np.exp(-(distances**2)) * (nearest != np.arange(len(points))[:, None])
    return sparse.csr_array((weights.ravel(), nearest.ravel(), np.arange(len(points) + 1) * count), (len(points),) * 2)


def _estimate(unfitted: Population, counts: _Counts, likeness: sparse.csr_array) -> Population:
    """Estimate each table, drawn towards a coarser one by as many imagined cases as the last argument says."""
    prior = _shares(counts.taken_up.sum(axis=(0, 1)), unfitted.prior[0, 0], 5)
    prior = _shares(counts.taken_up.sum(axis=0), prior, 5)
    in_like_games = likeness @ counts.taken_up.reshape(len(counts.taken_up), -1)
    prior = _shares(in_like_games.reshape(counts.taken_up.shape), prior, 20)
    prior = _shares(counts.taken_up, prior, 30)

    switching = _rate(counts.dropped.sum(axis=1), counts.held.sum(axis=1), SWITCHING, 1)[:, None]
    switching = switching * _rate(counts.dropped.sum(axis=0), (counts.held * switching).sum(axis=0), 1, 3)
    switching = _rate(counts.dropped, counts.held, switching, 10)
    restlessness = _rate(counts.dropped_in_game, counts.expected_in_game, 1, 20)

    departures = _rate(counts.departed.sum(axis=(0, 1)), counts.moved.sum(axis=(0, 1)), DEPARTURES, 20)
    departures = _rate(counts.departed.sum(axis=0), counts.moved.sum(axis=0), departures, 20)
    departures = _rate(counts.departed, counts.moved, departures, 200)

    slipped = counts.slipped.reshape(len(switching), -1, counts.slipped.shape[1])
    slips = _shares(slipped, _shares(slipped.sum(axis=1, keepdims=True), unfitted.slips[0], 4), 10)
    tables = (prior, switching, restlessness, departures, slips.reshape(counts.slipped.shape))
    return Population(unfitted.games, unfitted.strategies, *(table.astype(np.float32) for table in tables))


def _shares(counts: Floats, expected: Floats, cases: float) -> Floats:
    return _rate(counts, counts.sum(axis=-1, keepdims=True), expected, cases)


def _rate(events: Floats, occasions: Floats, expected: Floats | float, cases: float) -> Floats:
    return (events + cases * expected) / (occasions + cases)


def _overshot(old: Population, new: Population) -> Population:
    def further(before: Floats, after: Floats) -> Floats:
        return np.clip(after * (after / before) ** _OVERSHOOT, 1e-7, MAX_RATE)

    prior = further(old.prior, new.prior)
    return new._replace(
        prior=prior / prior.sum(axis=2, keepdims=True),
        switching=further(old.switching, new.switching),
        departures=further(old.departures, new.departures),
    )
