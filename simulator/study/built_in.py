"""The names of what comes with mindmeet."""

from collections.abc import Mapping
from typing import Any, Literal

from actors.moderators.llm import LLMModerator
from actors.moderators.mind import Mind
from actors.moderators.placebo import Placebo
from actors.moderators.planner import Planner
from actors.players.advised import Follower, Opportunist, Reciprocator, Stubborn
from actors.players.baselines import PlanReAct, ReAct, Reflexion
from actors.players.bots import BOTS
from actors.players.hm import HypotheticalMinds
from actors.players.llm import LLMPlayer
from actors.players.opponents import human_study, prisoners_dilemma, running_with_scissors
from actors.players.rule_mind import RuleMind
from scenarios.deal.game import DealOrNoDeal
from scenarios.economic.public_goods import PublicGoods
from scenarios.economic.trust import Trust
from scenarios.economic.ultimatum import Ultimatum
from scenarios.matrix import presets
from scenarios.matrix.game import MatrixGame
from scenarios.matrix.ordinal import Ordinal
from scenarios.matrix.rock_paper_scissors import RockPaperScissors
from scenarios.meltingpot import catalogue
from scenarios.meltingpot.minds.scripted import Cook
from scenarios.negotiation.game import Negotiation
from scenarios.stories.game import Stories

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
        "rock-paper-scissors": RockPaperScissors,
        "ordinal": Ordinal,
        "matrix": MatrixGame,
        "stories": Stories,
        "deal": DealOrNoDeal,
        "public-goods": PublicGoods,
        "ultimatum": Ultimatum,
        "trust": Trust,
        "negotiation": Negotiation,
        **catalogue.SCENARIOS,
    },
    "player": {
        "llm": LLMPlayer,
        "hm": HypotheticalMinds,
        "react": ReAct,
        "reflexion": Reflexion,
        "plan-react": PlanReAct,
        "rule-mind": RuleMind,
        "follower": Follower,
        "reciprocator": Reciprocator,
        "stubborn": Stubborn,
        "opportunist": Opportunist,
        **BOTS,
        **running_with_scissors.OPPONENTS,
        **prisoners_dilemma.OPPONENTS,
        **human_study.OPPONENTS,
        "cook": Cook,
    },
    "moderator": {"llm": LLMModerator, "placebo": Placebo, "planner": Planner, "mind": Mind},
}
