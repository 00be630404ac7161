"""Finds the stories that a study asks for."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

from actors import InputError
from actors.base.errors import describe_unknown
from scenarios.stories.story import StoryFile, read_story

BUILT_IN = Path(__file__).parent / "library"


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
