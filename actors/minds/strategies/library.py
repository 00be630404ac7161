"""The strategies that recorded play is explained by: the named ones, and those made of simple parts."""

import contextlib
import itertools
import re
from collections.abc import Iterator, Sequence
from functools import cache
from importlib.resources import files
from typing import NamedTuple

import msgspec

from actors.base.errors import InputError
from actors.minds.cooperation import cooperation_actions
from actors.minds.rule_language.parser import RuleSyntaxError, parse
from actors.minds.rule_language.rule import Rule
from actors.minds.rule_language.terms import RuleGame, quote_name

MAX_MOVES = 20
_LONGEST_END_GAME = 6


class Strategy(NamedTuple):
    """A rule with its usual name, or else its text as its name. Each of its `bits` halves its prior."""

    name: str
    rule: Rule
    sentence: str
    bits: float


class _Entry(msgspec.Struct, frozen=True):
    rule: str
    bits: float
    sentence: str = ""
    name: str = ""
    short: tuple[str, ...] = ()
    ends: bool = False


class _LibraryFile(msgspec.Struct):
    dilemma: dict[str, _Entry]
    any: dict[str, _Entry]
    parts: dict[str, dict[str, float]]


def library(games: Sequence[RuleGame]) -> list[Strategy]:
    """Return the strategies for games with the same moves, simplest first, as written for the first game."""
    found: dict[Rule, Strategy] = {}
    for entry in sorted([*_named(games), *_from_parts(games)], key=lambda entry: entry.bits):
        with contextlib.suppress(RuleSyntaxError):  # It needs what the game lacks, such as payoffs.
            strategy = _strategy(entry, games[0])
            found.setdefault(strategy.rule, strategy)
    return list(found.values())


def strategy_named(name: str, games: Sequence[RuleGame]) -> Strategy:
    """Return the strategy with this name or abbreviation, in any letter case, or else the rule with this text."""
    entries = list(_named(games))
    wanted = [entry for entry in entries if _folded(name) in map(_folded, (entry.name, *entry.short))]
    try:
        return _strategy(wanted[0], games[0]) if wanted else strategy_from_rule(parse(name, games[0]), games[0])
    except RuleSyntaxError as error:
        known = ", ".join(entry.name for entry in entries if "," not in entry.name and "-until-" not in entry.name)
        raise InputError(
            f"{name!r} is no strategy of a game with the actions {', '.join(games[0].theirs)}, and no rule, "
            f"since {error}. Write a rule, or choose from {known}."
        ) from None


def strategy_from_rule(rule: Rule, game: RuleGame) -> Strategy:
    """Return a rule as a strategy, whose cost grows with its length. Its noise is left for the log to show."""
    rule = rule._replace(noise=0.0)
    bits = 2 + sum(1 + len(clause.conditions) + bool(clause.term) for clause in rule.clauses)
    return Strategy(rule.source(game), rule, rule.sentence(_for_readers(game)), bits)


def _strategy(entry: _Entry, game: RuleGame) -> Strategy:
    plain = strategy_from_rule(parse(entry.rule, game), game)
    return Strategy(entry.name or plain.name, plain.rule, entry.sentence or plain.sentence, entry.bits)


def _folded(name: str) -> str:
    return re.sub(r"[\s_,-]", "", name.casefold())


def _for_readers(game: RuleGame) -> RuleGame:
    """Return the game as a paper would word it, with the opponent named, and C and D spelt out."""
    words = {"c": "cooperate", "d": "defect"} if sorted(map(str.casefold, game.theirs)) == ["c", "d"] else {}
    mine, theirs = (tuple(words.get(name.casefold(), name) for name in names) for names in (game.mine, game.theirs))
    return game._replace(mine=mine, theirs=theirs, my="the opponent's")


@cache
def _catalogue() -> _LibraryFile:
    return msgspec.toml.decode(files(__package__).joinpath("library.toml").read_bytes(), type=_LibraryFile)


def cooperative_move(games: Sequence[RuleGame]) -> int | None:
    """Return which of two moves is cooperation: by their names, or else the one that always pays the other more."""
    names = games[0].theirs
    if len(names) != 2 or games[0].mine != names:
        return None
    if (actions := cooperation_actions(list(names))).is_named:
        return names.index(str(actions.cooperation))
    gains = [row[0][0] - row[1][0] for game in games for row in game.payoffs]
    if not gains or min(gains) <= 0 <= max(gains):
        return None
    return int(gains[0] < 0)


