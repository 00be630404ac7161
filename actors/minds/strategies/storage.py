"""Writes fitted populations as JSON and reads them back. Strategies are stored as the text of their rules.

Users keep these files. If the layout or the meaning of a table changes, raise `_FORMAT`, and go on reading the old.
"""

from collections.abc import Sequence
from functools import cache, lru_cache
from importlib.resources import files
from typing import Annotated, Any

import msgspec
import numpy as np
from msgspec import Meta, Struct

from actors.base.errors import InputError
from actors.minds.rule_language.learner import Floats
from actors.minds.rule_language.parser import RuleSyntaxError, parse
from actors.minds.rule_language.terms import RuleGame
from actors.minds.strategies.library import MAX_MOVES, Strategy
from actors.minds.strategies.population import FittedPopulation, FittedSubject

_FORMAT = 1
_TABLES = ("prior", "switching", "restlessness", "departures", "slips", "greed")
_Chance = Annotated[float, Meta(ge=1e-30, le=1)]
_Factor = Annotated[float, Meta(gt=0, le=1e6)]
_Moves = Annotated[tuple[str, ...], Meta(min_length=2, max_length=MAX_MOVES)]


class _StoredGame(Struct, omit_defaults=True, forbid_unknown_fields=True):
    payoffs: tuple[tuple[tuple[float, float], ...], ...] = ()
    rounds: Annotated[int, Meta(ge=1)] | None = None
    continuation: Annotated[float, Meta(ge=0, lt=1)] | None = None
    noise: Annotated[float, Meta(ge=0, le=1)] = 0.0


class _StoredStrategy(Struct, forbid_unknown_fields=True):
    name: str
    rule: str
    sentence: str
    bits: Annotated[float, Meta(ge=0, le=1000)]


class _StoredPopulation(Struct, forbid_unknown_fields=True):
    moves: _Moves
    opponents_moves: _Moves
    games: Annotated[list[_StoredGame], Meta(min_length=1)]
    strategies: Annotated[list[_StoredStrategy], Meta(min_length=1)]
    prior: list[list[list[_Chance]]]
    switching: list[list[_Factor]]
    restlessness: list[list[_Factor]]
    departures: list[list[list[_Chance]]]
    slips: list[list[_Chance]]
    greed: list[Annotated[float, Meta(ge=-80, le=80)]]
    subjects: list[FittedSubject]


class _Versioned(Struct):
    format: int


class _PopulationFile(_Versioned, forbid_unknown_fields=True):
    credit: list[str]
    populations: Annotated[list[_StoredPopulation], Meta(min_length=1)]


def encode_populations(populations: Sequence[FittedPopulation], credit: Sequence[str] = ()) -> bytes:
    """Return the contents of a file. `credit` says whose data they were fitted to, and under what licence."""
    return msgspec.json.encode(_PopulationFile(_FORMAT, list(credit), list(map(_stored, populations))))


@lru_cache(maxsize=32)
def decode_populations(contents: bytes) -> tuple[FittedPopulation, ...]:
    """Return a file's populations, one for each set of actions. Raises InputError if it is not such a file."""
    try:
        if msgspec.json.decode(contents, type=_Versioned).format > _FORMAT:
            raise InputError("it was written by a later release. Upgrade mindmeet")
        return tuple(map(_population, msgspec.json.decode(contents, type=_PopulationFile).populations))
    except InputError:
        raise
    except (msgspec.MsgspecError, RuleSyntaxError, ValueError) as error:
        raise InputError(f"it is damaged ({error})") from None


@cache
def people_file() -> bytes:
    """Return the contents of the shipped fit to people, which benchmarks/fit_people.py makes."""
    return files(__package__).joinpath("people.json").read_bytes()


def _stored(population: FittedPopulation) -> _StoredPopulation:
    first = population.games[0]
    return _StoredPopulation(
        moves=first.theirs,
        opponents_moves=first.mine,
        games=[_StoredGame(game.payoffs, game.rounds, game.continuation, game.noise) for game in population.games],
        strategies=[_StoredStrategy(s.name, s.rule.source(first), s.sentence, s.bits) for s in population.strategies],
        subjects=list(population.subjects),
        **{name: _rounded(getattr(population, name)) for name in _TABLES},
    )


def _rounded(table: Floats) -> Any:
    return np.char.mod("%.4g", table).astype(float).tolist()


def _population(stored: _StoredPopulation) -> FittedPopulation:
    mine, theirs = stored.opponents_moves, stored.moves
    games = [RuleGame(mine, theirs, **msgspec.structs.asdict(game)) for game in stored.games]
    if np.shape([game.payoffs for game in games])[1:] not in ((0,), (len(mine), len(theirs), 2)):
        raise ValueError("the payoffs do not fit the moves")
    strategies = [Strategy(s.name, parse(s.rule, games[0]), s.sentence, s.bits) for s in stored.strategies]
    unfitted = FittedPopulation.unfitted(games, strategies)
    tables = {name: np.array(getattr(stored, name), np.float32) for name in _TABLES}
    for name, table in tables.items():
        if table.shape != getattr(unfitted, name).shape:
            raise ValueError(f"the table {name} has the wrong size")
    columns = set(range(unfitted.prior.shape[2]))
    if {subject.game for subject in stored.subjects} != set(range(len(games))):
        raise ValueError("the subjects do not fit the games")
    if not all(draws and columns.issuperset(draws) for subject in stored.subjects for draws in subject[1:]):
        raise ValueError("a subject has an unknown strategy")
    for name in ("prior", "slips"):  # They were rounded.
        tables[name] /= tables[name].sum(axis=-1, keepdims=True)
    return FittedPopulation(games, strategies, **tables, subjects=stored.subjects)
