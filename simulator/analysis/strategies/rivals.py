"""Says what play would tell two strategies apart, by searching for the shortest history on which they differ."""

import itertools
from collections.abc import Sequence
from functools import cache

import numpy as np

from actors.minds.rule_language.terms import RuleGame, Side
from actors.minds.strategies.library import Strategy
from actors.minds.strategies.recording import Integers, Recording, prescribe

_MOST_GAMES, _MOST_HISTORIES, _DEEPEST, _LONGEST = 4, 3000, 4, 50
# A history in which the subject breaks both strategies counts as so much longer, since no opponent can bring it about.
_COST_OF_A_SLIP = 100


class Rivals:
    """Tries every short history, and long ones of one repeated round, in the commonest of the recording's games."""

    def __init__(self, recording: Recording, strategies: Sequence[Strategy]) -> None:
        self._game, self._trials = recording.games[0], _trials(recording)
        self._start = np.arange(len(self._trials.round)) - self._trials.round
        codes, self._chances = prescribe(self._trials, strategies)
        # By a strategy's name, what it plays in every trial.
        self.codes = {strategy.name: row for strategy, row in zip(strategies, codes.T.copy(), strict=True)}
        self.to_tell_apart = cache(self._to_tell_apart)

    def _to_tell_apart(self, first: str, second: str) -> str:
        trials, names = self._trials, [f'"{name}"' if " " in name else name for name in (first, second)]
        if any((self.codes[name] == len(self._game.theirs)).all() for name in (first, second)):
            return f"More moves would tell {names[0]} from {names[1]}, since only one of them keeps to a rule."
        differ = np.flatnonzero(self.codes[first] != self.codes[second])
        if not len(differ):
            return f"No short play was found in which {names[0]} and {names[1]} differ. Other payoffs may tell."
        is_slip = self.codes[first] != trials.played
        slips_before = np.cumsum(is_slip) - is_slip
        slips = slips_before[differ] - slips_before[self._start[differ]]
        best = int(np.argmin(trials.round[differ] + _COST_OF_A_SLIP * slips))
        at = differ[best]
        before = slice(self._start[at], at)
        when = "in the first round"
        if trials.round[at]:
            when = f"after the opponent {self._run_of('mine', trials.other_action[before])}"
        if slips[best]:
            when += f", while the subject {self._run_of('theirs', trials.played[before])}"
        if len(np.unique(trials.game[differ])) < len(np.unique(trials.game)):
            when = f"in some of the games, {when}"
        plays = [self._play(int(self.codes[each][at])) for each in (first, second)]
        return f"{when[0].upper()}{when[1:]}, {names[0]} {plays[0]} and {names[1]} {plays[1]}."

    def _run_of(self, side: Side, moves: Integers) -> str:
        runs = [(move, len(list(same))) for move, same in itertools.groupby(moves.tolist())]
        times = {1: "once", 2: "twice"}
        return " and then ".join(f"{_does(self._game, side, move)} {times.get(n, f'{n} times')}" for move, n in runs)

    def _play(self, code: int) -> str:
        actions = len(self._game.theirs)
        if code <= actions:
            return _does(self._game, "theirs", code) if code < actions else "plays at random"
        likeliest = int(self._chances[code].argmax())
        return f"{_does(self._game, 'theirs', likeliest)} only {self._chances[code, likeliest]:.0%} of the time"


def _does(game: RuleGame, side: Side, move: int) -> str:
    verb, space, rest = game.verb(side, move).partition(" ")
    return f"{verb}s{space}{rest}"


def _trials(recording: Recording) -> Recording:
    commonest = np.argsort(-np.bincount(recording.game), kind="stable")[:_MOST_GAMES].tolist()
    games = [recording.games[number] for number in (0, *commonest)]  # Strategies are written for the first.
    cells = list(itertools.product(range(len(games[0].mine)), range(len(games[0].theirs))))
    depth = int(np.clip(np.log(_MOST_HISTORIES / len(commonest)) // np.log(len(cells)), 1, _DEEPEST))
    histories = [(*history, cells[0]) for history in itertools.product(cells, repeat=depth)]
    histories += [(cell,) * min(max(int(recording.round.max()) + 1, 12), _LONGEST) for cell in cells]
    rows = [
        (number, 0, at, theirs, mine, theirs)
        for number, game in enumerate(games[1:], 1)
        for history in histories
        for at, (mine, theirs) in enumerate(history[: game.rounds])
    ]
    return Recording(games, *np.array(rows).T)
