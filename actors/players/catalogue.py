"""The built-in players by name. An entry point in pyproject.toml registers them."""

from actors.minds.priors import PEOPLE
from actors.players.classic_bots import BOTS
from actors.players.clones import FittedPerson
from actors.players.hypothetical_minds import HypotheticalMinds
from actors.players.llm import HumanPlayer, LLMPlayer, PlanReAct, ReAct, Reflexion
from actors.players.opponents import OPPONENTS
from actors.players.strategic_bots import Adaptive, Follower, LevelK, Opportunist, Reciprocator, RuleMind, Stubborn

PLAYERS = {
    "llm": LLMPlayer,
    "hm": HypotheticalMinds,
    "react": ReAct,
    "reflexion": Reflexion,
    "plan-react": PlanReAct,
    "rule-mind": RuleMind,
    "human": HumanPlayer,
    PEOPLE: FittedPerson,
    "level-k": LevelK,
    "adaptive": Adaptive,
    "follower": Follower,
    "reciprocator": Reciprocator,
    "stubborn": Stubborn,
    "opportunist": Opportunist,
    **BOTS,
    **OPPONENTS,
}
