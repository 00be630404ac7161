"""Makes the tables `strategies` and `shares` of one recording, and says where the log cannot tell."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from actors.minds.strategies.library import Strategy
from actors.minds.strategies.recording import UNKNOWN, Prescriptions
from simulator.analysis.frame import Flags, Floats, Ints
from simulator.analysis.strategies.mixture import GroupFit, compare_moves, fit_library, fit_named, without_rule
from simulator.analysis.strategies.recordings import RecordedPlay, numbered
from simulator.analysis.strategies.rivals import Rivals
from simulator.analysis.strategies.sampler import sum_by
from simulator.analysis.strategies.stored import OTHERS, SCHEMAS, ExampleSubject

_NONE = -1
_SURE_ENOUGH = 0.8
# A strategy that fits a subject's own moves nearly as well, and costs so few bits more, is a rival whatever the group.
_NEARLY, _BITS_MORE = 0.9, 2
# A named strategy is no explanation of moves that no rule at all makes so many times likelier.
_MISFIT = 10
# What is listed. The rest is one row.
_LEAST_PROBABILITY, _LEAST_SHARE, _LEAST_SHARE_OF_FEW, _MOST_SHARES = 0.01, 0.02, 0.05, 8
_MOVES_SHOWN = 40
_NO_FIT = "These moves fit none of the named strategies as well as they fit random play."


class _Verdicts(NamedTuple):
    """By subject: its likeliest strategy, and a rival that cannot be ruled out, or _NONE."""

    best: Ints
    rival: Ints
    fits_none: Flags


class Explained:
    """One recording, explained. A subject who played in several groups is one *member* of each."""

    def __init__(
        self,
        play: RecordedPlay,
        strategies: Sequence[Strategy],
        prescriptions: Prescriptions,
        is_named: bool,
        proposed_by: Mapping[str, str],
    ) -> None:
        self._play, self._is_named, self._proposed_by = play, is_named, proposed_by
        self._rivals = Rivals(play.recording, strategies)
        kept = list(range(len(strategies))) if is_named else self._distinct(strategies, prescriptions)
        self._strategies = strategies = [strategies[each] for each in kept]
        self._prescriptions = prescriptions = prescriptions._replace(codes=prescriptions.codes[:, kept])
        recording, groups = play.recording, numbered(play.seats["group"])[play.seat_of]
        self._rows = np.flatnonzero(recording.action != UNKNOWN)
        keys = (recording.subject * (groups.max() + 1) + groups)[self._rows]
        _, firsts, self._member = np.unique(keys, return_index=True, return_inverse=True)
        self._members = play.seats.take(play.seat_of[self._rows[firsts]])
        group, actions = numbered(self._members["group"]), recording.action[self._rows]
        self._matches = compare_moves(prescriptions.codes[self._rows], prescriptions.chances, actions, self._member)
        self._bits = np.array([0 if is_named else strategy.bits for strategy in strategies], float)
        at_random = without_rule(actions, self._member, self._matches.actions)
        if is_named:
            self._fits = list(fit_named(self._matches, group))
        else:
            is_random = (prescriptions.codes == self._matches.actions).all(axis=0)
            self._matches.by_chance[:, np.flatnonzero(is_random)[:1]] = at_random[:, None]
            opens_by_chance = (prescriptions.codes[recording.round == 0] >= self._matches.actions).all(axis=0)
            self._fits = list(fit_library(self._matches, group, self._bits, opens_by_chance))
        self._probability = np.empty(self._matches.hits.shape)
        self._verdicts = _Verdicts(np.empty_like(group), np.empty_like(group), np.zeros(len(group), bool))
        for fit in self._fits:
            self._probability[fit.subjects] = fit.probability
            self._verdicts.best[fit.subjects], self._verdicts.rival[fit.subjects] = self._best_and_rival(fit)
        if is_named:
            errors = np.array([max(fit.error_rate, 0.1) for fit in self._fits])
            best_fit = self._matches.log_likelihood(errors[group, None]).max(axis=1)
            self._verdicts.fits_none[:] = at_random - best_fit > np.log(_MISFIT)

    def _distinct(self, strategies: Sequence[Strategy], prescriptions: Prescriptions) -> list[int]:
        """Keep the first of any that are one strategy in these games, as maximin is always-defect in a dilemma."""
        firsts: dict[bytes, int] = {}
        for number, (strategy, codes) in enumerate(zip(strategies, prescriptions.codes.T, strict=True)):
            firsts.setdefault(self._rivals.codes[strategy.name].tobytes() + codes.tobytes(), number)
        return list(firsts.values())

    def _best_and_rival(self, fit: GroupFit) -> tuple[Ints, Ints]:
        best, members = fit.probability.argmax(axis=1), np.arange(len(fit.subjects))
        is_rival = fit.likelihood >= _NEARLY * fit.likelihood[members, best, None]
        is_rival &= self._bits <= self._bits[best, None] + _BITS_MORE
        is_rival |= fit.probability[members, best, None] < _SURE_ENOUGH
        is_rival[members, best] = False
        return best, np.where(is_rival.any(axis=1), np.where(is_rival, fit.probability, -1).argmax(axis=1), _NONE)

    def subjects(self) -> pa.Table:
        """Return each member's likely strategies, the likeliest first, and then one row for all the rest."""
        probability, verdicts = self._probability, self._verdicts
        is_listed = (probability >= _LEAST_PROBABILITY) | self._is_named
        is_listed[np.arange(len(probability)), verdicts.best] = True
        rest = np.where(is_listed, 0, probability).sum(axis=1)
        member, strategy = np.nonzero(np.column_stack([is_listed, rest > 1e-6]))
        chances = np.column_stack([probability, rest])[member, strategy]
        order = np.lexsort((-chances, strategy == len(self._strategies), member))
        member, strategy, chances = member[order], strategy[order], chances[order]
        pairs = zip(*(each.tolist() for each in verdicts), strict=True)
        doubts = pa.Table.from_pylist([self._doubt(*each) for each in pairs]).take(member)
        about = pa.Table.from_pylist([self._about(each) for each in range(len(self._strategies) + 1)]).take(strategy)
        tables = (self._members.select(["subject", "group"]).take(member), about, doubts)
        columns = {name: table[name] for table in tables for name in table.column_names}
        return pa.table(columns | {"probability": chances}, SCHEMAS["strategies"])

    def shares(self) -> pa.Table:
        return pa.Table.from_pylist([row for fit in self._fits for row in self._shares_of(fit)], SCHEMAS["shares"])

    def _shares_of(self, fit: GroupFit) -> Iterator[dict[str, Any]]:
        (first,) = self._members.slice(fit.subjects[0], 1).to_pylist()
        group = {name: first[name] for name in ("group", "published_group")}
        group |= {"subjects": len(fit.subjects), "error_rate": fit.error_rate}
        listed, sessions = list(range(len(fit.share))), self._members["session"].take(fit.subjects)
        interval_of = partial(_interval, fit, None if sessions.null_count else numbered(sessions))
        if not self._is_named:
            largest = np.argsort(-fit.share, kind="stable")[:_MOST_SHARES].tolist()
            least = np.clip(0.5 / len(fit.subjects), _LEAST_SHARE, _LEAST_SHARE_OF_FEW)
            listed = [each for each in largest if fit.share[each] >= least] or largest[:1]
        for strategy in listed:
            interval, rival = interval_of([strategy]), _rival_for_share(fit, strategy)
            is_twin = np.isclose(fit.likelihood, fit.likelihood[:, [strategy]], 1e-3, 0).all(axis=0)
            twins = np.flatnonzero(is_twin & (self._bits <= self._bits[strategy] + _BITS_MORE)).tolist()
            if len(twins) > 1:  # Only the prior says how they split their share.
                interval |= {"low": 0.0, "high": interval_of(twins)["high"]}
            if len(twins) > 1 and fit.share[twins].sum() >= _LEAST_SHARE:
                rival = max((each for each in twins if each != strategy), key=fit.share.__getitem__)
            yield group | self._about(strategy) | interval | self._doubt(strategy, rival)
        if rest := [each for each in range(len(fit.share)) if each not in listed]:
            yield group | self._about(len(self._strategies)) | interval_of(rest) | {"cannot_tell": False}

    def _about(self, number: int) -> dict[str, Any]:
        if number == len(self._strategies):
            return {"strategy": OTHERS, "sentence": "They follow some other rule.", "rule": None, "proposed_by": None}
        name, rule, sentence, _ = self._strategies[number]
        source = rule.source(self._play.recording.games[0])
        return {"strategy": name, "sentence": sentence, "rule": source, "proposed_by": self._proposed_by.get(name)}

    def _doubt(self, strategy: int, rival: int, fits_none: bool = False) -> dict[str, Any]:
        if fits_none or rival == _NONE:
            return {"cannot_tell": fits_none, "rival": None, "to_tell_apart": _NO_FIT if fits_none else None}
        play = self._rivals.to_tell_apart(*(self._strategies[each].name for each in sorted((strategy, rival))))
        return {"cannot_tell": True, "rival": self._strategies[rival].name, "to_tell_apart": play}

    def example(self) -> ExampleSubject | None:
        """Return the member with the median error rate, if possible among those who surely follow a rule, and vary."""
        recording, best, members = self._play.recording, self._verdicts.best, np.arange(len(self._members))
        hits, misses = self._matches.hits[members, best], self._matches.misses[members, best]
        made = sum_by(self._member, len(members), np.eye(self._matches.actions)[recording.action[self._rows]])
        is_told = (self._verdicts.rival == _NONE) & ~self._verdicts.fits_none
        merit = 4 * (hits > 0) + 2 * is_told + (made.max(axis=1) < 0.8 * made.sum(axis=1))
        candidates = np.flatnonzero(merit == merit.max())
        error = (misses / np.maximum(hits + misses, 1))[candidates]
        member = candidates[np.lexsort((-hits[candidates], error))[(len(candidates) - 1) // 2]]
        seats = self._play.seat_of[self._rows[self._member == member]]
        rows = np.flatnonzero(np.isin(self._play.seat_of, seats))[:_MOVES_SHOWN]
        game, strategy = recording.games[0], self._strategies[best[member]]
        return ExampleSubject(
            strategy.name,
            strategy.sentence,
            float(self._probability[member, best[member]]),
            recording.round[rows].tolist(),
            opponent=_named(recording.other_action[rows], game.mine),
            subject=_named(recording.action[rows], game.theirs),
            prescribed=_named(self._prescriptions.codes[rows, best[member]], game.theirs),
        )


def _named(moves: Any, names: Sequence[str]) -> list[str | None]:
    return [names[move] if 0 <= move < len(names) else None for move in moves.tolist()]


def _interval(fit: GroupFit, sessions: Ints | None, strategies: Sequence[int]) -> dict[str, float]:
    """Return the share of some strategies together, with its 95% interval, rounded outwards.

    It also holds the interval among these very subjects, so that it reaches 0 or 1 where none or all may follow them.
    """
    share = float(fit.share[strategies].sum())
    draws = [each[:, strategies].sum(axis=1) for each in (fit.population, fit.sample)]
    ends = np.append(np.quantile(draws, [0.025, 0.975], axis=1), share)
    if sessions is not None and sessions.max():
        margin = _margin_by_session(fit.probability[:, strategies].sum(axis=1), sessions)
        ends = np.append(ends, [share - margin, share + margin])
    low, high = np.floor(100 * ends.min()) / 100, np.ceil(100 * ends.max()) / 100
    return {"share": min(share, 1.0), "low": max(float(low), 0.0), "high": min(float(high), 1.0)}


def _margin_by_session(probabilities: Floats, sessions: Ints) -> float:
    """Return half of Student's interval for their mean, with the session as the unit."""
    from scipy import special

    deviations = np.bincount(sessions, probabilities - probabilities.mean()) / len(sessions)
    count = len(deviations)
    return float(special.stdtrit(count - 1, 0.975) * np.sqrt(deviations @ deviations * count / (count - 1)))


def _rival_for_share(fit: GroupFit, strategy: int) -> int:
    """Return the strategy that gains what this one loses, if its share even of these very subjects is in doubt."""
    own = fit.sample[:, strategy]
    low, high = np.quantile(own, [0.025, 0.975])
    if high - low <= 0.25 and (low > 0 or high < 0.1):
        return _NONE
    return int(((own - own.mean()) @ fit.sample).argmin())