def _named(games: Sequence[RuleGame]) -> Iterator[_Entry]:
    for name, entry in _catalogue().any.items():
        yield msgspec.structs.replace(entry, name=name)
    game = games[0]
    if (cooperation := cooperative_move(games)) is not None:
        yield from _dilemma(games, cooperation, min(max(each.rounds or 0 for each in games) - 1, _LONGEST_END_GAME))
    else:
        for move, name in enumerate(game.theirs):
            yield _Entry(quote_name(name), 0, f"They always {game.verb('theirs', move)}.", f"always-{name}")


def _dilemma(games: Sequence[RuleGame], cooperation: int, longest_end_game: int) -> Iterator[_Entry]:
    game, worded = games[0], _for_readers(games[0])
    moves = {"C": quote_name(game.theirs[cooperation]), "D": quote_name(game.theirs[1 - cooperation])}
    verbs = {}
    for now, past, move in (("cooperate", "cooperated", cooperation), ("defect", "defected", 1 - cooperation)):
        verbs |= {now: worded.verb("theirs", move), past: worded.verb("theirs", move, is_past=True)}
    for name, entry in _catalogue().dilemma.items():
        rule, sentence = entry.rule.format(**moves), entry.sentence.format(**verbs)
        yield _Entry(rule, entry.bits, sentence, name, entry.short)
        for last in range(1, longest_end_game + 1) if entry.ends else ():
            span = "round" if last == 1 else f"{last} rounds"
            ending = f"{sentence} In the last {span} they always {verbs['defect']}."
            rule_with_end = f"if left <= {last} then {moves['D']}; {rule}"
            yield _Entry(rule_with_end, entry.bits + 2.5 + last / 2, ending, f"{name}-until-last-{last}")


def _from_parts(games: Sequence[RuleGame]) -> Iterator[_Entry]:
    has_two_moves = len(games[0].theirs) == len(games[0].mine) == 2
    yield from _two_move_rules(games) if has_two_moves else _stepping_rules(games[0])
    yield from itertools.starmap(_Entry, _catalogue().parts["two_moves" if has_two_moves else "more_moves"].items())


def _two_move_rules(games: Sequence[RuleGame]) -> Iterator[_Entry]:
    """Yield the rules that go by the last round alone, and those that open with one move and go on with the other."""
    game = games[0]
    if cooperative_move(games) is None and game.mine == game.theirs:
        # The dilemma's strategies may fit all the same, with either move in the place of cooperation.
        for move, name in enumerate(game.theirs):
            for entry in _dilemma(games, move, longest_end_game=0):
                yield _Entry(entry.rule, entry.bits + 3, entry.sentence, f"{entry.name} ({name} as C)")
    pairs = list(itertools.product(range(2), repeat=2))
    for opening, *table in itertools.product(range(2), repeat=1 + len(pairs)):
        yield _by_last_round(game, opening, [pair for pair, changes in zip(pairs, table, strict=True) if changes])
    for first, second in itertools.permutations(map(quote_name, game.theirs)):
        yield _Entry(f"if count(theirs, {first}, 2) = 2 then {second}; {first}", 6)
        yield from (_Entry(f"if round <= {last} then {first}; {second}", 4 + last) for last in (2, 3))


def _by_last_round(game: RuleGame, opening: int, changes: Sequence[tuple[int, ...]]) -> _Entry:
    """Return the rule that plays `opening`, except after the rounds in `changes`: pairs of my move and theirs."""
    usual, other = quote_name(game.theirs[opening]), quote_name(game.theirs[1 - opening])
    tests = [f"mine(1) = {quote_name(game.mine[a])} and theirs(1) = {quote_name(game.theirs[b])}" for a, b in changes]
    rule = "; ".join([*(f"if {test} then {other}" for test in tests), usual])
    worded = _for_readers(game)

    def words(mine: int, theirs: int) -> str:
        own, opponents = worded.verb("theirs", theirs, is_past=True), worded.verb("mine", mine, is_past=True)
        return f"both {own}" if own == opponents else f"they {own} and the opponent {opponents}"

    first, second = worded.verb("theirs", opening), worded.verb("theirs", 1 - opening)
    kept = [pair for pair in itertools.product(range(2), repeat=2) if pair not in changes]
    if len(kept) == 1:
        return _Entry(
            rule, 7, f"They {first} at first and after a round in which {words(*kept[0])}, and otherwise {second}."
        )
    if not (kept and changes):
        return _Entry(rule, 7)
    rounds = ", or ".join(itertools.starmap(words, changes))
    return _Entry(rule, 7, f"They {first}, except that they {second} after a round in which {rounds}.")


def _stepping_rules(game: RuleGame) -> Iterator[_Entry]:
    """Yield the rules that play a fixed number of steps on from a recent move."""
    for reference, bits in {"mine(1)": 4, "theirs(1)": 4, "mine(2)": 7, "theirs(2)": 7}.items():
        for step in range(len(game.theirs)):
            yield _Entry(f"{reference} +{step}", bits)
