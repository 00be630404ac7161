"""Finds the rules that a stored episode's seats were told. None of the folder's own code is run."""

import contextlib
import re
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from actors.base.settings import Factory
from actors.base.templates import built_in_templates
from simulator.analysis.reading.episode import Episode
from simulator.study.arm import StoredArm
from simulator.study.loading import prompt_variants
from simulator.study.loading.components import component, registered
from simulator.study.loading.user_files import UserFiles
from simulator.study.stored_arms.rebuild import changed_files

# By seat. Under None are the rules that hold no secret, if the game has such.
Briefings = Mapping[int | None, str]

_LONGEST_GREETING = 60
_USUAL_WORDS = {"wording": 0, "language": "en", "templates": None}


def briefings_of(episode: Episode, arm: StoredArm) -> Briefings:
    """Return those that can be known. Earlier folders store none, but their prompts hold them."""
    if episode.briefings:
        return {row.seat: row.text for row in episode.briefings}
    told, rebuilt = _from_prompts(episode), _rebuilt(episode, arm)
    # What was really said shows whether the game still draws and says the same.
    is_same = all(rebuilt.get(seat, "").strip() == text for seat, text in told.items())
    return rebuilt if rebuilt and is_same else told


def _from_prompts(episode: Episode) -> Briefings:
    found: dict[int | None, str] = {}
    firsts = {call.seat: call for call in reversed(episode.calls) if call.role == "player"}
    for seat, call in firsts.items():
        prompt = call.prompt.removeprefix("[system]\n")
        if persona := episode.settings.get(f"seat{seat}.persona", "").strip():
            prompt = re.sub(rf"\n.*{re.escape(persona)}[^\S\n]*", "", prompt, count=1)
        greeting, _, rest = prompt.partition("\n\n")
        ends = [rest.index(ending) for ending in _closing_sentences() if ending in rest]
        # In a system prompt of any other form, the rules cannot be told from the agent's own instructions.
        if ends and len(greeting) <= _LONGEST_GREETING and "\n" not in greeting.strip() and str(seat) in greeting:
            found[seat] = rest[: min(ends)].strip()
    return found


@cache
def _closing_sentences() -> list[str]:
    """Return what follows the rules in a player's system prompt, in every wording and language that we ship."""
    languages = Path(prompt_variants.__file__).parents[1] / "languages"
    files = [built_in_templates()["player.jinja"], *languages.rglob("player.jinja")]
    return [f"\n\n{file.read_text(encoding='utf-8').strip().splitlines()[-1]}" for file in files]


def _rebuilt(episode: Episode, arm: StoredArm) -> Briefings:
    """Set a built-in game up again, if nothing but its settings and the seed decided what it drew."""
    name, recipe = arm.scenario, arm.recipe
    if not (recipe and recipe.scenario == name and name in registered("scenario")):
        return {}
    is_reworded = any(recipe.settings.get(key, usual) != usual for key, usual in _USUAL_WORDS.items())
    game = component("scenario", name, UserFiles(), Path())
    if arm.item or is_reworded or game.is_users or changed_files(arm):
        return {}
    with contextlib.suppress(Exception):  # It may need a file or a library that is gone.
        given = {
            key: game.settings[key].convert(value) for key, value in recipe.settings.items() if key in game.settings
        }
        factory = Factory(game.cls, given)
        revision = factory.build().revision_in_force()
        versions = [*game.versions, revision] if revision else game.versions
        if arm.versions.get(f"the scenario {name}", [1] * len(game.versions)) == versions:
            seats = [None, *range(len(arm.players))]
            texts = {seat: factory.build().sample_briefing(seat, episode.seed).text for seat in seats}
            return {seat: text for seat, text in texts.items() if text}
    return {}
