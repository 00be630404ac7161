"""The built-in players and bots."""

from actors.players.advice_bots import Follower
from actors.players.hypothetical_minds import HypotheticalMinds
from actors.players.learning_bots import LevelK, RuleMind
from actors.players.llm import LLMPlayer, PlanReAct, ReAct, Reflexion

__all__ = ["Follower", "HypotheticalMinds", "LLMPlayer", "LevelK", "PlanReAct", "ReAct", "Reflexion", "RuleMind"]
