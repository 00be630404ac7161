"""The words that code puts into prompts, in the episode's language. English is the key, as in gettext."""

import re
from collections.abc import Mapping, Sequence
from contextvars import ContextVar

import msgspec

# The name under which a language's phrases travel among a study's templates.
PHRASES_FILE = "phrases.toml"

_RULE_TOKEN = re.compile(r'"[^"]*"|\w+')


class Phrases(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """One language's translations. English has none."""

    # Texts with {placeholders}, such as the reason for a re-ask.
    phrases: dict[str, str] = {}
    # Names of actions, roles, things and the fields of a reply.
    words: dict[str, str] = {}
    # The keywords of the language of runnable hypotheses.
    rule_words: dict[str, str] = {}

    def say(self, english: str, /, **values: object) -> str:
        return self.phrases.get(english, english).format(**values)

    def translate_words(self, text: str) -> str:
        """Translate a text that is listed whole, or else each listed word of it."""
        return self.words.get(text) or re.sub(r"[^\W_]+", lambda word: self.words.get(word[0], word[0]), text)

    def players(self, seats: Sequence[int | None], me: int | None = -1) -> str:
        """List seats in words. None is the moderator, and `me` is "you"."""
        names = [self._name_of(seat, me) for seat in seats]
        return self.say(" and ").join(filter(None, [", ".join(names[:-1]), *names[-1:]]))

    def _name_of(self, seat: int | None, me: int | None) -> str:
        if seat == me:
            return self.say("you")
        return self.say("the moderator") if seat is None else self.say("Player {seat}", seat=seat)

    def rule_as_shown(self, source: str) -> str:
        return _replace_tokens(source, self.rule_words)

    def rule_as_parsed(self, text: str, moves: Sequence[str]) -> str:
        """Put a model's rule into the parser's keywords. A word spelt as a move stays that move."""
        english = {shown.casefold(): word for word, shown in self.rule_words.items()}
        tokens = set(_RULE_TOKEN.findall(text)) - set(moves)
        return _replace_tokens(text, {token: english.get(token.casefold(), token) for token in tokens})


def _replace_tokens(text: str, replacements: Mapping[str, str]) -> str:
    return _RULE_TOKEN.sub(lambda token: replacements.get(token[0], token[0]), text)


ENGLISH = Phrases()
# Answer types are shared by episodes in different languages, so each episode's task holds its own.
current_phrases: ContextVar[Phrases] = ContextVar("current_phrases", default=ENGLISH)


def say(english: str, /, **values: object) -> str:
    """Return a phrase in the episode's language, with its placeholders filled."""
    return current_phrases.get().say(english, **values)


def in_language(labels: tuple[str, ...]) -> tuple[str, ...]:
    """Return labels in the episode's language, or all as they are if two would then be the same."""
    if current_phrases.get() is ENGLISH:
        return labels
    translated = tuple(map(word, labels))
    return translated if len({label.casefold() for label in translated}) == len(labels) else labels


def word(english: str) -> str:
    """Return a name in the episode's language, if that lists it. A final number stays."""
    words, stem = current_phrases.get().words, english.rstrip("0123456789")
    return words.get(english) or words.get(stem, stem) + english[len(stem) :]
