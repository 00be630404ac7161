"""The names of what comes with mindmeet."""

from collections.abc import Mapping
from typing import Any, Literal

from actors.moderators.llm import LLMModerator
from actors.moderators.placebo import Placebo
from actors.players.bots import BOTS
from actors.players.llm import LLMPlayer
from scenarios.matrix import presets
from scenarios.matrix.game import MatrixGame
from scenarios.matrix.ordinal import Ordinal

Kind = Literal["scenario", "player", "moderator"]

BUILT_IN: Mapping[Kind, Mapping[str, Any]] = {
    "scenario": {
        "prisoners-dilemma": presets.PrisonersDilemma,
        "hawk-dove": presets.HawkDove,
        "stag-hunt": presets.StagHunt,
        "battle-of-the-sexes": presets.BattleOfTheSexes,
        "deadlock": presets.Deadlock,
        "akata-prisoners-dilemma": presets.AkataPrisonersDilemma,
        "akata-battle-of-the-sexes": presets.AkataBattleOfTheSexes,
        "chicken": presets.Chicken,
        "turn-taking-dilemma": presets.TurnTakingDilemma,
        "ordinal": Ordinal,
        "matrix": MatrixGame,
    },
    "player": {"llm": LLMPlayer, **BOTS},
    "moderator": {"llm": LLMModerator, "placebo": Placebo},
}
