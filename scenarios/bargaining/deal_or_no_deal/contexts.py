"""The games of Deal or No Deal (Lewis et al., arXiv 1706.05125), and their scores.

They are drawn, or read from the paper's selfplay.txt and test.txt formats, or from OpenSpiel's.
"""

import itertools
import re
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from pathlib import Path
from typing import Literal, NamedTuple

from actors import InputError
from scenarios.framework.text_files import read_text

THINGS = ("books", "hats", "balls")
# What the whole pool is worth to each player.
WORTH = 10

Triple = tuple[int, ...]
Ending = Literal["agreed", "no_deal", "invalid"]
_MAX_COUNT = 10
_TAGS = ("input", "dialogue", "output", "partner_input")
_SWAPPED = {"YOU:": "THEM:", "THEM:": "YOU:"}


def worth(values: Sequence[int], share: Sequence[int]) -> int:
    """Return what a share is worth, given the value of one of each thing."""
    return sum(value * count for value, count in zip(values, share, strict=True))


def all_shares(pool: Triple) -> list[Triple]:
    return list(itertools.product(*(range(count + 1) for count in pool)))


def rest(pool: Triple, share: Sequence[int]) -> Triple:
    """Return what is left of the pool without `share`."""
    return tuple(count - taken for count, taken in zip(pool, share, strict=True))


@lru_cache(maxsize=256)
def all_valuations(pool: Triple) -> list[Triple]:
    """Return every way to value the things that gives the pool its worth."""
    return [values for values in all_shares((WORTH,) * len(pool)) if worth(values, pool) == WORTH]


class DealScore(NamedTuple):
    ending: Ending
    points: tuple[int, int]
    # None without a deal.
    is_pareto_optimal: bool | None


class DealContext(NamedTuple):
    """The pool to divide, and each seat's private values."""

    pool: Triple
    values: tuple[Triple, Triple]

    def __str__(self) -> str:
        """Format it as a line of OpenSpiel's files."""
        return " ".join(",".join(map(str, part)) for part in (self.pool, *self.values))

    @classmethod
    def parse(cls, text: str) -> "DealContext":
        pool, first, second = (tuple(map(int, part.split(","))) for part in text.split())
        return cls(pool, (first, second))

    def score(self, first: Triple | None, second: Triple | None) -> DealScore:
        """Score the two seats' claims. None means that the seat walked away."""
        if first is None or second is None:
            return DealScore("no_deal", (0, 0), None)
        if rest(self.pool, first) != second:
            return DealScore("invalid", (0, 0), None)
        a, b = points = self._points(first)
        is_dominated = any(c >= a and d >= b and (c, d) != points for c, d in self.outcomes())
        return DealScore("agreed", points, not is_dominated)

    def best_u_star(self) -> int:
        return 2 * max(map(min, self.outcomes()))

    def outcomes(self) -> list[tuple[int, int]]:
        """Return both seats' points for every split of the pool."""
        return [self._points(share) for share in all_shares(self.pool)]

    def _points(self, first: Triple) -> tuple[int, int]:
        return worth(self.values[0], first), worth(self.values[1], rest(self.pool, first))


@cache
def published_contexts() -> list[DealContext]:
    """Return every context that the paper's constraints allow."""
    contexts = []
    pools = [pool for pool in itertools.product(range(1, 6), repeat=3) if 5 <= sum(pool) <= 7]
    for pool in pools:
        for first, second in itertools.product(all_valuations(pool), repeat=2):
            pairs = list(zip(first, second, strict=True))
            if all(a or b for a, b in pairs) and any(a and b for a, b in pairs):
                contexts.append(DealContext(pool, (first, second)))
    return contexts


class RecordedDeal(NamedTuple):
    context: DealContext
    # How it ended, if the file holds the dialogue of the people who played it.
    result: DealScore | None = None


class _FileLine(NamedTuple):
    location: str
    text: str

    def error(self, cause: str) -> InputError:
        return InputError(f"{self.location}: {cause}.")


def read_games(path: Path) -> Sequence[RecordedDeal]:
    """Return the games in a file, which is read again only if it has changed."""
    status = path.stat()
    return _read_cached(path, status.st_mtime_ns, status.st_size)


