"""Which of a game's actions the classic bots take as cooperation, and which as defection."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from actors import Action, Rules
from actors.minds import payoff_table

_COOPERATION = re.compile(r"(?i)c|co-?op(?:erat\w*)?")
_DEFECTION = re.compile(r"(?i)d|defect\w*")


class CooperationActions(NamedTuple):
    cooperation: Action
    defection: Action
    # False if no name says so, and the first action is taken as cooperation and the last as defection.
    is_named: bool


def is_cooperation(action: str) -> bool:
    """Return whether `action` is the word "cooperate", in any letter case."""
    return action.strip().casefold() == "cooperate"


def cooperation_actions(actions: Sequence[Action]) -> CooperationActions:
    """Find which of a list of `actions` are cooperation and defection: by name, or else the first and the last.

    Returns:
        A named tuple of `cooperation`, `defection` and `is_named`, which is false if only the order decided.

    Raises:
        ValueError: If `actions` is not a list, as with a range of numbers.
    """
    if not isinstance(actions, list):
        raise ValueError("this bot plays named actions: it cannot tell which number or text is cooperation")
    return _classify(tuple(actions))


def is_named(actions: Sequence[Action]) -> bool:
    """Return whether the names leave no doubt of which action is cooperation and which defection."""
    if not isinstance(actions, list):
        return False
    found = [bool(names) for names in _named(tuple(actions))]
    return len(actions) == 1 or all(found) or (len(actions) == 2 and any(found))


def is_kinder(rules: Rules, action: Action, than: Action) -> bool:
    """Return whether `action` pays the other seat at least what `than` does whatever it plays, and sometimes more."""
    table = payoff_table(rules)
    gains = [paid - table[than, theirs][1] for (mine, theirs), (_, paid) in table.items() if mine == action]
    return bool(gains) and min(gains) >= 0 < max(gains)


@lru_cache(maxsize=256)
def _named(actions: tuple[Action, ...]) -> tuple[list[Action], list[Action]]:
    """Return the actions whose names mean cooperation, and those whose names mean defection."""
    # A letter is an abbreviation only in the pair C and D. Elsewhere it may be one of A, B, C.
    words = [a for a in actions if len(str(a).strip()) > 1 or sorted(str(b).casefold() for b in actions) == ["c", "d"]]
    cooperative, defecting = (
        [a for a in words if name.fullmatch(str(a).strip())] for name in (_COOPERATION, _DEFECTION)
    )
    return cooperative, defecting


@lru_cache(maxsize=256)
def _classify(actions: tuple[Action, ...]) -> CooperationActions:
    cooperative, defecting = _named(actions)
    cooperation = next(iter(cooperative), None) or next((a for a in actions if a not in defecting), actions[0])
    defection = next(iter(defecting), None) or next((a for a in reversed(actions) if a not in cooperative), actions[-1])
    return CooperationActions(cooperation, defection, bool(cooperative or defecting))
