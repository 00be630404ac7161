"""Tells by their names which action is cooperation, and which is defection."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from actors.core.messages import Action

_COOPERATION = re.compile(r"(?i)c|co-?op(?:erat\w*)?")
_DEFECTION = re.compile(r"(?i)d|defect\w*")


class CooperationActions(NamedTuple):
    cooperation: Action
    defection: Action
    # Whether the names leave no doubt.
    is_named: bool


def is_cooperation(action: str) -> bool:
    """Return whether `action` is the word "cooperate", in any letter case."""
    return action.strip().casefold() == "cooperate"


def cooperation_actions(actions: Sequence[Action]) -> CooperationActions:
    """Find cooperation and defection in a list of `actions`: by name, or else the first and the last."""
    if not isinstance(actions, list):
        raise ValueError("this bot plays named actions: it cannot tell which number or text is cooperation")
    return _classify(tuple(actions))


def is_named(actions: Sequence[Action]) -> bool:
    """Return whether the names leave no doubt of which action is cooperation and which defection."""
    return isinstance(actions, list) and _classify(tuple(actions)).is_named


@lru_cache(maxsize=256)
def _classify(actions: tuple[Action, ...]) -> CooperationActions:
    # A letter is an abbreviation only in the pair C and D. Elsewhere it may be one of A, B, C.
    is_c_and_d = sorted(str(action).casefold() for action in actions) == ["c", "d"]
    words = [action for action in actions if is_c_and_d or len(str(action).strip()) > 1]
    kind = [action for action in words if _COOPERATION.fullmatch(str(action).strip())]
    harsh = [action for action in words if _DEFECTION.fullmatch(str(action).strip())]
    cooperation = kind[0] if kind else next((a for a in actions if a not in harsh), actions[0])
    defection = harsh[0] if harsh else next((a for a in reversed(actions) if a not in kind), actions[-1])
    is_clear = len(actions) == 1 or bool(kind and harsh) or (len(actions) == 2 and bool(kind or harsh))
    return CooperationActions(cooperation, defection, is_clear)
