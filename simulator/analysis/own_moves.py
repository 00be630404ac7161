"""The moves that subjects chose themselves, with the columns to group them by and the measures that they have."""

import re
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from actors.base.errors import InputError, describe_unknown
from actors.minds.cooperation import cooperation_actions, is_named
from simulator.analysis import gate, ranges
from simulator.analysis.frame import NORMALISED_U_STAR, Flags, Floats, Frame, Ints, floats, per_frame
from simulator.analysis.missing import completion, doubtful_episodes, reasked_share
from simulator.analysis.reading.games import StageGame
from simulator.analysis.subject_seats import games_of, subject_seats
from simulator.analysis.units import subject_units, units_of
from simulator.store.log_tables import VARIES

PAYOFF_PER_ROUND = "payoff_per_round"
BLANK = "(blank)"
_TOTALS = ("payoff", "u_star")
_KEYS = ["episode", "round", "seat"]


class Column(NamedTuple):
    # For each move, the position of its value.
    codes: Ints
    values: list[str]


class OwnMoves:
    """Its arrays have an entry for each move of a subject, whether it was made, missed or left out."""

    def __init__(self, frame: Frame) -> None:
        self._frame = frame
        self.games = games_of(frame)
        self._seats = subject_seats(frame, self.games)
        self._moves = _moves(frame, self._seats, self.games)
        # Its row of `subjects`, which stands for one subject in one match.
        self.match: Ints = self._moves["row"].to_numpy()
        self.episode = frame.episode_of(self._moves)
        self.seat: Ints = self._moves["seat"].to_numpy()
        self.round: Ints = self._moves["round"].fill_null(0).to_numpy()
        self.is_imported: Flags = frame.is_imported[self.episode]
        self.is_left_out: Flags = self.is_imported & ~self._moves["valid"].fill_null(True).to_numpy()
        self.was_chosen: Flags = self._moves["choice"].is_valid().to_numpy()
        self.subject = self.column("subject").codes
        self.unit, self.unit_name = self._units()

    @cached_property
    def columns(self) -> list[str]:
        names = [*self._seats.column_names, *self._frame.data.log_rows.column_names]
        return [name for name in dict.fromkeys(names) if name not in ("episode", "line")]

    def column(self, name: str) -> Column:
        """Return a column, with its values in order. The logs' values come before those of our own runs."""
        if name not in self.columns:
            raise InputError(describe_unknown("column", name, self.columns, list_all=True))
        if (Column, name) not in self._frame.memo:
            texts = self._texts(name).cast(pa.string()).fill_null(BLANK)
            logged = set(pc.unique(texts.filter(self.is_imported)).to_pylist())
            values = sorted(pc.unique(texts).to_pylist(), key=lambda text: (text not in logged, _in_order(text)))
            codes = pc.index_in(texts, pa.array(values, pa.string())).to_numpy().astype(np.int64)
            self._frame.memo[Column, name] = Column(codes, values)
        found: Column = self._frame.memo[Column, name]
        return found

    def _texts(self, name: str) -> pa.ChunkedArray:
        if name == "round":
            return pa.chunked_array([self.round + 1])
        by_match = self._seats[name].take(self.match) if name in self._seats.column_names else None
        if name == "seat" or name not in self._frame.data.log_rows.column_names:
            return by_match
        logged = self._frame.data.log_rows.select([*_KEYS, name]).rename_columns([*_KEYS, "text"])
        places = self._moves.select(_KEYS).append_column("at", [np.arange(len(self.match))])
        by_move = places.join(logged, _KEYS).sort_by("at")["text"]
        if by_match is None:
            return by_move
        return pc.if_else(pc.equal(by_match, VARIES), by_move, by_match)

    def _units(self) -> tuple[Ints, np.ndarray]:
        """Return each move's independent unit, and that unit's name."""
        frame = self._frame
        is_logged = frame.is_imported[frame.episode_of(self._seats)]
        numbers, names = np.zeros(len(self._seats), np.int64), np.full(len(self._seats), "", object)
        numbers[is_logged], names[is_logged] = subject_units(self._seats.filter(is_logged), frame.data.analysis.unit)
        numbers, names = numbers[self.match], names[self.match]
        for episodes in (each for each in frame.episodes_of.values() if not frame.is_imported[each[0]]):
            own, name = units_of(frame, episodes)
            # A unit goes by its first seed, which our other arms share.
            _, firsts, at = np.unique(own, return_index=True, return_inverse=True)
            rows = np.isin(self.episode, episodes)
            numbers[rows] = -1 - frame.pairing_key[episodes][firsts][at][np.searchsorted(episodes, self.episode[rows])]
            names[rows] = name
        return numbers, names

    @cached_property
    def by_move(self) -> dict[str, tuple[Floats, Flags]]:
        """For each measure that a move has: its value, NaN if unknown, and whether the move's game has it."""
        choice, action, other = (self._position(name) for name in ("choice", "action", "other_action"))
        conditions = self._frame.condition[self.episode]
        shares = {}
        positions = [[_share_names(own) for own in game.actions] for game in self.games]
        for name in dict.fromkeys(name for game in positions for names in game for name in names):
            wanted = np.array([[own.get(name, -1) for own in game] for game in positions])[conditions, self.seat]
            shares[name] = np.where(np.isnan(choice), np.nan, choice == wanted), wanted >= 0
        found = {name: shares.pop(name) for name in ["cooperation"] if name in shares}
        # Each of the games that record these has its actions in the order that this needs.
        gap = np.where(np.isnan(choice), np.nan, action - other)
        for name, holds in (("wins", gap % 3 == 1), ("coordination", gap == 0)):
            if self._frame.has(name):
                recorded = np.isin(conditions, self._frame.condition[~np.isnan(self._frame.values(name))])
                found[name] = np.where(np.isnan(gap), np.nan, holds), recorded
        payoffs = np.where(np.isnan(choice), np.nan, floats(self._moves["payoff"]))
        return found | {PAYOFF_PER_ROUND: (payoffs, np.ones(len(payoffs), bool))} | shares

    def _position(self, column: str) -> Floats:
        """Return the position of each move's action among those of its seat in its game, or NaN."""
        names = pc.unique(self._moves[column])
        table = [
            [[own.index(name) if name in own else np.nan for name in names.to_pylist()] for own in game.actions]
            for game in self.games
        ]
        seats = 1 - self.seat if column == "other_action" else self.seat
        at = pc.index_in(self._moves[column], names).to_numpy()
        found: Floats = np.array(table, float)[self._frame.condition[self.episode], seats, at]
        return found

    @property
    def measures(self) -> list[str]:
        """The measures that can be asked for. The first is the main one, which every game has."""
        by_move = sorted(self.by_move, key=lambda name: not self.by_move[name][1].all())
        by_match = (*self._frame.recorded, NORMALISED_U_STAR, *_TOTALS)
        return list(dict.fromkeys([*by_move, *filter(self._frame.has, by_match)]))


