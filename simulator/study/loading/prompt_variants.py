"""The settings `wording` and `language`: which texts replace the built-in prompts, and what they would leave out."""

import inspect
import re
import string
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import msgspec

from actors.base.errors import InputError
from actors.base.phrases import PHRASES_FILE, Phrases
from actors.base.templates import Replacements, built_in_templates
from scenarios.framework.text_files import read_text
from scenarios.groups.werewolf.game import WerewolfBot
from simulator.study.loading.components import Component
from simulator.study.loading.user_templates import group_of, groups_used, read_replacements
from simulator.study.setting_keys import LANGUAGE, WORDING
from simulator.ui.paths import expand_user

LANGUAGES = Path(__file__).parents[1] / "languages"
_ROOT = Path(__file__).parents[3]
# Every other language must have the entries that this one has.
_REFERENCE = LANGUAGES / "es"
_MAX_BYTES = 1 << 20
_MAX_LISTED = 8
# The games with text outside their templates, by their folder in scenarios/.
_FIXED_TEXT = {
    "stories": "the stories' own text",
    "meltingpot": "the descriptions of what a seat sees",
    "libraries": "the outside library's own text",
}
# These hold no words.
_WORDLESS = ("told.jinja",)


class Language(NamedTuple):
    name: str
    folder: Path
    is_shipped: bool
    # Its templates and its phrases, by file name. English has none.
    texts: dict[str, str]

    def paraphrases(self, wording: int) -> dict[str, str]:
        if not wording:
            return {}
        if not (folder := self.folder / f"wording{wording}").is_dir():
            raise InputError(
                f"the language {self.name} has no wording {wording}. Put its paraphrased templates in {folder}, or "
                "vary wording and language in separate [[arms]]."
            )
        return _shipped_templates(folder) if self.is_shipped else dict(read_replacements(folder))

    def contents(self) -> object:
        """Return all that a user's folder holds, so that the analysis can tell an edit."""
        wordings = [number for number in (1, 2, 3) if (self.folder / f"wording{number}").is_dir()]
        return None if self.is_shipped else [self.texts, *map(self.paraphrases, wordings)]


def shipped_languages() -> list[str]:
    return sorted(path.name for path in LANGUAGES.iterdir() if path.is_dir())


def find_language(name: str, base_folder: Path) -> Language:
    """Return a shipped language, or read and check the user's folder."""
    if name in shipped_languages():
        return _shipped_language(name)
    folder = (base_folder / expand_user(name)).resolve()
    if not (folder / PHRASES_FILE).is_file():
        raise InputError(
            f"unknown language {name!r}. Choose from {', '.join(shipped_languages())}, or name a folder that holds "
            f"translated templates and a {PHRASES_FILE}, as {_REFERENCE} does."
        )
    phrases = read_phrases(folder / PHRASES_FILE)
    _check_phrases(folder / PHRASES_FILE, phrases)
    return Language(name, folder, False, dict(read_replacements(folder)) | _as_replacement(phrases))


@cache
def _shipped_language(name: str) -> Language:
    folder = LANGUAGES / name
    phrases = {} if name == LANGUAGE.default else _as_replacement(read_phrases(folder / PHRASES_FILE))
    return Language(name, folder, True, _shipped_templates(folder) | phrases)


@cache
def _shipped_templates(folder: Path) -> dict[str, str]:
    return {path.name: path.read_text(encoding="utf-8") for path in sorted(folder.glob("*.jinja"))}


def read_phrases(path: Path) -> Phrases:
    try:
        return msgspec.toml.decode(read_text(path, _MAX_BYTES), type=Phrases)
    except msgspec.DecodeError as error:
        raise InputError(f"{path} cannot be read: {error}.") from None


def _as_replacement(phrases: Phrases) -> dict[str, str]:
    """Encode the phrases without comments or order, which must not change an episode's id."""
    return {PHRASES_FILE: msgspec.json.encode(phrases, order="sorted").decode()}


def _check_phrases(path: Path, phrases: Phrases) -> None:
    reference = msgspec.structs.asdict(read_phrases(_REFERENCE / PHRASES_FILE))
    for table, entries in msgspec.structs.asdict(phrases).items():
        if missing := [repr(key) for key in reference[table] if not entries.get(key, "").strip()]:
            raise InputError(f"{path} lacks {_listed(missing)} under [{table}], so English would be left. Add them.")
        seen: dict[str, str] = {}
        for english, text in entries.items():
            if table == "phrases" and _placeholders(text) != _placeholders(english):
                raise InputError(f"in {path}: {text!r} must have the same {{placeholders}} as {english!r}.")
            if table != "phrases" and (other := seen.setdefault(text.casefold(), english)) != english:
                raise InputError(f"in {path}: {other!r} and {english!r} are both {text!r}. Give each its own word.")
            if table == "rule_words" and not text.isidentifier():
                raise InputError(f"in {path}: the keyword {text!r} must be one word. Join its parts with _.")


def _placeholders(text: str) -> set[tuple[str | None, ...]] | None:
    try:
        return {tuple(field) for _, *field in string.Formatter().parse(text) if field[0] is not None}
    except ValueError:
        return None


