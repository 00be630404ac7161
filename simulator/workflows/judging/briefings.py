"""Finds the rules that a stored episode's seats were told. None of the folder's own code is run."""

import contextlib
import re
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from actors.base.templates import built_in_templates
from simulator.analysis.reading.episode import Episode
from simulator.study.arm import StoredArm
from simulator.study.loading import prompt_variants
from simulator.study.loading.components import component, registered
from simulator.study.loading.user_files import UserFiles
from simulator.study.stored_arms.rebuild import built_from_settings, changed_files

# By seat. Under None are the rules that hold no secret, if the game has such.
Briefings = Mapping[int | None, str]

_LONGEST_GREETING = 60


def briefings_of(episode: Episode, arm: StoredArm) -> Briefings:
    """Return those that can be known. Earlier folders store none, but their prompts hold them."""
    if episode.briefings:
        return {row.seat: row.text for row in episode.briefings}
    return {**_rebuilt(episode, arm), **_from_prompts(episode)}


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
    """Set a registered game up again, if nothing but its settings and the seed decided what it drew."""
    name, settings = arm.scenario, arm.settings
    is_reworded = (
        settings.get("wording", "0") != "0" or settings.get("language", "en") != "en" or "templates" in settings
    )
    is_plain = arm.recipe and arm.recipe.scenario == name and not (arm.item or is_reworded or changed_files(arm))
    if not (is_plain and name in registered("scenario")):
        return {}
    game = component("scenario", name, UserFiles(), Path())
    with contextlib.suppress(Exception):  # It may need a file or a library that is gone.
        revision = built_from_settings(game.cls, arm).revision_in_force()
        versions = [*game.versions, revision] if revision else game.versions
        if not game.is_users and arm.versions.get(f"the scenario {name}", [1] * len(versions)) == versions:
            seats = [None, *range(len(arm.players))]
            texts = {
                seat: built_from_settings(game.cls, arm).sample_briefing(seat, episode.seed).text for seat in seats
            }
            return {seat: text for seat, text in texts.items() if text}
    return {}
