"""Each condition's game, and what the log's names for its actions mean."""

import difflib
import itertools
import json
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from actors.base.errors import InputError, describe_unknown
from scenarios.framework.text_files import read_text, read_toml
from scenarios.matrix.game import MatrixGame, RepeatedGame
from simulator.study.arm import Arm
from simulator.study.loading.components import Component
from simulator.study.plan import plan_part
from simulator.study.setting_keys import GivenValue, split_names
from simulator.study.setting_resolver import as_text
from simulator.study.study import Study
from simulator.workflows.importing.log_file import plain, plain_value

MISSING = "missing"
_NO_MOVE = {"", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "-", ".", "?", MISSING, "missed", "timeout"}
_TRUTH = {"1": True, "yes": True, "0": False, "no": False}
# So many first letters make a word another form of an action's name, as "cooperation" is.
_STEM = 6
_EXAMPLE = '{"high": {"payoffs": [[[4, 4], [0, 5]], [[5, 0], [1, 1]]], "continuation": 0.75}}'


@dataclass(frozen=True)
class Condition:
    name: str
    # The game as a study would play it.
    arm: Arm
    game: RepeatedGame
    # The number of rounds, if it was given.
    rounds: int | None
    # By seat, the actions that the user has said the log's names stand for. None is a missed move.
    meanings: Sequence[Mapping[str, str | None]]
    # What its entry says besides the game's settings.
    tags: Mapping[str, str]

    @cached_property
    def payoffs(self) -> dict[tuple[str | None, str | None], tuple[float, float]]:
        """By the two seats' actions."""
        cells = itertools.chain.from_iterable(self.game.matrix.payoffs)
        return dict(zip(itertools.product(*self.game.action_names), cells, strict=True))

    @cached_property
    def is_symmetric(self) -> bool:
        return all(self.payoffs.get(actions[::-1]) == paid[::-1] for actions, paid in self.payoffs.items())

    def action(self, seat: int, cell: str, heading: str) -> str | None:
        """Return the action that a cell stands for, or None if it has no move. Raises InputError if that is unclear."""
        name, actions, meanings = plain_value(cell), self.game.action_names[seat], self.meanings[seat]
        if name in meanings:
            return meanings[name]
        if name in _NO_MOVE and name not in map(plain_value, actions):
            return None
        found = _spelled(name, actions)
        # If H is defect, then D is more likely a dove.
        is_taken = any(found == meant != _spelled(other, actions) for other, meant in meanings.items())
        if found and (len(name) > 1 or not is_taken):
            return found
        asked = next(filter(None, (_spelled(word, actions) for word in _long_words(heading))), None)
        if asked and name in _TRUTH and len(actions) == 2:  # A column "cooperate" says yes or no to that.
            return asked if _TRUTH[name] else actions[1 - actions.index(asked)]
        raise InputError(
            f"{heading} is {cell[:40]!r}, and the game's actions are {', '.join(actions)}. Say which it is with "
            f"--action '{cell[:40]}=ACTION', or that it is no move with --action '{cell[:40]}={MISSING}'."
        )


def _long_words(heading: str) -> list[str]:
    words = re.findall(r"[a-z]{3,}", heading.rpartition(".")[2].casefold())
    return [] if "not" in words or "non" in words else words


def _spelled(name: str, actions: Sequence[str]) -> str | None:
    """Return the one action that a name spells out, or abbreviates."""
    found = [action for action in actions if plain_value(action) == name]
    if not found and (word := name.replace("-", "")).isalpha():
        found = [action for action in actions if plain(action).startswith(word[:_STEM])]
    return found[0] if len(found) == 1 else None


def _read_entries(path: Path) -> Any:
    if path.suffix.lower() == ".toml":
        return read_toml(path)
    try:
        return json.loads(read_text(path), object_pairs_hook=lambda pairs: _without_repeats(path, pairs))
    except json.JSONDecodeError as error:
        raise InputError(f"{path}:{error.lineno}: this is not valid JSON: {error.msg}.") from None
    except RecursionError:
        raise InputError(f"{path} is nested too deeply. Write it as in {_EXAMPLE}.") from None


