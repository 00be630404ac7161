"""What a study changes in the rules that agents are told: the players' aims, and a word about the moderator."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from msgspec import structs

from actors.core.messages import Rules


class Framing(NamedTuple):
    """The sentences that an arm puts into the rules. By default it changes nothing."""

    # By seat, the sentence in place of the game's own. An empty one keeps the game's.
    aims: tuple[str, ...] = ()
    # In place of the game's sentence about what every player wants. An empty one removes that.
    shared_aim: str = ""
    # How those two sentences of a game can begin.
    openings: tuple[str, ...] = ()
    shared_openings: tuple[str, ...] = ()
    introduction: str = ""

    def stated_aims(self, text: str) -> list[re.Match[str]]:
        """Return the sentences of a seat's rules that state its aim."""
        return list(_sentence(self.openings).finditer(text))

    def applied_to(self, rules: Rules) -> Rules:
        text = rules.text
        if self.aims:
            text = _sentence(self.shared_openings).sub(lambda _: self.shared_aim, text).rstrip()
        if rules.seat is not None and rules.seat < len(self.aims) and (aim := self.aims[rules.seat]):
            # A story may give a side's motives in the same words, before the aim of the game.
            stated = self.stated_aims(text)
            text = text[: stated[-1].start()] + aim + text[stated[-1].end() :] if stated else f"{text} {aim}"
        if rules.seat is not None and self.introduction:
            text = f"{text}\n\n{self.introduction}"
        return rules if text is rules.text else structs.replace(rules, text=text)


def _sentence(openings: Sequence[str]) -> re.Pattern[str]:
    """Match a sentence with one of these openings. It may run over a line's end, if that is in mid-sentence."""
    starts = "|".join(map(re.escape, openings))
    return re.compile(rf"\b(?:{starts})\b(?:.|\n(?= *[a-z]))*?(?:[.!?](?=\s|$)|(?=\n(?! *[a-z]))|\Z)")
