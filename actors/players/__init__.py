"""The built-in players and bots."""

from actors.players.hypothetical_minds import HypotheticalMinds
from actors.players.llm import LLMPlayer, PlanReAct, ReAct, Reflexion
from actors.players.strategic_bots import Follower, LevelK, RuleMind

__all__ = ["Follower", "HypotheticalMinds", "LLMPlayer", "LevelK", "PlanReAct", "ReAct", "Reflexion", "RuleMind"]