def _without_repeats(path: Path, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found:
            raise InputError(f"{path} gives {key!r} twice. Remove one.")
        found[key] = value
    return found


class Conditions:
    """Makes each condition from its entry in `listed`, the settings for all, and its own, each overriding the last."""

    def __init__(
        self, game: Component, listed: Path | Mapping[str, Any], settings: Mapping[str, Any], actions: Mapping[str, str]
    ) -> None:
        if not issubclass(game.cls, RepeatedGame) or any(
            getattr(game.cls, name) is not getattr(RepeatedGame, name) for name in ("play", "pay_round")
        ):
            raise InputError(
                f"{game.name} is no plain matrix game, so its logs cannot be imported. Give one such as "
                "prisoners-dilemma, or --game matrix --set payoffs=FILE.csv."
            )
        self._folder = listed.parent if isinstance(listed, Path) else Path.cwd()
        entries = _read_entries(listed) if isinstance(listed, Path) else listed
        if not (isinstance(entries, Mapping) and all(isinstance(entry, Mapping) for entry in entries.values())):
            raise InputError(f"the conditions must each have a table of settings, as in {_EXAMPLE}.")
        self._game, self._settings, self._actions = game, settings, actions
        self._listed = {str(name): entry for name, entry in entries.items()}
        self._made: dict[str, Condition] = {}

    def get(self, given: str) -> Condition:
        """Return the condition that a log names so. With "", the only one."""
        if given not in self._made:
            name = self._listed_as(given) if self._listed else given or self._game.name
            try:
                self._made[given] = self._made[name] = self._made.get(name) or self._make(name)
            except InputError as error:
                raise InputError(f"in the condition {name!r}: {error}" if given else str(error)) from None
        return self._made[given]

    def check_all_used(self) -> None:
        for key in self._settings:
            if "." in key and (name := key.rpartition(".")[0]) not in self._made:
                raise InputError(f"in {key}: {describe_unknown('condition', name, filter(None, self._made))}")

    def _listed_as(self, given: str) -> str:
        alike = [name for name in self._listed if not given or plain_value(name) == plain_value(given)]
        if given in self._listed or len(alike) == 1:
            return given if given in self._listed else alike[0]
        if not given:
            raise InputError("several conditions are listed. Name the log's column with --column condition=NAME.")
        raise InputError(f"{describe_unknown('condition', given, self._listed)} List it among the conditions.")

    def _make(self, name: str) -> Condition:
        settings, tags = self._split_entry(self._listed.get(name, {}))
        for wanted in ("", name):
            settings |= {k.rpartition(".")[2]: v for k, v in self._settings.items() if k.rpartition(".")[0] == wanted}
        names = _names_by_seat(settings.pop("actions", None))
        if names and issubclass(self._game.cls, MatrixGame) and not self._game.cls.actions:
            settings["actions"] = names[0] if names[0] == names[1] else names
        planned = plan_part(Study(scenario=self._game, players="random", set=settings))
        arm = planned.arms[0]
        game = arm.scenario_config.factory.build()
        assert isinstance(game, RepeatedGame)
        if planned.unused or arm.item or game.mechanism != "none" or game.misperception:
            own = "a log cannot be imported with a story, a mechanism or misperception."
            raise InputError(next(iter(planned.unused.values()), own))
        meanings = [self._meanings(game, seat, names[seat] if names else ()) for seat in (0, 1)]
        is_given = "rounds" in (*settings, *self._game.preset) and game.continuation is None
        return Condition(name, arm, game, game.rounds if is_given else None, meanings, tags)

    def _split_entry(self, entry: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, str]]:
        settings, tags, known = {}, {}, [*self._game.settings, "actions", "payoffs"]
        for key, value in entry.items():
            if value is None:
                continue
            if (name := key.strip().casefold()) in known:
                # Read as a flag is, since other programs write 10 as 10.0 or as "10".
                is_plain = isinstance(value, str | float | list)
                settings[name] = GivenValue(as_text(value), self._folder, typed=True) if is_plain else value
            elif difflib.get_close_matches(name, known, cutoff=0.8):
                raise InputError(describe_unknown("setting", key, known))
            else:
                tags[key] = as_text(value)
        return settings, tags

    def _meanings(self, game: RepeatedGame, seat: int, names: Collection[str]) -> dict[str, str | None]:
        actions = game.action_names[seat]
        spelled = tuple(_spelled(plain_value(name), actions) for name in names)
        is_misordered = all(spelled) and spelled != actions
        if names and (len(set(map(plain_value, names))) != len(actions) or is_misordered or len(names) > len(actions)):
            raise InputError(f"actions must name {', '.join(actions)}, in that order, as the payoffs do.")
        meanings: dict[str, str | None] = dict(zip(map(plain_value, names), actions, strict=False))
        either = list(dict.fromkeys(action for side in game.action_names for action in side))
        for name, meant in self._actions.items():
            action = meanings.get(plain_value(meant)) or _spelled(plain_value(meant), either)
            if not action and meant != MISSING:
                raise InputError(f"in --action: {describe_unknown('action', meant, [*either, MISSING], list_all=True)}")
            if action in (*actions, None):
                meanings[plain_value(str(name))] = action
        return meanings


def _names_by_seat(given: Any) -> list[list[str]]:
    """Read the setting `actions`: the log's names in the matrix's order, for both seats or for each."""
    names = given.value if isinstance(given, GivenValue) else given
    if isinstance(names, str):
        try:
            names = json.loads(names) if names.lstrip().startswith("[") else split_names(names)
        except (ValueError, RecursionError):
            names = split_names(names.strip(" []"))
    if not names:
        return []
    if not isinstance(names, list | tuple):
        raise InputError(f"actions must be a list of names, such as C,D, not {names!r:.60}.")
    is_by_seat = len(names) == 2 and all(isinstance(side, list | tuple) for side in names)
    return [[str(name) for name in side] for side in (names if is_by_seat else [names, names])]
