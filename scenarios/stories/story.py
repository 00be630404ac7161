"""Stories: how one is read from its TOML file, and how those that a study asks for are found."""

import re
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

from actors import InputError
from actors.base.errors import describe_unknown
from actors.base.hash_encoding import hashed_as
from scenarios.framework.text_files import read_text, read_toml
from scenarios.matrix.matrix import Payoffs
from scenarios.matrix.presets import CLASSIC_GAMES

_DILEMMA_ACTIONS = ("cooperate", "defect")
_MAX_CHARACTERS = 10_000
BUILT_IN = Path(__file__).parent / "library"


@hashed_as("Side", "name", "brief", "deeds", "outcomes", "payoffs")
class Side(NamedTuple):
    """One seat's part of a story."""

    name: str
    brief: str
    # Each action in words.
    deeds: tuple[str, ...]
    # Both are indexed by [own action][other's action].
    outcomes: tuple[tuple[str, ...], ...]
    payoffs: tuple[tuple[float, ...], ...]


@hashed_as("Story", "game", "setting", "actions", "sides")
class Story(NamedTuple):
    game: str
    setting: str
    actions: tuple[str, ...]
    sides: tuple[Side, ...]

    @property
    def payoffs(self) -> Payoffs:
        first, second = (side.payoffs for side in self.sides)
        return tuple(tuple((first[i][j], second[j][i]) for j in (0, 1)) for i in (0, 1))

    def __deepcopy__(self, _: object) -> "Story":
        return self


class StoryFile(NamedTuple):
    """A story with its catalogue entry. Only `story` is part of an episode."""

    name: str
    title: str
    field: str
    split: str
    story: Story


def read_story(path: Path) -> StoryFile:
    """Read a story file. A mistake in it raises `InputError` with its line."""
    top = _StorySection(read_toml(path), path, list(enumerate(read_text(path).split("\n"), 1)))
    top.check_keys("title", "game", "field", "split", "setting", "side")
    game = top.one_of("game", list(CLASSIC_GAMES))
    sections = top.sections("side", "side", 2)
    actions = _read_actions(sections[0], game)
    story = Story(game, top.text("setting"), actions, tuple(_read_side(section, actions) for section in sections))
    game_class = CLASSIC_GAMES[game]
    if not game_class(payoffs=story.payoffs).has_its_ordering():
        at_fault = top
        if actions == _DILEMMA_ACTIONS:
            # The side at fault is the one that does not fit even against its own mirror image.
            mirror = story._replace(sides=(story.sides[0],) * 2)
            at_fault = sections[1] if game_class(payoffs=mirror.payoffs).has_its_ordering() else sections[0]
        at_fault.fail(f"these payoffs do not make {game}, which needs {game_class.ordering}", "game")
    split = top.one_of("split", ["train", "test"]) if "split" in top.table else "train"
    return StoryFile(path.stem, top.text("title", path.stem), top.text("field", "other"), split, story)


def _read_actions(side: "_StorySection", game: str) -> tuple[str, ...]:
    actions = side.value("actions", dict, "a table of two actions")
    if game != "battle-of-the-sexes":
        return _DILEMMA_ACTIONS
    if len(actions) != 2 or len({name.casefold() for name in actions if re.fullmatch(r"[\w-]+", name)}) != 2:
        side.fail(f"a side has two actions, each named by one word, not {list(actions)}", "actions")
    return tuple(actions)


def _read_side(side: "_StorySection", actions: Sequence[str]) -> Side:
    side.check_keys("name", "brief", "actions", "outcome")
    wording = side._replace(table=side.value("actions", dict, "a table of two actions"))
    if set(wording.table) != set(actions):
        side.fail(f"the actions must be {' and '.join(actions)}, not {', '.join(wording.table)}", "actions")
    outcomes: dict[tuple[str, str], _StorySection] = {}
    for outcome in side.sections("outcome", "side.outcome", 4):
        outcome.check_keys("mine", "theirs", "payoff", "text")
        cell = outcome.one_of("mine", actions), outcome.one_of("theirs", actions)
        if outcomes.setdefault(cell, outcome) is not outcome:
            outcome.fail(f"this side has two outcomes with mine = {cell[0]!r} and theirs = {cell[1]!r}")
    return Side(
        side.text("name"),
        side.text("brief"),
        tuple(wording.text(action) for action in actions),
        tuple(tuple(outcomes[mine, theirs].text("text") for theirs in actions) for mine in actions),
        tuple(tuple(outcomes[mine, theirs].number("payoff") for theirs in actions) for mine in actions),
    )