class PromptVariant:
    """The prompts of one arm under a language and a wording. It raises InputError if English would be left."""

    def __init__(self, language: Language, wording: int, game: Component, agents: Sequence[Component]) -> None:
        self._language, self._wording, self._game, self._agents = language, wording, game, agents
        self._game_folders = _folders_of(game.cls)
        self.warnings: list[str] = []
        paraphrases = language.paraphrases(wording)
        # Every agent's templates count, since a fork may seat another moderator at this table.
        usable = {PHRASES_FILE, *filter(self._may_use, built_in_templates())}
        self._texts = {name: text for name, text in (language.texts | paraphrases).items() if name in usable}
        if language.texts:
            self._check_translation()
        if wording != WORDING.default:
            self._check_paraphrases(paraphrases)

    def under(self, own: Replacements) -> Replacements:
        """Return its texts, with the user's `templates` in place of some."""
        if covered := [name for name, _ in own if name in self._texts]:
            self.warnings.append(
                f"templates replaces {_listed(covered)}, so wording and language change nothing in those files"
            )
        return tuple(sorted((self._texts | dict(own)).items())) if self._texts else own

    def check_settings(self, settings: Mapping[str, str]) -> None:
        """Warn of the user's own words in an arm's settings, which no language translates."""
        if not self._language.texts:
            return
        given = {key.rpartition(".")[2] for key, text in settings.items() if text}
        untranslated = [f"a {name}" for name in ("persona", "guidance") if name in given]
        labels = settings.get("actions" if settings.get("labels") == "names" else "labels", "")
        known = msgspec.json.decode(self._language.texts[PHRASES_FILE], type=Phrases).words
        if unknown := [name for name in re.findall(r'"([^"]*)"', labels) if name not in known and len(name) > 1]:
            untranslated.append(f"the labels {_listed(list(dict.fromkeys(unknown)))}")
        for text in untranslated:
            self.warnings.append(f"language={self._language.name} does not translate {text}: models see your own words")

    def _may_use(self, template: str) -> bool:
        package, folder = _place_of(template)
        return package == "actors" or (package == "scenarios" and folder in self._game_folders)

    def _check_translation(self) -> None:
        setting, game = f"language={self._language.name}", self._game
        for folder in self._game_folders & _FIXED_TEXT.keys():
            raise InputError(f"{setting} cannot translate {_FIXED_TEXT[folder]} in {game.name}. Play it in English.")
        for bot in (agent for agent in self._agents if issubclass(agent.cls, WerewolfBot)):
            raise InputError(f"{bot.name} talks only in English, so it cannot play with {setting}. Seat another.")
        groups = groups_used([agent.cls for agent in self._agents])
        needed = [name for name in built_in_templates() if self._may_use(name) and group_of(name) in groups]
        if missing := sorted(name for name in needed if name not in _WORDLESS and not self._is_translated(name)):
            raise InputError(
                f"{setting} has no translation of {_listed(missing)}, so {game.name} would be partly in English. Put "
                f"them in {self._language.folder}. The first is a translation of {built_in_templates()[missing[0]]}."
            )
        for own in self._users_components():
            self.warnings.append(f"{setting} does not translate any text that {own.name} writes itself")

    def _is_translated(self, template: str) -> bool:
        texts = self._language.texts
        return template in texts and texts[template].split() != _english_words(template)

    def _check_paraphrases(self, paraphrases: dict[str, str]) -> None:
        setting, game = f"wording={self._wording}", self._game
        if self._language.texts:
            setting += f" with language={self._language.name}"
        changed = [name for name, text in paraphrases.items() if self._language.texts.get(name) != text]
        if not any(map(self._may_use, changed)):
            raise InputError(f"{setting} would change no prompt of {game.name}. Paraphrase some of its templates.")
        own_folders = self._game_folders - {"framework", "mechanisms"}
        has_rules = any(_place_of(name)[1] in own_folders for name in paraphrases)
        if not has_rules or own_folders & _FIXED_TEXT.keys():
            self.warnings.append(
                f"{setting} paraphrases only the prompts that all games share, and not the rules of {game.name}"
            )
        else:
            for own in self._users_components():
                self.warnings.append(f"{setting} does not paraphrase any text that {own.name} writes itself")

    def _users_components(self) -> list[Component]:
        """Return the game and the agents that are not built in. A bot that is a function cannot talk."""
        return [each for each in (self._game, *self._agents) if not (each.bot or _package_folder(each.cls))]


def _place_of(template: str) -> tuple[str, ...]:
    """Return the package and the folder that a built-in template belongs to."""
    path = built_in_templates()[template]
    return path.relative_to(_ROOT).parts[0], path.parts[-3]


@cache
def _english_words(template: str) -> list[str]:
    return built_in_templates()[template].read_text(encoding="utf-8").split()


def _folders_of(game: type) -> set[str]:
    """Return the folders in scenarios/ whose classes a game is made of."""
    return set(filter(None, map(_package_folder, inspect.getmro(game))))


def _package_folder(cls: type) -> str | None:
    """Return the folder whose templates a built-in class renders. Under a language, they all count in the id."""
    package, *folders = cls.__module__.split(".")
    if package not in ("scenarios", "actors") or not folders:
        return None
    return folders[1] if folders[0] in ("bargaining", "groups") else folders[0]


def _listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MAX_LISTED} more" if len(names) > _MAX_LISTED else ""
    return ", ".join(names[:_MAX_LISTED]) + more