@per_frame
def own_moves(frame: Frame) -> OwnMoves:
    return OwnMoves(frame)


@per_frame
def move_sample(frame: Frame, measure: str) -> tuple[gate.Sample, ranges.Range]:
    """Return a measure for each move, and its range. A measure of whole matches is repeated for all their moves."""
    moves = own_moves(frame)
    name, _, seat = measure.partition(".seat") if re.search(r"\.seat[01]$", measure) else (measure, "", "")
    if name not in moves.measures:
        raise InputError(describe_unknown("measure", measure, moves.measures, list_all=True))
    sample, ends = _of_moves(frame, name) if name in moves.by_move else _of_matches(frame, name)
    counts = ~moves.is_left_out & (moves.seat == int(seat) if seat else True)
    values, least, most = (np.where(counts, each, np.nan) for each in (sample.values, sample.least, sample.most))
    if np.isnan(values).all():
        raise InputError(f"no subject's own move has the measure {measure!r}.")
    return sample._replace(values=values, least=least, most=most), ends


def _of_moves(frame: Frame, name: str) -> tuple[gate.Sample, ranges.Range]:
    moves = own_moves(frame)
    values, is_measured = moves.by_move[name]
    low, high = np.zeros(len(values)), np.ones(len(values))
    if name == PAYOFF_PER_ROUND:
        cells = [np.array(game.payoffs, float).reshape(-1, 2) for game in moves.games]
        extremes = np.array([[each.min(axis=0), each.max(axis=0)] for each in cells])
        low, high = extremes[frame.condition[moves.episode], :, moves.seat].T
    counts = is_measured & completion(frame).in_turn[moves.episode]
    values = np.where(counts & frame.ok[moves.episode], values, np.nan)
    is_unknown = np.isnan(values) | doubtful_episodes(frame)[moves.episode]
    unknown = np.where(is_unknown, 1.0, reasked_share(frame)[moves.episode])
    least, most = (
        np.where(counts, (1 - unknown) * np.nan_to_num(values) + unknown * end, np.nan) for end in (low, high)
    )
    ends = float(low.min()), float(high.max())
    return gate.Sample(values, least, most, moves.episode[:, None], (), ends), ends


