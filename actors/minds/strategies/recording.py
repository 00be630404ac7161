"""Recorded play as arrays, and what each strategy would have played in it."""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from actors.minds.rule_language.learner import Floats
from actors.minds.rule_language.parser import in_game
from actors.minds.rule_language.rule import Rule
from actors.minds.rule_language.terms import DerivedTerm, RoundMoves, RuleGame, Term
from actors.minds.strategies.library import Strategy

Integers = NDArray[np.integer[Any]]
UNKNOWN = -1


class Recording(NamedTuple):
    """An entry for each round of each subject, sorted by subject, by match in the order played, and by round.

    In the `games` the subject is "theirs". They have the same moves, and all or none have payoffs. Subjects and
    rounds count from 0, no round is skipped, and a move that was missed or is not known is `UNKNOWN`.
    """

    games: Sequence[RuleGame]
    game: Integers
    subject: Integers
    round: Integers
    # The subject's choice, which is what strategies are scored on.
    action: Integers
    other_action: Integers
    # The subject's move as the other saw it, after any noise. Strategies take this as its past move.
    played: Integers

    def select(self, rows: Integers | NDArray[np.bool_]) -> "Recording":
        """Return some of the rows, which must make whole subjects. The subjects keep their numbers."""
        return Recording(self.games, *(column[rows] for column in self[1:]))


class Prescriptions(NamedTuple):
    """What strategies would play. `chances[codes[move, strategy]]` is a probability for each action.

    The first codes are those of the sure actions, in order, and the next is that of any action alike.
    """

    codes: NDArray[np.uint16]
    chances: Floats

    def of(self, strategies: Integers) -> "Prescriptions":
        """Return those of the strategies at these places."""
        return self._replace(codes=self.codes.take(strategies, axis=1))


def prescribe(recording: Recording, strategies: Sequence[Strategy]) -> Prescriptions:
    """Return what each strategy, written for the first game, would play at each move, given the real history."""
    tree, move_count = HistoryTree(recording), len(recording.games[0].theirs)
    sure = map(tuple, np.eye(move_count).tolist())
    numbers = {chances: code for code, chances in enumerate([*sure, (1 / move_count,) * move_count])}
    codes = np.empty((len(strategies), tree.size), np.uint16)
    for row, strategy in zip(codes, strategies, strict=True):
        cases, chances = _cases(strategy.rule, tree, move_count)
        row[:] = np.array([numbers.setdefault(each, len(numbers)) for each in chances])[cases]
    return Prescriptions(codes.T[tree.nodes], np.array(list(numbers)))


def _cases(rule: Rule, tree: "HistoryTree", move_count: int) -> tuple[Integers, list[tuple[float, ...]]]:
    """Number the histories by what the rule's terms read, and return that with the rule's play in each case."""
    terms, cases = rule.terms, np.zeros(tree.size, np.intp)
    for term in terms:
        cases = cases * (move_count + 2) + tree.values(term) + 1
        if cases.max() > len(cases):
            cases = np.unique(cases, return_inverse=True)[1]
    examples = np.full(cases.max() + 1, -1)
    examples[cases] = np.arange(len(cases))
    is_met = examples >= 0
    read = np.array([tree.values(term)[examples[is_met]] for term in terms]).reshape(len(terms), is_met.sum())
    values = ({t: None if v == UNKNOWN else v for t, v in zip(terms, row, strict=True)} for row in read.T.tolist())
    return (np.cumsum(is_met) - 1)[cases], [rule.chances(each, move_count) for each in values]


class HistoryTree:
    """The distinct histories of a recording. Most recur, and a term is run over each only once."""

    def __init__(self, recording: Recording) -> None:
        self._games = recording.games
        # A history is a root, which names its game, or a round added to an earlier history.
        numbers: dict[tuple[int, int, int], int] = {}
        nodes, last = [], (0, 0, 0)
        columns = (recording.game, recording.round, recording.other_action, recording.played)
        for game, number, mine, theirs in zip(*(column.tolist() for column in columns), strict=True):
            nodes.append(numbers.setdefault(last if number else (UNKNOWN, game, 0), len(numbers)))
            last = (nodes[-1], mine, theirs)
        self.nodes = np.array(nodes)
        self.size = len(numbers)
        game_of = dict(zip(nodes, recording.game.tolist(), strict=True))
        self._game_of = np.array([game_of[node] for node in range(self.size)])
        last_child = {parent: node for node, (parent, _, _) in enumerate(numbers)}
        moves = cache(lambda *pair: RoundMoves(*(None if move == UNKNOWN else move for move in pair)))
        self._steps = [
            (parent, moves(mine, theirs), game_of[node], last_child[parent] == node, node in last_child)
            for node, (parent, mine, theirs) in enumerate(numbers)
        ]
        self._values: dict[Term, Integers] = {}

    def values(self, term: Term) -> Integers:
        """Return what a term reads after each history."""
        if term not in self._values:
            versions = (term, *(in_game(term, self._games[0], game) for game in self._games[1:]))
            self._values[term] = self._derive(versions) if isinstance(term, DerivedTerm) else self._run(versions)
        return self._values[term]

    def _derive(self, versions: Sequence[Any]) -> Integers:
        inner = self.values(versions[0].term)
        by_game = [[*map(term.derive, range(inner.max() + 1)), UNKNOWN] for term in versions]
        derived: Integers = np.array(by_game, np.int32)[self._game_of, inner]
        return derived

    def _run(self, versions: Sequence[Term]) -> Integers:
        # A state can be large, so it is kept only until its last continuation.
        states: dict[int, Any] = {}
        values, now = [], RoundMoves()
        for node, (parent, played, game, is_last_child, has_children) in enumerate(self._steps):
            term = versions[game]
            if parent == UNKNOWN:
                state = term.start
            else:
                state = term.after(states.pop(parent) if is_last_child else states[parent], played)
            if has_children:
                states[node] = state
            values.append(UNKNOWN if (value := term.read(state, now)) is None else value)
        return np.array(values, np.int32)
