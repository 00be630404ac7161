"""Finds what a study asks for that cannot apply."""

from collections.abc import Collection, Iterable, Sequence

from actors.base.errors import InputError
from actors.models.config import is_stored
from actors.models.policy import PolicyConfig
from simulator.study.arm import Arm
from simulator.study.grid import Cell, Grid
from simulator.study.loading.prompt_variants import find_language
from simulator.study.model_table import ModelTable
from simulator.study.setting_keys import LANGUAGE, MODEL, GivenValue, seat_of
from simulator.study.study import COMPONENT_KEYS


class UnusedSettings:
    """Follows every given value through a study's cells. Each must take effect in at least one."""

    def __init__(self, grid: Grid, models: ModelTable) -> None:
        self._grid, self._models = grid, models
        # Each value and its first cell, by its key and its identity.
        self._given: dict[tuple[str, int], tuple[GivenValue, Cell]] = {}
        self._used: set[tuple[str, int]] = set()
        self._switched_off: set[str] = set()
        self.refusals: dict[str, str] = {}
        self.warnings: list[str] = []

    def add(self, cell: Cell, used: Collection[str], switched_off: Collection[str]) -> None:
        self._switched_off.update(switched_off)
        game = cell.values["scenario"].value
        for key, value in cell.values.items():
            self._given.setdefault((key, id(value)), (value, cell))
            if key in used or key in COMPONENT_KEYS:
                self._used.add((key, id(value)))
            elif key in self._grid.game_settings and key not in game.settings and key not in self._grid.agent_settings:
                # The plain game would be played under the name of a treatment.
                if key in cell.axes or (key == "mechanism" and value.value != "none"):
                    self.refusals[key] = f"{game.name} has no {key}. Run it without that, in a study of its own."
                else:
                    self.warnings.append(f"{game.name} has no {key}, so that applies only to the other games")

    def finish(self, arms: Sequence[Arm], model_names: Iterable[str]) -> None:
        models = [agent.model for arm in arms for agent in arm.agent_configs.values() if agent.model]
        has_models = any(not (config.is_person or isinstance(config, PolicyConfig)) for _, config in models)
        used_keys = {key for key, _ in self._used}
        for (key, number), (value, cell) in self._given.items():
            if (key, number) not in self._used:
                self._check_value(key, value, arms, has_models and key not in used_keys)
                if not self._is_harmless(key, value, cell, has_models):
                    self.refusals.setdefault(key, _refusal(key, value, cell, key in used_keys))
                elif key not in used_keys:
                    self.warnings.append(f"no arm uses {key}, so it changes nothing")
        named = [value for (key, _), (value, _) in self._given.items() if key.rpartition(".")[2] == "model"]
        # --model chooses among a file's entries.
        for name in () if any(value.typed for value in named) else model_names:
            if not any(value.value == name for value in named):
                self.refusals[f"models.{name}"] = (
                    f'no arm uses [models.{name}]. Choose it, as with model = "{name}" at the top, or remove it.'
                )

    def _is_harmless(self, key: str, value: GivenValue, cell: Cell, has_models: bool) -> bool:
        """Whether the user's own flag or setting has set a value aside, or it names a model where none is needed."""
        if self._grid.flags_name_agents and not value.typed:
            return True
        if key in self._switched_off and key not in (*cell.axes, *cell.arm_keys):
            return True
        scope, _, name = key.partition(".")
        is_for_any_model = scope == "model" and (not name or not is_stored(self._grid.known_settings.require(key)))
        return is_for_any_model and key not in cell.axes and not (has_models and value.typed and not name)

    def _check_value(self, key: str, value: GivenValue, arms: Sequence[Arm], has_models: bool) -> None:
        """Raise InputError if an unused value is wrong in itself, which is the more useful thing to say."""
        seats = max(len(arm.players) for arm in arms)
        if (seat_of(key) or 0) >= seats:
            raise InputError(f"{key} names a seat that does not exist: the seats are seat0 to seat{seats - 1}.")
        if key == "model.base_url" and has_models:
            raise InputError("a base URL is given, but no model is on a server. Name one, as in --model openai/NAME.")
        setting = self._grid.known_settings.require(key)
        if setting is MODEL:
            self._models.numbered(self._models.settings_for(value))
        elif setting is LANGUAGE:
            find_language(str(value.value), value.folder)
        else:
            value.converted(setting, key)


def _refusal(key: str, value: GivenValue, cell: Cell, is_used_elsewhere: bool) -> str:
    if not is_used_elsewhere:
        unused = f"no arm uses {key}"
    elif key in cell.arm_keys:
        unused = f"the arm {cell.name!r} does not use {key}"
    else:
        unused = f"no arm uses {key}={value.value!s:.60}"
    return f"{unused}, so it would change nothing. Remove it, or choose the game, agent or setting that it is for."
