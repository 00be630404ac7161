"""The built-in players by name. An entry point in pyproject.toml registers them."""

from actors.players.advice_bots import Follower, Opportunist, Reciprocator, Stubborn
from actors.players.classic_bots import BOTS
from actors.players.hypothetical_minds import HypotheticalMinds
from actors.players.learning_bots import Adaptive, LevelK, RuleMind
from actors.players.llm import HumanPlayer, LLMPlayer, PlanReAct, ReAct, Reflexion
from actors.players.opponents import OPPONENTS

PLAYERS = {
    "llm": LLMPlayer,
    "hm": HypotheticalMinds,
    "react": ReAct,
    "reflexion": Reflexion,
    "plan-react": PlanReAct,
    "rule-mind": RuleMind,
    "human": HumanPlayer,
    "level-k": LevelK,
    "adaptive": Adaptive,
    "follower": Follower,
    "reciprocator": Reciprocator,
    "stubborn": Stubborn,
    "opportunist": Opportunist,
    **BOTS,
    **OPPONENTS,
}
