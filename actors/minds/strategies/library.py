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
_OUTCOMES = ("win", "tie", "loss")
# The moves that a rule may step from, with its bits and their words.
_REFERENCES = {
    "mine(1)": (4, "the opponent's last move"),
    "theirs(1)": (4, "their own last move"),
    "mine(2)": (7, "the opponent's move of two rounds ago"),
    "theirs(2)": (7, "their own move of two rounds ago"),
}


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
    two_moves: dict[str, _Entry]
    more_moves: dict[str, _Entry]


def library(games: Sequence[RuleGame]) -> list[Strategy]:
    """Return the strategies for games with the same moves, simplest first, as written for the first game."""
    found: dict[Rule, Strategy] = {}
    for entry in sorted(_entries(games), key=lambda entry: entry.bits):
        with contextlib.suppress(RuleSyntaxError):  # It needs what the game lacks, such as payoffs.
            strategy = _strategy(entry, games[0])
            found.setdefault(strategy.rule, strategy)
    return list(found.values())


def strategy_named(name: str, games: Sequence[RuleGame]) -> Strategy:
    """Return the strategy with this name or abbreviation, in any letter case, or else the rule with this text."""
    entries = [entry for entry in _entries(games) if entry.name]
    wanted = [entry for entry in entries if _folded(name) in map(_folded, (entry.name, *entry.short))]
    try:
        return _strategy(wanted[0], games[0]) if wanted else strategy_from_rule(parse(name, games[0]), games[0])
    except RuleSyntaxError as error:
        known = ", ".join(entry.name for entry in entries if "-until-" not in entry.name and " " not in entry.name)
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


def _cooperative_move(games: Sequence[RuleGame]) -> int | None:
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


def _entries(games: Sequence[RuleGame]) -> Iterator[_Entry]:
    game, catalogue = games[0], _catalogue()
    has_two_moves = len(game.theirs) == len(game.mine) == 2
    for name, entry in (catalogue.any | (catalogue.two_moves if has_two_moves else catalogue.more_moves)).items():
        yield msgspec.structs.replace(entry, name=name)
    if (cooperation := _cooperative_move(games)) is not None:
        longest = max(each.rounds or 0 for each in games)
        yield from _dilemma(game, cooperation, min(longest - 1, _LONGEST_END_GAME))
    else:
        for move, name in enumerate(game.theirs):
            yield _Entry(quote_name(name), 0, f"They always {game.verb('theirs', move)}.", f"always-{name}")
        # The dilemma's strategies may fit all the same, with either move in the place of cooperation.
        for move, name in enumerate(game.theirs if has_two_moves and game.mine == game.theirs else ()):
            for entry in _dilemma(game, move, longest_end_game=0):
                yield _Entry(entry.rule, entry.bits + 3, entry.sentence, f"{entry.name} ({name} as C)")
    yield from _two_move_rules(game) if has_two_moves else _stepping_rules(game)


def _dilemma(game: RuleGame, cooperation: int, longest_end_game: int) -> Iterator[_Entry]:
    worded = _for_readers(game)
    moves = {"C": quote_name(game.theirs[cooperation]), "D": quote_name(game.theirs[1 - cooperation])}
    verbs: dict[str, str] = {}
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


def _two_move_rules(game: RuleGame) -> Iterator[_Entry]:
    """Yield the rules that go by the last round alone, and those that open with one move and go on with the other."""
    pairs = list(itertools.product(range(2), repeat=2))
    for opening, *table in itertools.product(range(2), repeat=1 + len(pairs)):
        yield _by_last_round(game, opening, [pair for pair, changes in zip(pairs, table, strict=True) if changes])
    for move in range(2):
        first, second = (quote_name(game.theirs[each]) for each in (move, 1 - move))
        opens, goes_on = (_for_readers(game).verb("theirs", each) for each in (move, 1 - move))
        sentence = f"They {opens} twice and {goes_on} once, by turns."
        yield _Entry(f"if count(theirs, {first}, 2) = 2 then {second}; {first}", 6, sentence)
        for last in (2, 3):
            sentence = f"They {opens} in the first {last} rounds, and then always {goes_on}."
            yield _Entry(f"if round <= {last} then {first}; {second}", 4 + last, sentence)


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
    if len(changes) == 2 and (mine := changes[0][0]) == changes[1][0]:
        after = f"after the opponent {worded.verb('mine', mine, is_past=True)}"
        rule = f"if mine(1) = {quote_name(game.mine[mine])} then {other}; {usual}"
        return _Entry(rule, 5, f"They {first}, except that they {second} {after}.")
    kept = [pair for pair in itertools.product(range(2), repeat=2) if pair not in changes]
    if len(kept) == 1:
        only = words(*kept[0])
        return _Entry(rule, 7, f"They {first} at first and after a round in which {only}, and otherwise {second}.")
    if not (kept and changes):
        return _Entry(rule, 7)
    rounds = ", or ".join(itertools.starmap(words, changes))
    return _Entry(rule, 7, f"They {first}, except that they {second} after a round in which {rounds}.")


def _stepping_rules(game: RuleGame) -> Iterator[_Entry]:
    """Yield the rules that take a fixed step from a recent move, or one that goes by the outcome."""
    worded, count = _for_readers(game), len(game.theirs)
    for reference, (bits, words) in _REFERENCES.items():
        for step in range(count):
            yield _Entry(f"{reference} +{step}", bits, f"They play {worded.offset_words(step, count)}{words}.")
    if count != 3:
        return
    for steps in itertools.product(range(3), repeat=3):
        if len(set(steps)) > 1:
            clauses = (f"if outcome(1) = {o} then theirs(1) +{s}" for o, s in zip(_OUTCOMES, steps, strict=True))
            win, tie, loss = (f"play {worded.offset_words(step, 3)}it" if step else "repeat it" for step in steps)
            sentence = f"They {win} after a win, {tie} after a tie, and {loss} after a loss."
            sentence = sentence.replace(" it ", " their last move ", 1)
            yield _Entry("; ".join(clauses), 8, sentence, "win-stay-lose-shift" if steps == (0, 1, 1) else "")