def _of_matches(frame: Frame, name: str) -> tuple[gate.Sample, ranges.Range]:
    moves = own_moves(frame)
    lengths = np.bincount(moves.match)[moves.match]
    if name in _TOTALS and (np.ptp(lengths[frame.ok[moves.episode]]) or moves.is_left_out.any()):
        raise InputError(f"{name} is a total over a match, and these differ in length. Use {PAYOFF_PER_ROUND}.")
    names = [f"{name}.seat{seat}" if f"{name}.seat{seat}" in frame.names else name for seat in (0, 1)]
    everyone = np.arange(len(frame))
    scales = [ranges.scale_of(frame, each, everyone) for each in names]
    scale = ranges.Scale(*map(ranges.union, zip(*scales, strict=True)))
    both = gate.stacked([gate.sample_of(frame, each, everyone, scale) for each in names])
    sample = both.rows(moves.episode + len(frame) * moves.seat)
    # Every match has payoffs, so where a log lacks them they are missing, and could have been anything.
    is_unknown = moves.is_imported & ~sample.is_known & (name not in frame.recorded)
    least, most = (
        np.where(is_unknown, *each) for each in zip(scale.possible, (sample.least, sample.most), strict=True)
    )
    return sample._replace(least=least, most=most), scale.possible


def _share_names(actions: tuple[str, ...]) -> dict[str, int]:
    """Name the measure of each action's share, and give the action's position."""
    names = {f"share.{action}": at for at, action in enumerate(actions)}
    if is_named(list(actions)):
        names["cooperation"] = actions.index(str(cooperation_actions(list(actions)).cooperation))
    return names


def _moves(frame: Frame, seats: pa.Table, games: list[StageGame]) -> pa.Table:
    """Return the seats' moves, each with the other's. A seat that made none, as in a failed episode, has one row."""
    moves = frame.read("moves", [*_KEYS, "action", "intended", "payoff", "valid", "delegated"])
    actions = sorted({name for game in games for names in game.actions for name in names})
    moves = moves.filter(pc.field("action").is_null() | pc.field("action").isin(actions))
    others = pa.table(
        [moves["episode"], moves["round"], pc.subtract(np.int32(1), moves["seat"]), moves["action"]],
        [*_KEYS, "other_action"],
    )
    is_logged = frame.is_imported[frame.episode_of(moves)]
    choices = pc.if_else(is_logged, moves["intended"], pc.coalesce(moves["intended"], moves["action"]))
    moves = moves.append_column("choice", choices).filter(pc.invert(moves["delegated"].fill_null(False)))
    numbered = seats.select(["episode", "seat"]).append_column("row", [np.arange(len(seats))])
    joined = numbered.join(moves.join(others, _KEYS), ["episode", "seat"])
    return joined.sort_by([("row", "ascending"), ("round", "ascending")])


def _in_order(text: str) -> tuple[bool, float, list[str | int]]:
    """Sort numbers by size, "s2" before "s10", and blanks first."""
    number = float(text) if re.fullmatch(r"-?\d*\.?\d+", text) else np.inf
    parts = re.split(r"(\d{1,18})", text.casefold())
    return text != BLANK, number, [int(part) if at % 2 else part for at, part in enumerate(parts)]
