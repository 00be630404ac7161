"""Lines a game's moves up with those that a population was fitted to, or refuses the game."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from actors.base.errors import InputError
from actors.minds.rule_language.terms import RuleGame
from actors.minds.strategies.population import FittedPopulation
from actors.minds.strategies.situations import game_distances

Order = tuple[int, ...]

# With more moves than this, only their own order and that of their names are tried.
_MOST_MOVES_REORDERED = 4
_FAR = 1.0


class LinedUp(NamedTuple):
    """A game as a population knows it. In both, the population's member is "theirs"."""

    population: FittedPopulation
    # The game with its moves in the population's order, as `StrategyTracker` takes it.
    game: RuleGame
    # For each of that game's moves, its place in the game as it was given.
    mine: Order
    theirs: Order
    # The places of the fitted games that are most like it, and how far off they are.
    nearest: tuple[int, ...]
    distance: float

    @property
    def caution(self) -> str | None:
        """Words for the nearest fitted game, if it is far from this one."""
        return _described(self.population.games[self.nearest[0]]) if self.distance > _FAR else None


def line_up(populations: Sequence[FittedPopulation], game: RuleGame) -> LinedUp:
    """Return the population that was fitted to this kind of game, with the game in its order.

    Moves are matched by their payoffs. Names settle what that leaves open, and decide alone for a population whose
    payoffs are not known.

    Raises:
        InputError: None was. Its text goes on from the name of whoever was fitted.
    """
    found = [each for population in populations for each in _ways_to_line_up(population, game)]
    if found:
        return min(found, key=lambda each: (-_like_names(each), each.distance))
    known = [population.games[0] for population in populations]
    alike = [each for each in known if (len(each.mine), len(each.theirs)) == (len(game.mine), len(game.theirs))]
    if not (alike and alike[0].payoffs):
        moves = " or ".join(dict.fromkeys(each.moves_in_words for each in known))
        raise InputError(f"was fitted to the moves {moves}, and this game has {game.moves_in_words}")
    if not game.payoffs:
        raise InputError("was fitted to players who knew both seats' payoffs, and this game does not tell them")
    raise InputError(
        f"was fitted to another kind of game, such as that with {_payoffs_in_words(alike[0])}. "
        f"This one has {_payoffs_in_words(game)}, which rank the outcomes, or taking turns, otherwise"
    )


def _ways_to_line_up(population: FittedPopulation, game: RuleGame) -> Iterator[LinedUp]:
    known, kinds = population.games[0], list(map(_kind, population.games))
    if (len(known.mine), len(known.theirs)) != (len(game.mine), len(game.theirs)):
        return
    for mine, theirs in itertools.product(_orders(game.mine, known.mine), _orders(game.theirs, known.theirs)):
        ordered = _reordered(game if known.payoffs else game._replace(payoffs=()), mine, theirs)
        kind = _kind(ordered)
        if places := [place for place, each in enumerate(kinds) if each == kind]:
            distances = game_distances(ordered, [population.games[place] for place in places])
            nearest = tuple(itertools.compress(places, np.isclose(distances, distances.min(), atol=1e-6)))
            lined = LinedUp(population, ordered, mine, theirs, nearest, round(float(distances.min()), 6))
            if known.payoffs or _like_names(lined) == len(mine) + len(theirs):
                yield lined


def _orders(names: Sequence[str], known: Sequence[str]) -> list[Order]:
    own = tuple(range(len(names)))
    if len(names) <= _MOST_MOVES_REORDERED:
        return list(itertools.permutations(own))
    return [own, tuple(map(names.index, known))] if set(names) == set(known) else [own]


def _reordered(game: RuleGame, mine: Order, theirs: Order) -> RuleGame:
    payoffs = tuple(tuple(game.payoffs[i][j] for j in theirs) for i in mine) if game.payoffs else ()
    names = tuple(game.mine[i] for i in mine), tuple(game.theirs[j] for j in theirs)
    return game._replace(mine=names[0], theirs=names[1], payoffs=payoffs)


def _kind(game: RuleGame) -> object:
    """Return how each player ranks the outcomes and, with two moves, whether taking turns beats moving alike."""
    cells = [cell for row in game.payoffs for cell in row]
    ranks = [list(map(sorted(payoffs).index, payoffs)) for payoffs in zip(*cells, strict=True)]
    joint = list(map(sum, cells))
    return ranks, len(cells) == 4 and joint[1] + joint[2] > 2 * max(joint[0], joint[3])


def _like_names(lined: LinedUp) -> int:
    """Count the moves that have the fitted move's name, where a letter may stand for a word."""
    known = lined.population.games[0]
    pairs = zip((*lined.game.mine, *lined.game.theirs), (*known.mine, *known.theirs), strict=True)
    folded = [(a.casefold(), b.casefold()) for a, b in pairs]
    return sum(a in (b, b[:1]) or b == a[:1] for a, b in folded)


def _payoffs_in_words(game: RuleGame) -> str:
    """Word the payoffs as the setting takes them, with the population's member in seat 0."""
    rows = (", ".join(f"[{own:g}, {other:g}]" for other, own in row) for row in zip(*game.payoffs, strict=True))
    return f"the payoffs [[{'], ['.join(rows)}]]"


def _described(game: RuleGame) -> str:
    length = f"continuation={game.continuation:g}" if game.continuation else "no known length"
    parts = [f"rounds={game.rounds}" if game.rounds else length, f"noise={game.noise:g}"]
    return ", ".join(parts) + (f" and {_payoffs_in_words(game)}" if game.payoffs else "")