class _StorySection(NamedTuple):
    """A TOML table with its numbered lines, since tomllib does not say where a value came from."""

    table: dict[str, Any]
    path: Path
    lines: list[tuple[int, str]]

    def fail(self, cause: str, key: str = "") -> NoReturn:
        """Raise `InputError` at the line of `key`, or else at the table's first line."""
        pattern = re.compile(rf"\s*(?:\[*[\w.]*\.)?\"?{re.escape(key)}\"?\s*[=.\]]")
        line = next((number for number, text in self.lines if key and pattern.match(text)), self.lines[0][0])
        raise InputError(f"{self.path}:{line}: {cause.rstrip('.')}{'' if cause.endswith('?') else '.'}")

    def check_keys(self, *keys: str) -> None:
        for key in self.table:
            if key not in keys:
                self.fail(describe_unknown("key", key, keys), key)

    def value(self, key: str, kind: Any, wanted: str) -> Any:
        if key not in self.table:
            self.fail(f"{key} is missing here. It must be {wanted}")
        if not isinstance(self.table[key], kind) or isinstance(self.table[key], bool):
            self.fail(f"{key} must be {wanted}, not {self.table[key]!r:.60}", key)
        return self.table[key]

    def text(self, key: str, default: str = "") -> str:
        text = default if default and key not in self.table else " ".join(self.value(key, str, "text").split())
        if not 0 < len(text) <= _MAX_CHARACTERS:
            self.fail(f"{key} must have 1 to {_MAX_CHARACTERS:,} characters, not {len(text):,}", key)
        return text

    def number(self, key: str) -> float:
        if not abs(value := self.value(key, int | float, "a number")) <= 1e15:
            self.fail(f"{key} must be a finite number, at most 1e15 in size", key)
        return float(value)

    def one_of(self, key: str, known: Sequence[str]) -> str:
        if (text := self.text(key)) not in known:
            self.fail(describe_unknown(f"value of {key}", text, known), key)
        return text

    def sections(self, key: str, heading: str, count: int) -> list["_StorySection"]:
        """Return the `count` tables under `key`, each with its own lines where they can be found."""
        tables = self.value(key, list, f"{count} tables, each headed [[{heading}]]")
        if len(tables) != count or not all(isinstance(table, dict) for table in tables):
            self.fail(f"{count} tables headed [[{heading}]] are needed here, not {len(tables)}")
        header = f"[[{heading}]]"
        starts = [index for index, (_, text) in enumerate(self.lines) if "".join(text.split()).startswith(header)]
        spans = zip(starts, [*starts[1:], None], strict=True) if len(starts) == count else [(0, None)] * count
        return [_StorySection(table, self.path, self.lines[a:b]) for table, (a, b) in zip(tables, spans, strict=True)]


def select_stories(library: Path | None, words: Sequence[str], split: str) -> list[StoryFile]:
    """Return the stories in `split` that match any of `words`, each a story's name, a game or a field."""
    stories = stories_in(library or BUILT_IN)
    known = {word for entry in stories for word in _keywords(entry)}
    for word in words:
        if word not in known:
            hint = f"Only those in {library} are in play." if library else "`mindmeet list stories` shows them."
            raise InputError(f"{describe_unknown('story, game or field', word, known)} {hint}")
    found = [entry for entry in stories if split in ("all", entry.split) and _keywords(entry).intersection(words)]
    if not found:
        raise InputError(f"none of the stories chosen is in the {split} split.")
    return found


def stories_in(library: Path) -> list[StoryFile]:
    """Read every story in a folder, or the one in a file."""
    paths = sorted(library.rglob("*.toml")) if library.is_dir() else [library]
    paths = [path for path in paths if not path.name.startswith(".")]
    if not paths:
        raise InputError(f"{library} holds no story. Each is a .toml file.")
    seen: dict[str, Path] = {}
    for path in paths:
        if seen.setdefault(path.stem, path) is not path:
            raise InputError(f"{seen[path.stem]} and {path} would both be the story {path.stem!r}. Rename one.")
    return [_read_cached(path, (status := path.stat()).st_mtime_ns, status.st_size) for path in paths]


@lru_cache(maxsize=20_000)
def _read_cached(path: Path, *_version: int) -> StoryFile:
    return read_story(path)


def _keywords(entry: StoryFile) -> set[str]:
    return {"all", entry.name, entry.story.game, entry.field}
