"""Runs the learner forwards over many subjects at once, and backwards to find what each was following."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from actors.minds.rule_language.learner import Floats, Learner
from actors.minds.strategies.population import DEPARTURES, RECALL, FittedPopulation
from actors.minds.strategies.recording import UNKNOWN, Integers, Prescriptions, Recording
from actors.minds.strategies.situations import Situations, earnings_after, gains_of, situations_of

_MOVES_IN_BLOCK = 20_000
_WORKING_ARRAYS = 6


class MoveBlock(NamedTuple):
    """Whole subjects' moves: everyone's first, then everyone's second, and so on, the longest record first."""

    rows: Integers
    turns: list[slice]
    game: Integers
    action: Integers
    situations: Situations
    # By move and strategy, the chance of the action that was chosen, or 1 if that is unknown.
    prescribed: Floats
    # By move and strategy, what it would lately have earned, in games where that counts.
    earnings: Floats | None

    def with_only(self, strategies: Integers) -> "MoveBlock":
        earnings = None if self.earnings is None else self.earnings.take(strategies, axis=1)
        return self._replace(prescribed=self.prescribed.take(strategies, axis=1), earnings=earnings)


def blocks_of(recording: Recording, prescriptions: Prescriptions, rows: Integers) -> Iterator[MoveBlock]:
    """Deal the subjects of these rows into blocks, so that each block is like the whole."""
    subjects = np.unique(recording.subject[rows], return_inverse=True)[1]
    count = min(-(-len(rows) // _MOVES_IN_BLOCK), subjects.max(initial=0) + 1)
    chances = np.column_stack([prescriptions.chances, np.ones(len(prescriptions.chances))]).astype(np.float32)
    gains = gains_of(recording.games)
    for number in range(count):
        dealt = rows[subjects % count == number]
        part = recording.select(dealt)
        _, starts, subject, lengths = np.unique_all(part.subject)
        turn = np.arange(len(subject)) - starts[subject]
        order = np.lexsort((subject, -lengths[subject], turn))
        ends = np.cumsum(np.bincount(turn)).tolist()
        turns = list(itertools.starmap(slice, itertools.pairwise([0, *ends])))
        situations = Situations(*(column[order] for column in situations_of(part)))
        part, codes = part.select(order), prescriptions.codes[dealt[order]]
        prescribed, earnings = chances[codes, part.action[:, None]], None
        if gains is not None:
            by_code = (gains @ prescriptions.chances.T).astype(np.float32)
            earnings = _earnings(by_code[part.game[:, None], part.other_action[:, None], codes], turns, part.round)
        yield MoveBlock(dealt[order], turns, part.game, part.action, situations, prescribed, earnings)


def _earnings(gained: Floats, turns: Sequence[slice], rounds: Integers) -> Floats:
    earnings = np.zeros_like(gained)
    for previous, turn in itertools.pairwise(turns):
        earlier = _going_on(previous, turn)
        earnings[turn] = earnings_after(earnings[earlier], gained[earlier]) * (rounds[turn, None] > 0)
    return earnings


def _going_on(previous: slice, turn: slice) -> slice:
    """Return the moves of the previous turn whose subjects have a move in this one."""
    return slice(previous.start, previous.start + turn.stop - turn.start)


def working_memory(blocks: Sequence[MoveBlock]) -> Floats:
    """Return room for a pass over any of the blocks. Getting fresh memory takes as long as the pass itself."""
    largest = max((block.prescribed.size for block in blocks), default=0)
    return np.empty(_WORKING_ARRAYS * len(DEPARTURES) * largest, np.float32)


class ExpectedCounts(NamedTuple):
    """What a population's tables are estimated from."""

    # As `FittedPopulation.prior`.
    taken_up: Floats
    # By stage, situation and column.
    dropped: Floats
    held: Floats
    # As `FittedPopulation.departures`.
    departed: Floats
    moved: Floats
    # As `FittedPopulation.slips`.
    slipped: Floats
    # The slope and the curvature of the log likelihood in `FittedPopulation.greed`.
    greed: Floats


class Pass:
    """The learner's pass over a block. Call one method, once, before `memory` is used again."""

    def __init__(self, population: FittedPopulation, block: MoveBlock, memory: Floats) -> None:
        self._population, self._block = population, block
        game, situations = block.game, block.situations
        shape = (_WORKING_ARRAYS, len(game), population.prior.shape[2])
        arrays = memory[: np.prod(shape)].reshape(shape)
        # By move and column: the chance of the move, of being dropped just before it, and of being taken up instead;
        # the weight before the move is seen, and the weight dropped; and what `_backwards` finds.
        self._likelihood, self._switching, self._taken_up, self._before, self._dropped, self._later = arrays
        slips = population.slip_chances(situations)[np.arange(len(game)), block.action]
        self._slip = np.where(block.action == UNKNOWN, 1, slips)
        population.likelihood(situations, block.prescribed, self._slip, out=self._likelihood)
        population.switching_in(situations, out=self._switching)
        # By move: its chance, and the weight that was drawn afresh from the prior just before it.
        self._chance, self._fresh = np.ones((2, len(game)), np.float32)
        is_opening = situations.is_opening
        first, *later = block.turns
        learner = Learner(population.prior[game[first], 1], RECALL)
        self._before[first], self._taken_up[first], self._dropped[first] = learner.weights, learner.weights, 0
        self._chance[first] = learner.observe(self._likelihood[first])
        for turn in later:
            prior = population.prior[game[turn], is_opening[turn]]
            appeal = None if block.earnings is None else population.appeal(block.earnings[turn])
            self._dropped[turn], self._taken_up[turn] = learner.drift(prior, self._switching[turn], appeal)
            self._fresh[turn] = learner.fresh_share
            self._before[turn] = learner.weights
            self._chance[turn] = learner.observe(self._likelihood[turn])
        self._fresh[first.stop :] *= self._dropped[first.stop :].sum(axis=1)

    def chances(self, prescriptions: Prescriptions) -> Floats:
        """Return each action's probability at each move, before that move is seen."""
        population, block = self._population, self._block
        codes, slips = prescriptions.codes[block.rows], population.slip_chances(block.situations)
        by_action = []
        for by_code, slip in zip(prescriptions.chances.T.astype(np.float32), slips.T, strict=True):
            population.likelihood(block.situations, by_code[codes], slip, out=self._likelihood)
            by_action.append(np.vecdot(self._before, self._likelihood))
        return np.column_stack(by_action)

    def followed(self) -> Floats:
        """Return the probability of each column at each move, given all of the subject's moves."""
        self._backwards()
        return self._before * self._later * self._likelihood

    def counts(self) -> ExpectedCounts:
        """Return how often each thing happened, given all of the moves. Working arrays are reused, for speed."""
        population, block = self._population, self._block
        game, action, situations = block.game, block.action, block.situations
        restart, following = self._backwards()
        greed = self._greed_slope(restart)
        support = np.multiply(self._later, self._likelihood, out=self._switching)
        by_closeness, is_known = (len(game), len(DEPARTURES), -1), (action != UNKNOWN)[:, None]
        followed = self._before
        followed *= self._later
        departed = followed.reshape(by_closeness).sum(axis=2) * is_known
        departed *= population.departures[situations.stage, situations.last] * self._slip[:, None]
        followed *= self._likelihood
        moved = followed.reshape(by_closeness).sum(axis=2) * is_known

        # A strategy held at one move may be dropped in the situation of the next.
        at_stage, shape = (situations.stage, situations.last), population.restlessness.shape
        fresh = sums_by(support, (game, situations.is_opening), population.prior.shape[:2], self._fresh)
        steps = (action - situations.base) % population.slips.shape[1]
        return ExpectedCounts(
            taken_up=fresh * population.prior,
            dropped=sums_by(self._dropped, at_stage, shape, restart),
            held=sums_by(followed, [key[following] for key in at_stage], shape, following > 0),
            departed=sums_by(departed, at_stage, shape),
            moved=sums_by(moved, at_stage, shape),
            slipped=sums_by(departed.sum(axis=1), (situations.last_two, steps), population.slips.shape),
            greed=greed,
        )

    def _greed_slope(self, restart: Floats) -> Floats:
        """Compare the earnings of the strategies that were taken up with those that were expected."""
        if (earnings := self._block.earnings) is None:
            return np.zeros((2, len(self._population.greed)))
        by_column = np.tile(earnings, len(DEPARTURES))
        dropped, offered = self._dropped.sum(axis=1), self._taken_up * by_column
        found, changes = dropped @ (offered * self._later * self._likelihood), dropped * restart
        return np.array([found - changes @ offered, changes @ (offered * by_column)])

    def _backwards(self) -> tuple[Floats, Integers]:
        """Weigh each column by the later moves. What a player recalls is taken as given, so this is not exact.

        Returns how much likelier a new strategy makes each move and the later ones, and each move's next row.
        `_later` times `_likelihood` is then the same for each column.
        """
        turns, count = self._block.turns, len(self._chance)
        restart, following = np.zeros(count, np.float32), np.zeros(count, np.intp)
        self._later[:] = 1 / self._chance[:, None]
        for turn, previous in itertools.pairwise(reversed(turns)):
            going_on = _going_on(previous, turn)
            following[going_on] = np.arange(turn.start, turn.stop)
            support = self._likelihood[turn] * self._later[turn]
            restart[turn] = np.vecdot(self._taken_up[turn], support)
            support += self._switching[turn] * (restart[turn, None] - support)
            self._later[going_on] *= support
        return restart, following


def sums_by(
    values: Floats, keys: Sequence[Integers], shape: tuple[int, ...], weights: np.ndarray | float = 1
) -> Floats:
    """Add up weighted rows of `values` by their keys, into a table of this shape."""
    cells, count = np.ravel_multi_index(keys, shape), len(values)
    data = np.broadcast_to(weights, count).astype(np.float32)
    adding = sparse.csc_array((data, cells, np.arange(count + 1)), (np.prod(shape), count))
    sums: Floats = (adding @ values).reshape(shape + values.shape[1:])
    return sums
