"""Which class plays when a built-in player is named for a Melting Pot scenario."""

from actors import InputError, Player
from actors.players import (
    ClassicBot,
    Follower,
    FunctionPlayer,
    HypotheticalMinds,
    LLMPlayer,
    PlanReAct,
    ReAct,
    Reflexion,
    RuleMind,
)
from scenarios.meltingpot.players.bots import Cook, EmbodiedBot, EmbodiedRuleMind
from scenarios.meltingpot.players.embodied import EmbodiedPlanReAct, EmbodiedReAct, EmbodiedReflexion
from scenarios.meltingpot.players.hypothetical_minds import EmbodiedHypotheticalMinds

_EMBODIED: dict[type[Player], type[Player]] = {
    HypotheticalMinds: EmbodiedHypotheticalMinds,
    ReAct: EmbodiedReAct,
    Reflexion: EmbodiedReflexion,
    PlanReAct: EmbodiedPlanReAct,
    FunctionPlayer: EmbodiedBot,
    ClassicBot: EmbodiedBot,
    RuleMind: EmbodiedRuleMind,
}


def embodied_class(player: type[Player], is_kitchen: bool) -> type[Player]:
    """Return the class that plays in place of `player`. Raise `InputError` if it cannot play here."""
    if player.is_person:
        raise InputError("a person can play only text games. In Melting Pot, human can be the moderator.")
    if player is LLMPlayer:
        raise InputError("llm would keep every situation in its prompt. In Melting Pot, use react.")
    if player in (FunctionPlayer, ClassicBot, RuleMind) and is_kitchen:
        raise InputError("a bot chooses a resource, and a kitchen has none. For a scripted player, use cook.")
    if player.__module__ == Follower.__module__:
        raise InputError(
            "this bot plays by advice, and no moderator gives any in Melting Pot. Use a bot such as random."
        )
    if player is Cook and not is_kitchen:
        raise InputError("cook needs a kitchen. For a scripted player here, use a bot such as random.")
    return _EMBODIED.get(player, player)
