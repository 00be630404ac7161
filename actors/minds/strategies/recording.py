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

    In the `games` the subject is "theirs", and all have the same numbers of moves. Subjects and rounds count
    from 0, no round is skipped, and a move that was missed or is not known is `UNKNOWN`.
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
    codes = np.empty((len(strategies), len(tree.parents)), np.uint16)
    for row, strategy in zip(codes, strategies, strict=True):
        cases, chances = _cases(strategy.rule, tree, move_count)
        row[:] = np.array([numbers.setdefault(each, len(numbers)) for each in chances])[cases]
    return Prescriptions(codes.T[tree.nodes], np.array(list(numbers)))


def _cases(rule: Rule, tree: "HistoryTree", move_count: int) -> tuple[Integers, list[tuple[float, ...]]]:
    """Number the histories by what the rule's terms read, and return that with the rule's play in each case."""
    terms, cases = rule.terms, np.zeros(len(tree.parents), np.intp)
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
        self.parents = [parent for parent, _, _ in numbers]
        moves = cache(lambda *pair: RoundMoves(*(None if move == UNKNOWN else move for move in pair)))
        self._rounds = [moves(mine, theirs) for _, mine, theirs in numbers]
        self._game_of = np.empty(len(numbers), np.intp)
        self._game_of[self.nodes] = recording.game
        self._values: dict[tuple[Term, ...], Integers] = {}
        self._versions = cache(self._in_each_game)

    def values(self, term: Term) -> Integers:
        """Return what a term reads after each history."""
        versions = self._versions(term)
        if versions not in self._values:
            is_derived = isinstance(term, DerivedTerm) and len(set(versions)) == 1
            self._values[versions] = self._derive(term) if is_derived else self._run(versions)  # type: ignore[arg-type]
        return self._values[versions]

    def _in_each_game(self, term: Term) -> tuple[Term, ...]:
        return (term, *(in_game(term, self._games[0], game) for game in self._games[1:]))

    def _derive(self, term: DerivedTerm) -> Integers:
        inner = self.values(term.term)
        return np.array([*map(term.derive, range(inner.max() + 1)), UNKNOWN], np.int32)[inner]

    def _run(self, versions: Sequence[Term]) -> Integers:
        states: list[Any] = []
        values, now = [], RoundMoves()
        for parent, played, game in zip(self.parents, self._rounds, self._game_of.tolist(), strict=True):
            term = versions[game]
            states.append(state := term.start if parent == UNKNOWN else term.after(states[parent], played))
            values.append(UNKNOWN if (value := term.read(state, now)) is None else value)
        return np.array(values, np.int32)