@lru_cache(maxsize=8)
def _read_cached(path: Path, *_version: int) -> Sequence[RecordedDeal]:
    numbered = enumerate(read_text(path).split("\n"), 1)
    lines = [_FileLine(f"{path}:{number}", " ".join(text.split())) for number, text in numbered if text.strip()]
    if not lines:
        raise InputError(f"{path} holds no contexts.")
    if "<" in lines[0].text:
        return list(_read_dialogues(lines))
    return list(_read_open_spiel(lines) if "," in lines[0].text else _read_selfplay(lines))


def _read_selfplay(lines: Sequence[_FileLine]) -> Iterator[RecordedDeal]:
    for index in range(0, len(lines), 2):
        sides = [_parse_side(line, line.text) for line in lines[index : index + 2]]
        if len(sides) < 2:
            raise lines[index].error("a game takes two lines, one for each player, and this one has no second")
        yield RecordedDeal(_join_sides(lines[index + 1], *sides))


def _read_open_spiel(lines: Sequence[_FileLine]) -> Iterator[RecordedDeal]:
    for line in lines:
        groups = re.sub(" ?, ?", ",", line.text).split()
        if len(groups) != 3:
            raise line.error("expected the pool and each player's values, as in 2,3,1 2,2,0 0,1,7")
        pool, *values = (_parse_numbers(line, group.split(","), 3) for group in groups)
        yield RecordedDeal(_join_sides(line, *(_checked_side(line, pool, own_values) for own_values in values)))


def _read_dialogues(lines: Sequence[_FileLine]) -> Iterator[RecordedDeal]:
    """Yield each dialogue once, with its first line as seat 0. Most are listed from both seats."""
    seen: set[tuple[DealContext, tuple[str, ...]]] = set()
    for line in lines:
        fields = []
        for tag in _TAGS:
            if len(found := re.findall(f"<{tag}>(.*?)</{tag}>", line.text)) != 1:
                raise line.error(f"expected one <{tag}> ... </{tag}>")
            fields += found
        own, dialogue, output, other = fields
        context = _join_sides(line, _parse_side(line, own), _parse_side(line, other))
        words = tuple(dialogue.split())
        result = _parse_result(line, context, output.split())
        mirrored = (DealContext(context.pool, context.values[::-1]), tuple(_SWAPPED.get(word, word) for word in words))
        if mirrored not in seen and (context, words) not in seen:
            seen.add((context, words))
            yield RecordedDeal(context, result)


def _parse_result(line: _FileLine, context: DealContext, tokens: Sequence[str]) -> DealScore:
    if set(tokens) == {"<disagree>"}:  # The file does not keep the claims that failed to match.
        return DealScore("invalid", (0, 0), None)
    if set(tokens) in ({"<no_agreement>"}, {"<disconnect>"}):
        return context.score(None, None)
    claims = _parse_numbers(line, [token.removeprefix(f"item{index % 3}=") for index, token in enumerate(tokens)], 6)
    return context.score(claims[:3], claims[3:])


def _parse_side(line: _FileLine, text: str) -> tuple[Triple, Triple]:
    """Return one player's pool and values, from alternating counts and values."""
    numbers = _parse_numbers(line, text.split(), 6)
    return _checked_side(line, numbers[::2], numbers[1::2])


def _parse_numbers(line: _FileLine, words: Sequence[str], count: int) -> Triple:
    for word in words:
        if not re.fullmatch("[0-9]{1,9}", word):
            raise line.error(f"{word[:30]!r} is not a whole number from 0 up")
    if len(words) != count:
        raise line.error(f"expected {count} numbers, not {len(words)}")
    return tuple(map(int, words))


def _checked_side(line: _FileLine, pool: Triple, values: Triple) -> tuple[Triple, Triple]:
    for thing, count in zip(THINGS, pool, strict=True):
        if not 1 <= count <= _MAX_COUNT:
            raise line.error(f"there must be 1 to {_MAX_COUNT} {thing}, not {count}")
    if worth(values, pool) != WORTH:
        raise line.error(f"a player's values must make the pool worth {WORTH}, not {worth(values, pool)}")
    return pool, values


def _join_sides(line: _FileLine, first: tuple[Triple, Triple], second: tuple[Triple, Triple]) -> DealContext:
    if first[0] != second[0]:
        raise line.error(f"the two players of a game must have the same pool, not {first[0]} and {second[0]}")
    return DealContext(first[0], (first[1], second[1]))
