"""Completes the rules that TextArena tells, from rules.toml."""

import re
from functools import cache
from pathlib import Path
from typing import Any

import msgspec


class AddedRules(msgspec.Struct, forbid_unknown_fields=True):
    """An entry of rules.toml."""

    added: str = ""
    payoffs: str = "A win pays 1, a draw 0 and a loss -1."
    reworded: dict[str, str] = {}

    def corrected(self, prompt: str) -> str:
        for pattern, replacement in self.reworded.items():
            prompt = re.sub(pattern, replacement, prompt)
        return prompt

    def text(self, env: Any) -> str:
        # The library looks at its limit before it counts the move.
        added = self.added.format(env=env, last_move=getattr(env, "max_turns", 0) + 1)
        return f"{added}\n{self.payoffs}".strip()


def added_rules(game: str) -> AddedRules:
    return _entries().get(game, AddedRules())


@cache
def _entries() -> dict[str, AddedRules]:
    return msgspec.toml.decode(Path(__file__).with_name("rules.toml").read_bytes(), type=dict[str, AddedRules])
