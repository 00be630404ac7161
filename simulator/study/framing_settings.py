"""The settings `aim` and `introduced`, which change a sentence or two of the rules in any game."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import msgspec

from actors.base.errors import InputError, describe_unknown
from actors.base.settings import Setting
from actors.base.templates import Replacements, templates
from scenarios.framework.framing import Framing
from scenarios.framework.scenario import Scenario, ScenarioContext, briefing_of, set_up
from scenarios.framework.text_files import read_text
from scenarios.libraries.game import LibraryGame
from simulator.study.arm import AgentConfig
from simulator.study.grid import Cell
from simulator.study.loading.components import Component
from simulator.study.loading.prompt_variants import LANGUAGES, find_language
from simulator.study.setting_keys import AIM, INTRODUCED, LANGUAGE, scope_of
from simulator.study.setting_resolver import SettingResolver, as_text

_FILE = "framing.toml"


class _NamedAim(msgspec.Struct, forbid_unknown_fields=True):
    player: str
    shared: str


class _Texts(msgspec.Struct, forbid_unknown_fields=True):
    """One language's framing.toml."""

    openings: tuple[str, ...]
    shared_openings: tuple[str, ...]
    introduction: str
    aims: dict[str, _NamedAim]


class FramingSettings:
    """Decides one arm's `Framing`. A game or an agent that has a setting of the same name keeps it."""

    def __init__(self, cell: Cell, resolver: SettingResolver, game: Component, agents: Mapping[str, Component]) -> None:
        self._cell, self._resolver, self._game, self._agents = cell, resolver, game, agents

    def decide(self, players: Sequence[AgentConfig]) -> Framing:
        """Return the framing, and record the keys that took effect. Only a model or a person reads the rules."""
        if not any(player.model for player in players):
            return Framing()
        aims = [self._aim_of(seat, player) for seat, player in enumerate(players)]
        framing = Framing(introduction=self._texts().introduction) if self._is_introduced() else Framing()
        if set(aims) == {AIM.default}:
            return framing
        texts, english = self._texts(), _read(LANGUAGES / LANGUAGE.default)
        sentences = [_sentence_for(aim, texts) for aim in aims]
        if self._language() != LANGUAGE.default and not set(aims) <= {AIM.default, *texts.aims}:
            self._resolver.warnings.append(f"language={self._language()} does not translate an aim in your own words")
        return framing._replace(
            aims=tuple(sentences),
            shared_aim=texts.aims[aims[0]].shared if len(set(aims)) == 1 and aims[0] in texts.aims else "",
            # A user's game may be in English under any language.
            openings=tuple(dict.fromkeys(texts.openings + english.openings)),
            shared_openings=tuple(dict.fromkeys(texts.shared_openings + english.shared_openings)),
        )

    def check(self, framing: Framing, scenario: Scenario, replacements: Replacements) -> None:
        """Refuse an aim that would stand beside the game's own. A user's game that states none has it added."""
        if not framing.aims:
            return
        name = self._game.name
        if isinstance(scenario, LibraryGame):
            raise InputError(f"aim cannot replace the goals in the outside library's own text of {name}. Drop it.")
        set_up(scenario, ScenarioContext(0, templates(replacements)))
        for seat in (seat for seat, aim in enumerate(framing.aims) if aim):
            count = len(framing.stated_aims(briefing_of(scenario, seat).text))
            if not count and self._game.is_users:
                self._resolver.warnings.append(
                    f'the rules of {name} have no sentence that begins "{framing.openings[0]}", so aim is added at '
                    "their end. If they state an aim in other words, players are told both"
                )
            elif not count or (count > 1 and self._game.is_users):
                raise InputError(
                    f'aim replaces the sentence of the rules that begins "{framing.openings[0]}", and {name} tells '
                    f"seat {seat} {count or 'no'} such sentences. State the aim in exactly one."
                )

    def _aim_of(self, seat: int, player: AgentConfig) -> str:
        place = f"seat{seat}"
        if not (key := self._key_for(AIM, place)):
            return str(AIM.default)
        aim = str(self._cell.values[key].converted(AIM, key)).strip()
        if player.model:
            self._record(key, aim, stored_as=key if key == AIM.name else f"{place}.{AIM.name}")
        return aim if player.model or key == AIM.name else str(AIM.default)

    def _is_introduced(self) -> bool:
        if "moderator" not in self._agents or not (key := self._key_for(INTRODUCED, "moderator")):
            return False
        is_introduced: bool = self._cell.values[key].converted(INTRODUCED, key)
        self._record(key, is_introduced, stored_as=f"moderator.{INTRODUCED.name}")
        return is_introduced

    def _key_for(self, setting: Setting, place: str) -> str | None:
        """Return the most specific key that gives this setting to an agent, unless the name is another's."""
        agent, name = self._agents[place], setting.name
        if name in agent.settings:
            return None
        is_taken = any(name in each.settings for each in (self._game, *self._agents.values()))
        keys = [f"{place}.{name}", f"{scope_of(agent)}.{name}", *([] if is_taken else [name])]
        return next((key for key in keys if key in self._cell.values), None)

    def _record(self, key: str, value: object, stored_as: str) -> None:
        resolver = self._resolver
        if stored_as not in resolver.settings:
            resolver.record(key, as_text(value), decides=stored_as)
            resolver.settings[stored_as], resolver.recipe.settings[stored_as] = as_text(value), value

    def _language(self) -> str:
        return self._resolver.settings.get("language", str(LANGUAGE.default))

    def _texts(self) -> _Texts:
        given = self._cell.values.get("language")
        return _read(find_language(self._language(), given.folder if given else Path()).folder)


def _read(folder: Path) -> _Texts:
    if not (path := folder / _FILE).is_file():
        raise InputError(f"aim and introduced need {path}. Make it by translating {LANGUAGES / 'en' / _FILE}.")
    try:
        return msgspec.toml.decode(read_text(path), type=_Texts)
    except msgspec.DecodeError as error:
        raise InputError(f"{path} cannot be read: {error}.") from None


def _sentence_for(aim: str, texts: _Texts) -> str:
    if aim == AIM.default:
        return ""
    if aim in texts.aims:
        return texts.aims[aim].player
    if len(aim.split()) < 2:
        unknown = describe_unknown("aim", aim, [AIM.default, *texts.aims])
        raise InputError(f'{unknown} Or give a whole sentence, such as "Your aim is to please the others."')
    return aim
